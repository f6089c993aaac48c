"""Marks, case and pasted links, in the index and in the matcher."""

import pytest

from flows.search.language.matching import Matcher, TokenizedPost
from flows.search.language.parser import parse
from flows.search.language.query import wanted_phrases
from flows.state.post_rules import published
from schemas.events import PostPublished

# Spellings that all find one another, and other words.
WORDS = [
    (["مَدْرَسَة", "مدرسة", "مدرسه"], ["مدرس"]),
    (["صبـــاح", "صباح", "ﺻﺒﺎﺡ", "صبـَاح"], ["صبح"]),
    (["أحمد", "احمد"], ["حمد"]),
    (["مستشفى", "مستشفي"], []),
    (["علي", "عَلِيّ", "علی"], ["على", "عَلَى"]),
    (["کتابی", "كتابي"], ["گتابی"]),
    (["سُؤال", "سؤال"], ["سوال"]),
    (["שָׁלוֹם", "שלום", "\ufb2aלום"], ["שלם"]),
    (["װאָס", "וואס"], []),
    (["ܫܠܳܡܳܐ", "ܫܠܡܐ"], []),
    (["Καλημέρα", "ΚΑΛΗΜΕΡΑ", "καλημερα"], []),
    (["ᾠδῆς", "ΩΔΗΣ", "ωδής"], []),
    (["προϊόν", "ΠΡΟΪΟΝ", "προιον"], []),
    (["Đường", "duong", "ĐƯỜNG"], []),
    (["Diyarbakır", "DİYARBAKIR", "diyarbakir"], []),
    (["ışık", "IŞIK", "isik"], []),
    (["Größe", "GRÖSSE", "GRÖẞE", "grosse"], []),
    (["Żółć", "zolc"], []),
    (["Ærøskøbing", "aeroskobing"], []),
    (["Þórður", "thordur"], []),
    (["cœur", "COEUR"], []),
    (["Hawaiʻi", "hawaii"], []),
    (["ƙasa", "Ƙasa", "kasa"], []),
    (["ёлка", "ЕЛКА"], []),
    (["за\u0301мок", "замо\u0301к", "замок"], []),
    (["мой", "мои\u0306", "мо\u0301й"], ["мои"]),
    (["їх", "ЇХ"], ["іх"]),
    (["ќе", "к\u0301е"], ["ке"]),
    (["Երևան", "ԵՐԵՎԱՆ"], []),
    (["がっこう", "か\u3099っこう"], ["かっこう"]),
    (["パン", "ﾊﾟﾝ"], ["バン", "ハン"]),
    (["ज़रूर", "\u095bरूर", "जरूर"], ["जरर"]),
    (["हूँ", "हूं"], ["हू"]),
    (["पड़ा"], ["पडा"]),
    (["काल"], ["कल", "कुल"]),
    (["பல்"], ["பல", "பால்"]),
    (["അവൻ", "അവന്\u200d"], ["അവന"]),
    (["ข้าว"], ["ข่าว", "ขาว"]),
    (["#İstanbul", "#istanbul", "#ISTANBUL"], []),
    (["#ışık", "#IŞIK"], ["#isik"]),
    (["#Ελλάδα", "#ΕΛΛΑΔΑ"], []),
    (["#مِصْر", "#مصـر", "#مصر"], []),
    (["#år", "#ÅR"], ["#ar"]),
]
REPORT = "https://www.news.example/2026/river-report"
# A post's link, ways to paste it, and other links.
LINKS = [
    (
        REPORT,
        [
            *(form.format(REPORT) for form in ("<{}>", '"{}"', "({})", "[{}]", "{}.", "{}/#top")),
            f"{REPORT}?utm_source=mail&fbclid=1",
            "HTTP://NEWS.example:80/2026/river-report",
            "m.news.example/2026/river-report",
            "www.news.example/2026/riv...",
            "news.example/2026/riv…",
            "url:news.example",
            "url:www.news.example",
        ],
        [f"{REPORT}s", f"{REPORT}?page=2", REPORT[:-1], REPORT.replace("river", "River")],
    ),
    ("https://a.com/w?v=1&t=2&utm_medium=x", ["a.com/w?t=2&amp;v=1"], ["a.com/w", "a.com/w?v=1"]),
    ("https://x.com/a/status/1?s=20&t=Zz", ["x.com/a/status/1"], ["x.com/a/status/12"]),
    (
        "https://b.com/%E6%9D%B1%E4%BA%AC",
        ["b.com/東京", "b.com/%e6%9d%b1%e4%ba%ac"],
        ["b.com/京都"],
    ),
    ("https://c.com/wiki/Ελλάδα", ["c.com/wiki/%CE%95%CE%BB%CE%BB%CE%AC%CE%B4%CE%B1"], []),
    ("https://xn--bcher-kva.de/a", ["bücher.de/a", "url:bücher.de"], ["bucher.de/a"]),
    ("https://d.com/Up_(film)", ["(d.com/Up_(film))", "d.com/Up_%28film%29"], ["d.com/Up_"]),
    ("https://e.com/Acme_Inc.", ["e.com/Acme_Inc"], []),
    ("https://f.com/#/inbox", ["f.com/#/inbox/"], ["f.com/#/sent", "f.com"]),
    ("http://192.0.2.1:8080/a", [], ["http://192.0.2.1:8081/a"]),
    ("https://g.com/%ff", [], ["g.com/%fe"]),
]


def post(text, post_id="1", **fields):
    return PostPublished(at=0, post_id=post_id, author_id="ada", text=text, **fields)


def assert_finds(index, cases):
    """Each case is a post, the queries that find it, and those that do not."""
    index.apply([event for event, _, _ in cases])
    index.settle()
    for event, found, missed in cases:
        reading, queries = TokenizedPost(published(event)), found + missed
        assert [query for query in queries if event.post_id in index.find(query)] == found
        assert [query for query in queries if Matcher(parse(query), {}).matches(reading)] == found


def test_spellings_of_a_word_find_one_another_and_no_other_word(open_shard):
    cases = [(post(word, word), same, others) for same, others in WORDS for word in same]
    assert_finds(open_shard(fresh_posts=50), cases)


def test_a_highlight_covers_the_word_with_its_marks():
    for same, _ in WORDS:
        reading = TokenizedPost(published(post(f"a {same[0]}, b")))
        assert reading.highlights(wanted_phrases(parse(same[-1]))) == [(2, 2 + len(same[0]))]


def test_a_link_finds_the_post_that_carries_it_however_it_is_pasted(open_shard):
    cases = [
        (post("read this", link, links=(link,)), [link, *found], missed)
        for link, found, missed in LINKS
    ]
    assert_finds(open_shard(), cases)


def test_a_link_finds_the_post_that_has_it_only_in_its_text(open_shard):
    cases = [
        (post(f"read {link} now", link), [link, *found], missed) for link, found, missed in LINKS
    ]
    assert_finds(open_shard(), cases)


@pytest.mark.parametrize("link", ["https://xn--/", "http://xn--a-99999999.b/%", "www.…", "a://?#!"])
def test_a_broken_link_is_still_a_link(link):
    assert Matcher(parse(link), {}).matches(TokenizedPost(published(post("", links=(link,)))))
