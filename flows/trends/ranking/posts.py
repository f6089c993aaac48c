"""Scores posts by the accounts that engaged with them, as terms are scored by their authors."""

from collections.abc import Mapping, Set
from dataclasses import dataclass

import numpy as np

from flows.engagements.surges import Engagers, Period, Surge
from flows.trends import scoring
from flows.trends.windows import SLOTS, Window

# With fewer engagers of other posts, nothing says how many new accounts are usual.
_FEWEST_COMPARED = 8


@dataclass(frozen=True)
class PostTrend:
    post_id: str
    # Zero if it would trend but for its new accounts.
    score: float
    surprise: float
    expected: float
    # Accounts, by the twelfth of the window in which each first engaged.
    series: list[int]
    new_accounts: float


def baseline_periods(window: Window) -> list[list[Period]]:
    return [
        [Period(bucket.start, bucket.start + bucket.span, weight) for bucket, weight in baseline]
        for baseline in window.baselines
    ]


def surprise_of(engagers: float, expected: float) -> float:
    ordinary = scoring.ORDINARY_LIFT * expected + 1
    return float(scoring.deviations(np.array(engagers), np.array(ordinary)))


def score_posts(
    surges: list[Surge],
    engagers: Mapping[str, Engagers],
    listed: Set[str],
    new: Set[str],
    min_authors: int,
) -> list[PostTrend]:
    """Best first. Of the sampled accounts only the `listed` count, and some of those are `new`."""
    samples = {surge.post_id: engagers[surge.post_id].sample.keys() & listed for surge in surges}
    all_sampled = sum(map(len, samples.values()))
    all_new = sum(len(sample & new) for sample in samples.values())
    trends = []
    for surge in surges:
        sample = samples[surge.post_id]
        series = _series(engagers[surge.post_id], sample)
        surprise = surprise_of(accounts := sum(series), surge.expected)
        if accounts < min_authors or surprise < scoring.MIN_SURPRISE:
            continue
        own_new, others, excess = len(sample & new), all_sampled - len(sample), 0.0
        if others >= _FEWEST_COMPARED:
            usual_share = (all_new - own_new + 1) / (others + 1)
            excess = scoring.excess_new_share(own_new, len(sample), usual_share)
        believed = surprise_of(voices := round(accounts * (1 - excess), 6), surge.expected)
        is_believed = voices >= min_authors and believed >= scoring.MIN_SURPRISE
        recency = scoring.recency(np.repeat(np.arange(SLOTS), series))
        score = round(believed * recency, 4) if is_believed else 0
        trends.append(PostTrend(surge.post_id, score, surprise, surge.expected, series, excess))
    return sorted(trends, key=lambda trend: (-trend.score, -trend.surprise, trend.post_id))


def _series(engagers: Engagers, kept: Set[str]) -> list[int]:
    """Exact if all were sampled. Otherwise all are taken to be lost as the sample was."""
    if len(engagers.sample) < sum(engagers.by_part):
        return scoring.thinned(engagers.by_part, len(kept) / len(engagers.sample))
    parts = [engagers.sample[account_id] for account_id in kept]
    return [parts.count(part) for part in range(SLOTS)]
