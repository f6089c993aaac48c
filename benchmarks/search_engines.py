"""Feedloom's search shard, Tantivy and SQLite FTS5, each set up to give the newest matches' ids.

All three keep each post's id, author, time and text, and can match a phrase. Only Tantivy syncs
each commit, so keep `--inputs` on a RAM disk to spare it that.
"""

import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import tantivy

from benchmarks.product import Product
from flows.places import TOP
from flows.registry import PROJECTIONS
from flows.runtime.worker import Worker
from flows.search.hits import BEST
from flows.search.index import candidates
from flows.search.language import matching, parser
from flows.search.language.query import scored_words
from flows.search.relevance.weights import weights_in
from flows.search.settings import SearchSettings
from flows.search.shard import SearchShard
from flows.search.stems import remembered_stem
from schemas.events import PostPublished
from serving.reads.search.relevance import SPARE_HITS, WINDOW

COMMIT_POSTS = 2_000
NEWEST = BEST_MATCHES = 20


class Query(NamedTuple):
    """In each engine's own syntax."""

    ours: str
    tantivy: str
    fts5: str


Search = Callable[[Query], list[str]]
# Takes plain words, and gives the ids of the best matches.
Rank = Callable[[str], list[str]]


def _commits(posts: Sequence[PostPublished]) -> Iterator[Sequence[PostPublished]]:
    return (posts[start : start + COMMIT_POSTS] for start in range(0, len(posts), COMMIT_POSTS))


def index_feedloom(directory: Path, posts: Sequence[PostPublished]) -> float:
    """Seconds for `run search --once`: from the log through Bytewax, start-up included."""
    product = Product(directory, {"search.batch_events": COMMIT_POSTS})
    product.append(posts, COMMIT_POSTS)
    seconds = product.catch_up("search")[0]
    with _shard_in(directory) as shard:  # Tantivy's merges are waited for too.
        started = time.perf_counter()
        while shard.merge_step():
            pass
        return seconds + time.perf_counter() - started


@contextmanager
def _shard_in(directory: Path) -> Iterator[SearchShard]:
    with (
        closing(Product(directory).open()) as backend,
        Worker(PROJECTIONS["search"], SearchSettings(), backend, directory / "state") as worker,
    ):
        [shard] = worker.shards.values()
        assert isinstance(shard, SearchShard)
        yield shard


@contextmanager
def open_feedloom(directory: Path) -> Iterator[Search]:
    with _shard_in(directory) as shard:

        def search(query: Query) -> list[str]:
            for remembered in (
                parser.parse,
                candidates._plan,
                matching.needle_of,
                matching._plain_words,
            ):
                remembered.cache_clear()  # The peers read each query afresh.
            name = query.ours.removeprefix("from:")
            found = shard.latest(query.ours, {name: [name]}, TOP, NEWEST, 60)
            return [place.post_id for place in found.places]

        yield search


@contextmanager
def rank_feedloom(directory: Path) -> Iterator[Rank]:
    """All that a first page of `sort=relevance` asks of the shard: its whole window."""
    weights = weights_in("en")
    with _shard_in(directory) as shard:

        def rank(text: str) -> list[str]:
            for remembered in (parser.parse, candidates._terms_of_forms, remembered_stem):
                remembered.cache_clear()
            query = weights.of_query(scored_words(parser.parse(text, True)))
            found = shard.most_relevant(text, {}, True, query, BEST, WINDOW + SPARE_HITS, 60)
            return [hit.post_id for hit in found.places]

        yield rank


def index_tantivy(directory: Path, posts: Sequence[PostPublished]) -> float:
    started, schema = time.perf_counter(), tantivy.SchemaBuilder()
    schema.add_integer_field("id", fast=True)
    schema.add_integer_field("at", fast=True)
    schema.add_text_field("author", stored=True, tokenizer_name="raw", index_option="basic")
    schema.add_text_field("text", stored=True)
    writer = tantivy.Index(schema.build(), str(directory)).writer()
    for commit in _commits(posts):
        for post in commit:
            writer.add_document(
                tantivy.Document(
                    id=int(post.post_id), at=post.at, author=post.author_id, text=post.text
                )
            )
        writer.commit()
    writer.wait_merging_threads()
    return time.perf_counter() - started


@contextmanager
def open_tantivy(directory: Path) -> Iterator[Search]:
    index = tantivy.Index.open(str(directory))
    searcher = index.searcher()

    def search(query: Query) -> list[str]:
        if query.tantivy.endswith("*"):
            parsed = tantivy.Query.regex_query(index.schema, "text", query.tantivy[:-1] + ".*")
        else:
            parsed = index.parse_query(query.tantivy, ["text"])
        hits = searcher.search(parsed, NEWEST, count=False, order_by_field="at").hits
        return list(map(str, searcher.fast_field_values("id", [address for _, address in hits])))

    yield search


@contextmanager
def rank_tantivy(directory: Path) -> Iterator[Rank]:
    """BM25 of any of the words. With no count to give, it skips blocks that cannot compete."""
    index = tantivy.Index.open(str(directory))
    searcher = index.searcher()

    def rank(text: str) -> list[str]:
        hits = searcher.search(index.parse_query(text, ["text"]), BEST_MATCHES, count=False).hits
        return list(map(str, searcher.fast_field_values("id", [address for _, address in hits])))

    yield rank


def index_fts5(directory: Path, posts: Sequence[PostPublished]) -> float:
    """The row id is the time, which lets it stop early."""
    started = time.perf_counter()
    with closing(sqlite3.connect(directory / "index.sqlite")) as database:
        database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            " CREATE VIRTUAL TABLE posts USING fts5(id UNINDEXED, author, text)"
        )
        for commit in _commits(posts):
            with database:
                database.executemany(
                    "INSERT INTO posts (rowid, id, author, text) VALUES (?, ?, ?, ?)",
                    [(post.at, post.post_id, post.author_id, post.text) for post in commit],
                )
    return time.perf_counter() - started


@contextmanager
def open_fts5(directory: Path) -> Iterator[Search]:
    sql = f"SELECT id FROM posts WHERE posts MATCH ? ORDER BY rowid DESC LIMIT {NEWEST}"
    with closing(sqlite3.connect(directory / "index.sqlite")) as database:
        yield lambda query: [post_id for (post_id,) in database.execute(sql, [query.fts5])]


ENGINES = {
    "Feedloom": (index_feedloom, open_feedloom),
    "Tantivy": (index_tantivy, open_tantivy),
    "SQLite FTS5": (index_fts5, open_fts5),
}
