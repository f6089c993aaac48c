"""A shard of `counters` and its queries.

P, C                          current posts, without text (see `PostTable`)
E, A, b, o                    likes, reposts and bookmarks, by actor (see `acts`)
K parent, time, post          a reply that is not deleted
q quoted, rank, post          a quote that is not deleted
R author, post                a reply or quote that counts while its author is active
W account                     this shard's part of its posts

`feedback`, `follows`, `post_counts` and `weights` have keys of their own.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from operator import add
from typing import Any

from msgspec import Struct

from connectors.control import Stats
from connectors.shard_store import MIB, ShardStore, Writes
from flows.counters.acts import Act, ActStamps, ActTable
from flows.counters.feedback import ReaderFeedback, apply_feedback, stored_feedback
from flows.counters.follows import FollowTable
from flows.counters.post_counts import LIKES, QUOTES, REPLIES, REPOSTS, Gains, PostCounts
from flows.counters.sums import Sums
from flows.counters.weights import ACTS, RESPONSES, Reweighed, Weights, rows_of
from flows.places import Place
from flows.shard import ProjectionSettings, Shard, query
from flows.state.checkpoint import RUNTIME_PREFIX
from flows.state.edges import NEVER
from flows.state.keys import id_part, read_signed, signed_part
from flows.state.post_rules import Post, PostTable
from flows.state.query_cache import ReadThrough
from schemas.events import AccountUpdated, Bookmark, Engagement, Event, Feedback, Relationship
from schemas.times import HOUR

# Goes up whenever a feature would mean something else to the weights that were set for it.
FEATURES_VERSION = 1

_CACHE_BYTES = 32 * MIB
_MAINTENANCE_SECONDS = 0.05


class Engaged(Struct, array_like=True, gc=False):
    at: int
    actor_id: str
    post_id: str


def _count_response(post: Post, gain: int, gains: Gains) -> None:
    for column, target in ((REPLIES, post.reply_to), (QUOTES, post.quote_of)):
        if target is not None:
            gains[target, column, post.at // HOUR] += gain


def drop_posts(store: ShardStore) -> None:
    """Leaves the keys of `follows` and `weights`."""
    store.keep_only((RUNTIME_PREFIX, b"F", b"G", b"U", b"T", b"S", b"Q"))


class CountersShard(Shard[ProjectionSettings]):
    locks_late = True

    def load(self) -> None:
        self._posts = PostTable(self.store, keeps_text=False)
        self._acts = ActTable(self.store)
        self._of_posts = PostCounts(self.store, self.identity.version)
        self._of_authors = Sums(self.store, b"W", 1)
        self._weights = Weights(self.store)
        self._follows = FollowTable(self.store, self._weights)
        self._held = ReadThrough(_CACHE_BYTES // self.identity.count, self._load_counts)

    @property
    def has_backlog(self) -> bool:
        return self._weights.under_way > 0

    def gauges(self) -> Stats:
        return {"recounts": self._weights.under_way}

    def maintain(self) -> None:
        self.step_backlog(_MAINTENANCE_SECONDS)

    def apply(self, events: list[Event], analyses: list[Any], writes: Writes) -> None:
        engagement = [event for event in events if isinstance(event, Engagement)]
        others: list[Event] = [event for event in events if not isinstance(event, Engagement)]
        updates = [event for event in others if isinstance(event, AccountUpdated)]
        reweighed = self._weights.step(updates, writes, resumes=not events)
        actor_ids = {event.actor_id for event in engagement}
        actors = self._weights.exceptions(ACTS, actor_ids)
        gains = self._acts.apply_engagement(engagement, actors, writes)
        self._recount(reweighed[ACTS], reweighed[RESPONSES], gains)
        self._apply_posts(others, gains, writes)
        bookmarks = [event for event in others if isinstance(event, Bookmark)]
        self._acts.apply_bookmarks(bookmarks, writes)
        feedback = [event for event in others if isinstance(event, Feedback)]
        apply_feedback(self.store, feedback, writes)
        counted = self._of_posts.add(gains, writes)
        follows = [event for event in others if isinstance(event, Relationship)]
        self._follows.apply(follows, reweighed, writes)
        self.lock_queries()
        self._held.forget(counted)
        self._acts.forget(actor_ids)
        self._acts.forget(event.actor_id for event in bookmarks)

    def _recount(self, acts: Reweighed, responses: Reweighed, gains: Gains) -> None:
        for _, row, gain in acts:
            column = LIKES if row[8:9] == b"l" else REPOSTS
            gains[row[9:].decode(), column, -read_signed(row[:8]) // HOUR] += gain
        posts = self._posts.get_many([row.decode() for _, row, _ in responses])
        for _, row, gain in responses:
            _count_response(posts[row.decode()], gain, gains)

    def _apply_posts(self, events: list[Event], gains: Gains, writes: Writes) -> None:
        # Each version of a post that goes or comes.
        versions = [
            (post, gain)
            for before, after in self._posts.apply(events, writes)
            for post, gain in ((before, -1), (after, 1))
            if post and not post.deleted
        ]
        written: defaultdict[bytes, list[int]] = defaultdict(self._of_authors.zeros.copy)
        for post, gain in versions:
            written[post.author_id.encode()][0] += gain * (post.audience != "followers")
        self._of_authors.add(written, writes)
        versions = [(post, gain) for post, gain in versions if post.reply_to or post.quote_of]
        authors = self._weights.exceptions(RESPONSES, {post.author_id for post, _ in versions})
        is_listed: dict[bytes, bool] = {}
        for post, gain in versions:
            row, keys = post.post_id.encode(), []
            if post.reply_to is not None:
                keys.append(b"K" + id_part(post.reply_to) + signed_part(post.at) + row)
            if post.quote_of is not None:
                keys.append(b"q" + id_part(post.quote_of) + signed_part(-post.at) + row)
            # A count must not tell of a post that is only for followers.
            if post.audience != "followers":
                keys.append(rows_of(RESPONSES, post.author_id) + row)
                _count_response(post, gain * authors.weight(post.author_id, row), gains)
            for key in keys:
                is_listed[key] = gain > 0
        for key in sorted(is_listed):  # RocksDB inserts keys sooner in order.
            writes.put(key, b"") if is_listed[key] else writes.delete(key)

    def _load_counts(self, post_ids: list[str]) -> Iterator[tuple[list[int], int]]:
        return zip(self._of_posts.get_many(post_ids), map(len, post_ids), strict=True)

    @query
    def post_counts(self, post_ids: list[str]) -> list[list[int]]:
        """Likes, reposts, replies and quotes."""
        return self._held.get_many(post_ids)

    @query
    def likes_and_reposts(self, post_ids: list[str]) -> list[int]:
        """For thousands of posts, which would push those of timelines out of the cache."""
        return self._of_posts.likes_and_reposts(post_ids)

    @query
    def most_engaged(self, limit: int) -> dict[str, int]:
        return self._of_posts.most_engaged(limit)

    @query
    def counts_and_acts(
        self, post_ids: list[str], viewer_id: str | None
    ) -> tuple[list[list[int]], ActStamps]:
        """`post_counts` and, if this shard holds the viewer, what they did to those posts."""
        is_held = viewer_id is not None and self.holds(viewer_id)
        acts = self._acts.stamps(viewer_id, post_ids) if viewer_id and is_held else []
        return self.post_counts(post_ids), acts

    @query
    def acts_on(self, post_ids: list[str], viewer_id: str) -> ActStamps:
        return self._acts.stamps(viewer_id, post_ids)

    @query
    def act_stamp(self, act: Act, actor_id: str, post_id: str) -> int:
        return self._acts.stored_stamps(act, actor_id, [post_id]).get(post_id, NEVER)

    @query
    def latest_acts(
        self, act: Act, actor_id: str, after: Place, limit: int
    ) -> tuple[list[Place], Place | None]:
        return self._acts.latest(act, actor_id, after, limit)

    @query
    def feedback(self, actor_id: str) -> ReaderFeedback:
        return stored_feedback(self.store, actor_id)

    @query
    def account_counts(self, account_ids: list[str]) -> list[list[int]]:
        """Followers, following and posts."""
        keys = [account_id.encode() for account_id in account_ids]
        return list(map(add, self._follows.counts.get_many(keys), self._of_authors.get_many(keys)))

    @query
    def follower_counts(self, account_ids: list[str]) -> list[int]:
        rows = self._follows.counts.get_many([account_id.encode() for account_id in account_ids])
        return [row[0] for row in rows]

    @query
    def most_followed(self, limit: int) -> list[str]:
        """Roughly in order."""
        return self._follows.most_followed(limit)

    @query
    def velocities(self, post_ids: list[str], at: int) -> list[float]:
        """Each post's engagements in the hour of `at`, plus half of the hour before, and so on."""
        return self._of_posts.velocities(post_ids, at)

    @query
    def engaged(self, actor_ids: list[str], until: int, each: int) -> list[Engaged]:
        """Each one's last likes and reposts up to that time."""
        found = []
        for actor_id in actor_ids:
            start = len(prefix := b"A" + id_part(actor_id))
            for key, _ in islice(self.store.scan(prefix, signed_part(-until)), each):
                at = -read_signed(key[start : start + 8])
                found.append(Engaged(at, actor_id, key[start + 9 :].decode()))
        return found

    @query
    def followers(self, account_id: str, after: str, limit: int) -> tuple[list[str], str | None]:
        """Those among the next edges, by id, and where to go on from."""
        return self._follows.followers(account_id, after, limit)

    @query
    def replies(self, post_id: str, after: tuple[int, str], limit: int) -> list[tuple[int, str]]:
        """Each one's time and id, oldest first."""
        start = len(prefix := b"K" + id_part(post_id))
        rows = self.store.scan(prefix, signed_part(after[0]) + after[1].encode() + b"\x00")
        keys = (key[start:] for key, _ in islice(rows, limit))
        return [(read_signed(key[:8]), key[8:].decode()) for key in keys]

    @query
    def quotes(self, post_id: str, after: Place, limit: int) -> list[Place]:
        start = len(prefix := b"q" + id_part(post_id))
        rows = self.store.scan(prefix, signed_part(after.rank) + after.post_id.encode() + b"\x00")
        keys = (key[start:] for key, _ in islice(rows, limit))
        return [Place(read_signed(key[:8]), key[8:].decode()) for key in keys]
