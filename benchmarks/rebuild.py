"""Each projection's rebuild rate: beside its live rate, and on ten times the log."""

import time
from contextlib import closing
from functools import partial
from itertools import chain, islice
from pathlib import Path
from statistics import median

from benchmarks.bench import Bench, Comparison, at_least, at_most
from benchmarks.product import Product
from benchmarks.workloads import START
from feedloom.configuration import load_settings
from feedloom.data_directory import open_backend
from feedloom.traffic import Traffic
from flows.registry import PROJECTIONS
from schemas import times
from serving.progress import Snapshot

_EVENTS = 60_000
_ACCOUNTS = 1_000
# About what one live commit holds at half the sustainable load.
_LIVE_BATCH = 100
_POLL_SECONDS = 0.02
_QUICK_CUT_OVER = {"rebuild.shadow_reads": 0, "rebuild.rollback_window_seconds": 0}


def _append(bench: Bench, product: Product, size: int, batch_events: int) -> None:
    traffic = Traffic(seed=bench.seed, accounts=max(bench.scaled(_ACCOUNTS), 50), mean_follows=10)
    events = chain(traffic.setup_events(START), traffic.events(START, 200))
    product.append(islice(events, bench.scaled(_EVENTS) * size), batch_events)


def _built(bench: Bench, size: int, data: Path) -> None:
    _append(bench, product := Product(data), size, 8_192)
    product.catch_up()


def _events_per_second(product: Product, name: str, *command: str) -> float:
    """From the start of the newest generation's worker until it has the whole log."""
    with closing(open_backend(load_settings({"data": product.data}))) as backend:
        plan = Snapshot(backend).plan(name)
        generation = 1 if plan is None else plan.last_number + 1
        with product.start(*command) as process:
            while (progress := Snapshot(backend).of(name, generation)).lag_events:
                if process.poll():
                    raise RuntimeError(f"feedloom {' '.join(command)} failed")
                time.sleep(_POLL_SECONDS)
            seconds = (times.now() - progress.reports[0].started_at) / times.SECOND
            process.communicate()
        return sum(backend.head().values()) / seconds


def run(bench: Bench) -> list[Comparison]:
    live: dict[str, list[float]] = {name: [] for name in PROJECTIONS}
    rebuilt: dict[tuple[str, int], list[float]] = {(n, s): [] for n in PROJECTIONS for s in (1, 10)}
    for _ in range(bench.repeats):
        with bench.scratch() as data:
            product = Product(data, {f"{name}.batch_events": _LIVE_BATCH for name in PROJECTIONS})
            _append(bench, product, 1, _LIVE_BATCH)
            for name, rates in live.items():
                rates.append(_events_per_second(product, name, "run", name, "--once"))
        for size in (1, 10):
            built = bench.prepared(f"rebuild-{size}x", partial(_built, bench, size))
            with bench.scratch() as data:
                product = Product(built, _QUICK_CUT_OVER).copy_to(data)
                for name in PROJECTIONS:
                    rebuilt[name, size].append(_events_per_second(product, name, "rebuild", name))
    comparisons = []
    for name in PROJECTIONS:
        small, large = ([1e6 / it for it in rebuilt[name, size]] for size in (1, 10))
        recovery = {"minutes_for_100_million_events": median(large) * 100 / 60}
        comparisons += [
            Comparison(
                f"{name}: rebuild", "events/s", rebuilt[name, 1], "live", live[name], at_least(1)
            ),
            Comparison(
                f"{name}: at 10x the log", "µs/event", large, "at 1x", small, at_most(1.3), recovery
            ),
        ]
    return comparisons
