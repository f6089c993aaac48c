"""All projections together, beside Redis doing the fan-out alone."""

from benchmarks import workloads
from benchmarks.bench import Bench, Comparison, at_least
from benchmarks.redis_fanout import PEER, RedisFanout, redis_client


def run(bench: Bench) -> list[Comparison]:
    prepared, graph = workloads.with_posts_waiting(bench), workloads.graph(bench)
    posts = workloads.ROUNDS[1] * len(graph.author_ids)
    ours, theirs = [], []
    with bench.scratch() as directory, redis_client(directory) as client:
        peer = RedisFanout(client, graph)
        for _ in range(bench.repeats):
            theirs.append(peer.refs_per_second() / float(graph.fanouts.mean()))
            with bench.scratch() as data:
                seconds, _ = prepared.copy_to(data).catch_up()
            ours.append(posts / seconds)
            bench.say(f"{ours[-1]:,.0f} against {theirs[-1]:,.0f} posts/s")
    return [Comparison("all projections", "posts/s", ours, PEER, theirs, at_least(6))]
