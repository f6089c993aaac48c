"""What a reader sees on real boards, over HTTP, beside 0.1.0: the stories' names, and the news."""

import json
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import httpx2

from benchmarks import baseline, real_posts
from benchmarks.bench import Bench, Comparison, at_least, at_most
from benchmarks.product import CURRENT, Product, Release, timed_get
from flows.trends.windows import WINDOW_LENGTHS, WindowName, floor_to
from schemas.events import Engagement, PostPublished
from schemas.times import format_time

_PROJECTIONS = ("posts", "graph", "trends")
_COMMON_WORDS = 2_000
_BUSY_WINDOW_POSTS = 100
_WORD = re.compile(r"(?<![#@/.\w])[A-Za-z]{2,}\b")


class RealSet(NamedTuple):
    name: str
    read: Callable[[Path], Sequence[PostPublished | Engagement]]
    window: WindowName
    # Those that the set's notes list, each with the end of a window that has it.
    bursts: dict[str, str]


PHEME = RealSet(
    "PHEME",
    real_posts.pheme_events,
    "1h",
    {
        "#charliehebdo": "2015-01-07T12:00Z",
        "#sydneysiege": "2014-12-15T16:00Z",
        "#ottawa": "2014-10-22T15:00Z",
        "#jesuischarlie": "2015-01-08T01:00Z",
        "#germanwings": "2015-03-24T12:00Z",
    },
)
FIGHT = RealSet(
    "the fight",
    real_posts.fight_events,
    "5m",
    {"round": "2017-08-27T04:20Z"}
    | dict.fromkeys(("money", "#tmt", "wins", "tko"), "2017-08-27T04:55Z"),
)
SETS = (
    PHEME,
    FIGHT,
    RealSet(
        "the debate",
        real_posts.debate_events,
        "5m",
        {"military": "2015-08-07T02:45Z", "god": "2015-08-07T03:00Z"},
    ),
    RealSet(
        "CrisisLex",
        real_posts.crisis_events,
        "1h",
        {"#westexplosion": "2013-04-18T04:00Z", "#prayfortexas": "2013-04-18T05:00Z"},
    ),
    RealSet("TREC 2011", partial(real_posts.microblog_events, year=2011), "24h", {}),
    RealSet("TREC 2012", partial(real_posts.microblog_events, year=2012), "24h", {}),
    RealSet("Bluesky", real_posts.bluesky_events, "5m", {}),
)


def common_words(data: Path) -> set[str]:
    """Those in most of CrisisLex's off-topic tweets, less names. Trends know nothing of these."""
    lower, anyhow = Counter[str](), Counter[str]()
    for row in real_posts.crisis_rows(data):
        if row["label"] == "off-topic":
            words = set(_WORD.findall(row["text"]))
            lower.update(filter(str.islower, words))
            anyhow.update({word.lower() for word in words})
    no_names = [word for word in lower if 2 * lower[word] > anyhow[word]]
    return set(sorted(no_names, key=lambda word: (-lower[word], word))[:_COMMON_WORDS])


@contextmanager
def _serving(product: Product) -> Iterator[httpx2.Client]:
    """With only the projections that trends need."""
    with (
        product.start("run", *_PROJECTIONS) as workers,
        product.start("serve", "--port", "0") as server,
    ):
        try:
            assert server.stdout is not None
            url = json.loads(server.stdout.readline())["url"]
            with httpx2.Client(base_url=url, timeout=60) as http:
                while not _answers_in_full(http):
                    if workers.poll() is not None:
                        raise RuntimeError(f"feedloom run exited with {workers.returncode}")
                    time.sleep(0.5)
                yield http
        finally:
            server.terminate()
            workers.terminate()


def _answers_in_full(http: httpx2.Client) -> bool:
    response = http.get("/v1/trends")
    freshness = response.json()["freshness"] if response.is_success else {"stale": True}
    return not (freshness["stale"] or freshness["degraded"])


def _read_boards(bench: Bench, real: RealSet, release: Release) -> tuple[list[str], int]:
    """The top ten's names in every busy window, and how many of the bursts are in a top ten."""
    events = sorted(real.read(bench.public_data), key=lambda event: event.at)
    length = WINDOW_LENGTHS[real.window]
    sizes = Counter(floor_to(event.at, length) + length for event in events)
    ends = [format_time(end) for end, size in sizes.items() if size >= _BUSY_WINDOW_POSTS]
    with bench.scratch() as data:
        product = Product(data, {"reads.deadline_seconds": 60}, release)
        product.append(events)
        product.catch_up(*_PROJECTIONS)
        with _serving(product) as http:

            def top_ten(at: str) -> Any:
                return timed_get(http, "trends", at=at, window=real.window, limit=10)[0]["items"]

            names = [item["term"] for end in ends for item in top_ten(end)]
            found = sum(
                term
                in {
                    each.lower()
                    for item in top_ten(at)
                    for each in (item["term"], *item["related"])
                }
                for term, at in real.bursts.items()
            )
    return names, found


def compare(bench: Bench, sets: Sequence[RealSet] = SETS) -> list[Comparison]:
    common, comparisons = common_words(bench.public_data), []
    found = found_before = 0
    for real in sets:
        bench.say(f"reading the boards of {real.name}")
        names, bursts = _read_boards(bench, real, CURRENT)
        names_before, bursts_before = _read_boards(bench, real, baseline.release(bench))
        found, found_before = found + bursts, found_before + bursts_before
        plain, plain_before = (
            sum(name.lower() in common for name in each) for each in (names, names_before)
        )
        details: dict[str, float] = {
            f"{baseline.NAME}, named so": plain_before,
            f"{baseline.NAME}, all": len(names_before),
        }
        measure = f"named by one common word: {real.name}"
        comparisons.append(
            Comparison(measure, "stories", [plain], "all", [len(names)], at_most(0.1), details)
        )
    listed = {"listed": float(sum(len(real.bursts) for real in sets))}
    measure = "listed bursts on the board"
    return [
        *comparisons,
        Comparison(measure, "cases", [found], baseline.NAME, [found_before], at_least(1), listed),
    ]
