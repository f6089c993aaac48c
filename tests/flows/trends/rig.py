"""Trends shards on real RocksDB with no dataflow around them, and traffic to feed them."""

import csv
import gzip
import json
import random
from contextlib import ExitStack
from datetime import datetime
from functools import cache
from pathlib import Path

import pytest

from flows.runtime import steps
from flows.runtime.plans import Generation
from flows.runtime.state_directory import StateDirectory
from flows.trends import PROJECTION, board
from flows.trends.shard import TrendsSettings
from flows.trends.windows import plan_window
from schemas import times
from schemas.events import Engagement, PostPublished

DATA = Path(__file__).parents[4] / "shared" / "data"
MINUTE = 60 * times.SECOND
NOON = times.parse_time("2026-01-05T12:00:00Z")
VOCABULARY = [f"word{number}" for number in range(3_000)]


class Rig:
    def __init__(self, path, **settings):
        self._directory = StateDirectory(path, PROJECTION, TrendsSettings(**settings))
        self._generation = Generation(1, PROJECTION.version, settings.get("shards") or 1)
        self._closing = ExitStack()
        self.reopen()

    def reopen(self):
        self.close()
        numbers = list(range(self._generation.shards))
        opened = self._directory.open_shards(self._generation, numbers, "log", self._closing)
        self.shards = list(opened.values())

    def close(self):
        self._closing.close()

    def feed(self, events, batch=4_096, maintain=True):
        for start in range(0, len(events), batch):
            part = events[start : start + batch]
            offsets = {0: self.shards[0].offsets.get(0, 0) + len(part)}
            decoded = steps.Decoded({}, offsets, part, [times.LATEST] * len(part))
            for delivery in steps.route(PROJECTION, len(self.shards), decoded):
                self.shards[delivery.shard].accept([steps.analyse(PROJECTION, delivery)])
                if maintain:
                    self.shards[delivery.shard].maintain()
        return self

    def ask(self, method, *arguments):
        return [method(shard, *arguments) for shard in self.shards]

    def trends(self, at=NOON, window="1h", locale="all", hashtags_only=False, limit=10):
        state = board.overview(self.ask)
        at = times.parse_time(at) if isinstance(at, str) else at
        planned = plan_window(locale, window, at, state.horizons)
        return board.find_trends(
            self.ask, state, planned, hashtags_only=hashtags_only, limit=limit, visible=set
        )

    def authors(self, *arguments, **options):
        """Each trend's authors, by its folded term."""
        found = self.trends(*arguments, **options)
        return {trend.term.lower(): round(trend.head.authors) for trend in found}


def post(post_id, author_id, at, text, **fields):
    return PostPublished(post_id=post_id, author_id=author_id, at=at, text=text, **fields)


def repost(actor_id, post_id, at, verb="created"):
    return Engagement(type=f"repost.{verb}", actor_id=actor_id, post_id=post_id, at=at)


def chatter(name, count, start, end, saying="", *, authors=None, **fields):
    """Posts of random words, evenly spread. Without `authors`, by regulars who each post once."""
    rng = random.Random(name)
    return [
        post(
            f"{name}-{number}",
            authors[number % len(authors)] if authors else f"regular{number}",
            start + number * (end - start) // count,
            f"{saying}, {', '.join(rng.sample(VOCABULARY, 4))}",
            **fields,
        )
        for number in range(count)
    ]


def background(hours=3, per_hour=300):
    """Steady hours up to noon, in which every regular posts once an hour."""
    starts = range(NOON - hours * 60 * MINUTE, NOON, 60 * MINUTE)
    return [it for at in starts for it in chatter(f"hour{at}", per_hour, at, at + 60 * MINUTE)]


def _data_file(name):
    if not (DATA / name).exists():
        pytest.skip(f"../shared/data/{name} is absent")
    return DATA / name


@cache
def pheme():
    events = []
    with gzip.open(_data_file("pheme/tweets.jsonl.gz"), "rt", encoding="utf-8") as lines:
        for tweet in map(json.loads, lines):
            moment = datetime.strptime(tweet["created_at"], "%a %b %d %H:%M:%S %z %Y")
            at, user = times.from_datetime(moment), tweet["user"]["id_str"]
            if "retweeted_status" in tweet:
                events.append(repost(user, tweet["retweeted_status"]["id_str"], at))
            else:
                events.append(post(tweet["id_str"], user, at, tweet["text"], lang=tweet["lang"]))
    return events


@cache
def fight():
    with _data_file("mayweather-mcgregor/tweets.csv").open(encoding="utf-8", newline="") as file:
        return [
            post(
                row["id"],
                row["screen_name"],
                times.parse_time(row["created_at"] + "-04:00"),
                row["text"],
            )
            for row in csv.DictReader(file)
        ]
