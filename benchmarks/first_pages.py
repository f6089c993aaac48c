"""The CPU of a reader's first home page, and pages a second from 8 clients, beside 0.1.0."""

import json
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from math import inf
from statistics import median
from typing import Any

import psutil

from benchmarks import baseline, home_workload
from benchmarks.bench import Bench, Comparison, at_least, at_most
from benchmarks.client import Client, wait_until_caught_up
from benchmarks.home_workload import home_path
from benchmarks.product import Product

_FOLLOWS = 280
_CLIENTS = 8
_TURN = 250
# Of one core, and above what either release takes when idle.
_QUIET_SHARE = 0.4
_MOST_SETTLING_SECONDS = 300
_ON_THE_WAY = ("home", "posts", "graph", "counters", "author")
_OTHERS = ("search", "trends", "notifications")


@dataclass
class Measured:
    # For each page, by process.
    cpu_ms: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    first_per_second: float = 0
    again_per_second: float = 0


def cpu_seconds(pid: int) -> dict[str, float]:
    """Of `up` and all that it has started. A worker's command line names its projection."""
    parent = psutil.Process(pid)
    seconds: dict[str, float] = defaultdict(float)
    for process in (parent, *parent.children(recursive=True)):
        arguments, spent = " ".join(process.cmdline()).split(), process.cpu_times()
        name = next((name for name in _ON_THE_WAY + _OTHERS if name in arguments), "the API")
        seconds["the other projections" if name in _OTHERS else name] += spent.user + spent.system
    return seconds


def wait_until_quiet(pid: int) -> None:
    """RocksDB resumes at a start the compactions of the load. No page causes those."""
    before, give_up_at = -inf, time.monotonic() + _MOST_SETTLING_SECONDS
    while (spent := sum(cpu_seconds(pid).values())) - before > _QUIET_SHARE:
        if time.monotonic() > give_up_at:
            raise RuntimeError("the processes stay busy with nothing to do")
        before = spent
        time.sleep(1)


def _read(url: str, readers: list[str]) -> list[bytes]:
    with closing(Client(url)) as client:
        return [client.get(home_path(reader_id))[1] for reader_id in readers]


def _seconds_together(url: str, readers: list[str]) -> float:
    waiting = iter(readers)

    def keep_reading(_: int) -> None:
        with closing(Client(url)) as client:
            for reader_id in waiting:
                client.get(home_path(reader_id))

    started = time.perf_counter()
    with ThreadPoolExecutor(_CLIENTS) as pool:
        list(pool.map(keep_reading, range(_CLIENTS)))
    return time.perf_counter() - started


def _turns(readers: list[str]) -> list[list[str]]:
    return [readers[start : start + _TURN] for start in range(0, len(readers), _TURN)]


def _pages_per_second(urls: list[str], readers: list[str]) -> list[float]:
    seconds = [[_seconds_together(url, turn) for url in urls] for turn in _turns(readers)]
    return [len(readers) / sum(own) for own in zip(*seconds, strict=True)]


def _measure(bench: Bench, *releases: Product) -> list[Measured]:
    """On a new start, so that every reader is new. Short turns share a machine's drift evenly."""
    readers = home_workload.reader_ids(bench, _FOLLOWS)
    alone, together = readers[: len(readers) // 3], readers[len(readers) // 3 :]
    with ExitStack() as stack:
        copies = [each.copy_to(stack.enter_context(bench.scratch())) for each in releases]
        servers = [stack.enter_context(product.up()) for product in copies]
        for process, url in servers:
            wait_until_caught_up(url)
            wait_until_quiet(process.pid)
            _seconds_together(url, home_workload.warm_up_ids(_FOLLOWS) * 10)
        results = [Measured() for _ in servers]
        for turn in _turns(alone):
            pages = []
            for (process, url), result in zip(servers, results, strict=True):
                before = cpu_seconds(process.pid)
                pages.append(_read(url, turn))
                for name, seconds in cpu_seconds(process.pid).items():
                    result.cpu_ms[name] += (seconds - before[name]) * 1_000 / len(alone)
            _require_same_items(*pages)
        urls = [url for _, url in servers]
        rates = _pages_per_second(urls, together), _pages_per_second(urls, readers)
        for result, first, again in zip(results, *rates, strict=True):
            result.first_per_second, result.again_per_second = first, again
        return results


def _has_all_of(item: dict[str, Any], earlier: dict[str, Any]) -> bool:
    """Items have gained fields, and their counts now leave out suspended accounts."""
    return all(
        _has_all_of(item[name] or {}, value) if isinstance(value, dict) else item.get(name) == value
        for name, value in earlier.items()
        if name != "counts"
    )


def _require_same_items(pages: list[bytes], earlier_pages: list[bytes]) -> None:
    for page, earlier_page in zip(pages, earlier_pages, strict=True):
        items, earlier = json.loads(page)["items"], json.loads(earlier_page)["items"]
        if len(items) != len(earlier) or not all(map(_has_all_of, items, earlier)):
            raise RuntimeError(f"a page differs from that of {baseline.NAME}: {page[:300]!r}")
        if any(item["counts"] is None for item in items):
            raise RuntimeError("a page lacks its counts")


def run(bench: Bench) -> list[Comparison]:
    earlier = home_workload.loaded_product(bench, baseline.release(bench))
    current = home_workload.loaded_product(bench)
    ours, theirs = [], []
    for _ in range(bench.repeats):
        now, before = _measure(bench, current, earlier)
        ours.append(now)
        theirs.append(before)
        bench.say(f"{now.first_per_second:,.0f} against {before.first_per_second:,.0f} pages/s")
    cpu, cpu_before = ([sum(run.cpu_ms.values()) for run in runs] for runs in (ours, theirs))
    first, first_before = ([run.first_per_second for run in runs] for runs in (ours, theirs))
    again, again_before = ([run.again_per_second for run in runs] for runs in (ours, theirs))
    by_process = {
        f"{side}{name}, ms": median(run.cpu_ms[name] for run in runs)
        for side, runs in (("", ours), (f"{baseline.NAME}: ", theirs))
        for name in sorted(runs[0].cpu_ms)
    }
    peer, clients = baseline.NAME, f"{_CLIENTS} clients"
    return [
        Comparison("CPU of a first page", "ms", cpu, peer, cpu_before, at_most(0.333), by_process),
        Comparison(f"{clients}, first pages", "pages/s", first, peer, first_before, at_least(4)),
        Comparison(f"{clients}, read again", "pages/s", again, peer, again_before),
    ]
