"""For You on links shared on Twitter, with no follow graph, beside the best simple order."""

from statistics import mean

from benchmarks.bench import Bench, Comparison
from benchmarks.ranking_splits import OURS, beside, judge
from benchmarks.real_engagements import twitter_shares
from schemas.times import HOUR, format_time, parse_time

# The weights were fitted on what precedes the fourth.
_SPLITS = ("24T06", "24T18", "25T06", "25T18", "26T00", "26T12")


def run(bench: Bench) -> list[Comparison]:
    splits = [parse_time(f"2010-09-{split}:00:00Z") for split in _SPLITS]
    judged = judge(bench, twitter_shares(bench.public_data), [], splits, 6 * HOUR)
    return [
        beside(
            f"For You, shares after {format_time(split)[:16]}: nDCG at 10",
            gains,
            max(gains.keys() - {OURS}, key=lambda name: mean(gains[name])),
        )
        for gains, split in zip(judged, splits, strict=True)
    ]
