"""A shard of `home`: takes follows and posts, and tells a reader what its inbox holds and lacks."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from msgspec import Struct, msgpack

from connectors.control import Stats
from connectors.shard_store import MIB, Writes
from flows.edges import edge_stamp
from flows.home.accounts import Accounts, Author, Reader
from flows.home.columns import Column
from flows.home.entries import Arrival, Entries, Entry
from flows.home.fanout import Tail
from flows.home.follows import Follows
from flows.home.inboxes import Change, Inboxes
from flows.home.layout import META, NO_TIME, PULLED, Meta
from flows.home.planner import Planner
from flows.home.reading import entry_numbers, newest_places
from flows.home.settings import HomeSettings
from flows.home.thinning import Thinning
from flows.keys import read_signed, signed_part
from flows.places import Place
from flows.sample import Sample
from flows.shard import Shard, query
from schemas.events import Engagement, Event, PostPublished, Relationship

# Reads wait for one range of a block write at most.
_RANGE_BYTES = 1 * MIB
# The stamp of an account's edge to itself, which no event can change.
_SELF_STAMP = 2


class InboxSlice(Struct, array_like=True):
    places: list[Place]
    # Sources that may have other places among these, to merge from `author`. None means all.
    uncovered: list[str] | None


class HomeShard(Shard[HomeSettings]):
    def load(self) -> None:
        store, settings = self.store, self.settings
        stored = store.get(META)
        self._meta = meta = msgpack.decode(stored, type=Meta) if stored else Meta()
        self._accounts = Accounts(store, meta)
        self._follows = Follows(store, settings.follower_cache_mib * MIB)
        self._entries = Entries(store, meta)
        self._inboxes = Inboxes(store, settings.inbox_size)
        self._thinning = Thinning(store, meta, settings.reasonable_follows)
        self._planner = Planner(settings)
        self._tail = Tail(meta, self._accounts, self._follows, self._thinning, settings.buffer_refs)
        self._is_source = Column(np.bool_, False)
        self._pulled_at = Column(np.int64, NO_TIME)

        pulled_at = self._pulled_at.covering(meta.authors)
        for key, at in store.scan(PULLED):
            pulled_at[int.from_bytes(key[len(PULLED) :])] = read_signed(at)
        unwritten = list(self._entries.unwritten())
        actor_ids = self._accounts.author_ids([entry.author for entry in unwritten])
        for entry, actor_id in zip(unwritten, actor_ids, strict=True):
            self._tail.add(entry.author, entry.post_id, actor_id)
        if meta.reasonable_follows != settings.reasonable_follows:
            self._adopt_follow_limit()

    def _adopt_follow_limit(self) -> None:
        with self._change() as writes:
            if self._thinning:
                self._meta.horizon = self._meta.ceiling  # Inboxes were thinned by the old limit.
            self._meta.reasonable_follows = self.settings.reasonable_follows
            for reader_id, reader in self._accounts.stored_readers():
                self._thinning.review(reader_id, reader, writes)

    @contextmanager
    def _change(self) -> Iterator[Writes]:
        with self.transaction() as writes:
            yield writes
            self._save(writes)

    def _save(self, writes: Writes) -> None:
        self._accounts.save(writes)
        self._follows.save(writes)
        writes.put(META, msgpack.encode(self._meta))

    def apply(self, events: list[Event], analyses: list[Any], writes: Writes) -> None:
        follows: list[Relationship] = []
        arrivals: list[Arrival] = []
        for event in events:
            if isinstance(event, PostPublished):
                arrivals.append((event.at, event.post_id, event.author_id))
            elif isinstance(event, Engagement):
                arrivals.append((event.at, event.post_id, event.actor_id))
            elif isinstance(event, Relationship) and event.actor_id != event.target_id:
                follows.append(event)
        arrivals = self._entries.unseen(arrivals, writes)
        authors = self._take_authors([it.target_id for it in follows] + [it[2] for it in arrivals])
        # Follows first, so that they need not pull what this very batch brings.
        self._apply_follows(follows, authors, writes)
        self._apply_arrivals(arrivals, authors, writes)
        self._tail.fill_block(self.counters)
        self._save(writes)

    def _take_authors(self, account_ids: list[str]) -> dict[str, Author]:
        authors = self._accounts.authors(account_ids)
        local = list(filter(self.holds, self._accounts.new_authors))
        readers = self._accounts.readers(local)
        for account_id in local:
            self._follows.take(readers[account_id], authors[account_id], _SELF_STAMP)
        return authors

    def _apply_follows(
        self, events: list[Relationship], authors: dict[str, Author], writes: Writes
    ) -> None:
        readers = self._accounts.readers(event.actor_id for event in events)
        for event in events:
            reader = readers[event.actor_id]
            reader.follows += self._follows.take(
                reader, authors[event.target_id], edge_stamp(event)
            )
        for reader_id, reader in readers.items():
            self._thinning.review(reader_id, reader, writes)

    def _apply_arrivals(
        self, arrivals: list[Arrival], authors: dict[str, Author], writes: Writes
    ) -> None:
        pulled_at = self._pulled_at.covering(self._meta.authors)
        for at, post_id, actor_id in arrivals:
            author = authors[actor_id]
            if at > author.newest_at:
                author.newest_at = at
            if not author.followers:
                continue
            if self._planner.should_push(author.followers):
                self._entries.add(at, post_id, author.number, writes)
                self._tail.add(author.number, post_id, actor_id)
            elif at > pulled_at[author.number]:
                pulled_at[author.number] = at
                writes.put(PULLED + author.number.to_bytes(4), signed_part(at))

    def maintain(self) -> None:
        while self._tail.is_block_full() or self._tail.has_waiting():
            if self._tail.is_block_full():
                self._write_block()
            else:
                with self._change():
                    self._tail.fill_block(self.counters)
        if (end := self._entries.expirable_to(self.settings.max_entries)) is not None:
            with self._change() as writes:
                self._entries.expire(end, writes)

    def finish(self) -> None:
        self.maintain()
        if self._tail.block_entries:
            self._write_block()

    def _write_block(self) -> None:
        """In checkpointed ranges of buckets, each prepared before the lock is taken."""
        started, meta, refs = time.perf_counter(), self._meta, self._tail.block_size
        changes: list[Change] = []
        size_bytes = 0
        for bucket, run in self._tail.block_runs():
            added = self._inboxes.add(bucket, run)
            changes += added
            size_bytes += len(added[0][1] or b"")
            if size_bytes >= _RANGE_BYTES:
                with self._change() as writes:
                    _write(changes, writes)
                    meta.writing_to = meta.written_to + self._tail.block_entries
                    meta.writing_bucket = bucket + 1
                changes, size_bytes = [], 0
        with self._change() as writes:
            _write(changes, writes)
            self._tail.drop_block()
        self._planner.record_write(refs, time.perf_counter() - started)

    def gauges(self) -> Stats:
        return {"buffered_entries": len(self._tail), "lossy_readers": len(self._thinning)}

    @query
    def inbox(self, reader_id: str, after: Place, limit: int, sample: Sample | None) -> InboxSlice:
        """The inbox's next places, unfiltered, and whose places it may lack down to the last."""
        meta = self._meta
        reader = self._accounts.stored_reader(reader_id)
        if reader is None:
            # What was too old to take is not known here, not even who wrote it.
            return InboxSlice([], [] if meta.horizon == NO_TIME else None)
        sources = self._follows.sources(reader)
        places, horizon = self._read_inbox(
            reader, reader_id, sources["author"], after, limit, sample
        )

        floor = places[-1].at if len(places) == limit else NO_TIME + 1
        if horizon >= floor:
            return InboxSlice([], None)
        pulled_at = self._pulled_at.covering(meta.authors)[sources["author"]]
        uncovered = sources["author"][np.maximum(sources["missed_at"], pulled_at) >= floor]
        return InboxSlice(places, self._accounts.author_ids(uncovered.tolist()))

    def _read_inbox(
        self,
        reader: Reader,
        reader_id: str,
        sources: Any,
        after: Place,
        limit: int,
        sample: Sample | None,
    ) -> tuple[list[Place], int]:
        """Places, and the newest time from which on back the inbox may be incomplete."""
        meta = self._meta
        is_source = self._is_source.covering(meta.authors)
        is_source[sources] = True
        in_tail = is_source.take(self._tail.authors()).nonzero()[0]
        is_source[sources] = False

        keeps = None
        if sample is not None:
            own = self._accounts.stored_author_number(reader_id)

            def keeps(entry: Entry) -> bool:
                return entry.author == own or sample.keeps(entry.post_id)

        is_trimmed, runs = self._inboxes.read(reader.number)
        numbers = entry_numbers(in_tail, runs, meta)
        places, ceiling = newest_places(self._entries, numbers, meta.ceiling, after, limit, keeps)
        horizon = max(meta.horizon, reader.horizon)
        if is_trimmed:
            horizon = max(horizon, ceiling)
        return places, horizon


def _write(changes: list[Change], writes: Writes) -> None:
    for key, value in changes:
        if value is None:
            writes.delete(key)
        else:
            writes.put(key, value)
