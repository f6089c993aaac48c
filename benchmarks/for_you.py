"""For You beside simpler orders and beside home."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice
from statistics import mean, median
from typing import Any

import httpx2

from benchmarks import tastes
from benchmarks.bench import Bench, Comparison, at_least, at_most
from benchmarks.product import Product, timed_get
from feedloom.ranking.baselines import TOP, ndcg
from schemas.events import Engagement, PostPublished
from schemas.times import SECOND

_READERS = 2_000
_JUDGED_READERS = 400
_TRIES = 5
_RECENT = 6 * 3_600 * SECOND


def _ids(page: Any) -> list[str]:
    return [item["post_id"] for item in page["items"]]


def ranked_ids(http: httpx2.Client, reader: str, limit: int) -> list[str]:
    """It asks again if a busy machine has made a source miss its deadline."""
    for _ in range(_TRIES):
        page = timed_get(http, f"users/{reader}/for-you", limit=limit)[0]
        if not (ranking := page["ranking"])["fallback"] and not ranking["failed_sources"]:
            return _ids(page)
    raise RuntimeError(f"For You did without something: {ranking}")


def page_times(http: httpx2.Client, readers: Iterable[str]) -> dict[str, list[float]]:
    """By feed, the milliseconds of each reader's first page."""
    taken: dict[str, list[float]] = {"for-you": [], "home": []}
    for reader in readers:
        for feed, times in taken.items():
            times.append(timed_get(http, f"users/{reader}/{feed}")[1])
    return taken


def run(bench: Bench) -> list[Comparison]:
    planted = tastes.generate(bench.seed, max(bench.scaled(_READERS), 200))
    likes = {
        (event.actor_id, event.post_id) for event in planted.past if isinstance(event, Engagement)
    }
    totals = Counter(post_id for _, post_id in likes)
    since = planted.past[-1].at - _RECENT
    recent = [
        event.post_id
        for event in planted.past
        if isinstance(event, PostPublished) and event.at > since
    ]
    popular = sorted(recent, key=lambda post_id: -totals[post_id])[:100]
    gains: dict[str, list[float]] = {}
    ours, homes = [], []
    with bench.scratch() as data:
        (product := Product(data)).append(planted.past)
        product.catch_up()
        with product.up() as (_, url), httpx2.Client(base_url=url) as http:
            judged = dict(islice(planted.future_likes.items(), _JUDGED_READERS))
            for reader, liked in judged.items():
                home = _ids(timed_get(http, f"users/{reader}/home", limit=120)[0])
                orders = {
                    "For You": ranked_ids(http, reader, TOP),
                    "newest first": home,
                    "most liked of the last 6 hours": popular,
                    "most liked in the home": sorted(home, key=lambda post_id: -totals[post_id]),
                }
                for name, order in orders.items():  # None is charged for what is already liked.
                    unliked = [post_id for post_id in order if (reader, post_id) not in likes]
                    gains.setdefault(name, []).append(ndcg(unliked, liked))
            for _ in range(bench.repeats):
                taken = page_times(http, judged)
                ours.append(median(taken["for-you"]))
                homes.append(median(taken["home"]))
    own = [mean(gains.pop("For You"))]
    return [
        *(
            Comparison("For You: nDCG at 10", "", own, name, [mean(scores)], at_least(1))
            for name, scores in gains.items()
        ),
        Comparison("For You: a page", "ms", ours, "home", homes, at_most(5)),
    ]
