"""The trends of a window, from the aggregates of any number of shards.

Shards nominate terms, then all measure every nominee, so that no term is judged on part of its
traffic. Only the terms that trend are looked up in posts, to learn their spelling
and whether the posts are still visible, as the shards may lag.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple, TypeVar

from flows.trends.counting.heavy_hitters import MAX_TERMS
from flows.trends.ranking.candidates import Candidate, MeasuredTerms
from flows.trends.ranking.denials import DeniedStories, terms_denied_by
from flows.trends.ranking.lazy import lazy
from flows.trends.ranking.naming import Term, read_term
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
from flows.trends.shard import LINK_NOMINEES, Sighting, TrendsSettings, TrendsShard
from flows.trends.terms import spelled_terms, term_spelled
from flows.trends.usage import Usage
from flows.trends.windows import Window

MAX_RELATED = 20
MOST_WITNESSES = 48
MAX_SUSPECTS = 10

_MAX_NOMINEES = 1_024
# Of one story, the broadest.
_SPELLED_TERMS = 64
_HEAD_WITNESSES = 15
_RELATED_WITNESSES = 3
# Once some witnesses are lost, fewer than these say too little of the unsampled authors.
_FEWEST_VISIBLE = 3

S = TypeVar("S", Story, Candidate)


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
    return is_vouched_for and candidate.holds_with(witnesses.kept_share, min_authors)


class Ranking(NamedTuple):
    """Each is best first."""

    trends: list[Trend]
    # They would trend but for their discounts.
    suspects: list[Trend]


class Stories(NamedTuple):
    """As `Ranking`, with denied stories still in them."""

    believed: list[Story]
    suspect: list[Story]


@dataclass(frozen=True)
class Board:
    """A term is shown only as spelled in a post that `visible` lets through."""

    ask: AskShards
    window: Window
    settings: TrendsSettings
    visible: Visible | None
    # Some posts stay counted though they are hidden, so each trend gets all its witnesses.
    is_wary: bool = False

    @lazy
    def locales(self) -> Counter[str]:
        """The posts and reposts in each, at about the window's time."""
        return summed(self.ask(TrendsShard.locales, self.window))

    @lazy
    def usage(self) -> Usage:
        return Usage.of(self.window.locale, self.locales)

    @lazy
    def denied(self) -> DeniedStories:
        """Denied terms are ranked like any other, or their stories could not be known."""
        terms = terms_denied_by(self.settings.denied_terms)
        return DeniedStories.among(chain(*self._stories) if terms else (), terms)

    def is_denied(self, spelling: str) -> bool:
        """A phrase goes with either of its words, unless that is only a plain word of a story."""
        denied = self.denied
        return bool(denied.telling) and (
            term_spelled(spelling) in denied.plain or denied.have_post(spelled_terms(spelling))
        )

    def candidates(self) -> list[Candidate]:
        """The terms that trend, best first."""
        found = self._judged(self._nominees)
        if sum(candidate.is_suspect for candidate in found) < _MAX_NOMINEES // 2:
            return found
        # Rings have taken the nominees' places. One term of those measured is all traffic.
        nominations = self.ask(TrendsShard.nominate_widely, self.window)
        return self._judged(_best_supported(nominations, MAX_TERMS - 1))

    @lazy
    def _nominees(self) -> list[int]:
        return _best_supported(self.ask(TrendsShard.nominate, self.window), _MAX_NOMINEES)

    def _judged(self, terms: list[int]) -> list[Candidate]:
        return self._measured(terms).candidates(self.seen_before) if terms else []

    def _measured(self, terms: list[int]) -> MeasuredTerms:
        measured = measure(self.ask, self.window, terms)
        return MeasuredTerms(measured, self.usage, self.settings.min_authors)

    def seen_before(self, authors: list[int]) -> list[bool]:
        answers = self.ask(TrendsShard.seen_before, authors, self.window.start)
        return list(map(any, zip(*answers, strict=True)))

    def stories(self, *, hashtags_only: bool = False) -> Stories:
        """Which terms form each story. With `hashtags_only` each hashtag opens its own."""
        return self._grouped(hashtags_only=True) if hashtags_only else self._stories

    @lazy
    def _stories(self) -> Stories:
        return self._grouped(hashtags_only=False)

    def _grouped(self, *, hashtags_only: bool) -> Stories:
        groups = group_by_posts(self.candidates(), hashtags_only=hashtags_only)
        suspect = [group for group in groups if group[0].is_suspect]
        suspect.sort(key=lambda group: -group[0].surprise)
        believed = self._spelled([group for group in groups if not group[0].is_suspect])
        if not hashtags_only:
            believed = merge_forms(believed)
        believed.sort(key=lambda story: -story.score)
        return Stories(believed, self._spelled(suspect[:MAX_SUSPECTS]))

    def _spelled(self, groups: list[list[Candidate]]) -> list[Story]:
        kept = [group[:_SPELLED_TERMS] for group in groups]
        seen = self._witnessed([(member, _RELATED_WITNESSES) for group in kept for member in group])
        spelled = (
            Story(
                [
                    read_term(each, seen[each.term], self.usage)
                    for each in group
                    if each.term in seen
                ]
            )
            for group in kept
        )
        return [story for story in spelled if story.trending]

    def ranking(self, *, hashtags_only: bool, limit: int) -> Ranking:
        believed, suspect = self.stories(hashtags_only=hashtags_only)
        named = partial(self.named, hashtags_only=hashtags_only)
        return Ranking(_first(believed, named, limit), _first(suspect, named, limit))

    def link_candidates(self) -> list[Candidate]:
        links = _best_supported(self.ask(TrendsShard.nominate_links, self.window), LINK_NOMINEES)
        return self._measured(links + self._nominees).links(self.seen_before) if links else []

    def links(self, limit: int) -> Ranking:
        found = self.link_candidates()
        suspect = sorted(
            (link for link in found if link.is_suspect), key=lambda link: -link.surprise
        )

        def shown(links: list[Candidate]) -> list[Trend]:
            return self._shown([(link, [], link.score) for link in links], may_rename=False)

        return Ranking(
            _first([link for link in found if not link.is_suspect], shown, limit),
            _first(suspect, shown, min(limit, MAX_SUSPECTS)),
        )

    def named(self, stories: list[Story], *, hashtags_only: bool = False) -> list[Trend]:
        """Those that are news and are not denied, each under the best of its terms."""
        shown = []
        for story in stories:
            allowed = Story([term for term in story.terms if not self.is_denied(term.spelling)])
            if allowed.trending and (
                allowed.terms[0].is_hashtag if hashtags_only else allowed.is_news
            ):
                head = allowed.terms[0] if hashtags_only else allowed.by_prominence[0]
                others = [term for term in allowed.by_prominence if term is not head]
                shown.append((head.counted, others, story.score))
        return self._shown(shown, may_rename=not hashtags_only)

    def _shown(
        self, heads: list[tuple[Candidate, list[Term], float]], *, may_rename: bool
    ) -> list[Trend]:
        """From each one's head, other terms and score. What is hidden by now is taken off."""
        count = MOST_WITNESSES if self.is_wary else _HEAD_WITNESSES
        seen = self._witnessed([(head, count) for head, _, _ in heads])
        trends = []
        for head, others, score in heads:
            if (witnesses := seen.get(head.term)) is None:
                renamed = self.named([Story(others)]) if may_rename else []
                trends += [replace(trend, score=min(trend.score, score)) for trend in renamed]
            elif not self.denied.have_most_of(witnesses.kept):
                related = [term.spelling for term in others[:MAX_RELATED]]
                left, kept = head.thinned(witnesses.kept_share), self.denied.others(witnesses.kept)
                if witnesses.lost and head.score:
                    # The other terms had fewer witnesses, which may all have missed the loss.
                    best = max([head.score, *(term.counted.score for term in others)])
                    score = min(score, round(best * left.score / head.score, 4))
                trends.append(Trend(commonest_spelling(kept), related, score, left, kept))
        return trends

    def _witnessed(self, asked: list[tuple[Candidate, int]]) -> dict[int, Witnesses]:
        """The terms that still trend, from so many witnesses each, or more if some are lost."""
        if not asked:
            return {}
        wanted = [(candidate.term, candidate.sample, count) for candidate, count in asked]
        seen = sightings(self.ask, self.window, wanted, self.visible)
        held, doubted = {}, []
        for candidate, count in asked:
            if (witnesses := seen.get(candidate.term)) is None:
                continue
            if witnesses.lost and count < min(len(candidate.sample.authors), MOST_WITNESSES):
                doubted.append((candidate, MOST_WITNESSES))
            elif still_trends(candidate, witnesses, self.settings.min_authors):
                held[candidate.term] = witnesses
        return held | self._witnessed(doubted)


def _best_supported(nominations: list[dict[int, float]], most: int) -> list[int]:
    support: defaultdict[int, float] = defaultdict(float)
    for nominees in nominations:
        for term, surprise in nominees.items():
            support[term] += surprise
    return sorted(support, key=lambda term: (-support[term], term))[:most]


def _first(ranked: list[S], shown: Callable[[list[S]], list[Trend]], limit: int) -> list[Trend]:
    """A score can only fall once its posts are looked at, so the rest cannot pass those found."""
    trends: list[Trend] = []
    while (
        ranked and (wanted := limit - sum(trend.score >= ranked[0].score for trend in trends)) > 0
    ):
        trends += shown(ranked[:wanted])
        ranked = ranked[wanted:]
    return sorted(trends, key=lambda trend: -trend.score)[:limit]
