import random

import pytest

from schemas import times
from tests.flows.trends.rig import MINUTE, Rig, chatter, fight, pheme, post

FIGHT_ENDS = times.parse_time("2017-08-27T04:55:00Z")


def _rig_of(events, tmp_path_factory):
    rig = Rig(tmp_path_factory.mktemp("trends")).feed(events)
    yield rig
    rig.close()


@pytest.fixture(scope="module")
def news(tmp_path_factory):
    yield from _rig_of(pheme(), tmp_path_factory)


@pytest.fixture(scope="module")
def boxing(tmp_path_factory):
    yield from _rig_of(fight(), tmp_path_factory)


def _all_terms(trends):
    return {term.lower() for trend in trends for term in (trend.term, *trend.related)}


@pytest.mark.parametrize("hashtags_only", [False, True])
@pytest.mark.parametrize(
    ("term", "at", "authors"),
    [
        ("#charliehebdo", "2015-01-07T12:00Z", 484),
        ("#sydneysiege", "2014-12-15T16:00Z", 1750),
        ("#ottawa", "2014-10-22T15:00Z", 406),
        ("#jesuischarlie", "2015-01-08T01:00Z", 228),
        ("#germanwings", "2015-03-24T12:00Z", 42),
    ],
)
def test_news_trends_under_its_hashtag(news, term, at, authors, hashtags_only):
    found = news.authors(at, hashtags_only=hashtags_only)
    assert found[term] == pytest.approx(authors, rel=0.1 if authors > 512 else 0)


def test_story_has_its_commonest_spelling_and_its_words(news):
    top = news.trends("2015-01-07T12:00Z")[0]
    assert top.term == "#CharlieHebdo"
    assert {"#Paris", "shooting"} <= set(top.related)


@pytest.mark.parametrize(
    ("term", "at"), [("round", "04:20"), ("money", "04:55"), ("#tmt", "04:55"), ("wins", "04:55")]
)
def test_burst_in_flat_traffic_is_in_the_top_ten(boxing, term, at):
    assert term in _all_terms(boxing.trends(f"2017-08-27T{at}Z", "5m"))


def test_ever_present_hashtags_are_not_in_the_top_three(boxing):
    top = _all_terms(boxing.trends(FIGHT_ENDS, "5m", limit=3))
    assert top
    assert not [term for term in top if term.startswith(("#mayweather", "#mcgregor"))]


def test_shuffled_repeated_events_on_three_shards_give_the_same_trends(news, new_rig):
    day = times.parse_time("2015-01-07T00:00Z")
    events = [it for it in pheme() if day <= it.at < day + 30 * 60 * MINUTE]
    in_order = new_rig().feed(events)
    events += events[::3]
    random.Random(1).shuffle(events)
    shuffled = new_rig(shards=3).feed(events, batch=500)
    for at in ("2015-01-07T12:00Z", "2015-01-08T01:00Z"):
        expected, found = in_order.trends(at), shuffled.trends(at)
        assert [(it.term, it.head.authors) for it in found] == [
            (it.term, it.head.authors) for it in expected
        ]
        assert [it.score for it in found] == pytest.approx([it.score for it in expected], rel=0.05)
        assert expected[0].term == news.trends(at)[0].term


def test_planted_spam_stays_out_of_the_top_ten_and_shows_why(new_rig):
    start = FIGHT_ENDS - 5 * MINUTE
    events = [it for it in fight() if start - 30 * MINUTE <= it.at < FIGHT_ENDS]
    known = list(dict.fromkeys(it.author_id for it in events if it.at < start))
    pitch = "claim your free crypto bonus today, limited offer #ring code"
    spam = [
        *chatter("solo", 300, start, FIGHT_ENDS, "#solo", authors=["spammer"]),
        *(post(f"r{n}", known[n], start + n * 999_999, f"{pitch} x{n}") for n in range(150)),
        *chatter("crowd", 300, start, FIGHT_ENDS, "#crowd"),
        *chatter("honest", 40, start, FIGHT_ENDS, "#honest", authors=known[200:]),
    ]
    found, suspects = new_rig().feed(events + spam).ranking(FIGHT_ENDS, "5m", limit=200)
    assert found[0].term == "#honest"
    assert not {"#solo", "#ring", "#crowd", "crypto"} & _all_terms(found)
    heads = {trend.term: trend.head for trend in suspects}
    assert "#solo" not in heads
    assert heads["#ring"].pasted > 0.9
    assert heads["#crowd"].new_accounts > 0.9


def test_rings_of_long_text_do_not_crowd_out_a_word(new_rig):
    start = FIGHT_ENDS - 5 * MINUTE
    events = [it for it in fight() if start - 30 * MINUTE <= it.at < FIGHT_ENDS]
    known = list(dict.fromkeys(it.author_id for it in events if it.at < start))
    for ring in range(8):
        pitch = " ".join(f"ring{ring}word{n}" for n in range(30))
        events += [post(f"r{ring}-{n}", known[n], start + n * 999_999, pitch) for n in range(150)]
    events += chatter("honest", 40, start, FIGHT_ENDS, "eclipse", authors=known[200:])
    found, _ = new_rig().feed(events).ranking(FIGHT_ENDS, "5m", limit=10)
    assert "eclipse" in _all_terms(found)
