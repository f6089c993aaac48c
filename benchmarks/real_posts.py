"""Real tweets as events, and any number of posts made of their halves."""

import csv
import gzip
import json
import re
from collections.abc import Iterator
from datetime import datetime
from functools import cache
from itertools import count
from pathlib import Path
from random import Random
from string import ascii_letters, digits
from typing import Any

from benchmarks.bench import Bench, LacksInput
from benchmarks.workloads import START
from schemas import times
from schemas.events import Engagement, PostPublished

_AUTHORS = 50_000
_TWITTER_EPOCH_MS = 1_288_834_974_657
_SHORT_LINK = re.compile(r"(?<=://t\.co/)\w+")


def _file(data: Path, name: str) -> Path:
    if not (data / name).exists():
        raise LacksInput(f"there is no {data / name}: give --public-data")
    return data / name


def _pheme_tweets(data: Path) -> Iterator[Any]:
    with gzip.open(_file(data, "pheme/tweets.jsonl.gz"), "rt", encoding="utf-8") as lines:
        yield from map(json.loads, lines)


def pheme_events(data: Path) -> list[PostPublished | Engagement]:
    events: list[PostPublished | Engagement] = []
    for tweet in _pheme_tweets(data):
        moment = datetime.strptime(tweet["created_at"], "%a %b %d %H:%M:%S %z %Y")
        at, user = times.from_datetime(moment), tweet["user"]["id_str"]
        if original := tweet.get("retweeted_status"):
            post_id = original["id_str"]
            events.append(Engagement(type="repost.created", at=at, actor_id=user, post_id=post_id))
        else:
            own = {"post_id": tweet["id_str"], "text": tweet["text"], "lang": tweet["lang"]}
            events.append(PostPublished(at=at, author_id=user, **own))
    return events


def fight_events(data: Path) -> list[PostPublished]:
    with _file(data, "mayweather-mcgregor/tweets.csv").open(encoding="utf-8", newline="") as rows:
        return [
            PostPublished(
                at=times.parse_time(row["created_at"] + "-04:00"),
                post_id=row["id"],
                author_id=row["screen_name"],
                text=row["text"],
            )
            for row in csv.DictReader(rows)
        ]


def debate_events(data: Path) -> list[PostPublished]:
    path = _file(data, "gop-debate-2015/Sentiment.csv")
    with path.open(encoding="utf-8", errors="replace", newline="") as rows:
        return [
            PostPublished(
                at=times.from_datetime(datetime.fromisoformat(row["tweet_created"])),
                post_id=row["id"],
                author_id=row["name"],
                text=row["text"],
            )
            for row in csv.DictReader(rows)
        ]


def crisis_rows(data: Path) -> list[dict[str, str]]:
    with gzip.open(_file(data, "crisislex/t6.csv.gz"), "rt", encoding="utf-8", newline="") as rows:
        return list(csv.DictReader(rows))


def _unsigned_posts(texts: dict[str, str]) -> list[PostPublished]:
    """Of a set that names no authors: each tweet has its own, and is dated by its id."""
    return [
        PostPublished(
            at=((int(tweet_id) >> 22) + _TWITTER_EPOCH_MS) * 1_000,
            post_id=tweet_id,
            author_id=tweet_id,
            text=text,
            lang="en",
        )
        for tweet_id, text in texts.items()
    ]


def crisis_events(data: Path) -> list[PostPublished]:
    return _unsigned_posts({row["id"]: row["text"] for row in crisis_rows(data)})


def microblog_events(data: Path, year: int) -> list[PostPublished]:
    """TREC Microblog's text has lost its capitals, punctuation and signs."""
    path = _file(data, f"trec-microblog/{year}-tweets.tsv.gz")
    with gzip.open(path, "rt", encoding="utf-8") as tsv:
        rows = csv.DictReader(tsv, delimiter="\t", quoting=csv.QUOTE_NONE)
        return _unsigned_posts({row["id"]: row["text"] for row in rows})


def bluesky_events(data: Path) -> list[PostPublished]:
    lines = _file(data, "bluesky-firehose-2023/as_jetstream.jsonl").read_bytes().splitlines()
    return [
        PostPublished(
            at=message["time_us"],
            post_id=message["commit"]["rkey"],
            author_id=message["did"],
            text=message["commit"]["record"]["text"],
            lang=next(iter(message["commit"]["record"].get("langs", ())), None),
        )
        for message in map(json.loads, lines)
        if message["commit"]["collection"] == "app.bsky.feed.post"
    ]


def real_texts(data: Path) -> list[str]:
    """From CrisisLex T6, PHEME and the Mayweather and McGregor tweets."""
    return (
        [row["text"] for row in crisis_rows(data)]
        + [tweet["text"] for tweet in _pheme_tweets(data)]
        + [post.text for post in fight_events(data)]
    )


@cache
def _split_texts(data: Path) -> list[list[str]]:
    return [text.split() for text in real_texts(data)]


def spliced_texts(data: Path, rng: Random) -> Iterator[str]:
    """Half of one tweet and half of another, with new short links, so that few texts repeat."""
    texts = _split_texts(data)

    def new_path(_: object) -> str:
        return "".join(rng.choices(ascii_letters + digits, k=10))

    def splice() -> str:
        opening, closing = rng.choices(texts, k=2)
        text = " ".join(opening[: len(opening) // 2] + closing[len(closing) // 2 :])
        return _SHORT_LINK.sub(new_path, text)

    return (splice() for _ in count())


def real_posts(bench: Bench, per_second: float) -> Iterator[PostPublished]:
    rng = Random(bench.seed)
    for number, text in enumerate(spliced_texts(bench.public_data, rng)):
        at = START + round(number * 1e6 / per_second)
        yield PostPublished(
            at=at,
            post_id=str(at << 8 | rng.getrandbits(8)),
            author_id=f"a{int(_AUTHORS * rng.random() ** 2)}",
            text=text,
            lang="en",
        )
