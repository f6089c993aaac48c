"""The first page of a feed of a query and home, over HTTP, beside the first page of a home."""

import json
from collections.abc import Iterator
from contextlib import closing
from random import Random
from statistics import median

from benchmarks import home_workload
from benchmarks.bench import Bench, Comparison, at_most
from benchmarks.client import Client, wait_until_caught_up
from benchmarks.first_pages import cpu_seconds, wait_until_quiet
from benchmarks.home_workload import PAGE, home_path
from feedloom.traffic.language import languages
from schemas.times import format_time, parse_time

_FOLLOWS = 280
_TAGS = ("#cats", "#caturday")
_TAGGED_POSTS = 1_000
_INCLUDE = [{"query": " OR ".join(_TAGS)}, {"home": True}]
_DOCUMENTS = {
    "plain": {"include": _INCLUDE},
    "narrowed": {"include": _INCLUDE, "where": "-is:reply lang:en"},
}
# The sides take turns, so that none gains from what the others have cached.
_TURNS = 4


def _tagged_posts(bench: Bench, client: Client, reader_id: str) -> Iterator[dict[str, object]]:
    """By anyone, and at the pace of that reader's home, so that the query brings half of a page."""
    items = json.loads(client.get(home_path(reader_id))[1])["items"]
    newest, oldest = (parse_time(_time_of(items[end])) for end in (0, -1))
    rng, authors, language = Random(bench.seed), home_workload.author_ids(bench), languages()[0]
    for number in range(_TAGGED_POSTS):
        yield {
            "type": "post.published",
            "at": format_time(newest - number * (newest - oldest) // len(items)),
            "post_id": f"tagged-{number}",
            "author_id": rng.choice(authors),
            "text": f"{language.sentence(rng)} {rng.choice(_TAGS)}",
            "lang": language.code,
        }


def _time_of(item: dict[str, str]) -> str:
    return item["reposted_at"] or item["at"]


def _feed_path(feed_id: str, reader_id: str) -> str:
    return f"/v1/feeds/{feed_id}/timeline?viewer={reader_id}&limit={PAGE}"


def _saved(feed_id: str) -> dict[str, object]:
    event = {"type": "feed.updated", "at": "2026-01-05T00:00:00Z", "actor_id": "owner"}
    return {**event, "feed_id": feed_id, "document": _DOCUMENTS[feed_id], "public": True}


def _read(client: Client, pid: int, paths: list[str]) -> tuple[float, float]:
    """The median milliseconds of a page, and the CPU of all processes for one."""
    before = sum(cpu_seconds(pid).values())
    taken = [client.get(path)[0] for path in paths]
    cpu_ms = (sum(cpu_seconds(pid).values()) - before) * 1_000 / len(paths)
    return median(taken), cpu_ms


def _share_from_query(client: Client, feed_id: str, readers: list[str]) -> float:
    """Also checks that each page has all that the home has in its span."""
    others = total = 0
    for reader_id in readers:
        feed, home = (
            json.loads(client.get(path)[1])["items"]
            for path in (_feed_path(feed_id, reader_id), home_path(reader_id))
        )
        post_ids = {item["post_id"] for item in feed}
        oldest = _time_of(feed[-1])
        written = {item["post_id"] for item in home if item["at"] > oldest}
        if len(feed) < PAGE or not written <= post_ids:
            raise RuntimeError(f"the feed of {reader_id} lacks posts: raise --scale?")
        others += len(post_ids - {item["post_id"] for item in home})
        total += len(feed)
    return others / total


def run(bench: Bench) -> list[Comparison]:
    prepared, readers = (
        home_workload.loaded_product(bench),
        home_workload.reader_ids(bench, _FOLLOWS),
    )
    sides, warm_up = ["home", *_DOCUMENTS], home_workload.warm_up_ids(_FOLLOWS)
    latency: dict[str, list[float]] = {side: [] for side in sides}
    cpu: dict[str, list[float]] = {side: [] for side in sides}

    def paths(side: str, reader_ids: list[str]) -> list[str]:
        return [
            home_path(each) if side == "home" else _feed_path(side, each) for each in reader_ids
        ]

    for _ in range(bench.repeats):  # A new start each time, and each side has readers of its own.
        with (
            bench.scratch() as data,
            prepared.copy_to(data).up() as (process, url),
            closing(Client(url)) as client,
        ):
            wait_until_caught_up(url)
            events = *map(_saved, _DOCUMENTS), *_tagged_posts(bench, client, warm_up[0])
            client.post("/v1/events", "\n".join(map(json.dumps, events)))
            wait_until_caught_up(url)
            wait_until_quiet(process.pid)
            share = _share_from_query(client, "plain", warm_up)
            for side in sides:
                _read(client, process.pid, paths(side, warm_up * 5))
            turns: dict[str, list[tuple[float, float]]] = {side: [] for side in sides}
            for turn in range(_TURNS * len(sides)):
                side = sides[turn % len(sides)]
                own = readers[turn :: _TURNS * len(sides)]
                turns[side].append(_read(client, process.pid, paths(side, own)))
            for side, measured in turns.items():
                latency[side].append(median(ms for ms, _ in measured))
                cpu[side].append(sum(ms for _, ms in measured) / _TURNS)
        bench.say(", ".join(f"{side} {latency[side][-1]:.2f} ms" for side in sides))
    peer, details = "a home page", {"share of items that only the query brings": share}
    name = "a feed of a query and home"
    return [
        Comparison(name, "ms", latency["plain"], peer, latency["home"], at_most(3), details),
        Comparison(f"{name}, CPU", "ms", cpu["plain"], peer, cpu["home"], at_most(3)),
        Comparison(f"{name}, with `where`", "ms", latency["narrowed"], peer, latency["home"]),
    ]
