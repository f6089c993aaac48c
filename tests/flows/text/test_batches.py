"""Reading many texts at once gives what the full rules give for each chunk alone."""

import random

import numpy as np
import pytest

from flows.search.terms import pairs, stored_form, terms_of_texts, units_of
from flows.state.post_rules import published
from flows.text import batches
from flows.text.tokens import Kind, tokenize
from flows.trends.counting.readings import read_posts
from flows.trends.links import shared_links
from flows.trends.terms import (
    ALL_TRAFFIC,
    MAX_TERMS_PER_POST,
    counted_text,
    hashed_terms,
    is_hashtag,
    spelled_terms,
)
from schemas.events import PostPublished

WORDS = ["Storm", "york", "the", "RT", "a", "7", "2026", "b2", "x" * 60, "com", "http", "é", "東京"]
WORDS += [" http://t.co/Ab1", " https://t.co/" + "y" * 30]
SIGNS = [*"#@$_.:/'&-,!\0\x7f…😀", "://", "t.co/", *" " * 12, *"\n\t\x1c\x85\xa0\u3000"]


@pytest.fixture(scope="module")
def texts():
    rng = random.Random(0)
    mixed = ["".join(rng.choices(WORDS + SIGNS, k=rng.randrange(24))) for _ in range(6_000)]
    long = [
        " ".join(f"{rng.choice(['', '', '#', 'é', 'it-'])}w{n}'s{n}" for n in range(size))
        for size in range(10, 40)
    ]
    return mixed + long


@pytest.fixture(autouse=True)
def _many_scans(monkeypatch):
    monkeypatch.setattr(batches, "_SCAN_CHARACTERS", 1_000)


def search_terms(texts):
    found = [set() for _ in texts]
    for terms, places, owners in terms_of_texts(texts):
        for place, owner in zip(places, owners, strict=True):
            found[owner].add(terms[place])
    return found


def test_search_terms_are_those_of_each_token(texts):
    for text, terms in zip(texts, search_terms(texts), strict=True):
        expected = set()
        tokens = tokenize(text)
        for word, is_unspaced, tag in (unit for it in tokens for unit in units_of(it)):
            expected.update([*word, *pairs(word)] if is_unspaced else [word], [tag] if tag else [])
        of_links = {it for it in terms if it.startswith((":d", ":haslink"))}
        assert terms - of_links == set(map(stored_form, expected)), text
        assert bool(of_links) == any(it.kind is Kind.LINK for it in tokens), text


def test_trend_terms_are_those_that_the_text_spells(texts):
    for text, hashed in zip(texts, hashed_terms(texts), strict=True):
        expected = list(spelled_terms(text))
        if len(expected) > MAX_TERMS_PER_POST:
            expected = sorted(expected, key=is_hashtag, reverse=True)[:MAX_TERMS_PER_POST]
        assert np.frombuffer(hashed, "<u8").tolist() == [ALL_TRAFFIC, *expected], text


@pytest.mark.parametrize("table_bits", [1, 17])
def test_words_that_start_alike_or_share_a_cell_stay_apart(monkeypatch, table_bits):
    monkeypatch.setattr(batches, "_TABLE_BITS", table_bits)
    words = ["x" * length + last for length in range(20) for last in "xy"] * 2
    assert search_terms(words) == [{word} for word in words]


def test_trend_links_are_those_that_the_post_shares(texts):
    links = [f"{host}/{n}" for n in range(5) for host in ("http://t.co", "a.com", "https://t.co")]
    rng = random.Random(1)
    linked = [" ".join(rng.choices([*links, "and", "é"], k=rng.randrange(9))) for _ in range(300)]
    posts = [
        PostPublished(at=0, post_id="p", author_id="ada", text=text, links=given)
        for text in texts[:2_000] + linked
        for given in [tuple(rng.choices([*links, "no link"], k=rng.choice([0, 0, 0, 1, 7])))]
    ]
    words = hashed_terms(list(map(counted_text, posts)))
    for post, own, (_, (terms, _)) in zip(posts, words, read_posts(posts), strict=True):
        assert terms == own + np.array(list(shared_links(published(post))), "<u8").tobytes(), post


def test_texts_with_no_chunks_keep_their_places():
    assert search_terms([]) == hashed_terms([]) == []
    assert search_terms(["", " ", "Cat", ""]) == [set(), set(), {"cat"}, set()]
    assert hashed_terms(["", "\n"]) == [ALL_TRAFFIC.to_bytes(8, "little")] * 2
