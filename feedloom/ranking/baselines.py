"""The simple orders that a ranking has to beat, and the measure that they are compared by."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set
from math import log2
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from schemas.events import Engagement, Event, PostPublished
from schemas.times import HOUR

Array = NDArray[Any]

TOP = 10
_LATELY_HALF_LIFE = 3 * HOUR
_CO_ENGAGEMENT_HALF_LIFE = 6 * HOUR
_POPULARITY_DISCOUNT = 0.3
_NEIGHBOURS = 200
# Or a weight would round to nothing.
_MOST_HALF_LIVES = 900


class Act(NamedTuple):
    """An account wrote a post, or liked, reposted, answered or quoted it."""

    at: int
    account_id: str
    post_id: str
    is_writing: bool = False


def acts_in(events: Iterable[Event]) -> Iterator[Act]:
    for event in events:
        if isinstance(event, Engagement) and event.type.endswith("created"):
            yield Act(event.at, event.actor_id, event.post_id)
        elif isinstance(event, PostPublished):
            yield Act(event.at, event.author_id, event.post_id, is_writing=True)
            for post_id in filter(None, (event.reply_to, event.quote_of)):
                yield Act(event.at, event.author_id, post_id)


def ndcg(ranked: Sequence[str], wanted: Collection[str], top: int = TOP) -> float:
    """Normalised discounted cumulative gain: 1 if the top has all of `wanted` that it could."""
    gains = [1 / log2(2 + rank) for rank in range(top)]
    found = sum(gain for gain, post_id in zip(gains, ranked, strict=False) if post_id in wanted)
    return found / sum(gains[: len(wanted)])


def _halved(ages: Array, half_life: int) -> Array:
    weights: Array = np.exp2(-np.minimum(ages / half_life, _MOST_HALF_LIVES))
    return weights


class Baselines:
    """Each gives a reader's top posts, of those that the acts show written and the reader has not
    acted on. `follows` is by reader, and only `newest_first` uses it.
    """

    def __init__(self, acts: Iterable[Act], follows: Mapping[str, Set[str]] | None = None) -> None:
        self._follows = follows or {}
        self._account_numbers: dict[str, int] = {}
        posts: dict[str, int] = {}
        firsts: dict[tuple[int, int], int] = {}
        written: dict[int, int] = {}
        for at, account_id, post_id, is_writing in sorted(acts):
            account = self._account_numbers.setdefault(account_id, len(self._account_numbers))
            firsts.setdefault((account, post := posts.setdefault(post_id, len(posts))), at)
            if is_writing:
                written.setdefault(post, account)
        self._post_ids = list(posts)
        self._accounts, self._posts = np.array(list(firsts), int).reshape(-1, 2).T
        times = np.fromiter(firsts.values(), np.int64)
        ages = times.max(initial=np.iinfo(np.int64).min) - times
        self._authors = np.array([written.get(post, -1) for post in range(len(posts))], int)
        self._post_ages = np.zeros(len(posts), np.int64)
        np.maximum.at(self._post_ages, self._posts, ages)
        self._activity, self._shares = np.bincount(self._accounts), np.bincount(self._posts)
        self._recent_shares = self._by_post(_halved(ages, _LATELY_HALF_LIFE), self._posts)

    def by_name(self) -> dict[str, Callable[[str], list[str]]]:
        return {
            "newest first": self.newest_first,
            "most shared": self.most_shared,
            "most shared lately": self.most_shared_lately,
            "co-engagement": self.co_engagement,
            "neighbours": self.neighbours,
        }

    def newest_first(self, reader_id: str) -> list[str]:
        """Followed accounts' posts, then everyone's."""
        followed = [self._account_numbers.get(other) for other in self._follows.get(reader_id, ())]
        is_followed = np.isin(self._authors, [number for number in followed if number is not None])
        return self._top(reader_id, is_followed + 1 / (2 + self._post_ages / HOUR))

    def most_shared(self, reader_id: str) -> list[str]:
        return self._top(reader_id, self._shares)

    def most_shared_lately(self, reader_id: str) -> list[str]:
        """Each share is halved for every 3 hours since."""
        return self._top(reader_id, self._recent_shares)

    def co_engagement(self, reader_id: str) -> list[str]:
        """After Bluesky's For You: over the paths reader, post, other account, candidate."""
        common = self._in_common(reader_id)
        paths = self._over_accounts(common)
        weights = self._over_accounts(common / self._activity)
        freshness = _halved(self._post_ages, _CO_ENGAGEMENT_HALF_LIFE)
        discount = self._shares**_POPULARITY_DISCOUNT
        return self._top(reader_id, weights * np.sqrt(paths) * freshness / discount)

    def neighbours(self, reader_id: str) -> list[str]:
        """Those with most in common vote by their squared cosine, for what is still shared."""
        common = self._in_common(reader_id)
        common[np.argsort(-common, kind="stable")[_NEIGHBOURS:]] = 0
        votes = self._over_accounts(common**2 / self._activity)
        return self._top(reader_id, votes * self._recent_shares / self._shares)

    def _by_post(self, weights: Array, posts: Array) -> Array:
        return np.bincount(posts, weights, len(self._post_ids))

    def _over_accounts(self, weights: Array) -> Array:
        """For each post, the sum of the weights of the accounts that acted on it."""
        return self._by_post(weights[self._accounts], self._posts)

    def _acted_on(self, reader_id: str) -> Array:
        is_acted_on = np.zeros(len(self._post_ids), bool)
        is_acted_on[self._posts[self._accounts == self._account_numbers.get(reader_id, -1)]] = True
        return is_acted_on

    def _in_common(self, reader_id: str) -> Array:
        """For each other account, how many of the reader's posts it acted on."""
        accounts = self._accounts[self._acted_on(reader_id)[self._posts]]
        others = accounts[accounts != self._account_numbers.get(reader_id, -1)]
        return np.bincount(others, minlength=len(self._activity))

    def _top(self, reader_id: str, scores: Array) -> list[str]:
        """Of equal scores, the newer comes first."""
        posts = np.flatnonzero((scores > 0) & (self._authors >= 0) & ~self._acted_on(reader_id))
        if len(posts) > TOP:
            posts = posts[scores[posts] >= np.partition(scores[posts], -TOP)[-TOP]]
        best = posts[np.lexsort((-posts, -scores[posts]))[:TOP]]
        return [self._post_ids[post] for post in best]
