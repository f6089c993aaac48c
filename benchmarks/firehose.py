"""A replayed firehose beside reads, with posts expiring: lag, latency and the disk's size.

It runs once, whatever `--repeats` is. Bluesky's own servers are not reached.
"""

import json
import os
import signal
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from random import Random
from statistics import mean, median
from urllib.parse import quote

import httpx2
import psutil

from benchmarks import jetstream
from benchmarks.bench import Bench, Comparison, LacksInput, at_least, at_most
from benchmarks.client import Client, wait_until_caught_up
from benchmarks.live import p99
from benchmarks.product import Product
from connectors.embedded.database import connect_to_read
from connectors.shard_store import MIB
from feedloom.data_directory import BLUESKY
from flows.backend import Backend
from flows.control.cluster_state import ClusterState
from flows.control.expiry import expiry_of
from flows.registry import PROJECTIONS
from schemas import times
from schemas.events import Relationship

_SECONDS = 1_200
_AGE_SECONDS, _LEAST_AGE_SECONDS = 150, 20
# A line is printed for each: a minute at full scale.
_PERIODS, _LEAST_PERIOD_SECONDS = 20, 10
_READERS, _FOLLOWS_EACH, _FOLLOWED_AMONG = 100, 150, 5_000
_READS_PER_SECOND = {"home": 5, "search": 2, "feed": 2}
_QUERIES = ("bluesky", "good morning", "love OR thanks", "lang:de nicht", "people -is:reply")
_FEED = {
    "title": "Mornings",
    "owner_id": "ada",
    "public": True,
    "include": [{"query": "morning OR coffee"}, {"home": True}],
}
_SAMPLE_SECONDS, _SAMPLES_PER_SIZE = 0.5, 4
_WEIGHED_MESSAGES = 400_000
_IMPORTER = "importer"
# These hold nothing that expires. The others have follows among the rest.
_ONLY_LASTING = ("graph", "storage")
_WITH_FOLLOWS = ("home", "counters", "bluesky")


@dataclass
class Period:
    """Seconds of lag by projection, milliseconds by read, and MiB of disk."""

    lags: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    reads: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    errors: list[str] = field(default_factory=list)
    disk: list[float] = field(default_factory=list)
    follows: list[float] = field(default_factory=list)

    @property
    def without_follows(self) -> list[float]:
        return [whole - follows for whole, follows in zip(self.disk, self.follows, strict=True)]


def _sizes(data: Path, size_of: Callable[[os.stat_result], int]) -> Counter[str]:
    """Bytes by projection, database or folder."""
    sizes: Counter[str] = Counter()
    for folder, _, files in os.walk(data):
        for path in (Path(folder, name) for name in files):
            parts = path.relative_to(data).parts
            with suppress(FileNotFoundError):
                sizes[parts[parts[0] == "state"].partition(".")[0]] += size_of(path.stat())
    return sizes


def _follow_bytes_per_second(bench: Bench, capture: Path) -> float:
    """What the stream's follows alone take, where they lie among what expires."""
    sample = bench.scaled(_WEIGHED_MESSAGES)
    stream = islice(jetstream.messages(capture, times.now(), bench.seed), sample)
    follows = [message for collection, message in stream if collection == jetstream.FOLLOW]
    with bench.scratch() as scratch:
        product, sizes = Product(scratch / "data"), []
        for part in (follows[:1], follows[1:]):
            (file := scratch / "follows.jsonl").write_text("\n".join(part))
            product.command("ingest", str(file))
            product.catch_up(*_WITH_FOLLOWS[:-1])
            found = _sizes(product.data, lambda status: status.st_size)
            sizes.append(sum(found[name] for name in _WITH_FOLLOWS))
    return (sizes[1] - sizes[0]) / sample * jetstream.PER_SECOND


@contextmanager
def _following(product: Product, capture: Path, seed: int) -> Iterator[int]:
    """Runs the stand-in and the importer. Yields the time of the first message."""
    context = get_context("spawn")
    ours, theirs = context.Pipe()
    server = context.Process(target=jetstream.replay, args=(capture, seed, theirs), daemon=True)
    server.start()
    theirs.close()
    try:
        with product.start("follow-stream", f"ws://127.0.0.1:{ours.recv()}") as importer:
            try:
                if not ours.poll(60):
                    raise RuntimeError("the importer did not connect")
                yield ours.recv()
            finally:
                importer.send_signal(signal.SIGINT)
                printed, _ = importer.communicate()
        summary = json.loads(printed)
        if summary["rejected"] or summary["reconnects"]:
            raise RuntimeError(f"the stream was not read as it was sent: {summary}")
    finally:
        server.terminate()
        server.join()


def _read_steadily(
    url: str, kind: str, readers: list[str], periods: list[Period], stopping: threading.Event
) -> None:
    """A read's time counts from when it was due, so a stall counts for all that it holds up."""
    rng, due = Random(kind), time.monotonic()
    client = Client(url)
    while not stopping.wait(max((due := due + 1 / _READS_PER_SECOND[kind]) - time.monotonic(), 0)):
        reader = rng.choice(readers)
        path = {
            "home": f"/v1/users/{reader}/home",
            "search": f"/v1/search?q={quote(rng.choice(_QUERIES))}&viewer={reader}",
            "feed": f"/v1/feeds/mornings/timeline?viewer={reader}",
        }[kind]
        try:
            client.get(path)
        except (RuntimeError, OSError) as error:
            periods[-1].errors.append(str(error))
            client.close()
            client = Client(url)
        periods[-1].reads[kind].append((time.monotonic() - due) * 1_000)
    client.close()


class _Watch:
    def __init__(self, data: Path, backend: Backend, began_at: int, follow_rate: float) -> None:
        self._data = data
        self._backend = backend
        self._began_at = began_at
        self._follow_rate = follow_rate
        self._cpu_seconds = sum(psutil.cpu_times()) - psutil.cpu_times().idle
        self._parts: Counter[str] = Counter()
        self._samples = 0
        # The seconds that each round of expiry took, by its horizon.
        self.rounds: dict[int, float] = {}

    @property
    def seconds(self) -> float:
        return (times.now() - self._began_at) / times.SECOND

    def sample(self, period: Period) -> None:
        cluster = ClusterState(self._backend)
        for name in PROJECTIONS:
            period.lags[name].append(cluster.of(name).lag_seconds)
        with closing(connect_to_read(self._data / BLUESKY)) as index:
            [(seen_at,)] = index.execute("SELECT max(seen_at) FROM cursors")
        period.lags[_IMPORTER].append((times.now() - (seen_at or self._began_at)) / times.SECOND)
        if (expiry := expiry_of(cluster.documents)).reached is not None:
            took = (times.now() - expiry.began_at) / times.SECOND
            self.rounds.setdefault(expiry.reached.before, took)
        self._samples += 1
        if not period.disk or self._samples % _SAMPLES_PER_SIZE == 0:
            # By blocks, as RocksDB reserves room for its write-ahead logs.
            self._parts = _sizes(self._data, lambda status: status.st_blocks * 512)
            lasting = sum(self._parts[name] for name in _ONLY_LASTING)
            period.disk.append(self._parts.total() / MIB)
            period.follows.append((lasting + self._follow_rate * self.seconds) / MIB)

    def line(self, period: Period, seconds: float) -> str:
        busy = sum(psutil.cpu_times()) - psutil.cpu_times().idle
        cores, self._cpu_seconds = (busy - self._cpu_seconds) / seconds, busy
        lags = " ".join(f"{name} {max(lag):.1f}" for name, lag in period.lags.items())
        reads = " ".join(
            f"{kind} {median(ms):.0f}/{p99(ms):.0f}" for kind, ms in sorted(period.reads.items())
        )
        largest = " ".join(f"{name} {size / MIB:.0f}" for name, size in self._parts.most_common(4))
        rest, rounds = period.without_follows, [round(took) for took in self.rounds.values()]
        return (
            f"{self.seconds / 60:4.1f} min | worst lag, s: {lags} | p50/p99 ms: {reads},"
            f" {len(period.errors)} errors | MiB at most: {max(period.disk):.0f}, follows"
            f" {max(period.follows):.0f}, the rest {max(rest):.0f} (mean {mean(rest):.0f};"
            f" now {largest}) | rounds, s: {rounds} | {cores:.2f} cores"
        )


def _add_readers(product: Product, seed: int) -> list[str]:
    rng, readers = Random(seed), [f"reader{number}" for number in range(_READERS)]
    product.append(
        Relationship(
            type="follow.created", at=times.now(), actor_id=reader, target_id=jetstream.did_of(n)
        )
        for reader in readers
        for n in rng.sample(range(_FOLLOWED_AMONG), _FOLLOWS_EACH)
    )
    return readers


def run(bench: Bench) -> list[Comparison]:
    if not (capture := bench.public_data / "bluesky-firehose-2023" / "as_jetstream.jsonl").exists():
        raise LacksInput(f"{capture} is missing")
    seconds, age = _SECONDS * bench.scale, max(_AGE_SECONDS * bench.scale, _LEAST_AGE_SECONDS)
    count = max(min(_PERIODS, int(seconds / _LEAST_PERIOD_SECONDS)), 3)
    follow_rate = _follow_bytes_per_second(bench, capture)
    bench.say(f"{jetstream.PER_SECOND:,} messages/s for {seconds:.0f} s, kept for {age:.0f} s")
    periods, stopping = [Period()], threading.Event()
    with ExitStack() as stack:
        data = stack.enter_context(bench.scratch())
        product = Product(data, {"storage.expire_after_seconds": age})
        readers = _add_readers(product, bench.seed)
        _, url = stack.enter_context(product.up())
        wait_until_caught_up(url)
        httpx2.put(f"{url}/v1/feeds/mornings", json=_FEED, trust_env=False).raise_for_status()
        backend = stack.enter_context(closing(product.open()))
        began_at = stack.enter_context(_following(product, capture, bench.seed))
        watch = _Watch(data, backend, began_at, follow_rate)
        pool = stack.enter_context(ThreadPoolExecutor(len(_READS_PER_SECOND)))
        stack.callback(stopping.set)
        read = partial(_read_steadily, url, readers=readers, periods=periods, stopping=stopping)
        reading = [pool.submit(read, kind) for kind in _READS_PER_SECOND]
        for number in range(1, count + 1):
            watch.sample(period := periods[-1])
            while watch.seconds < seconds * number / count:
                time.sleep(_SAMPLE_SECONDS)
                watch.sample(period)
            periods.append(Period())
            bench.say(watch.line(period, seconds / count))
            for error in period.errors[:1]:
                bench.say(f"  {error}")
        stopping.set()
        for each in reading:
            each.result()
    return _comparisons(periods[:-1], seconds, [*watch.rounds.values()])


def _comparisons(periods: list[Period], seconds: float, rounds: list[float]) -> list[Comparison]:
    lags = {name: [lag for each in periods for lag in each.lags[name]] for name in periods[0].lags}
    rate = jetstream.PER_SECOND * (1 - lags[_IMPORTER][-1] / seconds)
    offered = [float(jetstream.PER_SECOND)]
    found = [Comparison("messages taken in", "/s", [rate], "sent", offered, at_least(0.99))]
    for name, lag in lags.items():
        details = {"median": median(lag), "worst": max(lag), "at the end": lag[-1]}
        found += [
            Comparison(f"{name} lag, p99", "s", [p99(lag)], "a bound", [10], at_most(1), details)
        ]
    answered = 0
    for kind in _READS_PER_SECOND:
        ms = [each for period in periods for each in period.reads[kind]]
        answered += len(ms)
        found += [Comparison(f"{kind} read, p99", "ms", [p99(ms)], "its median", [median(ms)])]
    sound = answered - sum(len(period.errors) for period in periods)
    found += [Comparison("reads answered", "reads", [sound], "made", [answered], at_least(1))]
    third = len(periods) // 3
    middle, last = (
        max(max(period.without_follows) for period in part)
        for part in (periods[-2 * third : -third], periods[-third:])
    )
    details = {f"round {number} of expiry, s": took for number, took in enumerate(rounds, 1)}
    for name, part in (("middle", periods[-2 * third : -third]), ("last", periods[-third:])):
        sizes = [size for period in part for size in period.without_follows]
        details[f"mean of the {name} third, MiB"] = mean(sizes)
    for number, period in enumerate(periods, 1):
        details[f"period {number}, MiB at most"] = max(period.disk)
        details[f"period {number}, MiB of follows"] = max(period.follows)
    measure = "disk less follows, peak of the last third"
    return [
        *found,
        Comparison(measure, "MiB", [last], "the middle third", [middle], at_most(1.1), details),
    ]
