"""Judges For You on a real history, over HTTP with default settings, beside the simple orders."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from statistics import mean

import httpx2

from benchmarks.bench import Bench, Comparison, at_least
from benchmarks.for_you import ranked_ids
from benchmarks.product import Product
from benchmarks.real_engagements import (
    History,
    next_engagements,
)
from feedloom.ranking.baselines import TOP, Act, Baselines, acts_in, ndcg
from schemas.events import Relationship
from schemas.times import format_time

_READERS = 300
OURS = "For You"

# By order, each judged reader's nDCG.
Gains = dict[str, list[float]]


def _most_shared_since(acts: list[Act], since: int) -> Callable[[str], list[str]]:
    """On a slow site it is far stronger than a half-life of hours."""
    done = {(act.account_id, act.post_id) for act in acts}
    popular = [name for name, _ in Counter(a.post_id for a in acts if a.at >= since).most_common()]
    return lambda reader: [post_id for post_id in popular if (reader, post_id) not in done][:TOP]


def judge(
    bench: Bench,
    history: History,
    follows: Sequence[Relationship],
    splits: list[int],
    horizon: int,
) -> Iterator[Gains]:
    """One deployment, which at each split holds only what came before it."""
    followed = defaultdict(set)
    for follow in follows:
        followed[follow.actor_id].add(follow.target_id)
    with bench.scratch() as data:
        (product := Product(data)).append(follows)
        for start, split in zip([history[0].at, *splits], splits, strict=False):
            product.append(event for event in history if start <= event.at < split)
            product.catch_up()
            wanted = next_engagements(history, split, horizon, bench.scaled(_READERS), bench.seed)
            acts = list(acts_in(event for event in history if event.at < split))
            orders = Baselines(acts, followed).by_name()
            orders["most shared in the last horizon"] = _most_shared_since(acts, split - horizon)
            rankings = {name: list(map(order, wanted)) for name, order in orders.items()}
            with product.up() as (_, url), httpx2.Client(base_url=url) as http:
                rankings[OURS] = [ranked_ids(http, reader, TOP) for reader in wanted]
            gains = {
                name: list(map(ndcg, each, wanted.values())) for name, each in rankings.items()
            }
            figures = ", ".join(f"{name} {mean(each):.3f}" for name, each in gains.items())
            bench.say(f"{format_time(split)[:16]}, {len(wanted)} readers: {figures}")
            yield gains


def beside(measure: str, gains: Gains, peer: str) -> Comparison:
    means = {name: mean(each) for name, each in gains.items()}
    return Comparison(measure, "", [means.pop(OURS)], peer, [means[peer]], at_least(1), means)
