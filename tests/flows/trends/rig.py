"""Trends shards on real RocksDB with no dataflow around them, and traffic to feed them."""

import random
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest

from benchmarks.real_posts import fight_events, pheme_events
from flows.control.plans import Generation
from flows.runtime import steps
from flows.runtime.state_directory import StateDirectory
from flows.trends import PROJECTION
from flows.trends.ranking.board import Board
from flows.trends.ranking.shard_queries import overview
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
        self._settings = TrendsSettings(**settings)
        self._directory = StateDirectory(path, PROJECTION, self._settings)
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

    def board(self, at=NOON, window="1h", locale="all"):
        at = times.parse_time(at) if isinstance(at, str) else at
        planned = plan_window(locale, window, at, overview(self.ask).horizons)
        return Board(self.ask, planned, self._settings, visible=None)

    def ranking(self, *arguments, hashtags_only=False, limit=10, **options):
        return self.board(*arguments, **options).ranking(hashtags_only=hashtags_only, limit=limit)

    def trends(self, *arguments, **options):
        return self.ranking(*arguments, **options).trends

    def authors(self, *arguments, **options):
        """Each trend's authors, by its folded term."""
        found = self.trends(*arguments, **options)
        return {trend.term.lower(): round(trend.head.authors) for trend in found}


def planted(trends):
    """Less the words of chatter that a few accounts hit on by chance."""
    return [trend for trend in trends if trend.term not in VOCABULARY]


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


def _data():
    if not DATA.is_dir():
        pytest.skip("../shared/data is absent")
    return DATA


@cache
def pheme():
    return pheme_events(_data())


@cache
def fight():
    return fight_events(_data())
