"""Retries dead letters, by replaying their offsets of the log."""

from collections.abc import Iterable, Iterator

from connectors.dead_letters import BEFORE_ALL, Position
from connectors.log import lowest
from feedloom.processes.tasks.submit import replay_span
from flows.backend import Backend
from flows.control.cluster_state import ClusterState
from flows.runtime.replaying import MAX_REJECTS, Span

_PAGE = 10_000


def all_positions(backend: Backend, name: str) -> Iterator[Position]:
    after = BEFORE_ALL
    while page := backend.dead_letters.positions(name, after, _PAGE):
        yield from page
        after = page[-1]


def retry_letters(
    backend: Backend, name: str, positions: Iterable[Position]
) -> Iterator[tuple[Position, str | None]]:
    """Each position, with the reason why its letter stays if it does."""
    for partition, offsets in _offset_runs(positions):
        cluster = ClusterState(backend)
        replicas = [replica for replica in cluster.replicas(name) if replica.is_alive]
        # A replay stops where the projection has got to, and says nothing of what lies beyond.
        reached = lowest([replica.applied for replica in replicas]).get(partition, 0)
        reasons = {
            offset: f"{name} has not got this far" for offset in offsets if offset >= reached
        }
        if offsets[0] < reached:
            span = Span({partition: offsets[0]}, {partition: offsets[-1] + 1})
            reasons |= {offset: why for _, offset, why in replay_span(backend, name, span).rejects}
            # Or a cut-over or a rollback would lose the event again.
            for other in plan.generations[1:] if (plan := cluster.plan(name)) else []:
                if cluster.of(name, other.number).is_alive:
                    replay_span(backend, name, span, other.number)
        if (absent := _stopped_replica(cluster, name)) is not None:
            why = f"{absent} is not running and may lack the event: start it, then retry again"
            reasons = dict.fromkeys(offsets, why) | reasons
        applied = [(partition, offset) for offset in offsets if offset not in reasons]
        backend.dead_letters.remove(name, applied)
        for offset in offsets:
            yield (partition, offset), reasons.get(offset)


def _stopped_replica(cluster: ClusterState, name: str) -> str | None:
    """A failover or a rollback to one that missed the retry would lose the event."""
    plan = cluster.plan(name)
    for generation in plan.generations if plan else []:
        for copy in cluster.replicas(name, generation.number):
            if not copy.is_alive:
                return f"generation {copy.generation} of replica {copy.replica}"
    return None


def _offset_runs(positions: Iterable[Position]) -> Iterator[tuple[int, list[int]]]:
    """Groups nearby offsets into one replay, short enough for it to list every reject."""
    partition, offsets = 0, list[int]()
    for own, offset in positions:
        if offsets and (own != partition or offset - offsets[0] >= MAX_REJECTS):
            yield partition, offsets
            offsets = []
        partition = own
        offsets.append(offset)
    if offsets:
        yield partition, offsets
