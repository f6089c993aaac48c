"""A bounded part of a log, in order of time, and the splits at which rankings are tried on it."""

from bisect import bisect_left
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from heapq import heappush, heappushpop
from itertools import pairwise
from pathlib import Path
from random import Random

from connectors.embedded.scratch import scratch_database
from connectors.log import Offsets, read_through
from feedloom.ranking.baselines import Act, acts_in
from flows.backend import Backend
from flows.control.expiry import latest_horizon
from schemas.codec import Codec
from schemas.events import AccountUpdated, Engagement, Event, PostEvent, PostPublished, actor_of
from schemas.validation import InvalidEvent
from serving.visibility.suppressions import as_applied

_TABLE = "CREATE TABLE events (at INTEGER, message BLOB)"
_ACT_TYPES = {"post.published", "like.created", "repost.created"}
# Each split has the next twentieth of the engagements to foresee. The first three fifths are only
# ever history, and the last three splits are never fitted on.
_PARTS, _FIRST_SPLIT, _FIRST_HELD_OUT = 20, 12, 17


@dataclass
class Split:
    at: int
    is_held_out: bool
    # By reader, the posts from before it that they first engage with after it.
    wanted: dict[str, set[str]]


def _events(
    backend: Backend, end: Offsets, types: Collection[str] | None = None
) -> Iterator[Event]:
    horizon = latest_horizon(backend.documents(), backend.log)
    for batch in read_through(backend.log, end, backend.log.earliest()):
        for appended_at, message in zip(batch.appended_at, batch.values, strict=True):
            try:
                reader = backend.codec.reader_for(message)
                if types is None or reader.event_type in types:
                    event = reader.read(message)
                    if not (horizon and horizon.has_passed(event, appended_at)):
                        yield as_applied(event, appended_at)
            except InvalidEvent:  # No projection applies it either.
                continue


def _newest_acts(events: Iterator[Event], until: int, count: int) -> list[Act]:
    newest: list[Act] = []
    # So that repeats take no room.
    held: set[Act] = set()
    for act in acts_in(events):
        if act.at < until and act not in held:
            held.add(act)
            if len(newest) < count:
                heappush(newest, act)
            else:
                held.remove(heappushpop(newest, act))
    return sorted(newest)


def _splits(acts: list[Act], readers: int, unseen: int) -> Iterator[Split]:
    """A reader is one who has acted before. `unseen` is a time after every act."""
    times = [act.at for act in acts if not act.is_writing]
    edges = [times[len(times) * part // _PARTS] for part in range(_FIRST_SPLIT, _PARTS) if times]
    accounts, posts, done, taken = set[str](), set[str](), set[tuple[str, str]](), 0
    for part, (start, end) in enumerate(pairwise([*edges, unseen]), _FIRST_SPLIT):
        first, last = (bisect_left(acts, at, key=lambda act: act.at) for at in (start, end))
        for act in acts[taken:first]:
            accounts.add(act.account_id)
            posts.add(act.post_id)
            done.add((act.account_id, act.post_id))
        taken, wanted = first, dict[str, set[str]]()
        for _, reader_id, post_id, is_writing in acts[first:last]:
            is_known = reader_id in accounts and post_id in posts
            if is_known and not is_writing and (reader_id, post_id) not in done:
                wanted.setdefault(reader_id, set()).add(post_id)
        if chosen := Random(start).sample(sorted(wanted), min(readers, len(wanted))):
            yield Split(start, part >= _FIRST_HELD_OUT, {each: wanted[each] for each in chosen})


class History:
    """It reads the log twice: for its newest acts, then for what their readers' pages need.

    That is their posts, their accounts' status, and the readers' own edges, and it waits on disk.
    """

    def __init__(
        self, backend: Backend, scratch: Path, *, until: int, max_acts: int, readers: int
    ) -> None:
        head = backend.log.head()
        self.acts = _newest_acts(_events(backend, head, _ACT_TYPES), until, max_acts)
        self.splits = list(_splits(self.acts, readers, until))
        self._codec = Codec()
        self._accounts = {act.account_id for act in self.acts}
        self._database = scratch_database(scratch / "history.sqlite", _TABLE)
        if self.splits:
            needed = self._needed(_events(backend, head))
            rows = ((event.at, self._codec.encode(event)) for event in needed)
            self._database.executemany("INSERT INTO events VALUES (?, ?)", rows)
        self._database.execute("CREATE INDEX by_time ON events (at)")

    def _needed(self, events: Iterator[Event]) -> Iterator[Event]:
        start, end = self.acts[0].at, self.splits[-1].at
        post_ids = {act.post_id for act in self.acts}
        readers = {reader_id for split in self.splits for reader_id in split.wanted}
        for event in events:
            if event.at >= end:
                continue
            if isinstance(event, PostEvent):
                is_needed = event.post_id in post_ids
                if is_needed and isinstance(event, PostPublished):
                    self._accounts.add(event.author_id)
            elif isinstance(event, Engagement):
                is_needed = event.post_id in post_ids and (
                    event.at >= start or event.actor_id in readers
                )
            elif isinstance(event, AccountUpdated):
                is_needed = event.status is not None or event.protected is not None
            else:
                is_block = event.type.startswith("block.")
                is_needed = actor_of(event) in readers or (
                    is_block and getattr(event, "target_id", None) in readers
                )
            if is_needed:
                yield event

    def between(self, start: int, end: int) -> Iterator[Event]:
        query = "SELECT message FROM events WHERE at >= ? AND at < ? ORDER BY at"
        for (message,) in self._database.execute(query, (start, end)):
            event = self._codec.decode(message)
            if not isinstance(event, AccountUpdated) or event.account_id in self._accounts:
                yield event

    def close(self) -> None:
        self._database.close()
