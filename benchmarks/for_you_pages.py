"""Whether For You's first pages are full on PHEME's sparse follow graph, and what they cost."""

from random import Random
from statistics import median

import httpx2

from benchmarks.bench import Bench, Comparison, at_least, at_most
from benchmarks.for_you import page_times, ranked_ids
from benchmarks.product import Product, prepared_product
from benchmarks.real_engagements import follows_in

_READERS = 500
_LIMIT = 20


def run(bench: Bench) -> list[Comparison]:
    pheme = bench.public_data / "pheme"
    follows = follows_in(pheme / "follows.tsv", 0)

    def fill(product: Product) -> None:
        product.append(follows)
        product.command("ingest", str(pheme / "tweets.jsonl.gz"))
        product.catch_up()

    accounts = sorted({follow.actor_id for follow in follows})
    readers = [*Random(bench.seed).sample(accounts, bench.scaled(_READERS)), "a new account"]
    with bench.scratch() as data:
        product = prepared_product(bench, "pheme", fill).copy_to(data)
        with product.up() as (_, url), httpx2.Client(base_url=url) as http:
            full = sum(len(ranked_ids(http, reader, _LIMIT)) == _LIMIT for reader in readers)
            times = [page_times(http, readers) for _ in range(bench.repeats)]
    ours, homes = ([median(each[feed]) for each in times] for feed in ("for-you", "home"))
    return [
        Comparison(
            "For You, PHEME: full pages", "", [full], "readers", [len(readers)], at_least(1)
        ),
        Comparison("For You, PHEME: a page", "ms", ours, "home", homes, at_most(5)),
    ]
