import pytest

from schemas.events import PostDeleted
from tests.flows.trends.rig import MINUTE, NOON, background, chatter, post, repost

HOUR = 60 * MINUTE
DAY = 24 * HOUR


def _hourly(saying, count, ends):
    return [it for end in ends for it in chatter(f"{saying}{end}", count, end - HOUR, end, saying)]


def test_always_popular_term_does_not_trend_even_when_all_traffic_grows_tenfold(new_rig):
    events = background() + _hourly("#always", 100, [NOON - 2 * HOUR, NOON - HOUR, NOON])
    events += chatter("more", 2_700, NOON - HOUR, NOON)
    events += chatter("more always", 900, NOON - HOUR, NOON, "#always")
    events += chatter("news", 30, NOON - HOUR, NOON, "#quake")
    assert new_rig().feed(events).authors(hashtags_only=True) == {"#quake": 30}


def test_term_in_every_post_does_not_trend(new_rig):
    events = _hourly("#always", 100, [NOON - HOUR]) + _hourly("#always", 1_000, [NOON])
    assert new_rig().feed(events).authors(hashtags_only=True) == {}


def test_traffic_that_began_just_before_the_window_is_its_baseline(new_rig):
    end = NOON + 40 * MINUTE
    events = chatter("steady", 450, end - 90 * MINUTE, end, "#always")
    events += chatter("news", 30, end - HOUR, end, "#quake")
    assert new_rig().feed(events).authors(end, hashtags_only=True) == {"#quake": 30}


def test_daily_habit_does_not_trend_at_its_usual_hour(new_rig):
    events = background(hours=74, per_hour=40) + _hourly("#quake", 40, [NOON])
    events += _hourly("#lunch", 40, [NOON - age * DAY for age in range(4)])
    assert new_rig().feed(events).authors(hashtags_only=True) == {"#quake": 40}


@pytest.mark.parametrize(("window", "length"), [("5m", 5 * MINUTE), ("1h", HOUR), ("24h", DAY)])
def test_trend_fades_steadily_across_midnight_with_no_new_events(new_rig, window, length):
    end = NOON + 12 * HOUR - length // 2
    rig = new_rig().feed(chatter("news", 50, end - length // 12, end, "#quake"))
    found = [rig.trends(end + step * length // 12, window, limit=1) for step in range(13)]
    scores = [trends[0].score for trends in found[:12]]
    assert scores == pytest.approx([scores[0] * 0.5 ** (n / 12) for n in range(12)], rel=0.01)
    assert found[12] == []


def test_window_ends_inside_a_bucket_and_leaves_out_what_came_later(new_rig):
    rig = new_rig().feed(chatter("news", 180, NOON - HOUR, NOON + 2 * HOUR, "#quake"))
    assert rig.authors(NOON - 40 * MINUTE, limit=1) == {"#quake": 20}
    assert rig.authors(NOON - 57 * MINUTE - MINUTE // 2, "5m", limit=1) == {"#quake": 3}


def test_each_locale_has_its_own_trends_and_all_has_every_one(new_rig):
    events = chatter("en", 20, NOON - HOUR, NOON, "#quake", lang="en-US")
    events += chatter("de", 10, NOON - HOUR, NOON, "#beben", lang="DE")
    events += chatter("none", 5, NOON - HOUR, NOON, "#other", lang="x-klingon")
    rig = new_rig().feed([*events, repost("fan", "de-0", NOON - 1)])
    assert rig.authors(locale="en") == {"#quake": 20}
    assert rig.authors(locale="de") == {"#beben": 11}
    assert rig.authors(locale="fr") == {}
    assert rig.authors() == {"#quake": 20, "#beben": 11, "#other": 5}


def test_reposts_are_not_pasted_text_but_copies_are(new_rig):
    start, text = NOON - MINUTE, "bridge closed after crane collapse downtown"
    events = [post("original", "regular0", start, f"{text} #bridge")]
    events += [repost(f"regular{n}", "original", start) for n in range(1, 40)]
    events += [
        post(f"c{n}", f"regular{n}", start, "win cheap watches, visit shop #ad") for n in range(99)
    ]
    [bridge], [ad] = new_rig().feed(background() + events).ranking(hashtags_only=True)
    assert (bridge.term, bridge.head.pasted) == ("#bridge", 0)
    assert (ad.term, ad.head.pasted) == ("#ad", 1)
    assert ad.score < 1 < bridge.score


def test_one_account_repeating_a_steady_term_does_not_make_it_trend(new_rig):
    events = background() + _hourly("#steady", 10, [NOON - 2 * HOUR, NOON - HOUR, NOON])
    events += chatter("spam", 500, NOON - HOUR, NOON, "#steady", authors=["spammer"])
    assert new_rig().feed(events).authors(hashtags_only=True) == {}


def test_story_is_shown_under_its_hashtag_and_apart_from_another_by_the_same_authors(new_rig):
    events = chatter("tagged", 20, NOON - HOUR, NOON, "Earthquake hits, #quake")
    others = [f"regular{n}" for n in range(20, 40)]
    events += chatter("plain", 20, NOON - HOUR, NOON, "earthquake", authors=others)
    events += chatter("match", 15, NOON - HOUR, NOON, "#final")
    quake, final = new_rig().feed(events).trends()
    assert (quake.term, final.term, final.related) == ("#quake", "#final", [])
    assert {"earthquake", "earthquake hits"} <= {term.lower() for term in quake.related}


def test_denied_word_takes_its_hashtag_its_phrases_and_its_story(new_rig):
    events = chatter("news", 20, NOON - HOUR, NOON, "#SCAM, big scam")
    events += chatter("match", 15, NOON - HOUR, NOON, "#final")
    [trend] = new_rig(denied_terms=["Scam"]).feed(events).trends()
    assert (trend.term, trend.related) == ("#final", [])


def test_deleted_posts_leave_nothing_in_the_baseline(new_rig):
    rig = new_rig()
    for hours in range(2, 24):
        start, tag = NOON - hours * 60 * MINUTE, f"#tag{hours}"
        old = chatter(f"old{hours}", 3, start, start + 30 * MINUTE, tag)
        deletes = [PostDeleted(post_id=it.post_id, author_id=it.author_id, at=NOON) for it in old]
        rig.feed(old + deletes, batch=1)
        rig.feed(chatter(f"new{hours}", 30, NOON - 20 * MINUTE, NOON, tag))
    found = rig.trends(hashtags_only=True, limit=30)
    assert {it.term: it.head.expected_authors for it in found} == {
        f"#tag{hours}": 0 for hours in range(2, 24)
    }


def test_dozens_of_rings_of_long_text_do_not_crowd_out_a_word(new_rig):
    start, events = NOON - 20 * MINUTE, background()
    for ring in range(40):
        pitch = " ".join(f"ring{ring}word{n}" for n in range(30))
        events += [post(f"r{ring}-{n}", f"regular{n}", start + n, pitch) for n in range(40)]
    honest = [f"regular{n}" for n in range(200, 215)]
    events += chatter("honest", 15, start, NOON, "eclipse", authors=honest)
    assert new_rig().feed(events).authors(limit=1) == {"eclipse": 15}


@pytest.mark.parametrize(("window", "length"), [("5m", 5 * MINUTE), ("1h", HOUR)])
def test_fading_term_is_not_new_once_five_minute_buckets_are_gone(new_rig, window, length):
    start = NOON + 40 * MINUTE
    events = chatter("peak", 800, NOON, start, "#fading")
    events += chatter("tail", 30, start, start + length, "#fading")
    events += chatter("news", 20, start, start + length, "#quake")
    events.append(post("later", "ada", NOON + DAY, "hello"))
    recent, old = (
        new_rig(five_minute_buckets=kept).feed(events).trends(start + length, window)
        for kept in (288, 1)
    )
    assert [trend.term for trend in old] == [trend.term for trend in recent] == ["#quake"]


@pytest.mark.parametrize("form", ["RT @ada: {}", "Wow RT @ada {}", "MT @ada: {}", "“@ada: {}” no"])
def test_copies_that_credit_their_source_are_reposts(new_rig, form):
    text = form.format("bridge closed after crane collapse downtown #bridge")
    events = [post(f"c{n}", f"regular{n}", NOON - MINUTE, text) for n in range(40)]
    [bridge], suspects = new_rig().feed(background() + events).ranking(limit=1)
    assert (bridge.term, bridge.head.pasted, suspects) == ("#bridge", 0, [])
