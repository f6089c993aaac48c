"""Acknowledgements at 0 and 2 million followers, and commands a second beside the bare store."""

import json
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from pathlib import Path
from statistics import median

from benchmarks import workloads
from benchmarks.bench import Bench, Comparison, at_least, at_most
from benchmarks.home_reads import Client
from benchmarks.product import Product
from infra.services import Postgres

_FANS = 2_000_000
_TURNS = 8
_POSTS_A_TURN = 50
_CLIENTS = 8
_AUTHORS = 10_000
_SECONDS = 5
_serial = count()


def _with_a_star(bench: Bench) -> Product:
    def make(data: Path) -> None:
        fans = ((f"f{n}", "star") for n in range(bench.scaled(_FANS)))
        Product(data).append_records(workloads.follow_records(fans))
        Product(data).catch_up()

    return Product(bench.prepared("commands", make))


def _post_ms(client: Client, author_id: str) -> float:
    body = {"author_id": author_id, "text": f"A post of the usual length, number {next(_serial)}"}
    return client.post("/v1/posts", json.dumps(body))[0]


def _posts_per_second(url: str) -> float:
    def keep_posting(_: int) -> int:
        sent = 0
        with closing(Client(url)) as client:
            while time.monotonic() < stop_at:
                _post_ms(client, f"f{next(_serial) % _AUTHORS}")
                sent += 1
        return sent

    stop_at = time.monotonic() + _SECONDS
    with ThreadPoolExecutor(_CLIENTS) as pool:
        return sum(pool.map(keep_posting, range(_CLIENTS))) / _SECONDS


def _wait_until_caught_up(url: str) -> None:
    with closing(Client(url)) as client:
        while not json.loads(client.get("/v1/status")[1])["caught_up"]:
            time.sleep(0.1)


def _latencies_ms(url: str) -> list[list[float]]:
    """Of `star` and of `nobody`, in turns that each begin with the other's fan-out done."""
    taken: dict[str, list[float]] = {"star": [], "nobody": []}
    for author_id in [*taken] * _TURNS:
        _wait_until_caught_up(url)
        with closing(Client(url)) as client:
            taken[author_id] += [_post_ms(client, author_id) for _ in range(_POSTS_A_TURN)]
    return list(taken.values())


@contextmanager
def _bare_server(product: Product) -> Iterator[str]:
    with product.start(module="benchmarks.bare_store_server") as process:
        try:
            assert process.stdout is not None
            yield json.loads(process.stdout.readline())["url"]
        finally:
            process.kill()


def _compare(
    bench: Bench, name: str, store: Callable[[str], dict[str, object]]
) -> list[Comparison]:
    star: list[float] = []
    nobody: list[float] = []
    ours, bare = [], []
    with ExitStack() as stack:
        data = _with_a_star(bench).copy_to(stack.enter_context(bench.scratch())).data
        _, url = stack.enter_context(Product(data, store("whole")).up())
        peer = Product(stack.enter_context(bench.scratch()), store("bare"))
        bare_url = stack.enter_context(_bare_server(peer))
        for _ in range(bench.repeats):
            for medians, taken in zip((star, nobody), _latencies_ms(url), strict=True):
                medians.append(median(taken))
            ours.append(_posts_per_second(url))
            _wait_until_caught_up(url)
            bare.append(_posts_per_second(bare_url))
            bench.say(f"{name}: {ours[-1]:,.0f} against {bare[-1]:,.0f} posts/s")
    return [
        Comparison(f"{name}: a celebrity's post", "ms", star, "no followers", nobody, at_most(1.2)),
        Comparison(f"{name}: commands", "posts/s", ours, "the bare store", bare, at_least(0.333)),
    ]


def run(bench: Bench) -> list[Comparison]:
    comparisons = _compare(bench, "SQLite", lambda _: {})
    Postgres.install()
    with bench.scratch() as directory:
        directory.chmod(0o755)  # It may run as another user.
        server = Postgres(directory).start()
        try:
            return comparisons + _compare(
                bench,
                "PostgreSQL",
                lambda it: {"postgres.url": server.url, "postgres.schema_name": it},
            )
        finally:
            server.stop()
