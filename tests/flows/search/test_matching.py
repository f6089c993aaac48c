"""What queries mean, case by case. The index and the matcher must both agree."""

from random import Random

import pytest

from flows.search.language.matching import Matcher, TokenizedPost
from flows.search.language.parser import parse
from flows.search.language.query import filter_values, wanted_phrases
from flows.state.post_rules import published
from schemas.events import PostPublished
from tests.flows.search import naive

FAMILY = "👨\u200d👩\u200d👧"
# A text, queries that find it, and queries that do not.
CASES = [
    ("I like #Cats", ["cats", "#cats", '"like cats"', '"like #cats"', "#ca*"], ["cat", "@cats"]),
    ("I like cats", ["CATS", "ca*", '"like, cats"', "ｃａｔｓ"], ["#cats", '"cats like"', "#ca*"]),
    ("#Fußball", ["#Fussball", "#FUSSBALL", "fussball"], ["#Fuss"]),
    ("#Zähler", ["#zähler", "#za\u0308hler", "zahler"], ["#Zahler"]),
    ("Café in Łódź", ["cafe", "CAFÉ", "lodz"], ["caf"]),
    ("мой дом", ["МОЙ"], ["мои"]),
    ("熱力学の法則", ["熱力学", "力", "学の法"], ["熱学", "法則性"]),
    ("熱力と力学", ["熱力 力学"], ["熱力学"]),
    ("熱、力学", ["熱、力"], ["熱力"]),
    ("#まいにちチクショー", ["チクショー", "ﾁｸｼｮｰ", "#まいに*"], ["#まいにち"]),
    ("新しいiPhoneを買った", ["iphone", "いiPhoneを"], ["しiPhone", "phone"]),
    ("한글은 쉽다", ["한글"], ["한은", "하"]),
    ("ภาษาไทยง่าย", ["ไทย"], ["ไทง"]),
    ("தமிழ் മലയാളം", ["தமிழ்", "മലയാളം"], ["தம", "മലയ"]),
    ("می\u200cخواهم", ["می\u200cخواهم", "میخواهم"], ["خواهم"]),
    (f"yes👍🏽{FAMILY} ❤️ 🇩🇪🇸🇪", ["👍🏽", FAMILY, "❤", "🇸🇪", "yes"], ["👍🏿", "👍", "👩", "🇪🇸"]),
    ("hi @Ada_L, buy $AAPL", ["@ada_l", "$aapl", "aapl", "@ad*"], ["@ada", "#aapl"]),
    (
        "see https://News.example.com/a_(b)?utm=secret",
        ["url:example.com", "url:NEWS.example.com", "news.example.com/a_(b)?utm=secret"],
        ["secret", "news", "new*", "https", "url:ample.com", "-has:link"],
    ),
    ("Cats, dogs; my_pet a.com/x", ['"cats dogs"', "my_pet"], ['"my pet"', '"a com"', '"com x"']),
    ("can't stop", ["can't", "can’t", "stop & can"], ["cant"]),
    (
        "a b",
        ["c d OR a", "a OR c d", "a AND b", "-c", "--a"],
        ["(a OR c) d", "-(c OR a)", "a or b"],
    ),
    ("x" * 200, ["x" * 200, "x" * 150 + "*", "-" + "x" * 199], ["x" * 199, "x" * 150 + "y*"]),
    ("at the epoch", ["since:1970-01-01", "until:1970-01-02"], ["until:1970-01-01", ":a*  -at"]),
]


def event(text, post_id="1", **fields):
    return PostPublished(at=0, post_id=post_id, author_id="ada", text=text, **fields)


@pytest.mark.parametrize("fresh_posts", [1, 100], ids=["sealed", "fresh"])
def test_the_index_finds_what_each_case_says(open_shard, fresh_posts):
    index = open_shard(fresh_posts=fresh_posts)
    index.apply([event(text, text) for text, _, _ in CASES])
    index.settle()
    for text, found, missed in CASES:
        assert [query for query in found + missed if text in index.find(query)] == found


@pytest.mark.parametrize(("text", "found", "missed"), CASES, ids=range(len(CASES)))
def test_the_matcher_finds_what_each_case_says(text, found, missed):
    reading = TokenizedPost(published(event(text)))
    assert [it for it in found + missed if Matcher(parse(it), {}).matches(reading)] == found


def test_a_phrase_does_not_run_on_into_an_attached_link():
    reading = TokenizedPost(published(event("see", links=("https://example.com/a",))))
    assert Matcher(parse("see example.com/a"), {}).matches(reading)
    assert not Matcher(parse('"see example.com/a"'), {}).matches(reading)


@pytest.mark.parametrize(
    ("text", "query", "marked"),
    [
        ("😀 Café, #cafe and cafeteria", "cafe", ["Café", "#cafe"]),
        ("big, BIG cats; big dogs", '"big cats" -mice', ["BIG cats"]),
        ("big cats", '"big cats" cat* OR -big', ["big cats"]),
        ("cats #cats", "#cats", ["#cats"]),
        ("これは熱力学です", "力学", ["力学"]),
        ("ﾊﾟﾝとﾋﾟｻﾞと㍿", "ピザ OR 会社", ["ﾋﾟｻﾞ", "㍿"]),
        ("新しいiPhoneを買った", "いiphoneを", ["いiPhoneを"]),
        ("cats", "lang:en", []),
    ],
)
def test_highlights_cover_the_original_spelling(text, query, marked):
    spans = TokenizedPost(published(event(text))).highlights(wanted_phrases(parse(query)))
    assert [text[start:end] for start, end in spans] == marked


def test_every_match_has_one_of_its_querys_anchors():
    rng = Random(2)
    _, scanned = naive.history(rng, 100)
    posts = [each.post for each in scanned] + [event(text) for text, _, _ in CASES]
    readings = [TokenizedPost(published(post)) for post in posts]
    texts = [query for _, finding, _ in CASES for query in finding]
    texts += [naive.random_query(rng, scanned)[0] for _ in range(150)]
    anchored = 0
    for query in map(parse, texts):
        matcher = Matcher(query, {name: [name] for name in filter_values(query, "from", "to")})
        if (anchors := matcher.anchors()) is not None:
            for reading in filter(matcher.matches, readings):
                assert anchors & reading.anchors(), (query, reading.post.text)
                anchored += 1
    assert anchored > 200
