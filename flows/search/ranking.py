"""The order of `sort=top`: BM25, times engagement, times recency.

Shards give raw counts and the caller scores them, so the order does not depend on sharding.
"""

from collections.abc import Collection
from math import log, log1p, sqrt

from msgspec import Struct

from flows.places import Place
from flows.search.query import Phrase
from schemas.times import DAY

_K1 = 1.2
_B = 0.75
_ENGAGEMENT_WEIGHT = 0.5


class Signals(Struct, array_like=True, gc=False):
    # Of each of the query's wanted phrases. Empty if the shard had no time left to count them.
    occurrences: list[int]
    characters: int
    engagement: int


class Evidence(Struct, array_like=True, gc=False):
    """What one shard knows: its size, how many posts have each phrase's terms, and its hits."""

    posts: int
    characters: int
    frequencies: list[int]
    signals: dict[str, Signals]
    timed_out: bool


def best_first(
    places: list[Place], phrases: list[Phrase], shards: Collection[Evidence]
) -> list[Place]:
    posts = sum(shard.posts for shard in shards)
    mean_characters = (sum(shard.characters for shard in shards) or 1) / (posts or 1)
    weights = [
        # A prefix stands for many terms, and has no one frequency.
        1.0 if phrase.is_prefix else _rarity(sum(it.frequencies[index] for it in shards), posts)
        for index, phrase in enumerate(phrases)
    ]
    signals = {post_id: own for shard in shards for post_id, own in shard.signals.items()}
    newest = max((place.at for place in places), default=0)

    def score(place: Place) -> float:
        own = signals.get(place.post_id) or Signals([], 0, 0)
        damping = _K1 * (1 - _B + _B * own.characters / mean_characters)
        bm25 = sum(
            weight * times * (_K1 + 1) / (times + damping)
            for weight, times in zip(weights, own.occurrences, strict=False)
        )
        engagement = 1 + _ENGAGEMENT_WEIGHT * log1p(own.engagement)
        # The 1 lets a query of filters alone be ranked by the other two.
        return (1 + bm25) * engagement / sqrt(1 + (newest - place.at) / DAY)

    return sorted(places, key=lambda place: (-score(place), place))


def _rarity(frequency: int, posts: int) -> float:
    return log(1 + (posts - frequency + 0.5) / (frequency + 0.5))
