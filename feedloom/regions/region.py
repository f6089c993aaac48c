"""One server's part in a region: what writes go through, and what it answers to its peers."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, get_args

from msgspec import msgpack

from connectors.canonical.store import Change
from connectors.log import Offsets, Origin
from connectors.regions.link import Link, PeerUnavailable
from connectors.regions.settings import MAX_REGIONS, RegionSettings
from feedloom.publishing.post_ids import GENERATORS, generator_of, time_of
from feedloom.publishing.publisher import PreparedEvent, Publisher, prepare, publish_here
from feedloom.regions.authority import Authority, Grant, OwnedElsewhere
from feedloom.regions.ownership.paxos import PaxosRequest
from feedloom.regions.peers import Peers
from feedloom.regions.positions import JOIN, Positions
from feedloom.regions.replication.receiver import Receiver
from feedloom.regions.replication.replicator import (
    Kind,
    Payload,
    PayloadBatch,
    Replicator,
    queue_entries,
    take_facts,
)
from feedloom.regions.replication.sender import EXPRESS, PullRequest, Sender
from feedloom.regions.trends import Query, answer_query, ask_everywhere
from flows.query.client import Gathered, ShardClient
from flows.state.future_times import ALLOWED_SKEW
from schemas import times
from schemas.errors import FeedloomError
from schemas.events import Event, PostEdited, actor_of
from serving.canonical_reader import store_of
from serving.errors import NotFound, Unavailable
from serving.service import Service
from serving.visibility.suppressions import as_applied, subject_of

R = TypeVar("R")

FORWARD_SECONDS = 10
# A full request has some 200,000 events. Were its answer always too late, it could never succeed.
_FORWARD_SECONDS_PER_EVENT = 0.000_25
_DELIVERY_SECONDS = 1
_POLL_SECONDS = 0.005
# From the making of a post's id.
_COMMITTED_WITHIN = 10 * times.SECOND
_GENERATORS_EACH = GENERATORS // MAX_REGIONS


class Region:
    """`RegionJobs` has its background work. `tls_identity` is the server's certificate and key."""

    def __init__(
        self,
        service: Service,
        settings: RegionSettings,
        tls_identity: tuple[Path, Path | None] | None,
    ) -> None:
        self.service, self.settings = service, settings
        self.name, backend = str(settings.name), service.backend
        self._store = store_of(backend)
        self.others = settings.others
        self.link = Link(settings, tls_identity)
        self.receiver = Receiver(backend, lambda batch: self._publisher().load(batch))
        self.peers = Peers(settings, backend, self.link, self.receiver)
        self.authority = Authority(settings, self.peers, backend.log.log_id)
        self.positions = Positions(
            self.name, settings.data_regions, backend.log, self.receiver.replay
        )
        self.replicators = [
            Replicator(self._store, self.link, peer, kind)
            for peer in self.others
            for kind in get_args(Kind)
        ]
        self._sender = Sender(backend, self.name)

    def close(self) -> None:
        self._sender.close()
        self.link.close()

    def _publisher(self) -> Publisher:
        return Publisher(self.service.backend, self.service.settings.safety)

    def offsets_of(self, position: str, of_local: Callable[[str], Offsets]) -> Offsets:
        return self.positions.offsets(position, of_local)

    def ask_trends(
        self, shards: ShardClient, silent: set[str], method: Callable[..., R], *arguments: Any
    ) -> tuple[Gathered[R], bool]:
        # One wait for a silent region is enough for one read.
        asked = [name for name in self.others if name not in silent | self.peers.errors.keys()]
        gathered, whole = ask_everywhere(shards, self.link, asked, silent, method, *arguments)
        return gathered, whole == len(self.others)

    def id_generators(self) -> range:
        """Each region has id generators of its own."""
        known = self.peers.lease.last_known
        if known is None or self.name not in known.regions:
            raise Unavailable("nothing was written: this region is not yet among the others")
        first = known.regions.index(self.name) * _GENERATORS_EACH
        return range(first, first + _GENERATORS_EACH)

    def add_replication(self, change: Change, grant: Grant, suppressions: list[bytes]) -> None:
        """Gives a command's change its epoch, and what must go to the other regions with it."""
        facts = [(subject, put.value, put.expires_at) for subject, put in change.puts.items()]
        change.epoch = grant.epoch
        change.payloads += queue_entries(self.others, "facts", Payload(*grant, times.now(), facts))
        if suppressions:
            payload = Payload(*grant, times.now(), [], suppressions)
            change.payloads += queue_entries(self.others, "safety", payload)

    def dispatch(self, *, has_suppressions: bool) -> None:
        """Wakes the replicators, and gives suppressions a moment to reach the live regions."""
        now, give_up_at = times.now(), time.monotonic() + _DELIVERY_SECONDS
        for replicator in self.replicators:
            replicator.wakeup.set()
        with suppress(FeedloomError):
            for replicator in self.replicators:
                if not has_suppressions or replicator.kind != "safety":
                    continue
                while self.peers.answers(replicator.peer) and time.monotonic() < give_up_at:
                    if replicator.has_delivered(now):
                        break
                    time.sleep(_POLL_SECONDS)

    def _origin_of(self, post_id: str) -> str | None:
        """The other region whose generator made the id, unless that region is lost."""
        known, number = self.peers.lease.last_known, generator_of(post_id)
        if known is not None and number is not None:
            for name in known.regions[number // _GENERATORS_EACH :][:1]:
                if name in self.others and name not in known.lost:
                    return name
        return None

    def require_made_here(self, post_id: str) -> None:
        """For a post that is not known here: its id may name a region that knows it already."""
        if (name := self._origin_of(post_id)) is not None:
            raise OwnedElsewhere(name)

    def awaited_for(self, post_id: str) -> str | None:
        """The region that made the id, if its log has not been copied to well past that time."""
        if (name := self._origin_of(post_id)) is None:
            return None
        through, made_at = self.receiver.replay().through(name), time_of(post_id)
        return name if through - _COMMITTED_WITHIN < made_at < times.now() + ALLOWED_SKEW else None

    def publish(self, batch: Sequence[PreparedEvent]) -> str:
        """Each region writes its own accounts' events, all or nothing."""
        parts: defaultdict[str, list[PreparedEvent]] = defaultdict(list)
        for prepared in batch:
            parts[self.authority.owner_of(actor_of(prepared.event)).region].append(prepared)
        for name in parts.keys() - {self.name}:
            self.require_to_answer(name)
        positions: list[str] = []
        try:
            for name, part in parts.items():
                if name == self.name:
                    positions.append(self._publish_here(part))
                else:
                    messages = [prepared.record.value for prepared in part]
                    seconds = FORWARD_SECONDS + len(part) * _FORWARD_SECONDS_PER_EVENT
                    positions.append(self.link.call(name, "append", messages, str, seconds))
        except FeedloomError as error:
            if not positions and not isinstance(error, PeerUnavailable):
                raise
            raise Unavailable(f"some may have been written, so send them again: {error}") from None
        return JOIN.join(positions) or self._publish_here([])

    def require_to_answer(self, name: str) -> None:
        if (error := self.peers.errors.get(name)) is not None:
            raise Unavailable(f"nothing was written, as only region {name} may write it: {error}")

    def _publish_here(self, batch: Sequence[PreparedEvent]) -> str:
        actors = {actor_of(event) for event, _ in batch}
        grants = {actor: self.authority.grant(actor) for actor in actors}
        origins = {actor: Origin(self.name, grant.epoch) for actor, grant in grants.items()}
        stamped = [
            PreparedEvent(event, record._replace(origin=origins[actor_of(event)]))
            for event, record in batch
        ]
        position = publish_here(self.service, stamped)
        now = times.now()
        if suppressions := [copy for event, _ in batch if (copy := _express_copy(event, now))]:
            codec, change = self.service.backend.codec, Change("\0safety")
            for event in suppressions:
                payload = Payload(*grants[actor_of(event)], now, [], [codec.encode(event)])
                change.payloads += queue_entries(self.others, "safety", payload)
            self._store.commit(change)
            self.dispatch(has_suppressions=True)
        self.authority.confirm(set(grants.values()))
        return self.positions.wrap(position)

    def answer(self, peer: str, call: str, body: bytes) -> bytes:
        """The other end of `Link.call`."""
        calls: dict[str, tuple[Any, Callable[[Any], object]]] = {
            "vote": (PaxosRequest, self.peers.answer_vote),
            "pull": (PullRequest, partial(self._sender.pull, peer)),
            "safety": (PayloadBatch, partial(self._take_suppressions, peer)),
            "facts": (PayloadBatch, partial(self._take_facts, peer)),
            "append": (list[bytes], lambda messages: self._publish_here(self._prepared(messages))),
            "trends": (Query, partial(answer_query, self.service)),
        }
        if call not in calls:
            raise NotFound(f"there is no call named {call[:60]!r}: upgrade Feedloom here")
        kind, handle = calls[call]
        return msgpack.encode(handle(msgpack.decode(body, type=kind)))

    def _prepared(self, messages: Iterable[bytes]) -> list[PreparedEvent]:
        codec = self.service.backend.codec
        return [prepare(codec, codec.decode(message)) for message in messages]

    def _take_facts(self, peer: str, batch: PayloadBatch) -> bool:
        known, cursor = self.peers.lease.last_known, self.receiver.replay().cursors.get(peer)
        if known is None or cursor is None or (cursor.through or 0) < batch.since:
            return False
        cuts = [cut for cut in known.cuts if cut.region == peer]
        payloads = [
            payload
            for payload in batch.decoded()
            if not any(cut.may_strand(payload.partition, payload.epoch, payload.at) for cut in cuts)
        ]
        take_facts(self._store, payloads, known)
        return True

    def _take_suppressions(self, peer: str, batch: PayloadBatch) -> bool:
        """Takes those of any epoch: to hide too much is safe, and a later event can undo it."""
        copies = [
            PreparedEvent(event, record._replace(origin=Origin(peer, payload.epoch, EXPRESS)))
            for payload in batch.decoded()
            for event, record in self._prepared(payload.messages)
        ]
        self._publisher().publish(copies)
        return True


def _express_copy(event: Event, now: int) -> Event | None:
    """The part of a suppression that is sent to other regions ahead of log replication."""
    if subject_of(event) is None:
        return None
    copy = as_applied(event, now)
    if copy is event or not isinstance(copy, PostEdited):
        return copy
    # Its time here is only near its append's, and there its text would win for good.
    if copy.audience != "followers":
        return None
    return replace(copy, text=None, event_id=None)
