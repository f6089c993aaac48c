"""A shard's facts as a graph of accounts and posts, which answers queries and never changes.

An *act* joins an account to a post that it wrote or engaged with, once, at the earliest such time.
"""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from flows.engagements.clock import CLOCK_ACTS, Clock
from flows.engagements.facts import Array, Facts, Kind, hashes_of, run_starts
from flows.engagements.links import Links
from flows.engagements.surges import Engagers, Period, Surge, expected_engagers
from flows.state.edges import stamp_time

MAX_POPULAR = 4_000
# A post's own share of its momentum, which puts those that nobody engaged with in order of time.
PUBLISHING_WEIGHT = 1 / 8
_CACHED_LEADERS = 64
_UNKNOWN = -1
_LOW_HALF = (1 << 32) - 1


class PopularPost(Struct, array_like=True, gc=False):
    post_id: str
    momentum: float
    # When it was written, or first engaged with if that is all that is known.
    at: int


class Attention(NamedTuple):
    # The accounts that engaged with a post, each halved for every half-life since.
    momentum: float = 0.0
    # The same, by the clock of bursts.
    burst: float = 0.0


def _pairs(high: Array, low: Array | int) -> Array:
    pairs: Array = high.astype(np.int64) << 32 | low
    return pairs


class _Side:
    """The acts of each account, or of each post, in order of time."""

    def __init__(self, numbers: Array) -> None:
        self._sorted = np.sort(_pairs(numbers, np.arange(len(numbers))))

    def last(self, numbers: Array, end: int, each: int) -> tuple[Array, Array, Array]:
        """Of the acts before `end`: whose each is, the acts, and how many each number has."""
        stops = self._sorted.searchsorted(_pairs(numbers, end))
        totals = stops - self._sorted.searchsorted(_pairs(numbers, 0))
        counts = np.minimum(totals, each)
        asked = np.repeat(np.arange(len(numbers)), counts)
        places = np.arange(len(asked)) + (stops - counts.cumsum())[asked]
        return asked, self._sorted[places] & _LOW_HALF, totals


class _Posts:
    """What the facts say of each post, by its number, and which of them count as acts."""

    def __init__(self, facts: Facts) -> None:
        kinds, (posts, accounts, details), size = facts.kinds, facts.numbers, len(facts.ids)
        is_removed = (facts.stamps & 1).astype(bool)
        is_inactive = np.zeros(size, bool)
        is_inactive[accounts[is_removed & (kinds == Kind.ACTIVE)]] = True
        counts = ~is_removed & ~is_inactive[accounts]

        # Only its author can take a post back, so a withdrawal names both.
        withdrawals = is_removed & ((kinds == Kind.EXISTS) | (kinds == Kind.PUBLIC))
        withdrawn = _pairs(posts[withdrawals], accounts[withdrawals])
        written = np.flatnonzero((kinds == Kind.POST) | (kinds == Kind.REPLY))
        for rows, own in ((written, posts), (np.flatnonzero(kinds == Kind.RESPONSE), details)):
            counts[rows[np.isin(_pairs(own[rows], accounts[rows]), withdrawn)]] = False

        # The earliest of rival publishes wins.
        written = written[facts.stamps[written].argsort(kind="stable")]
        written = written[np.unique(posts[written], return_index=True)[1]]
        self.authors, self.languages = np.full((2, size), _UNKNOWN, np.int32)
        self.is_reply, is_gone = np.zeros((2, size), bool)
        known = posts[written]
        self.authors[known], self.languages[known] = accounts[written], details[written]
        self.is_reply[known], is_gone[known] = kinds[written] == Kind.REPLY, ~counts[written]
        self.acts = np.flatnonzero(counts & (kinds <= Kind.POST) & ~is_gone[posts])


class EngagementIndex:
    """Its answers leave out all that is dated after `until`, though not what was removed since."""

    def __init__(self, facts: Facts) -> None:
        self._ids, self._hashes, posts = facts.ids, facts.hashes, _Posts(facts)
        pairs = _pairs(facts.numbers[0][posts.acts], facts.numbers[1][posts.acts])
        order = pairs.argsort()
        starts = run_starts(pairs := pairs[order])
        stamps = np.minimum.reduceat(facts.stamps[posts.acts[order]], starts)
        by_time = stamps.argsort(kind="stable")
        pairs = pairs[starts[by_time]]

        self._times: Array = (stamps[by_time] >> 1) + stamp_time(0)
        self._posts = (pairs >> 32).astype(np.int32)
        self._accounts = (pairs & _LOW_HALF).astype(np.int32)
        self._by_post, self._by_account = _Side(self._posts), _Side(self._accounts)

        # The first act on each post that is no reply, newest first.
        firsts = np.full(len(self._ids), len(pairs))
        np.minimum.at(firsts, self._posts, np.arange(len(pairs)))
        self._firsts = np.sort(firsts[(firsts < len(pairs)) & ~posts.is_reply])[::-1]
        self._languages = posts.languages[self._posts[self._firsts]]
        self._tags: dict[str, list[int]] = {}
        for number in np.unique(self._languages[self._languages != _UNKNOWN]).tolist():
            for language in self._ids[number].split(" "):
                self._tags.setdefault(language, []).append(number)

        is_own = self._accounts == posts.authors[self._posts]
        self._is_engagement, self._post_languages = ~is_own, posts.languages
        acts = self._posts, self._times, is_own
        self._momenta = lru_cache(8)(partial(_momenta, *acts, len(self._ids)))
        self._leaders: dict[tuple[int, Clock, tuple[str, ...]], Array] = {}

    def __len__(self) -> int:
        return len(self._times)

    def _end(self, until: int) -> int:
        return int(self._times.searchsorted(until, side="right"))

    def _numbers(self, ids: list[str]) -> Array:
        """An unknown id gets a number that no act has."""
        hashes = hashes_of(ids)
        if not len(self._hashes):
            return np.zeros(len(ids), int)
        numbers = self._hashes.searchsorted(hashes)
        return np.where(self._hashes.take(numbers, mode="clip") == hashes, numbers, len(self._ids))

    def _links(self, side: _Side, ends: Array, ids: list[str], until: int, each: int) -> Links:
        asked, acts, totals = side.last(self._numbers(ids), self._end(until), each)
        numbers, others = np.unique(ends[acts], return_inverse=True)
        return Links(self._ids[numbers].tolist(), asked, others, self._times[acts], totals)

    def of_accounts(self, account_ids: list[str], until: int, each: int) -> Links:
        return self._links(self._by_account, self._posts, account_ids, until, each)

    def of_posts(self, post_ids: list[str], until: int, each: int) -> Links:
        return self._links(self._by_post, self._accounts, post_ids, until, each)

    def newest_times(self, until: int) -> Array:
        return self._times[: self._end(until)][-CLOCK_ACTS:]

    def attention(self, post_ids: list[str], until: int, clock: Clock) -> list[Attention]:
        numbers, end = self._numbers(post_ids), self._end(until)
        columns = (self._momenta(end, each)[numbers] for each in (clock, clock.of_bursts))
        return list(map(Attention, *(column.tolist() for column in columns)))

    def popular(
        self, languages: list[str], until: int, clock: Clock, limit: int
    ) -> list[PopularPost]:
        end = self._end(until)
        if (key := (end, clock, tuple(languages))) not in self._leaders:
            if len(self._leaders) >= _CACHED_LEADERS:
                self._leaders.clear()
            self._leaders[key] = self._find_leaders(*key)
        acts = self._leaders[key][:limit]
        posts = self._posts[acts]
        columns = self._ids[posts], self._momenta(end, clock)[posts], self._times[acts]
        return list(map(PopularPost, *(column.tolist() for column in columns)))

    def _engagements(self, start: int, end: int) -> Array:
        first, last = self._times.searchsorted([start, end])
        acts: Array = first + np.flatnonzero(self._is_engagement[first:last])
        return acts

    def last_engagements(self, limit: int) -> list[tuple[int, str, str]]:
        acts = np.flatnonzero(self._is_engagement)[-limit:]
        columns = self._times[acts], self._ids[self._posts[acts]], self._ids[self._accounts[acts]]
        return list(zip(*(column.tolist() for column in columns), strict=True))

    def surges(
        self, window: Period, baselines: list[list[Period]], languages: list[str], limit: int
    ) -> list[Surge]:
        within = self._posts[self._engagements(window.start, window.end)]
        posts, counts = np.unique(within, return_counts=True)
        if languages:
            own = self._post_languages[posts]
            tags = np.unique(own[own != _UNKNOWN]).tolist()
            wanted = [
                tag for tag in tags if not set(self._ids[tag].split(" ")).isdisjoint(languages)
            ]
            is_wanted = np.isin(own, [_UNKNOWN, *wanted])
            posts, counts = posts[is_wanted], counts[is_wanted]
        places = np.full(len(self._ids), _UNKNOWN)
        places[posts] = np.arange(len(posts))
        earlier = np.flatnonzero(places[self._posts[: self._end(window.start - 1)]] != _UNKNOWN)
        owners, times = places[self._posts[earlier]], self._times[earlier]
        born = np.full(len(posts), window.start)
        np.minimum.at(born, owners, times)
        counted, length = self._is_engagement[earlier], window.end - window.start
        expected = expected_engagers(owners[counted], times[counted], born, length, baselines)
        best = ((expected - counts) / np.sqrt(expected + counts)).argsort(kind="stable")[:limit]
        columns = self._ids[posts[best]], counts[best], expected[best]
        return list(map(Surge, *(column.tolist() for column in columns)))

    def engagers(
        self, post_ids: list[str], window: Period, parts: int, each: int
    ) -> dict[str, Engagers]:
        acts, numbers = self._engagements(window.start, window.end), self._numbers(post_ids)
        acts = acts[np.isin(self._posts[acts], numbers)]
        acts = acts[_pairs(self._posts[acts], self._accounts[acts]).argsort()]
        act_parts = (self._times[acts] - window.start) * parts // (window.end - window.start)
        starts, ends = self._posts[acts].searchsorted([numbers, numbers + 1])
        found = {}
        for post_id, own in zip(post_ids, map(slice, starts, ends), strict=True):
            accounts = self._ids[self._accounts[acts[own][:each]]].tolist()
            sample = dict(zip(accounts, act_parts[own][:each].tolist(), strict=True))
            found[post_id] = Engagers(np.bincount(act_parts[own], None, parts).tolist(), sample)
        return found

    def _find_leaders(self, end: int, clock: Clock, languages: tuple[str, ...]) -> Array:
        is_wanted = self._firsts < end
        if languages:
            tags = [tag for language in languages for tag in self._tags.get(language, ())]
            is_wanted &= np.isin(self._languages, tags)
        acts = self._firsts[is_wanted]
        momenta = self._momenta(end, clock)[self._posts[acts]]
        if len(acts) > MAX_POPULAR:
            is_leader = momenta >= np.partition(momenta, -MAX_POPULAR)[-MAX_POPULAR]
            acts, momenta = acts[is_leader], momenta[is_leader]
        leaders: Array = acts[(-momenta).argsort(kind="stable")[:MAX_POPULAR]]
        return leaders


def _momenta(posts: Array, times: Array, is_own: Array, size: int, end: int, clock: Clock) -> Array:
    """By post number, the sum of its acts, each halved for every half-life of its age."""
    weights = np.exp2(-clock.ages(times[:end]))
    weights[is_own[:end]] *= PUBLISHING_WEIGHT
    return np.bincount(posts[:end], weights, size + 1)
