"""The trends of a window, from the aggregates of any number of shards.

Shards nominate terms, then all measure every nominee, so that no term is judged on part of its
traffic. Only the terms that trend are looked up in posts, to learn their spelling
and whether the posts are still visible, as the shards may lag.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

from flows.trends.counting.heavy_hitters import MAX_TERMS
from flows.trends.ranking.candidates import Candidate, MeasuredTerms
from flows.trends.ranking.naming import read_term
from flows.trends.ranking.shard_queries import (
    AskShards,
    Visible,
    Witnesses,
    commonest_spelling,
    measure,
    sightings,
    summed,
)
from flows.trends.ranking.stories import Story, group_by_posts, merge_forms
from flows.trends.shard import Sighting, TrendsSettings, TrendsShard
from flows.trends.terms import denied_terms, spelled_terms
from flows.trends.usage import Usage
from flows.trends.windows import Window

MAX_RELATED = 20
MOST_WITNESSES = 48

_MAX_NOMINEES = 1_024
_MAX_SUSPECTS = 10
# Of one story, the broadest.
_SPELLED_TERMS = 64
_HEAD_WITNESSES = 15
_RELATED_WITNESSES = 3
# Once some witnesses are lost, fewer than these say too little of the unsampled authors.
_FEWEST_VISIBLE = 3
_denied_terms = lru_cache(maxsize=1)(denied_terms)


@dataclass(frozen=True)
class Trend:
    term: str
    related: list[str]
    score: float
    # The figures of the term that it is shown under.
    head: Candidate
    witnesses: list[Sighting]


def post_ids_of(witnesses: list[Sighting]) -> list[str]:
    return list(dict.fromkeys(sighting.post_id for sighting in witnesses))


def still_trends(candidate: Candidate, witnesses: Witnesses, min_authors: int) -> bool:
    """Its authors are taken to be lost in the same proportion as its witnesses."""
    kept, lost = len(witnesses.kept), witnesses.lost
    if not lost:
        return True
    is_vouched_for = kept >= min(min_authors, _FEWEST_VISIBLE)
    return is_vouched_for and candidate.holds_with(kept / (kept + lost), min_authors)


class Ranking(NamedTuple):
    """Each is best first."""

    trends: list[Trend]
    # They would trend but for their discounts.
    suspects: list[Trend]


class Stories(NamedTuple):
    """As `Ranking`, with denied terms still in them."""

    believed: list[Story]
    suspect: list[Story]


@dataclass(frozen=True)
class Board:
    """A term is shown only as spelled in a post that `visible` lets through."""

    ask: AskShards
    window: Window
    settings: TrendsSettings
    visible: Visible | None

    @cached_property
    def locales(self) -> Counter[str]:
        """The posts and reposts in each, at about the window's time."""
        return summed(self.ask(TrendsShard.locales, self.window))

    @cached_property
    def usage(self) -> Usage:
        return Usage.of(self.window.locale, self.locales)

    def is_denied(self, spelling: str) -> bool:
        """A phrase goes with either of its words."""
        denied = _denied_terms(self.settings.denied_terms)
        return bool(denied) and not denied.isdisjoint(spelled_terms(spelling))

    def candidates(self) -> list[Candidate]:
        """The terms that trend, best first."""
        found = self._judged(self.ask(TrendsShard.nominate, self.window), _MAX_NOMINEES)
        if sum(candidate.is_suspect for candidate in found) < _MAX_NOMINEES // 2:
            return found
        # Rings have taken the nominees' places. One term of those measured is all traffic.
        return self._judged(self.ask(TrendsShard.nominate_widely, self.window), MAX_TERMS - 1)

    def _judged(self, nominations: list[dict[int, float]], most: int) -> list[Candidate]:
        support: defaultdict[int, float] = defaultdict(float)
        for nominees in nominations:
            for term in nominees.keys() - _denied_terms(self.settings.denied_terms):
                support[term] += nominees[term]
        if not support:
            return []
        best = sorted(support, key=lambda term: (-support[term], term))[:most]
        hitters, baselines = measure(self.ask, self.window, best)
        measured = MeasuredTerms(hitters, baselines, self.usage, self.settings.min_authors)
        return measured.candidates(self._seen_before)

    def _seen_before(self, authors: list[int]) -> list[bool]:
        answers = self.ask(TrendsShard.seen_before, authors, self.window.start)
        return list(map(any, zip(*answers, strict=True)))

    def stories(self, *, hashtags_only: bool = False) -> Stories:
        """Which terms form each story. With `hashtags_only` each hashtag opens its own."""
        groups = group_by_posts(self.candidates(), hashtags_only=hashtags_only)
        suspect = [group for group in groups if group[0].is_suspect]
        suspect.sort(key=lambda group: -group[0].surprise)
        believed = self._spelled([group for group in groups if not group[0].is_suspect])
        if not hashtags_only:
            believed = merge_forms(believed)
        believed.sort(key=lambda story: -story.score)
        return Stories(believed, self._spelled(suspect[:_MAX_SUSPECTS]))

    def _spelled(self, groups: list[list[Candidate]]) -> list[Story]:
        kept = [group[:_SPELLED_TERMS] for group in groups]
        seen = self._witnessed([(member, _RELATED_WITNESSES) for group in kept for member in group])
        spelled = (
            [
                read_term(member, seen[member.term], self.usage)
                for member in group
                if member.term in seen
            ]
            for group in kept
        )
        return [Story(terms) for terms in spelled if terms]

    def ranking(self, *, hashtags_only: bool, limit: int) -> Ranking:
        believed, suspect = self.stories(hashtags_only=hashtags_only)
        return Ranking(
            self._first(believed, limit, hashtags_only), self._first(suspect, limit, hashtags_only)
        )

    def _first(self, stories: list[Story], limit: int, hashtags_only: bool) -> list[Trend]:
        trends: list[Trend] = []
        while stories and (wanted := limit - len(trends)):
            trends += self.named(stories[:wanted], hashtags_only=hashtags_only)
            stories = stories[wanted:]
        return trends

    def named(self, stories: list[Story], *, hashtags_only: bool = False) -> list[Trend]:
        """Those that are news, each under the best of its terms that may be shown."""
        shown = []
        for story in stories:
            allowed = Story([term for term in story.terms if not self.is_denied(term.spelling)])
            if allowed.terms and (
                allowed.terms[0].is_hashtag if hashtags_only else allowed.is_news
            ):
                head = allowed.terms[0] if hashtags_only else allowed.by_prominence[0]
                others = [term for term in allowed.by_prominence if term is not head]
                shown.append((head.candidate, others, story.score))
        seen = self._witnessed([(head, _HEAD_WITNESSES) for head, _, _ in shown])
        trends = []
        for name, others, score in shown:
            if witnesses := seen.get(name.term):
                related = [term.spelling for term in others[:MAX_RELATED]]
                trends.append(Trend(commonest_spelling(witnesses), related, score, name, witnesses))
            elif not hashtags_only:
                trends += [replace(trend, score=score) for trend in self.named([Story(others)])]
        return trends

    def _witnessed(self, asked: list[tuple[Candidate, int]]) -> dict[int, list[Sighting]]:
        """The terms that still trend, from so many witnesses each, or more if those fall short."""
        if not asked:
            return {}
        wanted = [(candidate.term, candidate.sample, count) for candidate, count in asked]
        seen = sightings(self.ask, self.window, wanted, self.visible)
        held, doubted = {}, []
        for candidate, count in asked:
            if (witnesses := seen.get(candidate.term)) is None:
                continue
            if still_trends(candidate, witnesses, self.settings.min_authors):
                held[candidate.term] = witnesses.kept
            elif count < min(len(candidate.sample.authors), MOST_WITNESSES):
                doubted.append((candidate, MOST_WITNESSES))
        return held | self._witnessed(doubted)
