"""A server's background work for its region: renewing leases, and replication."""

import threading
import time
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from connectors.background import repeat
from connectors.regions.settings import MAX_REGIONS
from feedloom.regions.ownership.lease import clock
from feedloom.regions.ownership.partition_map import PartitionMap, first_map
from feedloom.regions.region import Region
from feedloom.regions.replication.replay_point import Cursor
from feedloom.regions.replication.sender import PullRequest, PullResponse
from flows.control.cluster_state import ClusterState
from flows.control.documents import ControlDocument
from flows.registry import AUTHORITIES
from schemas import times
from schemas.errors import FeedloomError
from serving.canonical_reader import store_of

IS_PAUSED = ControlDocument("replication/paused", bool)
_HEARTBEATS_PER_LEASE = 8
_PULL_SECONDS = 10
_POLL_SECONDS = 0.1
_RETRY_SECONDS = 0.5
# A backlog from a peer must not put `posts` and `graph` so far behind that reads are refused.
_SHARE_OF_MAX_LAG = 1 / 8
_PAYLOAD_LIFETIME = 7 * times.DAY


class RegionJobs:
    def __init__(self, region: Region) -> None:
        self._region = region
        self._settings = region.settings
        self._backend = region.service.backend
        self._closed = threading.Event()
        self._threads: list[threading.Thread] = []
        self._confirmed_at = clock()

    def start(self) -> None:
        region, pause = self._region, self._settings.lease_seconds / _HEARTBEATS_PER_LEASE
        for name in self._settings.peers:
            what = f"renewing the lease with region {name}"
            self._repeat(what, partial(self._heartbeat, name), pause)
        if region.name in self._settings.witnesses:
            return
        self._repeat("updating the regions' map", self._repair_map, pause)
        self._repeat("dropping old payloads", self._drop_old_payloads, 10)
        for peer in region.others:
            what = f"replication from region {peer}"
            self._repeat(what, partial(self._pull, peer), _POLL_SECONDS)
        for replicator in region.replicators:
            what = f"the {replicator.kind} queue to region {replicator.peer}"
            self._repeat(what, replicator.deliver, _POLL_SECONDS, replicator.wakeup)

    def _repeat(
        self, what: str, do: Callable[[], bool], pause: float, wakeup: threading.Event | None = None
    ) -> None:
        retry = min(_RETRY_SECONDS, self._settings.lease_seconds / _HEARTBEATS_PER_LEASE)
        thread = repeat(
            do, pause, self._closed, what, starts_at_once=True, wakeup=wakeup, retry_seconds=retry
        )
        self._threads.append(thread)

    def _heartbeat(self, name: str) -> bool:
        lease = self._region.peers.lease
        offered = lease.newest
        self._region.peers.heartbeat(name)
        return lease.newest != offered

    def _repair_map(self) -> bool:
        peers, settings, name = self._region.peers, self._settings, self._region.name
        if (found := peers.lease.map) is not None:
            self._confirmed_at = clock()
            if name not in found.regions or (name in found.lost and self._has_caught_up(found)):
                peers.register.change(self._with_this_region)
        elif sum(map(peers.answers, settings.voting)) >= settings.majority and (
            peers.lease.newest is None or clock() > self._confirmed_at + settings.lease_seconds
        ):
            # There is no map yet, or a change was left half done.
            self._confirmed_at = clock()
            peers.register.change(lambda current: current or first_map(settings.data_regions))
        return False

    def _with_this_region(self, found: PartitionMap | None) -> PartitionMap:
        found, name = found or first_map(self._settings.data_regions), self._region.name
        if name not in found.regions and len(found.regions) >= MAX_REGIONS:
            raise FeedloomError(f"there can only ever be {MAX_REGIONS} regions' names")
        regions = tuple(dict.fromkeys([*found.regions, name]))
        lost = tuple(other for other in found.lost if other != name)
        return replace(found, regions=regions, lost=lost)

    def _has_caught_up(self, found: PartitionMap) -> bool:
        replay, peers = self._region.receiver.replay(), self._region.peers
        others = self._region.others
        slack = self._settings.recovery_point_seconds * times.SECOND / 2
        return all(
            peers.answers(peer) and replay.through(peer) > peers.replies[peer].state.now - slack
            for peer in [other for other in others if other not in found.lost] or others
        )

    def _pull(self, peer: str) -> bool:
        region, backend = self._region, self._backend
        known = region.peers.lease.last_known
        # With no map, it might take what a forced promotion has cut off.
        if known is None or not region.peers.answers(peer) or self._is_held_back():
            return False
        with store_of(backend).sql.try_lock(f"{peer}.pull") as has_lock:
            if has_lock:
                replay = region.receiver.replay()
                cursor = replay.cursors.get(peer, Cursor())
                asked = PullRequest(cursor, replay.log, replay.points, known.cuts)
                pulled = region.link.call(peer, "pull", asked, PullResponse, _PULL_SECONDS)
                if not IS_PAUSED.read(backend.documents()):  # It may have been meanwhile.
                    region.receiver.append_pulled(peer, pulled)
        return has_lock

    def _is_held_back(self) -> bool:
        service = self._region.service
        cluster = ClusterState(service.state_source)
        most = service.settings.safety.max_lag_seconds * _SHARE_OF_MAX_LAG
        return bool(IS_PAUSED.read(cluster.documents)) or any(
            progress.state == "running" and progress.lag_seconds > most
            for progress in map(cluster.of, AUTHORITIES)
        )

    def _drop_old_payloads(self) -> bool:
        store_of(self._backend).replication_queues.drop_before(times.now() - _PAYLOAD_LIFETIME)
        return False

    def close(self) -> None:
        self._closed.set()
        give_up_at = time.monotonic() + 1
        for thread in self._threads:
            thread.join(max(give_up_at - time.monotonic(), 0))
