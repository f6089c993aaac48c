"""A week of a small network, with everything in it that decides what a home page shows."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from random import Random

import numpy as np

from feedloom.traffic.language import languages
from feedloom.traffic.sampling import arrivals, draws, generator, zipf
from schemas.events import (
    AccountUpdated,
    Engagement,
    Event,
    PostDeleted,
    PostPublished,
    Relationship,
)
from schemas.times import SECOND, parse_time

FOLLOWS = (30, 280, 2_000)
_START = parse_time("2026-01-05T00:00:00Z")
_SECONDS = 7 * 24 * 3_600
# Replies, reposts, quotes and deletes refer to one of this many latest posts.
_RECENT = 2_000


@dataclass
class HomeWorkload:
    # By how many accounts they follow.
    readers: dict[int, list[str]] = field(default_factory=dict)
    accounts: list[AccountUpdated] = field(default_factory=list)
    edges: list[Relationship] = field(default_factory=list)
    activity: list[PostPublished | PostDeleted | Engagement] = field(default_factory=list)

    def events(self) -> Iterator[Event]:
        yield from self.accounts
        yield from self.edges
        yield from self.activity


def home_workload(*, authors: int, readers: int, posts: int, seed: int) -> HomeWorkload:
    """`readers` is of each size. A size is cut to half the authors, if there are few."""
    load, rng, numbers = HomeWorkload(), Random(seed), generator(seed, "home")
    author_ids = [f"a{number}" for number in range(authors)]
    fame = zipf(authors, 0.6)
    for size in FOLLOWS:
        load.readers[size] = [f"r{size}-{number}" for number in range(readers)]
        for reader_id in load.readers[size]:
            chosen = numbers.choice(authors, min(size, authors // 2), False, fame / fame.sum())
            followed = [author_ids[it] for it in chosen.tolist()]
            load.edges += _edges(rng, reader_id, followed, author_ids)
    load.accounts = [
        AccountUpdated(
            at=_START,
            account_id=it,
            handle=f"{it}.example",
            status="suspended" if rng.random() < 0.01 else "active",
            protected=rng.random() < 0.03,
        )
        for it in author_ids + [it for each in load.readers.values() for it in each]
    ]
    actors = draws(generator(seed, "actors"), np.exp(numbers.normal(0, 1, authors)))
    times = arrivals(generator(seed, "times"), _START, posts / _SECONDS)
    load.activity = list(_activity(rng, islice(times, posts), (author_ids[it] for it in actors)))
    return load


def _edges(
    rng: Random, reader_id: str, followed: list[str], author_ids: list[str]
) -> Iterator[Relationship]:
    for author_id in followed:
        yield Relationship(
            type="follow.created", at=_START, actor_id=reader_id, target_id=author_id
        )
    for other in rng.sample(followed, len(followed) // 50 + 1):
        yield Relationship(type="mute.created", at=_START, actor_id=reader_id, target_id=other)
    for other in [rng.choice(followed), *rng.sample(author_ids, 3)]:
        actor, target = rng.sample([reader_id, other], 2)
        yield Relationship(type="block.created", at=_START, actor_id=actor, target_id=target)


def _activity(
    rng: Random, times: Iterator[int], actors: Iterator[str]
) -> Iterator[PostPublished | PostDeleted | Engagement]:
    language = languages()[0]
    posts: list[PostPublished] = []
    latest: dict[str, PostPublished] = {}
    reposts: set[tuple[str, str]] = set()
    for at, actor_id in zip(times, actors, strict=False):
        kind = rng.random() if posts else 1
        other = posts[-rng.randint(1, min(len(posts), _RECENT))] if posts else None
        if other and kind < 0.02:
            yield PostDeleted(at=at, post_id=other.post_id, author_id=other.author_id)
        elif other and kind < 0.12:
            # Reposts crowd onto few posts.
            post_id = posts[max(len(posts) - rng.randint(1, _RECENT), 0) // 20 * 20].post_id
            if (actor_id, post_id) not in reposts:
                reposts.add((actor_id, post_id))
                yield Engagement(type="repost.created", at=at, actor_id=actor_id, post_id=post_id)
        else:
            post = PostPublished(
                at=at,
                post_id=str(at * 1_000 // SECOND * 4_096 + len(posts) % 4_096),
                author_id=actor_id,
                text=language.sentence(rng),
                lang=language.code,
                audience="followers" if rng.random() < 0.03 else "public",
            )
            if other and kind < 0.24:
                parent = latest.get(actor_id, other) if kind < 0.16 else other
                post.reply_to, post.reply_to_author_id = parent.post_id, parent.author_id
            elif other and kind < 0.27:
                post.quote_of = other.post_id
            posts.append(post)
            latest[actor_id] = post
            yield post
