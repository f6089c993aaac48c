"""Inbox writes for a reader who follows 100,000 accounts, beside one who follows 2,000."""

from benchmarks import workloads
from benchmarks.bench import Bench, Comparison, at_most
from benchmarks.product import Product
from schemas.events import PostPublished

_AUTHORS = 100_000
_REASONABLE = 2_000
_ROUNDS = 2


def _writes(bench: Bench, follows: int, limit: int) -> float:
    with bench.scratch() as data:
        product = Product(data, {**workloads.PUSH, "home.reasonable_follows": limit})
        product.append_records(workloads.follow_records(("r", f"a{n}") for n in range(follows)))
        product.catch_up("home")
        posts = _ROUNDS * follows
        product.append(
            PostPublished(
                at=workloads.START + n,
                post_id=f"{bench.seed}-{n}",
                author_id=f"a{n % follows}",
                text="",
            )
            for n in range(posts)
        )
        written: int = product.catch_up("home")[1]["home"]["stats"]["refs_written"]
    return written - posts  # Each post also goes to its author's own inbox.


def run(bench: Bench) -> list[Comparison]:
    """These are counts, which a repeat would not change."""
    limit = bench.scaled(_REASONABLE)
    heavy, plain = _writes(bench, bench.scaled(_AUTHORS), limit), _writes(bench, limit, limit)
    return [
        Comparison("a heavy reader", "writes", [heavy], "one at the limit", [plain], at_most(1.1))
    ]
