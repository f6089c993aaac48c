"""`home` alone in push mode, from the Avro log to RocksDB, beside Redis."""

from benchmarks import workloads
from benchmarks.bench import Bench, Comparison, at_least
from benchmarks.redis_fanout import PEER, RedisFanout, redis_client


def run(bench: Bench) -> list[Comparison]:
    prepared = workloads.with_posts_waiting(bench)
    ours, theirs = [], []
    with bench.scratch() as directory, redis_client(directory) as client:
        peer = RedisFanout(client, workloads.graph(bench))
        for _ in range(bench.repeats):
            theirs.append(peer.refs_per_second() / 1e6)
            with bench.scratch() as data:
                seconds, status = prepared.copy_to(data).catch_up("home")
            ours.append(status["home"]["stats"]["refs_written"] / seconds / 1e6)
            bench.say(f"{ours[-1]:.2f} against {theirs[-1]:.2f} million references/s")
    return [Comparison("home alone, push", "million refs/s", ours, PEER, theirs, at_least(15))]
