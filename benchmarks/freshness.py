"""Freshness and read latency at a quarter of capacity, and while a celebrity posts."""

import gc
from functools import partial
from itertools import count
from math import ceil
from statistics import median

import numpy as np

from benchmarks import live, workloads
from benchmarks.bench import Bench, Comparison, at_most
from benchmarks.live import p99
from benchmarks.mixed_traffic import mixed_traffic
from benchmarks.product import Product, encoded, prepared_product
from connectors.log import Record
from schemas.times import HOUR

_FANS = 2_000_000
_CELEBRITY_POSTS = 100
_PHASE_SECONDS = 23
_CAPACITY_POSTS = 100_000
_FEWEST_CAPACITY_POSTS = 20_000
_IDLE_READS = 300
_TIMED_FOLLOWS = 200_000


def _prepared(bench: Bench) -> Product:
    """Inboxes are past their bound, and `star` has its fans."""

    def fill(product: Product) -> None:
        workloads.with_posts_waiting(bench).copy_to(product.data)
        readers = workloads.graph(bench).reader_ids
        fans = (readers[n] if n < len(readers) else f"f{n}" for n in range(bench.scaled(_FANS)))
        product.append_records(workloads.follow_records((fan, "star") for fan in fans))
        product.catch_up()

    return prepared_product(bench, "freshness", fill)


def _traffic(bench: Bench, hour: int, per_second: float, posts: int) -> list[Record]:
    graph, start_at = workloads.graph(bench), workloads.START + hour * HOUR
    accounts = graph.author_ids, graph.reader_ids
    events = mixed_traffic(bench, *accounts, start_at=start_at, per_second=per_second, posts=posts)
    return list(encoded(events))


def _capacity(product: Product, records: list[Record], posts: int) -> float:
    """Posts a second through all projections, start-up left out."""
    starting_seconds, _ = product.catch_up()
    product.append_records(records)
    return posts / (product.catch_up()[0] - starting_seconds)


def _follow_microseconds(bench: Bench, product: Product, targets: list[str], label: str) -> float:
    follows = (
        (f"{label}{n}", targets[n % len(targets)]) for n in range(bench.scaled(_TIMED_FOLLOWS))
    )
    product.append_records(workloads.follow_records(follows))
    return product.catch_up("home", "graph")[0] / bench.scaled(_TIMED_FOLLOWS) * 1e6


def run(bench: Bench) -> list[Comparison]:
    graph, hours = workloads.graph(bench), count(1)
    # Lossy readers would miss probes, by design.
    is_plain = np.bincount(graph.edge_readers)[graph.edge_readers] < 2_000
    edges = np.random.default_rng(bench.seed).choice(is_plain.nonzero()[0], 5_000)
    follows = [(f"r{graph.edge_readers[n]}", f"a{graph.edge_authors[n]}") for n in edges]
    posts = max(bench.scaled(_CAPACITY_POSTS), _FEWEST_CAPACITY_POSTS)
    batches = [
        _traffic(bench, next(hours), workloads.POSTS_PER_SECOND, posts)
        for _ in range(bench.repeats)
    ]
    with bench.scratch() as data:
        product = _prepared(bench).copy_to(data)
        # A shared machine's speed drifts, and one fast spell would set a load that saturates it.
        capacity = median(_capacity(product, records, posts) for records in batches)
        batches.clear()
        rate = ceil(capacity / 4)
        bench.say(f"a quarter of capacity is {rate:,} posts/s")

        idle: list[float] = []
        normal: list[live.Observed] = []
        viral: list[live.Observed] = []
        with live.running(product, follows) as system:
            gc.freeze()  # Or this client's own collections would count as the server's time.
            celebrity = _CELEBRITY_POSTS, partial(system.post, "star")
            for _ in range(bench.repeats):
                idle.append(median(system.read_ms() for _ in range(_IDLE_READS)))
                for seen, extra in ((normal, None), (viral, celebrity)):
                    records = _traffic(bench, next(hours), rate, rate * _PHASE_SECONDS)
                    seen.append(system.observe(records, _PHASE_SECONDS, extra))
                bench.say(f"visible p99 {p99(normal[-1].visible_ms):.0f} ms")
        to_star, to_others = [], []
        for repeat in range(bench.repeats):
            to_star.append(_follow_microseconds(bench, product, ["star"], f"s{repeat}-"))
            to_others.append(_follow_microseconds(bench, product, graph.author_ids, f"o{repeat}-"))

    visible, viral_visible = ([p99(seen.visible_ms) for seen in runs] for runs in (normal, viral))
    lag, viral_lag = ([p99(seen.lag_ms) for seen in runs] for runs in (normal, viral))
    reads, calm = [p99(seen.read_ms) for seen in normal], "with no celebrity"
    details = {"capacity, posts/s": capacity}
    details |= {f"repeat {number}, ms": ms for number, ms in enumerate(visible, 1)}
    worst = f"append to visible at {rate:,} posts/s, p99 of the worst repeat"
    return [
        Comparison(worst, "ms", [max(visible)], "the bound", [1_000], at_most(1), details),
        Comparison("home read under load, p99", "ms", reads, "idle median", idle, at_most(10)),
        Comparison(
            "visible while a celebrity posts, p99", "ms", viral_visible, calm, visible, at_most(2)
        ),
        Comparison("posts, graph, search lag then, p99", "ms", viral_lag, calm, lag, at_most(1.5)),
        Comparison(
            "a follow of the celebrity", "µs", to_star, "of others", to_others, at_most(1.5)
        ),
    ]
