"""For You on Ciao, a slow site with ratings and a graph of trust, beside what is most popular."""

from collections import defaultdict

from benchmarks.bench import Bench, Comparison
from benchmarks.ranking_splits import beside, judge
from benchmarks.real_engagements import ciao_ratings, follows_in
from schemas.times import HOUR, parse_time

# The sources' bounds and the features were chosen on earlier splits than these.
_SPLITS = ("2008-07", "2009-01", "2009-07", "2010-01", "2010-07")
_HORIZON = 180 * 24 * HOUR


def run(bench: Bench) -> list[Comparison]:
    """A split has few readers, so all are pooled."""
    history, pooled = ciao_ratings(bench.public_data), defaultdict[str, list[float]](list)
    trust = follows_in(bench.public_data / "ciao/trust.tsv.gz", history[0].at)
    splits = [parse_time(f"{split}-01T00:00:00Z") for split in _SPLITS]
    for gains in judge(bench, history, trust, splits, _HORIZON):
        for name, each in gains.items():
            pooled[name] += each
    popular = [name for name in pooled if name.startswith("most shared")]
    return [beside("For You, Ciao: nDCG at 10", pooled, name) for name in popular]
