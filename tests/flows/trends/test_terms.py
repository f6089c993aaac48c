import numpy as np
import pytest

from flows.trends.terms import (
    ALL_TRAFFIC,
    MAX_TERMS_PER_POST,
    counted_text,
    denied_terms,
    hashed_terms,
    locale_of,
    spelled_terms,
)
from tests.flows.trends.rig import post


def _hashes(text):
    return np.frombuffer(hashed_terms([text])[0], "<u8").tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "The storm hits New York",
            {"storm", "hits", "New", "York", "storm hits", "hits New", "New York"},
        ),
        ("storm, flood", {"storm", "flood"}),
        ("RT @ada: ＃Storm $ACME 2026 😀 https://t.co/a1 example.com/word", {"#Storm", "$ACME"}),
        ("今日は東京で地震がありました", {"東京", "地震"}),
        ("北京发生地震", {"北京", "发生", "地震", "北京发生", "发生地震"}),
        ("น้ำท่วมที่กรุงเทพ", {"น้ำ", "ท่วม", "น้ำท่วม", "กรุงเทพ"}),
        ("", set()),
    ],
)
def test_text_gives_its_terms_and_the_same_hashes_either_way(text, expected):
    spelled = spelled_terms(text)
    assert set(spelled.values()) == expected
    assert sorted(_hashes(text)) == sorted([ALL_TRAFFIC, *spelled])


def test_spellings_of_one_term_count_once():
    assert _hashes("Café, CAFE, cafe") == _hashes("cafe")
    assert _hashes("#cafe") != _hashes("cafe")


def test_long_text_keeps_its_hashtags_within_the_bound():
    hashes = _hashes(" ".join(f"word{n}" for n in range(3_000)) + " #last")
    assert len(hashes) == 1 + MAX_TERMS_PER_POST
    assert hashes[:2] == _hashes("#last")


def test_denied_phrase_or_hashtag_leaves_the_plain_words_alone():
    assert denied_terms(["bad news"]) == {_hashes("bad news")[-1], _hashes("#badnews")[-1]}
    assert denied_terms(["#Bad"]) == {_hashes("#bad")[-1]}


@pytest.mark.parametrize(
    ("language", "locale"),
    [("pt-BR", "pt"), ("ZH_hant", "zh"), ("iw", "he"), ("und", None), ("é1", None), (None, None)],
)
def test_language_maps_to_a_two_letter_locale_or_none(language, locale):
    assert locale_of(language) == locale


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("RT @ada: storm #GOPDeb…", {"storm"}),
        ("RT @ada: storm #GOPDeb\ufffd?\ufffd", {"storm"}),
        ("RT @ada: #storm politica…", {"#storm"}),
        ("RT @ada: " + "and " * 29 + "storm #Pray ...", {"storm"}),
        ("RT @ada: 東京の地震。#東…", {"東京", "地震"}),
        ("RT @ada: storm #Paris …", {"storm", "#Paris"}),
        ("RT @ada: storm #Paris...", {"storm", "#Paris"}),
        ("ART @ada #Paris…", {"ART", "#Paris"}),
    ],
)
def test_only_the_cut_off_end_of_a_copy_is_no_term(text, expected):
    assert set(spelled_terms(counted_text(post("p", "bo", 0, text))).values()) == expected


@pytest.mark.parametrize(
    ("marked", "plain"),
    [("Σεισμός #Αθήνα", "ΣΕΙΣΜΟΣ #ΑΘΗΝΑ"), ("زِلْزَال #مصـر", "زلزال #مصر"), ("#İzmir", "#izmir")],
)
def test_spellings_with_and_without_marks_are_one_term(marked, plain):
    assert set(_hashes(marked)) == set(_hashes(plain)) > {ALL_TRAFFIC}
    assert denied_terms(plain.split()) >= set(spelled_terms(marked))
