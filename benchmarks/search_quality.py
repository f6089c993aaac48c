"""`sort=relevance` on TREC Microblog, by NIST's judgments, beside published runs and BM25."""

import csv
import gzip
from collections import defaultdict
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

import httpx2
import tantivy

from benchmarks.bench import Bench, Comparison, LacksInput, at_least
from benchmarks.product import Product, timed_get
from schemas.events import PostPublished
from schemas.times import format_time

_JUDGED = 30
# P@30 of the runs in github.com/jinfengr/neural-tweet-search, which had the whole collection.
_PUBLISHED = {
    "2011": {"RM3": 0.421, "query likelihood": 0.400},
    "2012": {"RM3": 0.345, "query likelihood": 0.331},
}
_TWITTER_EPOCH_MS = 1_288_834_974_657


class _Topic(NamedTuple):
    query: str
    until_id: int
    relevant: set[str]

    def precision(self, post_ids: list[str]) -> float:
        return len(self.relevant.intersection(post_ids)) / _JUDGED


def _rows(path: Path) -> list[dict[str, str]]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        return list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))


def _time_of(tweet_id: int) -> int:
    return ((tweet_id >> 22) + _TWITTER_EPOCH_MS) * 1_000


def _posts(folder: Path, year: str) -> list[PostPublished]:
    """The set names no authors and no languages."""
    return [
        PostPublished(
            at=_time_of(int(row["id"])),
            post_id=row["id"],
            author_id=f"a{row['id']}",
            text=row["text"],
            links=(row["url"],) if row["url"] else (),
        )
        for row in _rows(folder / f"{year}-tweets.tsv.gz")
    ]


def _topics(folder: Path, year: str) -> list[_Topic]:
    relevant = defaultdict(set)
    for row in _rows(folder / f"{year}-relevant.tsv"):
        relevant[row["topic"]].add(row["id"])
    return [
        _Topic(_plain(row["query"]), int(row["until_id"]), relevant[row["topic"]])
        for row in _rows(folder / f"{year}-topics.tsv")
        if row["topic"] in relevant
    ]


def _plain(query: str) -> str:
    """Without what either engine would read as an operator."""
    return "".join(character if character.isalnum() else " " for character in query.lower())


def _bm25(posts: list[PostPublished], topics: list[_Topic]) -> float:
    schema = tantivy.SchemaBuilder()
    schema.add_integer_field("id", fast=True)
    schema.add_text_field("text", tokenizer_name="en_stem")
    writer = (index := tantivy.Index(schema.build())).writer(num_threads=1)
    for post in posts:
        writer.add_document(tantivy.Document(id=int(post.post_id), text=post.text))
    writer.commit()
    index.reload()
    searcher, precisions = index.searcher(), []
    for topic in topics:
        hits = searcher.search(index.parse_query(topic.query, ["text"]), len(posts)).hits
        found = searcher.fast_field_values("id", [address for _, address in hits])
        earlier = [str(each) for each in found if each is not None and each <= topic.until_id]
        precisions.append(topic.precision(earlier[:_JUDGED]))
    return mean(precisions)


def _judge(bench: Bench, folder: Path, year: str) -> list[Comparison]:
    posts, topics = _posts(folder, year), _topics(folder, year)
    precisions, ours, newest = [], [], []
    with bench.scratch() as data:
        (product := Product(data)).append(posts)
        product.catch_up()
        with product.up() as (_, url), httpx2.Client(base_url=url, timeout=60) as http:
            for topic in topics:
                until = f"until:{format_time(_time_of(topic.until_id) + 1)}"
                query = f"{topic.query} {until}"
                page, ms = timed_get(http, "search", q=query, sort="relevance", limit=_JUDGED)
                if degraded := page["freshness"]["degraded"]:
                    bench.say(f"{topic.query!r} was answered without all of {degraded}")
                precisions.append(topic.precision([item["post_id"] for item in page["items"]]))
                ours.append(ms)
                any_word = f"({' OR '.join(topic.query.split())}) {until}"
                newest.append(timed_get(http, "search", q=any_word, limit=_JUDGED)[1])
    peers = _PUBLISHED[year] | {"Tantivy's BM25": _bm25(posts, topics)}
    return [
        *(
            Comparison(
                f"relevance: P@30, {year}", "", [mean(precisions)], name, [peer], at_least(1)
            )
            for name, peer in peers.items()
        ),
        Comparison(f"relevance: a page, {year}", "ms", [median(ours)], "latest", [median(newest)]),
    ]


def run(bench: Bench) -> list[Comparison]:
    folder = bench.public_data / "trec-microblog"
    if not folder.is_dir():
        raise LacksInput(f"there is no {folder}: give --public-data")
    return [comparison for year in _PUBLISHED for comparison in _judge(bench, folder, year)]
