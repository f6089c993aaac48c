"""Reads `engagements` as one graph, whatever its shards, and finds a viewer's similar readers."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import TypeVar

from flows.engagements.clock import clock_of
from flows.engagements.index import Attention, PopularPost
from flows.engagements.links import Links, joined
from flows.engagements.shard import EngagementsShard
from flows.engagements.similarity import nearest
from flows.posts.rendering import PostRow
from serving.context import ReadContext
from serving.errors import Unavailable
from serving.paging.hydration import shown_posts

T = TypeVar("T")

# Of an account: the acts that are known to be its own, and the visible ones that show its taste.
OWN_ACTS, SEEDS = 1_000, 50
# Of each of those posts, the last accounts to engage with it.
ENGAGERS = 200
NEIGHBOURS = 200


def first_passing(
    ids: Iterable[str], passing: Callable[[list[str]], list[T]], count: int
) -> list[T]:
    """Only what passes counts towards the bound, or what is hidden would crowd the rest out."""
    remaining: Iterator[str] = iter(ids)
    found: list[T] = []
    size = count
    while len(found) < count and (batch := list(islice(remaining, size))):
        found += passing(batch)
        size = max(size // 2, 16) if 2 * len(found) > count else 2 * size
    return found[:count]


class Engagements:
    """As they stood at `until`, for the reader. It raises whenever the projection is away."""

    def __init__(self, context: ReadContext, until: int) -> None:
        self._context, self._until = context, until
        self._reader_id = context.viewer.account_id or ""
        progress = context.routing.of("engagements")
        if not progress.is_alive:
            raise Unavailable("engagements is not running")
        if progress.lag_seconds > context.settings.for_you.max_feature_lag_seconds:
            raise Unavailable("engagements lags")
        self._shards = shards = context.optional_shards("engagements")
        everywhere = dict.fromkeys(range(shards.shard_count), (until,))
        pending = shards.send(EngagementsShard.newest, everywhere)
        own = self.acts_of([self._reader_id], OWN_ACTS)
        # What the reader last wrote or engaged with, newest first.
        self.own_post_ids: list[str] = [own.ids[other] for other in own.others[::-1].tolist()]
        newest = shards.complete(pending.gathered())
        self.clock = clock_of(each.times for each in newest)
        context.add_lags("engagements", [each.trail for each in newest])

    def acts_of(self, account_ids: list[str], each: int) -> Links:
        parts = self._shards.ask_all(EngagementsShard.acts_of, account_ids, self._until, each)
        return joined(self._shards.complete(parts), each)

    def acts_on(self, post_ids: list[str], each: int) -> Links:
        parts = self._shards.ask_all(EngagementsShard.acts_on, post_ids, self._until, each)
        return joined(self._shards.complete(parts), each)

    def attention(self, post_ids: list[str]) -> list[Attention]:
        parts = self._shards.ask_all(EngagementsShard.attention, post_ids, self._until, self.clock)
        return list(map(max, zip(*self._shards.complete(parts), strict=True)))

    def popular(self, languages: list[str], limit: int) -> list[PopularPost]:
        """Unfiltered, and best first."""
        until, clock = self._until, self.clock
        parts = self._shards.ask_all(EngagementsShard.popular, languages, until, clock, limit)
        posts = [post for part in self._shards.complete(parts) for post in part]
        return sorted(posts, key=lambda post: (-post.momentum, -post.at, post.post_id))[:limit]

    def seeds(self) -> list[PostRow]:
        """The newest of the reader's own acts that are of posts that they are shown."""
        return first_passing(self.own_post_ids, partial(shown_posts, self._context), SEEDS)

    def similar_readers(self, seeds: list[PostRow], *, by_rarity: bool = False) -> dict[str, float]:
        """The `nearest` accounts by those posts, of those whose acts the viewer may see.

        What a protected account does is only for its followers.
        """
        if not seeds:
            return {}
        viewer = self._context.viewer

        def visible(account_ids: list[str]) -> list[str]:
            viewer.load_accounts(account_ids)
            accounts = viewer.accounts
            return [
                other
                for other in account_ids
                if other in accounts.unhidden
                and (other in accounts.unprotected or other in accounts.followed)
            ]

        on_seeds = self.acts_on([row.post_id for row in seeds], ENGAGERS)
        overlaps = nearest(on_seeds, 4 * NEIGHBOURS, by_rarity=by_rarity)
        overlaps.pop(self._reader_id, None)
        return {other: overlaps[other] for other in first_passing(overlaps, visible, NEIGHBOURS)}
