"""Trends against exact counting, a plain counter and Mastodon's rule. Repeats would not differ."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import psutil

from benchmarks import trend_names
from benchmarks.bench import Bench, Comparison, at_least, at_most
from benchmarks.exact_trends import ExactCounts
from benchmarks.product import Product
from benchmarks.real_posts import fight_events, pheme_events
from benchmarks.trend_streams import BUCKETS, bucket_end, plant, zipf_posts
from flows.registry import PROJECTIONS
from flows.runtime.worker import Worker
from flows.trends.ranking.board import Board
from flows.trends.ranking.shard_queries import AskShards, overview
from flows.trends.shard import TrendsSettings
from flows.trends.terms import term_spelled
from flows.trends.windows import FIVE_MINUTES, HOUR, WindowName, floor_to, plan_window
from schemas.events import Engagement, PostPublished
from schemas.times import parse_time

_ZIPF_POSTS_A_BUCKET = 25_000
_VOCABULARY = 100_000
_BUSY_HOUR_POSTS = 100
_RULES = ("Feedloom", "a plain counter", "Mastodon's rule")

Events = Sequence[PostPublished | Engagement]


@dataclass
class Counted:
    """One stream, counted by Feedloom and exactly."""

    ask: AskShards
    exact: ExactCounts
    window: WindowName
    peak_mib: float
    _tops: dict[tuple[int, bool], dict[str, set[int | None]]] = field(default_factory=dict)

    def _board(self, at: int) -> Board:
        planned = plan_window("all", self.window, at, overview(self.ask).horizons)
        return Board(self.ask, planned, TrendsSettings(), visible=None)

    def recall(self, ends: Sequence[int]) -> float:
        """Of the exact top 20 of each window. Any term that ties with the last one counts."""
        found = wanted = 0
        for board in map(self._board, ends):
            exact = self.exact.surprise(board.window, board.usage, board.settings.min_authors)
            if size := min(int(np.count_nonzero(exact)), 20):
                ours = sorted(board.candidates(), key=lambda candidate: -candidate.surprise)[:size]
                places = self.exact.terms.searchsorted(
                    np.array([candidate.term for candidate in ours], "<u8")
                )
                found += int((exact[places] >= np.sort(exact)[-size] - 1e-9).sum())
                wanted += size
        return found / wanted

    def top_ten(self, at: int, *, hashtags_only: bool) -> dict[str, set[int | None]]:
        """By rule. Among all terms, Feedloom's ten items count with their groups."""
        if (at, hashtags_only) in self._tops:
            return self._tops[at, hashtags_only]
        board, exact = self._board(at), self.exact
        trends = board.ranking(hashtags_only=hashtags_only, limit=10).trends
        shown = [
            [trend.term] if hashtags_only else [trend.term, *trend.related] for trend in trends
        ]
        is_ranked = exact.terms & np.uint64(1) if hashtags_only else 1
        others = (exact.plain_counter(board.window), exact.mastodon(board.window))
        tops: list[set[Any]] = [
            {term_spelled(term) for terms in shown for term in terms},
            *(exact.best(scores * is_ranked, 10) for scores in others),
        ]
        return self._tops.setdefault((at, hashtags_only), dict(zip(_RULES, tops, strict=True)))

    def rules_showing(self, terms: list[str], *ends: int) -> set[str]:
        """Any of them. A hashtag is looked for among hashtags, all that Mastodon itself ranks."""
        wanted = {term_spelled(term) for term in terms}
        return {
            rule
            for at in ends
            for is_hashtag in {term.startswith("#") for term in terms}
            for rule, top in self.top_ten(at, hashtags_only=is_hashtag).items()
            if not top.isdisjoint(wanted)
        }


def _peak_mib_of_run(product: Product) -> float:
    peak = 0
    with product.start("run", "trends", "--once") as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                workers = psutil.Process(process.pid).children(recursive=True)
                peak = max([peak, *(worker.memory_info().rss for worker in workers)])
            time.sleep(0.05)
    if process.returncode:
        raise RuntimeError(f"feedloom run exited with {process.returncode}")
    return peak / 2**20


@contextmanager
def _counted(bench: Bench, events: Events, window: WindowName) -> Iterator[Counted]:
    with bench.scratch() as data:
        (product := Product(data)).append(sorted(events, key=lambda event: event.at))
        peak_mib = _peak_mib_of_run(product)
        with (
            closing(product.open()) as backend,
            Worker(PROJECTIONS["trends"], TrendsSettings(), backend, data / "state") as worker,
        ):

            def ask(method: Callable[..., Any], /, *args: Any, **_: Any) -> list[Any]:
                return [method(shard, *args) for shard in worker.shards.values()]

            yield Counted(ask, ExactCounts(events), window, peak_mib)


def _verdicts(measure: str, passed: list[set[str]]) -> Comparison:
    """`passed` has the rules that got each case right."""
    ours, *others = ([sum(rule in rules for rules in passed)] for rule in _RULES)
    details = {rule: float(count[0]) for rule, count in zip(_RULES[1:], others, strict=True)}
    return Comparison(measure, "cases", ours, "all", [len(passed)], at_least(1), details)


def _posts_a_bucket(bench: Bench) -> int:
    return max(bench.scaled(_ZIPF_POSTS_A_BUCKET), 1_000)


def _rounds(fight: Events) -> list[int]:
    return sorted({floor_to(post.at, FIVE_MINUTES) for post in fight})


def run(bench: Bench) -> list[Comparison]:
    return [*_real_and_zipf(bench), *_planted(bench), *trend_names.compare(bench)]


def _real_and_zipf(bench: Bench) -> list[Comparison]:
    pheme, fight = pheme_events(bench.public_data), fight_events(bench.public_data)
    hours = Counter(floor_to(event.at, HOUR) + HOUR for event in pheme)
    recalls, peaks, passed, term_counts = {}, [], defaultdict(list), {}
    busy_hours = [at for at, posts in hours.items() if posts >= _BUSY_HOUR_POSTS]
    real: list[tuple[str, Events, WindowName, list[int], dict[str, str]]] = [
        ("PHEME", pheme, "1h", busy_hours, trend_names.PHEME.bursts),
        ("the fight", fight, "5m", _rounds(fight)[1:], trend_names.FIGHT.bursts),
    ]
    for name, events, window, ends, bursts in real:
        with _counted(bench, events, window) as counted:
            recalls[name] = counted.recall(ends)
            for term, at in bursts.items():
                passed["real bursts in the top 10"].append(
                    counted.rules_showing([term], parse_time(at))
                )
    per_bucket = _posts_a_bucket(bench)
    for vocabulary in (_VOCABULARY, 10 * _VOCABULARY):
        with _counted(bench, zipf_posts(bench.seed, vocabulary, per_bucket), "5m") as counted:
            recalls[f"Zipf, {vocabulary:,} words"] = counted.recall([bucket_end(BUCKETS - 1)])
            peaks.append(counted.peak_mib)
            term_counts[f"distinct terms of {vocabulary:,} words"] = float(len(counted.exact.terms))
    return [
        *(
            Comparison(f"top-20 recall: {name}", "", [recall], "exact counts", [1], at_least(0.95))
            for name, recall in recalls.items()
        ),
        Comparison(
            "trends at 10x the words",
            "MiB",
            peaks[1:],
            "at 1x",
            peaks[:1],
            at_most(1.1),
            term_counts,
        ),
        *(_verdicts(*case) for case in passed.items()),
    ]


def _planted(bench: Bench) -> list[Comparison]:
    fight, passed = fight_events(bench.public_data), defaultdict(list)
    chatter = zipf_posts(bench.seed, _VOCABULARY, _posts_a_bucket(bench) // 5)
    streams = (fight, _rounds(fight)[2:12]), (chatter, list(map(bucket_end, range(1, 11))))
    for stream, starts in streams:
        planted = plant(bench.seed, stream, starts)
        with _counted(bench, [*stream, *planted.posts], "5m") as counted:
            for term, begins in planted.bursts.items():
                ends = [floor_to(begins, FIVE_MINUTES) + n * FIVE_MINUTES for n in (1, 2)]
                passed["planted bursts found in two buckets"].append(
                    counted.rules_showing([term], *ends)
                )
            for terms, kind, end in planted.spam:
                passed[f"spam kept out: {kind}"].append(
                    set(_RULES) - counted.rules_showing(terms, end)
                )
    return [_verdicts(*case) for case in passed.items()]
