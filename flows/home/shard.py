"""A shard of `home`: takes follows and posts, and tells a reader what its inbox holds and lacks."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from msgspec import Struct, msgpack
from numpy.typing import NDArray

from connectors.control import Stats
from connectors.shard_store import MIB, Writes
from flows.home.accounts import Accounts, Reader
from flows.home.activity import Activity
from flows.home.columns import Column
from flows.home.followers import Followers
from flows.home.follows import Follows, Sources
from flows.home.inbox.block_writer import BlockWriter
from flows.home.inbox.buckets import Inboxes
from flows.home.inbox.entries import Arrival, Entries, Entry, Pushed
from flows.home.inbox.fanout import Tail
from flows.home.inbox.planner import Planner
from flows.home.inbox.reading import entry_numbers, for_reader, newest_places
from flows.home.inbox.thinning import Thinning
from flows.home.layout import META, NO_TIME, Meta
from flows.home.pulled import Pulled
from flows.home.settings import HomeSettings
from flows.places import TOP, Burst, Place
from flows.sampling import Sample
from flows.shard import Shard, query
from flows.state.edges import edge_stamp
from schemas.events import Engagement, Event, PostPublished, Relationship

# The stamp of an account's edge to itself, which no event can change.
SELF_STAMP = 2
_SOURCES_CACHE_BYTES = 64 * MIB
# Time for `maintain` between two batches, unless it has fallen behind.
_MAINTENANCE_SECONDS = 0.02
# A shorter journal is quicker to read at the next start than to fold now.
_FOLD_AT_FINISH = 10_000


class InboxSlice(Struct, array_like=True):
    places: list[Place]
    # Sources that may have other places among these, to merge from `author`. None means all.
    uncovered: list[str] | None
    # Who wrote or reposted each place.
    actor_ids: list[str] = []


class _Plan(Struct):
    """Which of a batch's posts and reposts are pushed, and which are left to be pulled."""

    pushed: list[Pushed]
    # How many references those make.
    refs: int
    # Each one's author number and time.
    pulled: list[tuple[int, int]]


def addressee_of(post: PostPublished) -> str:
    """Empty unless the post itself says that it replies to another account."""
    other = post.reply_to_author_id
    return other if other and post.reply_to is not None and other != post.author_id else ""


class HomeShard(Shard[HomeSettings]):
    locks_late = True

    def load(self) -> None:
        store, settings = self.store, self.settings
        stored = store.get(META)
        self._meta = meta = msgpack.decode(stored, type=Meta) if stored else Meta()
        self._accounts = Accounts(store, meta)
        self._activity = Activity(store, meta)
        self._follows = Follows(store, _SOURCES_CACHE_BYTES)
        cache_bytes = settings.follower_cache_mib * MIB
        self._followers = Followers(store, meta, self._activity.inactive, cache_bytes)
        self._entries = Entries(store, meta, self._accounts.ids.get_many)
        self._inboxes = Inboxes(store, meta, settings.inbox_size)
        self._pulled = Pulled(store, meta)
        self._thinning = Thinning(store, meta, settings.reasonable_follows)
        self._planner = Planner(settings, self.identity.count)
        self._tail = tail = Tail(meta, self._followers, self._thinning, settings.buffer_refs)
        parts = self._entries, self._inboxes, self._pulled, self._planner
        self._writer = BlockWriter(meta, tail, *parts, self.counters, self._change)
        self._is_source = Column(np.bool_, False)
        self._is_busy = False

        unwritten = list(self._entries.since(meta.written_to))
        names = [(entry.post_id, entry.actor_id) for entry in unwritten]
        tail.add([entry.author for entry in unwritten], names, 0)
        self._entries.remember_newest()
        self._writer.resume()
        if meta.reasonable_follows != settings.reasonable_follows:
            self._adopt_follow_limit()
        if not meta.has_packs:
            with self._change() as writes:
                self._follows.outdate(range(meta.readers), writes)
                meta.has_packs = True

    def _adopt_follow_limit(self) -> None:
        with self._change() as writes:
            if self._thinning:
                self._meta.horizon = self._meta.ceiling  # Inboxes were thinned by the old limit.
            self._meta.reasonable_follows = self.settings.reasonable_follows
            for reader_id, reader in self._accounts.readers.all_stored():
                self._thinning.review(reader_id, reader, writes)

    @contextmanager
    def _change(self, *, locks_late: bool = False) -> Iterator[Writes]:
        with self.transaction(locks_late=locks_late) as writes:
            yield writes
            self._accounts.save(writes)
            self.lock_queries()
            self._publish(writes)

    def _publish(self, writes: Writes) -> None:
        self._accounts.publish()
        self._activity.save(writes)
        writes.put(META, msgpack.encode(self._meta))

    def apply(self, events: list[Event], analyses: list[Any], writes: Writes) -> None:
        follows: list[Relationship] = []
        arrivals: list[Arrival] = []
        for event in events:
            if isinstance(event, PostPublished):
                arrivals.append((event.at, event.post_id, event.author_id, addressee_of(event)))
            elif isinstance(event, Engagement):
                arrivals.append((event.at, event.post_id, event.actor_id, ""))
            elif isinstance(event, Relationship) and event.actor_id != event.target_id:
                follows.append(event)
        author_ids = [follow.target_id for follow in follows] + [arrival[2] for arrival in arrivals]
        new_authors = self._accounts.take_authors(author_ids, writes)
        arrivals = self._entries.unseen(arrivals, self._accounts.authors.taken, writes)
        # Follows first, so that they need not pull what this very batch brings.
        self._apply_follows(follows, list(filter(self.holds, new_authors)), writes)
        plan = self._plan(arrivals)
        entries = self._entries.save(plan.pushed, writes)
        names = [each[2:4] for each in plan.pushed]
        self._accounts.authors.save(writes)

        self.lock_queries()
        for reader_id, reader in self._accounts.readers.taken.items():
            self._follows.forget(reader.number)
            self._thinning.review(reader_id, reader, writes)
        self._accounts.readers.save(writes)
        for author, at in plan.pulled:
            self._pulled.note(author, at, writes)
        self._entries.publish(entries)
        self._tail.add([each[1] for each in plan.pushed], names, plan.refs)
        self._tail.has_backlog = len(events) * 2 >= self.settings.batch_events
        self._publish(writes)
        self._is_busy = True

    def _apply_follows(
        self, events: list[Relationship], own_sources: list[str], writes: Writes
    ) -> None:
        self._accounts.take_readers(own_sources + [event.actor_id for event in events])
        readers, authors = self._accounts.readers.taken, self._accounts.authors.taken
        own = [(readers[source], authors[source], SELF_STAMP) for source in own_sources]
        others = [
            (readers[event.actor_id], authors[event.target_id], edge_stamp(event))
            for event in events
        ]
        for offers, counts_as_follow in ((own, 0), (others, 1)):
            for reader, author, change in self._follows.take(offers, writes):
                reader.follows += change * counts_as_follow
                author.followers += change
                self._meta.follows += change
                self._followers.change(author.number, reader.number, change > 0)
        self._followers.save(writes)
        self._follows.outdate((reader.number for reader in readers.values()), writes)

    def _plan(self, arrivals: list[Arrival]) -> _Plan:
        authors, planner = self._accounts.authors.taken, self._planner
        pushed: list[Pushed] = []
        pulled, refs, latest = [], 0, planner.latest_pushed_time()
        for at, post_id, actor_id, addressee_id in arrivals:
            author = authors[actor_id]
            if at > author.newest_at:
                planner.pass_time(author, at)
            if not author.followers:
                continue
            # All its followers are counted at first, as that is free and nearly always enough.
            if at <= latest and (
                planner.admits(author, author.followers)
                or (
                    self._activity.inactive
                    and planner.admits(author, self._followers.count_eligible(author.number))
                )
            ):
                addressee = self._accounts.authors.number(addressee_id) if addressee_id else None
                pushed.append((at, author.number, post_id, actor_id, addressee))
                refs += author.followers
            else:
                pulled.append((author.number, at))
        self.counters.update(jobs_admitted=len(pushed), jobs_declined=len(pulled))
        return _Plan(pushed, refs, pulled)

    def maintain(self) -> None:
        """Under load it takes turns with the batches, so that no block write holds up freshness."""
        stop_at = time.monotonic() + (_MAINTENANCE_SECONDS if self._is_busy else float("inf"))
        self._is_busy = False
        self._review_activity()
        tail, followers = self._tail, self._followers
        while tail.is_block_full() or tail.has_waiting():
            if not tail.is_block_full():
                self.upkeep_steps += 1
                with self._change(locks_late=True):
                    tail.fill_block(self.counters)
            elif tail.is_overfull() or time.monotonic() < stop_at:
                self.upkeep_steps += 1
                self._writer.step()
            else:
                break
        if followers.is_fold_due:
            followers.begin_fold()
        while followers.is_folding and (followers.is_fold_due or time.monotonic() < stop_at):
            self.upkeep_steps += 1
            with self._change(locks_late=True) as writes:
                followers.fold_some(writes)
        if (end := self._entries.expirable_to(self.settings.max_entries)) is not None:
            with self._change() as writes:
                self._entries.expire(end, writes)
        if self.has_backlog:
            self.upkeep_steps += 1
            with self.transaction(locks_late=True) as writes:
                self._follows.packs.repack_some(writes)

    @property
    def has_backlog(self) -> bool:
        return self._follows.packs.has_backlog

    def _review_activity(self) -> None:
        activity, days = self._activity, self.settings.inactive_days
        if activity.visits:
            with self._change():
                self._accounts.take_readers(activity.take_visits())
                for reader in self._accounts.readers.taken.values():
                    reader.horizon = self._meta.ceiling  # All that came before may be missing.
                    self._followers.forget(self._follows.sources(reader.number).authors.tolist())
        if self.settings.mode == "adaptive" and activity.is_sweep_due(days):
            with self._change():
                activity.sweep(days)
                self._followers.forget()

    def finish(self) -> None:
        self._is_busy = False
        self.maintain()
        while self._tail.block_entries:
            self._writer.step()
        self._followers.begin_fold(at_least=_FOLD_AT_FINISH)
        self.maintain()

    def gauges(self) -> Stats:
        return {
            "buffered_entries": len(self._tail),
            "lossy_readers": len(self._thinning),
            "inactive_readers": len(self._activity.inactive),
            "refs_per_second": round(self._planner.refs_per_second),
        }

    @query
    def inbox(
        self,
        reader_id: str,
        after: Place,
        limit: int,
        sample: Sample | None,
        burst: Burst | None = None,
    ) -> InboxSlice:
        """The inbox's next places, and whose places it may lack down to the last.

        They are unfiltered, but for replies to accounts that the reader does not follow. Those may
        be half of an inbox, and no home shows them.
        """
        reader = self._accounts.readers.stored(reader_id)
        if reader is None:
            # What was too old to take is not known here, not even who wrote it.
            return InboxSlice([], [] if self._meta.horizon == NO_TIME else None)
        self._activity.note_visit(reader_id, reader.number)
        if reader.number in self._activity.inactive:
            return InboxSlice([], None)
        sources = self._follows.sources(reader.number)
        select = partial(for_reader, reader_id, sources, sample)
        places, actors, horizon = self._read_inbox(reader, sources, after, limit, select, burst)

        floor = places[-1].at if len(places) >= limit else NO_TIME + 1
        if horizon >= floor:
            return InboxSlice([], None)
        if max(sources.newest_missed_at, self._pulled.newest) < floor:
            return InboxSlice(places, [], actors)
        uncovered = np.asarray(sources.authors)[self._pulled_until(sources) >= floor]
        return InboxSlice(places, self._accounts.ids.get_many(uncovered.tolist()), actors)

    def guarantee(self, reader: Reader) -> tuple[set[Place], dict[int, int]]:
        """The whole inbox, and for each source the time after which reads rely on it alone."""
        is_lossy = reader.follows > self.settings.reasonable_follows
        if is_lossy or reader.number in self._activity.inactive:
            return set(), {}
        sources = self._follows.sources(reader.number)
        places, _, horizon = self._read_inbox(reader, sources, TOP, 1 << 32, list, None)
        times = self._pulled_until(sources).clip(horizon)
        return set(places), dict(zip(sources.authors.tolist(), times.tolist(), strict=True))

    def _read_inbox(
        self,
        reader: Reader,
        sources: Sources,
        after: Place,
        limit: int,
        select: Callable[[list[Entry]], list[Entry]],
        burst: Burst | None,
    ) -> tuple[list[Place], list[str], int]:
        """Places, their actors, and the newest time from which on back the inbox may lack some."""
        meta = self._meta
        is_trimmed, runs = self._inboxes.read(reader.number)
        numbers = entry_numbers(self._in_tail(sources), runs, meta)
        places, actors, ceiling = newest_places(
            self._entries, numbers, meta.ceiling, after, limit, select, burst
        )
        horizon = max(meta.horizon, reader.horizon)
        if is_trimmed:
            horizon = max(horizon, ceiling)
        return places, actors, horizon

    def _pulled_until(self, sources: Sources) -> NDArray[np.int64]:
        """For each source, the newest time at which it has something that was not pushed here."""
        pulled_at = self._pulled.times.take(np.asarray(sources.authors))
        until: NDArray[np.int64] = np.maximum(sources.missed_at, pulled_at)
        return until

    def _in_tail(self, sources: Sources) -> list[int]:
        """The numbers of the sources' entries in the tail."""
        if not self._tail:
            return []
        is_source = self._is_source.covering(self._meta.authors)
        is_source[authors := np.asarray(sources.authors)] = True
        try:
            places = is_source.take(self._tail.authors()).nonzero()[0]
        finally:
            is_source[authors] = False
        numbers: list[int] = (places + self._meta.written_to).tolist()
        return numbers
