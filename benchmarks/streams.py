"""What 10,000 idle streams of home cost one server, and how soon 1,000 of them get new posts."""

import json
import resource
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from random import Random
from statistics import median

import psutil

from benchmarks import workloads
from benchmarks.bench import Bench, Comparison, LacksInput, at_most
from benchmarks.client import Client, wait_until_caught_up
from benchmarks.live import p99
from benchmarks.product import Product, prepared_product
from benchmarks.stream_client import Streams
from schemas import times
from schemas.events import PostPublished

_STREAMS, _ACTIVE = 10_000, 1_000
# Every reader follows so many of the quiet accounts, which have only old posts.
_QUIET_ACCOUNTS, _QUIET_FOLLOWS, _OLD_POSTS_EACH = 5_000, 100, 4
# Each of these has so many of the active readers as followers.
_POSTERS, _FOLLOWERS_EACH = 500, 20
_POSTS_PER_SECOND = 10
# Of each phase. Heartbeats are set as far apart, which at full scale is their default.
_SECONDS = 30
_STAR, _STAR_POSTS, _STAR_PAUSE_SECONDS = "star", 3, 3


def _readers(bench: Bench, count: int) -> list[str]:
    return [f"reader{number}" for number in range(bench.scaled(count))]


def _audiences(bench: Bench) -> dict[str, list[str]]:
    rng, active = Random(bench.seed), _readers(bench, _ACTIVE)
    size = min(_FOLLOWERS_EACH, len(active))
    audiences = {f"poster{n}": rng.sample(active, size) for n in range(bench.scaled(_POSTERS))}
    return audiences | {_STAR: active}


def _prepared(bench: Bench) -> Product:
    rng, quiet = Random(bench.seed), [f"quiet{n}" for n in range(bench.scaled(_QUIET_ACCOUNTS))]

    def follows() -> Iterator[tuple[str, str]]:
        for reader_id in _readers(bench, _STREAMS):
            for account_id in rng.sample(quiet, min(_QUIET_FOLLOWS, len(quiet))):
                yield reader_id, account_id
        for author_id, followers in _audiences(bench).items():
            yield from ((reader_id, author_id) for reader_id in followers)

    def fill(product: Product) -> None:
        product.append_records(workloads.follow_records(follows()))
        product.append(
            PostPublished(
                at=workloads.START + n * times.SECOND, post_id=f"old{n}", author_id=author, text="a"
            )
            for n, author in enumerate(quiet * _OLD_POSTS_EACH)
        )
        product.catch_up()

    return prepared_product(bench, "streams", fill)


class _Server:
    """`up` and all that it has started."""

    def __init__(self, pid: int) -> None:
        self._api = psutil.Process(pid)
        self._all = [self._api, *self._api.children(recursive=True)]

    def mebibytes(self) -> float:
        return float(sum(process.memory_full_info().pss for process in self._all)) / 2**20

    def cpu_seconds(self) -> float:
        return float(sum(sum(process.cpu_times()[:2]) for process in self._all))

    def percent_of_a_core(self, streams: Streams, seconds: float) -> float:
        before = self.cpu_seconds()
        streams.read_for(seconds)
        return (self.cpu_seconds() - before) / seconds * 100


def _delays_ms(
    url: str,
    streams: Streams,
    audiences: Mapping[str, list[str]],
    schedule: Sequence[tuple[float, str]],
) -> list[float]:
    """From each post's acknowledgement to its arrival at each follower, and at nobody else."""
    streams.arrivals.clear()

    def post_all() -> list[float]:
        started, acknowledged = time.monotonic(), []
        with closing(Client(url)) as client:
            for number, (at, author_id) in enumerate(schedule):
                time.sleep(max(started + at - time.monotonic(), 0))
                post = {"author_id": author_id, "text": f"number {number} " + "and so on " * 12}
                client.post("/v1/posts", json.dumps(post))
                acknowledged.append(time.perf_counter())
        return acknowledged

    due = {(n, reader) for n, (_, author) in enumerate(schedule) for reader in audiences[author]}
    with ThreadPoolExecutor(1) as thread:
        posting = thread.submit(post_all)
        streams.read_until(posting.done, schedule[-1][0] + 120)
        acknowledged = posting.result()
    streams.read_until(lambda: len(streams.arrivals) >= len(due))
    if streams.arrivals.keys() != due:
        raise RuntimeError("a post reached a reader who does not follow its author")
    return [max(at - acknowledged[n], 0) * 1_000 for (n, _), at in streams.arrivals.items()]


def _measure(bench: Bench, product: Product, seconds: float) -> dict[str, float]:
    rng, audiences, readers = Random(bench.seed), _audiences(bench), _readers(bench, _STREAMS)
    posters = [author_id for author_id in audiences if author_id != _STAR]
    steady = sorted(
        (rng.uniform(0, seconds), rng.choice(posters))
        for _ in range(round(seconds * _POSTS_PER_SECOND))
    )
    to_all = [(float(n * _STAR_PAUSE_SECONDS), _STAR) for n in range(_STAR_POSTS)]
    with product.up() as (process, url), closing(Streams(url)) as streams:
        wait_until_caught_up(url)
        server = _Server(process.pid)
        streams.read_for(seconds / 6)  # RocksDB resumes the compactions of the load.
        cpu_with_none = server.percent_of_a_core(streams, seconds / 3)
        memory_with_none, started = server.mebibytes(), time.perf_counter()
        streams.open(readers)
        figures = {"opened/s": len(readers) / (time.perf_counter() - started)}
        streams.read_for(seconds / 10)  # The last of them are still being scanned.
        figures["more %"] = server.percent_of_a_core(streams, seconds) - cpu_with_none
        figures["more MiB"] = server.mebibytes() - memory_with_none
        before = server.cpu_seconds()
        delays = _delays_ms(url, streams, audiences, steady)
        figures["% when active"] = (server.cpu_seconds() - before) / seconds * 100
        figures["more MiB when active"] = server.mebibytes() - memory_with_none
        burst = _delays_ms(url, streams, audiences, to_all)
    figures |= {"p50": median(delays), "p99": p99(delays), "deliveries/s": len(delays) / seconds}
    figures |= {"one post to all, p50": median(burst), "one post to all, p99": p99(burst)}
    return figures | {"% with none": cpu_with_none, "MiB with none": memory_with_none}


def run(bench: Bench) -> list[Comparison]:
    count, active = bench.scaled(_STREAMS), bench.scaled(_ACTIVE)
    files, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= most_files < (needed := round(1.2 * count) + 100):
        raise LacksInput(f"{count:,} streams need more than {most_files:,} open files (ulimit -n)")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(files, needed), most_files))
    seconds, runs = max(_SECONDS * bench.scale, 3), []
    for _ in range(bench.repeats):
        with bench.scratch() as data:
            product = _prepared(bench).copy_to(data)
            product.settings["streams.heartbeat_seconds"] = seconds
            runs.append(_measure(bench, product, seconds))
        bench.say(", ".join(f"{name} {value:,.1f}" for name, value in runs[-1].items()))

    def against(bound: float, measure: str, unit: str, name: str, *details: str) -> Comparison:
        medians = {detail: median(run[detail] for run in runs) for detail in details}
        ours = [run[name] for run in runs]
        return Comparison(measure, unit, ours, "the bound", [bound], at_most(1), medians)

    idle = f"{count:,} idle streams"
    delivery = f"{active:,} active, {_POSTS_PER_SECOND} posts/s: acknowledged to delivered, p99"
    load = "deliveries/s", "% when active", "more MiB when active"
    burst = "one post to all, p50", "one post to all, p99"
    return [
        against(500, f"{idle}, more memory", "MiB", "more MiB", "MiB with none", "opened/s"),
        against(5, f"{idle}, more CPU", "% of a core", "more %", "% with none"),
        against(500, delivery, "ms", "p99", "p50", *load, *burst),
    ]
