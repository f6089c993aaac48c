"""The trends of a window, from the aggregates of any number of shards.

Shards nominate terms, then all measure every nominee, so that no term is judged on part of its
traffic. Only the terms that will be shown are looked up in posts, to learn their spelling.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

import numpy as np

from flows.trends import sketch
from flows.trends.candidates import Candidate, score_terms
from flows.trends.shard import Overview, Sighting, TrendsShard
from flows.trends.stories import group_stories
from flows.trends.tally import Tally, unite
from flows.trends.terms import ALL_TRAFFIC, denied_terms, spelled_terms
from flows.trends.windows import Window

P = ParamSpec("P")
R = TypeVar("R")

MAX_RELATED = 20

_MAX_NOMINEES = 1_024
_HEAD_WITNESSES = 15
_RELATED_WITNESSES = 3
_denied_terms = lru_cache(maxsize=1)(denied_terms)


class AskShards(Protocol):
    def __call__(
        self, method: Callable[Concatenate[Any, P], R], /, *args: P.args, **kwargs: P.kwargs
    ) -> list[R]: ...


@dataclass(frozen=True)
class Trend:
    term: str
    related: list[str]
    score: float
    # The figures of the term that it is shown under.
    head: Candidate
    sample_post_ids: list[str]


def overview(ask: AskShards) -> Overview:
    """The latest time of any shard, and the history that all of them still have."""
    parts = ask(TrendsShard.overview)
    latest = max((it.latest for it in parts if it.latest is not None), default=None)
    horizons = {span: max(it.horizons[span] for it in parts) for span in parts[0].horizons}
    return Overview(latest, horizons, parts[0].min_authors, parts[0].denied_terms)


def find_trends(
    ask: AskShards,
    state: Overview,
    window: Window,
    *,
    hashtags_only: bool,
    limit: int,
    visible: Callable[[Collection[str]], Collection[str]],
) -> list[Trend]:
    """Best first. A term is shown only as spelled in a post that `visible` lets through."""
    denied = _denied_terms(state.denied_terms)
    candidates = _candidates(ask, window, state.min_authors, denied)
    stories = group_stories(candidates, hashtags_only=hashtags_only)
    trends: list[Trend] = []
    while stories and (wanted := limit - len(trends)):
        batch, stories = stories[:wanted], stories[wanted:]
        shown = [story.by_prominence()[: 1 + MAX_RELATED] for story in batch]
        sightings = _sightings(ask, window, shown, visible)
        spellings = {term: _commonest_spelling(seen) for term, seen in sightings.items()}
        for story, members in zip(batch, shown, strict=True):
            named = [
                it
                for it in members
                if it.term in spellings
                # A phrase goes with either of its words.
                and (not denied or denied.isdisjoint(spelled_terms(spellings[it.term])))
            ]
            if named and (named[0] is members[0] or not hashtags_only):
                term, *related = dict.fromkeys(spellings[it.term] for it in named)
                post_ids = list(dict.fromkeys(it.post_id for it in sightings[named[0].term]))
                trends.append(Trend(term, related, story.score, named[0], post_ids))
    return trends


def _candidates(
    ask: AskShards, window: Window, min_authors: int, denied: set[int]
) -> list[Candidate]:
    support: defaultdict[int, float] = defaultdict(float)
    for nominees in ask(TrendsShard.nominate, window):
        for term in nominees.keys() - denied:
            support[term] += nominees[term]
    if not support:
        return []
    best = sorted(support, key=lambda term: (-support[term], term))[:_MAX_NOMINEES]
    terms = sorted({*best, ALL_TRAFFIC})
    parts = ask(TrendsShard.measure, window, terms)
    tally = unite([Tally.decode(part.tally) for part in parts])
    cells = np.add.reduce([np.frombuffer(part.baseline_cells) for part in parts])
    baselines = cells.reshape(-1, sketch.DEPTH, len(terms)).min(axis=1)

    def seen_before(authors: list[int]) -> list[bool]:
        answers = ask(TrendsShard.seen_before, authors, window.start)
        return list(map(any, zip(*answers, strict=True)))

    return score_terms(tally, baselines, min_authors, seen_before)


def _sightings(
    ask: AskShards,
    window: Window,
    shown: list[list[Candidate]],
    visible: Callable[[Collection[str]], Collection[str]],
) -> dict[int, list[Sighting]]:
    """For each term, one visible post from each of its first few sampled authors."""
    witnesses = []
    for members in shown:
        for member in members:
            count = _HEAD_WITNESSES if member is members[0] else _RELATED_WITNESSES
            authors, parts = member.sample.authors[:count], member.sample.parts[:count]
            uses = zip(authors.tolist(), parts.tolist(), strict=True)
            witnesses += [(member.term, author, part) for author, part in uses]
    found = sorted(it for part in ask(TrendsShard.sightings, window, witnesses) for it in part)
    allowed = visible({it.post_id for it in found})
    by_term: defaultdict[int, dict[int, Sighting]] = defaultdict(dict)
    for sighting in found:
        if sighting.post_id in allowed:
            by_term[sighting.term].setdefault(sighting.author, sighting)
    return {term: list(by_author.values()) for term, by_author in by_term.items()}


def _commonest_spelling(sightings: list[Sighting]) -> str:
    return Counter(it.spelling for it in sightings).most_common(1)[0][0]
