"""Compares rankings with each other and with the baselines, on the splits that are held out."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from feedloom.ranking.baselines import ndcg
from feedloom.ranking.replay import Replay
from schemas.errors import FeedloomError
from schemas.times import format_time
from serving.for_you.trials import ranked_by
from serving.for_you_settings import ForYouSettings

# Standard errors in a 95% interval.
_MARGIN = 1.96


class Result(Struct):
    name: str
    is_baseline: bool
    ndcg: float
    # From the first version's, reader by reader, and how far chance may have moved that.
    difference: float
    margin: float


class Evaluation(Struct):
    splits: list[str]
    # Once for each split that they are in.
    readers: int
    # The share of what they engaged with that was a candidate, which no weights can raise.
    recall: float
    results: list[Result]


def evaluate(replay: Replay, settings: ForYouSettings, versions: Sequence[str]) -> Evaluation:
    """`settings` has those versions. They all rank the same candidates."""
    gains: defaultdict[tuple[str, bool], list[float]] = defaultdict(list)
    splits, recalls = [], []
    for moment in replay.moments(held_out=True):
        splits.append(format_time(moment.split.at))
        baselines = moment.baselines().by_name()
        for reader_id, wanted in moment.split.wanted.items():
            request = moment.ranked(reader_id)
            found = wanted.intersection(candidate.place.post_id for candidate in request.scored)
            recalls.append(len(found) / len(wanted))
            for version in versions:
                page = [each.place.post_id for each in ranked_by(request, settings, version)]
                gains[version, False].append(ndcg(page, wanted))
            for name, order in baselines.items():
                gains[name, True].append(ndcg(order(reader_id), wanted))
    if len(recalls) < 2:
        raise too_little()
    results = []
    for (name, is_baseline), own in gains.items():
        differences = np.subtract(own, gains[versions[0], False])
        margin = _MARGIN * differences.std(ddof=1) / np.sqrt(len(own))
        figures = np.mean(own), differences.mean(), margin
        results.append(Result(name, is_baseline, *(round(float(each), 4) for each in figures)))
    return Evaluation(splits, len(recalls), round(float(np.mean(recalls)), 4), results)


def too_little() -> FeedloomError:
    return FeedloomError(
        "the log has too little to judge by: it needs accounts that come back to like, repost or"
        " answer earlier posts, with the times at which they did"
    )
