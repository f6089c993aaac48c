"""Suggested accounts against a held-out tenth of real follows, beside simple counts."""

from collections import Counter, defaultdict
from itertools import chain
from random import Random
from statistics import mean, median

import httpx2

from benchmarks.bench import Bench, Comparison, at_least
from benchmarks.product import Product, prepared_product, timed_get
from benchmarks.real_engagements import History, ciao_ratings, follows_in
from benchmarks.workloads import START
from feedloom.ranking.baselines import ndcg

_HELD_OUT = 0.1
_READERS = 1_000
_TOP = 10

Follows = defaultdict[str, set[str]]


def _counted(counts: Counter[str], reader_id: str, known: Follows) -> list[str]:
    new = (other for other, _ in counts.most_common() if other not in known[reader_id])
    return [other for other in new if other != reader_id][:_TOP]


def _compare(bench: Bench, name: str, file: str, history: History) -> list[Comparison]:
    rng, known, held_out = Random(bench.seed), Follows(set), Follows(set)
    loaded = []
    for follow in follows_in(bench.public_data / file, START):
        if follow.actor_id == follow.target_id:
            continue
        if rng.random() < _HELD_OUT:
            held_out[follow.actor_id].add(follow.target_id)
        else:
            known[follow.actor_id].add(follow.target_id)
            loaded.append(follow)
    readers = sorted(reader_id for reader_id in held_out if reader_id in known)
    readers = rng.sample(readers, min(bench.scaled(_READERS), len(readers)))

    def fill(product: Product) -> None:
        product.append([*loaded, *history])
        product.catch_up()

    prepared = prepared_product(bench, f"suggestions-{name}", fill)
    with prepared.up() as (_, url), httpx2.Client(base_url=url) as http:
        pages = [timed_get(http, f"users/{each}/suggestions", limit=_TOP) for each in readers]
    followers = Counter(sorted(chain.from_iterable(known.values())))
    popular = Counter(dict(followers.most_common(max(map(len, known.values())) + _TOP + 1)))
    ours, friends, most_followed = [], [], []
    for reader_id, (page, _) in zip(readers, pages, strict=True):
        wanted = held_out[reader_id]
        counts = Counter(sorted(other for each in known[reader_id] for other in known[each]))
        ours.append(ndcg([item["account_id"] for item in page["items"]], wanted))
        friends.append(ndcg(_counted(counts, reader_id, known), wanted))
        most_followed.append(ndcg(_counted(popular, reader_id, known), wanted))
    details = {
        "the most followed": mean(most_followed),
        "ms a page": median(ms for _, ms in pages),
    }
    measure, peer = f"suggestions on {name}: nDCG at 10", "counting friends of friends"
    return [Comparison(measure, "", [mean(ours)], peer, [mean(friends)], at_least(1), details)]


def run(bench: Bench) -> list[Comparison]:
    return [
        *_compare(bench, "Twitter", "snap-ego-twitter/follows.txt.gz", []),
        *_compare(bench, "Ciao", "ciao/trust.tsv.gz", ciao_ratings(bench.public_data)),
    ]
