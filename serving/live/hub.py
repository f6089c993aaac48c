"""A process's streams. It follows the log while it has any, and wakes those that events concern.

All of this runs on the event loop.
"""

import asyncio
import logging
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import partial

from connectors.log import Offsets, covers, lowest
from flows.notifications.groups import Group
from flows.registry import AUTHORITIES
from flows.search.language.matching import TokenizedPost
from flows.state.post_rules import Post
from schemas.errors import FeedloomError
from serving.access.callers import Caller
from serving.context import ReadContext
from serving.errors import Behind
from serving.live.changes import Changes, Key
from serving.live.interests import InterestIndex
from serving.live.lane import Lane
from serving.live.log_follower import LogFollower, Wave
from serving.live.reads import Admit, StreamReads
from serving.live.store_changes import StoreChanges
from serving.live.stream import Stream
from serving.live.subjects.subject import Interests, Item, Subject
from serving.live.watchlist import Watchlist
from serving.reads.posts import POST
from serving.service import Service
from serving.tokens import Cursors

_TICK_SECONDS = 0.25
# Heartbeats and expiry are looked at for all streams at once, which costs far less than timers.
_TICKS_PER_SWEEP = 4
# So that a lone client that reconnects does not open a reader of the log each time.
_LINGER_SECONDS = 10
_RETRY_SECONDS = 0.5
# One read loads the posts of about so many. More could outlast its deadline at every try.
_LOOKED_UP_EVENTS = 2_000
_HEARTBEAT = b": heartbeat\n\n"

logger = logging.getLogger(__name__)


@dataclass
class _Applied:
    """Changes that `posts` and `graph` have, with what it takes to tell whom they concern."""

    waves: list[Wave]
    changes: Changes
    # By post, for those that a group is anchored on.
    authors: dict[str, str] = field(default_factory=dict)
    written: list[Post] = field(default_factory=list)


class Hub:
    def __init__(self, service: Service, admit: Admit) -> None:
        self._service = service
        self._reads = StreamReads(service, admit)
        self._streams: set[Stream] = set()
        self._interests = InterestIndex[Stream]()
        self._watchlist = Watchlist[Stream]()
        self._lanes: dict[type[Subject], Lane] = {}
        self._follower: LogFollower | None = None
        self._tasks: list[asyncio.Task[None]] = []
        self._has_waves = asyncio.Event()
        self._used_at = time.monotonic()

    def new_stream(
        self, subject: Subject, caller: Caller, viewer_id: str | None, origin: str
    ) -> Stream:
        secret = self._service.settings.secret_or(self._service.backend.secret)
        ids = Cursors(secret, (viewer_id, *subject.scope))
        return Stream(subject, caller, viewer_id, origin, ids, self._watchlist)

    def lane_of(self, subject: Subject) -> Lane:
        if (kind := type(subject)) not in self._lanes:
            self._lanes[kind] = Lane(kind, self._reads, self._register, self.end)
        return self._lanes[kind]

    def follow_from(self, applied: Offsets) -> None:
        """Unless it already follows the log. `posts` and `graph` must have those offsets."""
        self._used_at = time.monotonic()
        if self._follower is None:
            wake = partial(asyncio.get_running_loop().call_soon_threadsafe, self._has_waves.set)
            self._reads.position = applied
            self._follower = follower = LogFollower(self._service.backend, applied, wake)
            jobs = self._hand_on(follower), self._tick(follower), self._watch_store()
            self._tasks = list(map(asyncio.create_task, jobs))

    def _register(self, stream: Stream, interests: Interests) -> bool:
        self._streams.add(stream)
        if is_new := self._interests.of.get(stream) != interests:
            self._interests.put(stream, interests)
        return is_new

    def schedule(self, stream: Stream) -> None:
        if not stream.has_ended:
            self._lanes[type(stream.subject)].schedule(stream)

    def end(self, stream: Stream) -> None:
        if not stream.has_ended:
            self._streams.discard(stream)
            self._interests.remove(stream)
            stream.end()

    async def _hand_on(self, follower: LogFollower) -> None:
        while True:
            await self._has_waves.wait()
            self._has_waves.clear()
            while waves := follower.waiting():
                try:
                    look_up = partial(self._look_up, follower)
                    applied = await self._reads.run(POST, look_up, waves[0].end)
                except Behind:
                    continue
                except Exception as error:
                    if not isinstance(error, FeedloomError):
                        logger.exception("waking streams failed, and is tried again")
                    await asyncio.sleep(_RETRY_SECONDS)
                    continue
                if applied is not None:
                    follower.drop(applied.waves)
                    self._reads.position = applied.waves[-1].end
                    self._wake(applied)

    def _look_up(self, follower: LogFollower, context: ReadContext) -> _Applied | None:
        waves = follower.waiting()
        reached = [context.routing.of(name).applied for name in AUTHORITIES]
        # A read at a position waits for counts too, unless those lag.
        if covers(counted := context.routing.of("counters").applied, waves[0].end):
            reached.append(counted)
        common = lowest(reached)
        ready, events = list[Wave](), 0
        for wave in waves:
            if events >= _LOOKED_UP_EVENTS or not covers(common, wave.end):
                break
            ready.append(wave)
            events += wave.events
        if not ready:
            return None
        applied = _Applied(ready, changes := Changes())
        for wave in ready:
            changes.merge(wave.changes)
        if self._interests.by_recipient:
            anchors = {group.anchor for group in changes.groups if group.is_on_post}
            applied.authors = context.viewer.authors_of(anchors)
        if self._interests.by_query:
            applied.written = [row.post for row in context.viewer.posts(changes.written).values()]
        return applied

    def _wake(self, applied: _Applied) -> None:
        changes, interests = applied.changes, self._interests
        woken = self._doubt(changes.keys)
        for item, holders in self._depending_on(changes.revealing):
            for stream in holders:
                if item not in stream.sent:
                    stream.propose([item])
                    woken.add(stream)
        if changes.is_unknown:
            woken.update(self._look_again(self._streams))
        for account_id, streams in interests.following(list(changes.posts)):
            post_ids = changes.posts[account_id]
            for stream in streams:
                stream.propose(post_ids)
            woken.update(streams)
        for post in applied.written:
            for stream in interests.matching(TokenizedPost(post)):
                stream.propose([post.post_id])
                woken.add(stream)
        if interests.by_recipient:
            woken.update(self._notify(changes.groups, applied.authors, changes.notified))
        for stream in woken:
            self.schedule(stream)

    def _notify(
        self, groups: Iterable[Group], authors: dict[str, str], accounts: Iterable[str]
    ) -> set[Stream]:
        streams_of, woken = self._interests.by_recipient.get, set[Stream]()
        for group in groups:
            recipient = authors.get(group.anchor) if group.is_on_post else group.anchor
            for stream in streams_of(recipient, ()):
                stream.propose([group])
                woken.add(stream)
        for account_id in accounts:
            for stream in streams_of(account_id, ()):
                stream.is_stale = True
                woken.add(stream)
        return woken

    def _doubt(self, keys: set[Key]) -> set[Stream]:
        """Has all that depends on these judged again, and gives the streams that hold it."""
        woken, by_key = set[Stream](), self._interests.by_key
        for item, streams in self._depending_on(keys):
            for stream in streams:
                stream.propose([item])
            woken.update(streams)
        for key in by_key.keys() & keys:
            woken.update(self._look_again(by_key[key]))
        return woken

    def _depending_on(self, keys: set[Key]) -> Iterable[tuple[Item, Collection[Stream]]]:
        for lane in self._lanes.values():
            lane.note_changes(keys)
        return self._watchlist.depending_on(keys)

    def _look_again(self, streams: set[Stream]) -> set[Stream]:
        for stream in streams:
            stream.doubt_all()
        return streams

    async def _watch_store(self) -> None:
        store = StoreChanges(self._service)
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            changes = await store.poll(self._interests.by_recipient.keys())
            if changes.keys:
                self._wake(_Applied([], changes))

    async def _tick(self, follower: LogFollower) -> None:
        while self._streams or time.monotonic() < self._used_at + _LINGER_SECONDS:
            for _ in range(_TICKS_PER_SWEEP):
                await asyncio.sleep(_TICK_SECONDS)
                self._announce_late_waves(follower)
                self._interests.by_source.tidy()
                self._watchlist.packed.tidy()
            self._sweep()
        self.close()

    def _announce_late_waves(self, follower: LogFollower) -> None:
        """What hides is in effect before projections have it, through the safety channel."""
        keys, late = set[Key](), time.monotonic() - _TICK_SECONDS
        for wave in follower.waiting():
            if not wave.is_announced and wave.read_at < late:
                wave.is_announced = True
                keys |= wave.changes.keys
        for stream in self._doubt(keys) if keys else ():
            self.schedule(stream)

    def _sweep(self) -> None:
        now = time.time()
        quiet_since = time.monotonic() - self._service.settings.streams.heartbeat_seconds
        for stream in [each for each in self._streams if each.caller.expires_at <= now]:
            self.end(stream)
        for stream in self._streams:
            if stream.written_at < quiet_since and stream.is_writable:
                stream.write(_HEARTBEAT)
        if self._streams:
            self._used_at = time.monotonic()

    def close(self) -> None:
        """Ends every stream. A later one starts it again."""
        for stream in list(self._streams):
            self.end(stream)
        lanes, self._lanes = self._lanes, {}
        for task in (*self._tasks, *(task for lane in lanes.values() for task in lane.tasks)):
            task.cancel()
        if self._follower is not None:
            asyncio.get_running_loop().run_in_executor(None, self._follower.close)
        self._follower = None
