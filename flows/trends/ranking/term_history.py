"""One term's history: its uses beside those expected, whether or not it trends."""

from dataclasses import dataclass

import numpy as np

from flows.trends import scoring
from flows.trends.ranking.candidates import Sample, sample_of
from flows.trends.ranking.shard_queries import AskShards, measure
from flows.trends.terms import ALL_TRAFFIC
from flows.trends.usage import Usage
from flows.trends.windows import Window


@dataclass(frozen=True)
class Step:
    start: int
    end: int
    uses: int
    expected_uses: float


@dataclass(frozen=True)
class TermHistory:
    steps: list[Step]
    authors: float
    is_exact: bool
    expected_authors: float
    sample: Sample


def history_of(ask: AskShards, window: Window, term: int, usage: Usage) -> TermHistory:
    measured = measure(ask, window, [term])
    hitters, baselines = measured.hitters, measured.baselines
    own, traffic = hitters.terms.searchsorted(np.array([term, ALL_TRAFFIC], np.uint64)).tolist()
    totals, authors = hitters.uses.sum(axis=1, dtype=np.float64), hitters.distinct_authors()
    expected = scoring.expected_uses(baselines, totals, traffic, usage.rates(hitters.terms))
    # What is expected of the window is spread over it as the traffic was.
    spread = expected[own] * hitters.uses[traffic] / max(totals[traffic], 1)
    steps = [
        Step(*window.times_of(part), int(hitters.uses[own, part]), float(spread[part]))
        for part in window.parts()
    ]
    usual = scoring.expected_authors(expected, authors[traffic])[own]
    sample = sample_of(hitters, hitters.bounds(), own)
    return TermHistory(steps, float(authors[own]), measured.is_exact(own), float(usual), sample)
