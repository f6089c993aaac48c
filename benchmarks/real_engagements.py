"""Public sets of who engaged with what and when, as events, and what happened after a split."""

import gzip
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Literal

from benchmarks.bench import LacksInput
from schemas.events import Engagement, PostPublished, Relationship
from schemas.times import SECOND

History = list[PostPublished | Engagement]


def _rows(path: Path) -> Iterator[list[str]]:
    if not path.exists():
        raise LacksInput(f"there is no {path}: give --public-data")
    with gzip.open(path, "rt") if path.suffix == ".gz" else path.open() as lines:
        yield from (line.split() for line in lines if line[0].isdigit())


def _history(path: Path, kind: Literal["like.created", "repost.created"]) -> History:
    """An item's first row is its post."""
    events: History = []
    items = set()
    for seconds, account_id, item, *_ in sorted(_rows(path), key=lambda row: int(row[0])):
        at = int(seconds) * SECOND
        if item in items:
            events.append(Engagement(type=kind, at=at, actor_id=account_id, post_id=item))
        else:
            items.add(item)
            events.append(PostPublished(at=at, post_id=item, author_id=account_id, text=""))
    return events


def twitter_shares(data: Path) -> History:
    return _history(data / "twitter-shares-2010/shares.tsv.gz", "repost.created")


def ciao_ratings(data: Path) -> History:
    return _history(data / "ciao/ratings.tsv.gz", "like.created")


def follows_in(path: Path, at: int) -> list[Relationship]:
    """The files do not date them."""
    return [
        Relationship(type="follow.created", at=at, actor_id=follower, target_id=followee)
        for follower, followee in _rows(path)
    ]


def next_engagements(
    history: History, split: int, horizon: int, readers: int, seed: int
) -> dict[str, set[str]]:
    """For some accounts that acted before the split: which earlier posts they engage with next."""
    accounts, post_ids, wanted = set(), set(), dict[str, set[str]]()
    for event in history:
        if event.at < split:
            accounts.add(event.actor_id if isinstance(event, Engagement) else event.author_id)
            post_ids.add(event.post_id)
        elif event.at >= split + horizon:
            break
        elif isinstance(event, Engagement) and event.post_id in post_ids:
            wanted.setdefault(event.actor_id, set()).add(event.post_id)
    known = sorted(wanted.keys() & accounts)
    chosen = Random(seed).sample(known, min(readers, len(known)))
    return {reader: wanted[reader] for reader in chosen}
