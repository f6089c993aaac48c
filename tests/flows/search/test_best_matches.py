"""The shard's order of relevance, against scoring every post."""

from dataclasses import replace
from random import Random

import pytest
from Stemmer import Stemmer

from flows.search.hits import BEST, Hit
from flows.search.language.parser import parse
from flows.search.language.query import filter_values
from flows.search.stems import OTHER_STEMMERS
from flows.text.tokens import Kind
from schemas.events import PostPublished
from tests.flows.search.naive import START, history, random_query

STEMMERS = {lang: Stemmer(lang) for lang in ("en", "de", "es")}


def ranked(rig, text, weights, size, seconds):
    accounts = {name: [name] for name in filter_values(parse(text), "from", "to")}
    hits, start = [], BEST
    while start is not None:
        found = rig.shard.most_relevant(text, accounts, True, weights, start, size, seconds)
        assert len(found.places) <= size and (found.resume is None or found.resume > start)
        hits, start = hits + found.places, found.resume
    return hits


def words_in(scanned):
    words = (token.folded for token in scanned.plain if token.kind is Kind.WORD)
    return [word for word in words if word.isascii() and word.isalpha()]


@pytest.mark.parametrize(("seed", "fresh_posts"), [(0, 40), (1, 1_000)])
def test_every_match_comes_in_the_order_of_a_scan(open_shard, seed, fresh_posts):
    rng, rig = Random(seed), open_shard(fresh_posts=fresh_posts)
    events, posts = history(rng, 400)
    langs = {f"p{number}": rng.choice([None, *STEMMERS]) for number in range(400)}
    events = [
        replace(event, lang=langs[event.post_id]) if isinstance(event, PostPublished) else event
        for event in rng.sample(events, len(events))
    ]
    for start in range(0, len(events), 50):
        rig.apply(events[start : start + 50])
        rig.settle()
    rig.reopen()
    vocabulary = [word for scanned in posts for word in words_in(scanned)]
    stemmers = [STEMMERS[langs[scanned.post.post_id] or "en"] for scanned in posts]
    forms = [
        {*words, *stemmer.stemWords(words)}
        for words, stemmer in zip(map(words_in, posts), stemmers, strict=True)
    ]

    matched = 0
    for _ in range(60):
        words = [word + rng.choice(["", "", "s"]) for word in rng.sample(vocabulary, 6)]
        weights = {word: rng.randint(1, 4) for word in words[: rng.randint(1, 6)]}
        text, allows = " ".join(weights), lambda scanned: True
        excluded, excludes = random_query(rng, posts)
        if rng.random() < 0.5 and "to:" not in excluded and "lang:" not in excluded:
            text, allows = f"{text} -({excluded})", lambda scanned, no=excludes: not no(scanned)
        expected = []
        for scanned, stemmer, own in zip(posts, stemmers, forms, strict=True):
            lacked = [word for word in weights if stemmer.stemWord(word) not in own]
            if len(lacked) < len(weights) and allows(scanned):
                lacking = sum(weights[word] for word in lacked)
                expected.append(Hit(lacking, -scanned.post.at, scanned.post.post_id))
        size, seconds = rng.choice([(7, 5), (500, 5), (30, 0)])
        assert ranked(rig, text, weights, size, seconds) == sorted(expected), text
        matched += len(expected)
    assert matched > 1_000


def test_every_stemmer_takes_words_of_any_script(open_shard):
    rng, rig = Random(0), open_shard(fresh_posts=20)
    scripts = [range(first, first + 80) for first in (0x61, 0xE0, 0x3AC, 0x430, 0x620, 0x905)]

    def text():
        return " ".join("".join(map(chr, rng.choices(own, k=rng.randint(1, 9)))) for own in scripts)

    langs = [*sorted(OTHER_STEMMERS), "en", "zz-Hant", "x"] * 3
    posts = [
        PostPublished(at=START + n, post_id=str(n), author_id="a", text=f"{text()} oso", lang=lang)
        for n, lang in enumerate(langs)
    ]
    rig.apply(posts[:-10])
    rig.settle()
    rig.apply(posts[-10:])
    assert len(ranked(rig, "oso", {"oso": 1}, 500, 5)) == len(posts)
