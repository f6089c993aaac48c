"""For You beside simpler orders and beside home, and a post with a million likes."""

import math
import time
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from statistics import mean, median
from typing import Any

import httpx2

from benchmarks import tastes
from benchmarks.bench import Bench, Comparison, at_least, at_most
from benchmarks.product import Product
from benchmarks.workloads import START
from schemas.events import Engagement, Event, PostPublished

_READERS = 2_000
_JUDGED_READERS = 400
_TOP = 10
_LIKES = 1_000_000
_LIKES_OF_AN_ORDINARY_POST = 10
_TIMED_READS = 200


def _gain(ranked: list[str], liked: set[str]) -> float:
    """nDCG of the top."""
    weights = [1 / math.log2(2 + rank) for rank in range(_TOP)]
    found = sum(weight for weight, it in zip(weights, ranked, strict=False) if it in liked)
    return found / sum(weights[: len(liked)])


def _get(http: httpx2.Client, path: str, **parameters: Any) -> tuple[Any, float]:
    """The answer, and its milliseconds."""
    started = time.perf_counter()
    response = http.get(f"/v1/{path}", params=parameters).raise_for_status()
    return response.json(), (time.perf_counter() - started) * 1_000


def _ids(page: Any) -> list[str]:
    return [it["post_id"] for it in page["items"]]


def _ranking(bench: Bench) -> list[Comparison]:
    planted = tastes.generate(bench.seed, max(bench.scaled(_READERS), 200))
    likes = {(it.actor_id, it.post_id) for it in planted.past if isinstance(it, Engagement)}
    totals = Counter(post_id for _, post_id in likes)
    gains: dict[str, list[float]] = {}
    ours, homes = [], []
    with bench.scratch() as data:
        (product := Product(data)).append(planted.past)
        product.catch_up()
        with product.up() as (_, url), httpx2.Client(base_url=url) as http:
            judged = dict(islice(planted.future_likes.items(), _JUDGED_READERS))
            for reader, liked in judged.items():
                page, _ = _get(http, f"users/{reader}/for-you", limit=_TOP)
                if fallback := page["ranking"]["fallback"]:
                    raise RuntimeError(f"For You fell back: {fallback}")
                home = _ids(_get(http, f"users/{reader}/home", limit=120)[0])
                orders = {
                    "For You": _ids(page),
                    "newest first": home,
                    "most liked": [it for it, _ in totals.most_common(100)],
                    "most liked in the home": sorted(home, key=lambda it: -totals[it]),
                }
                for name, order in orders.items():  # None is charged for what is already liked.
                    unliked = [it for it in order if (reader, it) not in likes]
                    gains.setdefault(name, []).append(_gain(unliked, liked))
            for _ in range(bench.repeats):
                taken = [
                    [_get(http, f"users/{reader}/{it}")[1] for it in ("for-you", "home")]
                    for reader in judged
                ]
                ours.append(median(it for it, _ in taken))
                homes.append(median(it for _, it in taken))
    own = [mean(gains.pop("For You"))]
    return [
        *(
            Comparison("For You: nDCG at 10", "", own, name, [mean(its)], at_least(1))
            for name, its in gains.items()
        ),
        Comparison("For You: a page", "ms", ours, "home", homes, at_most(5)),
    ]


def _liked(likes: int, each: int) -> Iterator[Event]:
    yield PostPublished(at=START, post_id="unliked", author_id="quiet", text="a post")
    for number in range(likes // _LIKES_OF_AN_ORDINARY_POST):
        yield PostPublished(at=START, post_id=f"p{number}", author_id=f"a{number}", text="a post")
    for n in range(likes):
        yield Engagement(
            type="like.created", at=START + n, actor_id=f"r{n}", post_id=f"p{n // each}"
        )


def _viral(bench: Bench) -> list[Comparison]:
    likes, comparisons = bench.scaled(_LIKES), []
    with bench.scratch() as one, bench.scratch() as many:
        viral, spread = Product(one), Product(many)
        viral.append(_liked(likes, likes))
        spread.append(_liked(likes, _LIKES_OF_AN_ORDINARY_POST))
        for name in ("counters", "notifications"):
            ours, theirs = ([it.catch_up(name)[0]] for it in (viral, spread))
            comparisons.append(
                Comparison(f"one viral post: {name}", "s", ours, "spread out", theirs, at_most(2))
            )
        viral.catch_up()
        with viral.up() as (_, url), httpx2.Client(base_url=url) as http:
            if _get(http, "posts/p0")[0]["counts"]["likes"] != likes:
                raise RuntimeError("the count of likes is wrong")
            pair = ("a0", "quiet")
            taken = [
                [_get(http, f"users/{it}/home")[1] for it in pair] for _ in range(_TIMED_READS)
            ]
            ours, theirs = ([median(it)] for it in zip(*taken, strict=True))
    return [
        *comparisons,
        Comparison("one viral post: a page", "ms", ours, "no likes", theirs, at_most(2)),
    ]


def run(bench: Bench) -> list[Comparison]:
    return [*_ranking(bench), *_viral(bench)]
