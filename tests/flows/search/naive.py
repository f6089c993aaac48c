"""Generated posts and queries, and a plain scan that answers them.

It shares only `tokenize` and the folds with the product. Each query is made together with its
predicate, so the parser, the lists and the matcher are all under test.
"""

import csv
import gzip
import json
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from flows.text.link_forms import fold_link
from flows.text.tokens import Kind, plain_tokens, tokenize
from schemas.events import PostDeleted, PostEdited, PostPublished
from schemas.times import SECOND, format_time, parse_time

DATA = Path(__file__).parents[4] / "shared/data"
START = parse_time("2026-01-05T00:00:00Z")
SECONDS = 400
AUTHORS = ["ada", "bob", "7", "did:plc:x", "two words", "long" * 30 + "1", "long" * 30 + "2"]
LINKS = [
    "https://news.example.com/a?utm=flood",
    "http://example.com/",
    "https://notexample.com/日本",
]
TAGS = (Kind.HASHTAG, Kind.CASHTAG, Kind.MENTION)


@cache
def real_texts():
    if not DATA.is_dir():
        pytest.skip(f"{DATA} is absent")
    with gzip.open(DATA / "crisislex/t6.csv.gz", "rt", newline="") as rows:
        crisis = [row["text"] for row in csv.DictReader(rows)]
    with gzip.open(DATA / "pheme/tweets.jsonl.gz", "rt") as lines:
        pheme = [json.loads(line)["text"] for line in lines]
    with (DATA / "japanese-koume/dayukoume.csv").open(newline="") as rows:
        japanese = [row["tweet"] for row in csv.DictReader(rows)]
    return crisis + pheme + japanese * 6  # So that one post in five is Japanese.


def history(rng, count):
    """Events in their true order, and the posts that are searchable after them."""
    events, standing = [], {}
    for number in range(count):
        is_reply = rng.random() < 0.3
        post = PostPublished(
            at=START + rng.randrange(SECONDS) * SECOND,
            post_id=f"p{number}",
            author_id=rng.choice(AUTHORS),
            text=rng.choice(real_texts()),
            lang=rng.choice([None, "en", "en-GB", "ja"]),
            audience=rng.choices(["public", "followers", "unlisted"], [8, 1, 1])[0],
            reply_to=f"p{rng.randrange(count + 20)}" if is_reply else None,
            reply_to_author_id=rng.choice([None, *AUTHORS[:2]]) if is_reply else None,
            links=(rng.choice(LINKS),) if rng.random() < 0.1 else (),
            media=("m",) if rng.random() < 0.1 else (),
        )
        events.append(post)
        own = {"post_id": post.post_id, "author_id": post.author_id}
        for later in range(1, 4):
            at, chance = post.at + later, rng.random()
            if chance < 0.1:
                post = replace(post, text=rng.choice(real_texts()))
                events.append(PostEdited(at=at, text=post.text, **own))
            elif chance < 0.15:
                post = replace(post, audience=rng.choice(["public", "unlisted"]))
                events.append(PostEdited(at=at, audience=post.audience, **own))
            elif chance < 0.18:
                events.append(PostDeleted(at=at, post_id=post.post_id, author_id="stranger"))
            elif chance < 0.2:
                events.append(replace(post, at=at + 9 * SECOND, text="a second publish"))
        if rng.random() < 0.12:
            events.append(PostDeleted(at=post.at + 5, **own))
        elif post.audience != "unlisted":
            standing[post.post_id] = post
    authors = {it.post_id: it.author_id for it in events if isinstance(it, PostPublished)}
    ordered = sorted(standing.values(), key=lambda post: (-post.at, post.post_id))
    return events, [_scanned(post, authors) for post in ordered]


@dataclass
class Scanned:
    post: PostPublished
    target: str | None
    tokens: list
    # With each tag replaced by the words inside it.
    plain: list
    links: list


def _scanned(post, authors):
    tokens = tokenize(post.text)
    plain = [
        part
        for token in tokens
        for part in (plain_tokens(token.spelling) if token.kind in TAGS else [token])
    ]
    links = [it.spelling for it in tokens if it.kind is Kind.LINK] + list(post.links)
    target = post.reply_to_author_id or authors.get(post.reply_to)
    return Scanned(post, target, tokens, plain, links)


def _host(link):
    return urlsplit(link if "://" in link else "//" + link).hostname


def _has_sequence(it, wanted):
    def fits(index, token):
        own = wanted[index]
        if (own.kind is Kind.UNSPACED) != (token.kind is Kind.UNSPACED):
            return False
        if own.kind is Kind.UNSPACED and index == 0:
            return token.folded.endswith(own.folded)
        if own.kind is Kind.UNSPACED and index == len(wanted) - 1:
            return token.folded.startswith(own.folded)
        return token.folded == own.folded

    return any(
        all(fits(index, it.plain[first + index]) for index in range(len(wanted)))
        for first in range(len(it.plain) - len(wanted) + 1)
    )


def _text_term(rng, scanned):
    tokens = rng.choice([it for it in rng.sample(scanned, 20) if it.tokens]).tokens
    index = rng.randrange(len(tokens))
    kind, folded, spelling = tokens[index]
    run = tokens[index : index + rng.randint(2, 3)]
    if len(run) > 1 and rng.random() < 0.3 and all(it.kind not in TAGS for it in run):
        text = " ".join(it.spelling for it in run)
        return f'"{text}"', lambda it: _has_sequence(it, run)
    if kind is Kind.LINK:
        return f'"{spelling}"', lambda it: folded in map(fold_link, it.links)
    if kind is Kind.UNSPACED:
        part = folded[rng.randrange(len(folded)) :][: rng.randint(1, 5)]
        return part, lambda it: any(part in t.folded for t in it.plain if t.kind is kind)
    if rng.random() < 0.25 and folded.isascii():
        start = folded[: rng.randint(1, 4) + (kind in TAGS)]
        if start[-1].isalpha():
            return start + "*", lambda it: any(
                t.kind is kind and t.folded.startswith(start) for t in it.tokens + it.plain
            )
    if kind is Kind.WORD and spelling in ("OR", "AND"):
        spelling = folded
    return spelling, lambda it: any(t[:2] == (kind, folded) for t in it.tokens + it.plain)


def _filter_term(rng):
    author, at = rng.choice(AUTHORS), START + rng.randrange(SECONDS) * SECOND
    domain = rng.choice(["example.com", "news.example.com", "t.co", "ample.com"])
    return rng.choice(
        [
            (f'from:"{author}"', lambda it: it.post.author_id == author),
            (f'to:"{author}"', lambda it: it.target == author),
            (f"since:{format_time(at)}", lambda it: it.post.at >= at),
            (f"until:{format_time(at)}", lambda it: it.post.at < at),
            ("lang:EN", lambda it: it.post.lang in ("en", "en-GB")),
            ("lang:en-gb", lambda it: it.post.lang == "en-GB"),
            ("is:reply", lambda it: it.post.reply_to is not None),
            ("has:media", lambda it: bool(it.post.media)),
            ("has:link", lambda it: bool(it.links)),
            (
                f"url:{domain}",
                lambda it: any(f".{_host(link)}".endswith(f".{domain}") for link in it.links),
            ),
        ]
    )


def random_query(rng, scanned, depth=0):
    """A query's text, and whether a scanned post matches it."""
    chance = rng.random()
    if depth == 3 or chance < 0.45:
        return _text_term(rng, scanned) if rng.random() < 0.7 else _filter_term(rng)
    one, first = random_query(rng, scanned, depth + 1)
    if chance < 0.55:
        return f"-({one})", lambda it: not first(it)
    other, second = random_query(rng, scanned, depth + 1)
    if chance < 0.7:
        return f"({one}) ({other})", lambda it: first(it) and second(it)
    if chance < 0.8:
        return f"({one}) -({other})", lambda it: first(it) and not second(it)
    return f"{one} OR {other}", lambda it: first(it) or second(it)


def cases(rng, scanned, count):
    """Queries, each with the ids of its matches, newest first."""
    queries = [random_query(rng, scanned) for _ in range(count)]
    return [(text, [it.post.post_id for it in scanned if holds(it)]) for text, holds in queries]
