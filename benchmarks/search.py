"""Indexing, queries and size on a million posts, beside Tantivy and SQLite FTS5."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from itertools import islice, pairwise
from pathlib import Path
from random import Random
from statistics import mean, median
from typing import TypeVar

from benchmarks.bench import Bench, Comparison, at_least, at_most
from benchmarks.real_posts import real_posts
from benchmarks.search_engines import ENGINES, Query, Rank, Search, rank_feedloom, rank_tantivy
from benchmarks.workloads import POSTS_PER_SECOND
from schemas.events import PostPublished

_POSTS = 1_000_000
_QUERIES_OF_A_KIND = 400
_TIMED_OF_A_KIND = 100
# The analyzers differ on links, apostrophes and accents, so some answers do too.
_LEAST_AGREEMENT = 0.9
_OURS, _TANTIVY, _FTS5 = ENGINES
_QUERY_WORDS = (1, 2, 3, 4, 6)

Q = TypeVar("Q")

# By engine, then by kind of query.
Timings = dict[str, dict[str, list[float]]]


def _is_word(text: str) -> bool:
    return text.isascii() and text.isalpha() and len(text) > 2


def queries(posts: Sequence[PostPublished], seed: int) -> dict[str, list[Query]]:
    """Words are common (the first 300), middling (to 5,000) or rare (all others)."""
    rng = Random(seed)
    texts = [post.text.lower().split() for post in posts]

    ranked = [
        word for word, _ in Counter(filter(_is_word, (w for t in texts for w in t))).most_common()
    ]
    common, middling, rare = ranked[:300], ranked[300:5_000], ranked[5_000:] or ranked[300:]
    pairs = [pair for text in texts[:5_000] for pair in pairwise(text) if all(map(_is_word, pair))]

    def alike(text: str) -> Query:
        return Query(text, text, text)

    def by(author_id: str) -> Query:
        return Query(f"from:{author_id}", f"author:{author_id}", f"author:{author_id}")

    makers: dict[str, Callable[[], Query]] = {
        "common word": lambda: alike(rng.choice(common)),
        "middling word": lambda: alike(rng.choice(middling)),
        "rare word": lambda: alike(rng.choice(rare)),
        "two words": lambda: alike(" AND ".join(rng.choice(pairs))),
        "either word": lambda: alike(" OR ".join(rng.sample(middling, 2))),
        "phrase": lambda: alike('"{} {}"'.format(*rng.choice(pairs))),
        "prefix": lambda: alike(rng.choice(middling)[:5] + "*"),
        "author": lambda: by(rng.choice(posts).author_id),
    }
    return {kind: [make() for _ in range(_QUERIES_OF_A_KIND)] for kind, make in makers.items()}


def time_queries(engines: dict[str, Search], asked: dict[str, list[Query]]) -> Timings:
    """Milliseconds. The other queries of each kind go first, to warm caches and compare answers."""
    untimed = [query for of_kind in asked.values() for query in of_kind[_TIMED_OF_A_KIND:]]
    answers = [[set(search(query)) for search in engines.values()] for query in untimed]
    agreement = mean(len(a & b & c) / len(a | b | c) for a, b, c, *_ in answers if a | b | c)
    if agreement < _LEAST_AGREEMENT:
        raise RuntimeError(f"the engines share only {agreement:.0%} of their answers")
    return _timed(engines, asked)


def plain_queries(posts: Sequence[PostPublished], seed: int) -> dict[str, list[str]]:
    """Each has some words of one post, so they go together as a searcher's do."""
    rng = Random(seed)
    texts = [sorted(set(filter(_is_word, post.text.lower().split()))) for post in posts]
    long = [words for words in texts if len(words) >= max(_QUERY_WORDS)]
    return {
        f"{size} words" if size > 1 else "1 word": [
            " ".join(rng.sample(rng.choice(long), size)) for _ in range(_QUERIES_OF_A_KIND)
        ]
        for size in _QUERY_WORDS
    }


def time_ranking(engines: dict[str, Rank], asked: dict[str, list[str]]) -> Timings:
    """As `time_queries`. They score differently, so only the number of answers is compared."""
    untimed = [text for of_kind in asked.values() for text in of_kind[_TIMED_OF_A_KIND:]]
    is_enough = [len(engines[_OURS](text)) >= len(engines[_TANTIVY](text)) for text in untimed]
    if mean(is_enough) < _LEAST_AGREEMENT:
        raise RuntimeError(f"{_OURS} has fewer matches for {1 - mean(is_enough):.0%} of queries")
    return _timed(engines, asked)


def _timed(engines: Mapping[str, Callable[[Q], list[str]]], asked: dict[str, list[Q]]) -> Timings:
    timings: Timings = {name: defaultdict(list) for name in engines}
    for kind, of_kind in asked.items():
        for name, search in engines.items():
            for query in of_kind[:_TIMED_OF_A_KIND]:
                started = time.perf_counter()
                search(query)
                timings[name][kind].append((time.perf_counter() - started) * 1_000)
    return timings


def _mib(directory: Path) -> float:
    """Less Feedloom's log, which is the input."""
    root = directory / "state" if (directory / "state").exists() else directory
    return sum(file.stat().st_size for file in root.rglob("*") if file.is_file()) / 2**20


def _record(
    timings: Timings, whole: dict[str, list[float]], by_kind: dict[str, list[float]]
) -> None:
    for name, kinds in timings.items():
        whole[name].append(median(ms for taken in kinds.values() for ms in taken))
        for kind, taken in kinds.items():
            by_kind[f"{name}, {kind}, ms"].append(median(taken))


def run(bench: Bench) -> list[Comparison]:
    posts = list(islice(real_posts(bench, POSTS_PER_SECOND), bench.scaled(_POSTS)))
    tenth = posts[: len(posts) // 10]
    asked = queries(tenth, bench.seed)
    rates: dict[str, list[float]] = defaultdict(list)
    sizes: dict[str, list[float]] = defaultdict(list)
    whole: dict[str, list[float]] = defaultdict(list)
    by_kind: dict[str, list[float]] = defaultdict(list)
    plain = plain_queries(tenth, bench.seed)
    best: dict[str, list[float]] = defaultdict(list)
    best_by_kind: dict[str, list[float]] = defaultdict(list)
    small = f"{_OURS} on a tenth"
    for _ in range(bench.repeats):
        with ExitStack() as stack:
            directories = {}
            for name, (index, _) in ENGINES.items():
                directory = directories[name] = stack.enter_context(bench.scratch())
                rates[name].append(len(posts) / index(directory, posts))
                sizes[name].append(_mib(directory))
                bench.say(f"{name}: {rates[name][-1]:,.0f} posts/s, {sizes[name][-1]:.0f} MiB")
            with (
                rank_feedloom(directories[_OURS]) as own,
                rank_tantivy(directories[_TANTIVY]) as peer,
            ):
                _record(time_ranking({_OURS: own, _TANTIVY: peer}, plain), best, best_by_kind)
            engines = {
                name: stack.enter_context(open_index(directories[name]))
                for name, (_, open_index) in ENGINES.items()
            }
            index, open_index = ENGINES[_OURS]
            index(directory := stack.enter_context(bench.scratch()), tenth)
            engines[small] = stack.enter_context(open_index(directory))
            _record(time_queries(engines, asked), whole, by_kind)

    details = {name: median(times) for name, times in by_kind.items()}
    comparisons = [
        Comparison(
            "search: at 10x the posts", "ms", whole[_OURS], "at 1x", whole[small], at_most(2)
        )
    ]
    for measure, unit, figures, target in (
        ("search: indexing", "posts/s", rates, at_least(0.5)),
        ("search: newest 20", "ms", whole, at_most(1)),
        ("search: size", "MiB", sizes, at_most(1.5)),
    ):
        ours, more = figures[_OURS], details if figures is whole else {}
        comparisons += [
            Comparison(measure, unit, ours, _TANTIVY, figures[_TANTIVY], target, more),
            Comparison(measure, unit, ours, _FTS5, figures[_FTS5]),
        ]
    details = {name: median(times) for name, times in best_by_kind.items()}
    return [
        *comparisons,
        Comparison(
            "search: best 20", "ms", best[_OURS], _TANTIVY, best[_TANTIVY], at_most(2), details
        ),
    ]
