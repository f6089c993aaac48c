"""`home` alone in push mode, from the Avro log to RocksDB, beside Redis."""

from itertools import islice
from pathlib import Path

from benchmarks.bench import Bench, Comparison, at_least
from benchmarks.product import Product
from benchmarks.redis_fanout import PEER, RedisFanout, redis_client
from feedloom.traffic import FanoutWorkload
from schemas.times import parse_time

MEAN_FANOUT = 280
START = parse_time("2026-01-05T00:00:00Z")
PUSH = {"home.mode": "push"}
# Posts from each author: enough to fill the mean inbox nearly three times.
_ROUNDS = 40


def workload(bench: Bench) -> FanoutWorkload:
    readers = bench.scaled(100_000)
    return FanoutWorkload(
        readers=readers,
        authors=bench.scaled(20_000),
        mean_fanout=min(MEAN_FANOUT, readers // 20),
        seed=bench.seed,
    )


def run(bench: Bench) -> list[Comparison]:
    load = workload(bench)

    def prepare(data: Path) -> None:
        product = Product(data, PUSH)
        product.append(load.setup_events(START))
        product.catch_up("home")
        product.append(islice(load.posts(START, 8_000), _ROUNDS * len(load.author_ids)))

    prepared = Product(bench.prepared("fanout", prepare), PUSH)
    ours, theirs = [], []
    with bench.scratch() as directory, redis_client(directory) as client:
        peer = RedisFanout(client, load)
        for _ in range(bench.repeats):
            theirs.append(peer.refs_per_second() / 1e6)
            with bench.scratch() as data:
                seconds, status = prepared.copy_to(data).catch_up("home")
            ours.append(status["home"]["stats"]["refs_written"] / seconds / 1e6)
            bench.say(f"{ours[-1]:.2f} against {theirs[-1]:.2f} million references/s")
    return [Comparison("home alone, push", "million refs/s", ours, PEER, theirs, at_least(15))]
