"""Which terms are one story, what it is called, and which words are no news."""

import numpy as np
import pytest
from wordfreq import word_frequency

from flows.trends.proper_names import is_written_as_name
from flows.trends.scoring import expected_uses
from flows.trends.terms import term_spelled
from flows.trends.usage import Usage
from tests.flows.trends.rig import MINUTE, NOON, background, chatter, planted

START = NOON - 30 * MINUTE


def _said(*sayings, **fields):
    """Each count and saying has regulars of its own."""
    events = []
    for count, saying in sayings:
        authors = [f"regular{len(events) + n}" for n in range(count)]
        events += chatter(saying, count, START, NOON, saying, authors=authors, **fields)
    return events


def _names(rig):
    return [trend.term for trend in planted(rig.trends())]


@pytest.mark.parametrize(
    ("lang", "usual", "rare"),
    [(None, "people", "eclipse"), ("sv", "människor", "jordskalv"), ("ja", "時間", "噴火")],
)
def test_with_no_history_a_word_is_held_to_general_usage(new_rig, lang, usual, rare):
    events = _said((8, usual), (8, rare), (600, ""), lang=lang)
    rig = new_rig().feed(events)
    scored = {candidate.term: candidate for candidate in rig.board().candidates()}
    assert term_spelled(usual) not in scored
    assert scored[term_spelled(rare)].expected_authors < 1
    assert rare in _names(rig)


def test_general_usage_gives_way_to_a_long_history():
    uses, rates = np.array([1_000.0, 30]), np.array([0, 0.02])
    thin, long = (expected_uses(np.array([[posts, 0.0]]), uses, 0, rates)[1] for posts in (0, 1e6))
    assert thin == 20 and long < 0.2


@pytest.mark.parametrize(
    ("locale", "listed", "word"),
    [("en", "en", "proud"), ("de", "de", "Gespräch"), ("tl", "fil", "tao")],
)
def test_shares_are_those_that_the_library_gives(locale, listed, word):
    terms = np.array([term_spelled(word)], np.uint64)
    assert Usage((locale,)).shares(terms)[0] == pytest.approx(
        word_frequency(word, listed, "small"), 0.01
    )
    assert Usage(("xx",)).shares(terms)[0] == 0


def test_a_common_word_alone_needs_a_strong_burst(new_rig):
    rig = new_rig().feed(background() + _said((6, "glad"), (6, "eclipse"), (20, "fire")))
    assert _names(rig) == ["fire", "eclipse"]


@pytest.mark.parametrize(
    ("sayings", "name"),
    [
        ([(16, "politically correct"), (6, "correct")], "politically correct"),
        ([(14, "hostages flee"), (6, "they flee")], "hostages flee"),
        ([(20, "people are proud of Nathan Cirillo today")], "Nathan Cirillo"),
        ([(20, "people are proud of Trump")], "Trump"),
        ([(20, "#breaking #SydneySiege"), (5, "#breaking")], "#SydneySiege"),
        ([(15, "holed, terror suspects"), (14, "holed")], "terror suspects"),
        ([(4, "first round"), (12, "what a round")], "first round"),
    ],
)
def test_a_story_is_named_by_its_hashtag_name_or_most_telling_phrase(new_rig, sayings, name):
    assert _names(new_rig().feed(background() + _said(*sayings))) == [name]


@pytest.mark.parametrize(
    ("lang", "first", "second"),
    [
        ("en", "hostages", "hostage"),
        ("es", "terremotos", "terremoto"),
        ("ru", "заложники", "заложников"),
        ("en", "#CharlieHebdo", "Charlie Hebdo"),
        ("en", "#SydneyHostages", "cafe hostage"),
    ],
)
def test_forms_of_one_name_are_one_story_with_no_post_in_common(new_rig, lang, first, second):
    events = background() + _said((20, first), (12, second), (15, "eclipse"), lang=lang)
    found = planted(new_rig().feed(events).trends())
    assert [trend.term for trend in found] == [first, "eclipse"]
    assert second in found[0].related


def test_a_story_takes_in_one_that_overlaps_any_of_its_terms(new_rig):
    events = _said((20, "tornado"), (10, "tornado, Moore"), (9, "Moore, rubble"))
    [story] = planted(new_rig().feed(background() + events).trends())
    assert {"tornado", "Moore", "rubble"} <= {story.term, *story.related}


def test_a_story_joins_one_whose_rare_word_is_in_most_of_its_posts(new_rig):
    events = _said((20, "#SydneyGunman"), (12, "gunman, Lindt"), (9, "eclipse"))
    events += chatter("usual", 60, START - 90 * MINUTE, START - 30 * MINUTE, "gunman")
    assert _names(new_rig().feed(background() + events)) == ["#SydneyGunman", "eclipse"]


def test_a_common_word_in_two_names_does_not_join_their_stories(new_rig):
    events = _said((12, "ask for Chris Wallace"), (9, "a vote for Chris Christie"))
    events += chatter("usual", 300, START - 90 * MINUTE, START - 30 * MINUTE, "Chris")
    assert _names(new_rig().feed(background() + events)) == ["Chris Wallace", "Chris Christie"]


@pytest.mark.parametrize(
    ("spelling", "text", "expected"),
    [
        ("Paris", "shots heard in Paris today", True),
        ("Tony Abbott", "Tony Abbott will speak", True),
        ("Police", "Police arrive. Police leave", False),
        ("Police", "RT @ada: Police arrive", False),
        ("Arrive", "Armed Police Arrive Downtown", False),
        ("HOT", "this is HOT", False),
    ],
)
def test_a_capital_marks_a_name_only_inside_an_ordinary_sentence(spelling, text, expected):
    assert is_written_as_name(spelling, text) == expected


@pytest.mark.parametrize(("third", "names"), [("Jordan", ["Jordan"]), ("a jordan", [])])
def test_one_stray_capital_makes_no_name(new_rig, third, names):
    events = _said((1, "we met Jordan"), (1, "Jordan is here"), (1, third), (40, ""))
    assert _names(new_rig().feed(events)) == names
