"""What an answer says of itself: the span that it counted, its estimates, and why it is empty."""

import pytest

from tests.serving.trends.boards import AT, HOUR, PROJECTIONS, TAKEDOWN, burst, likes
from tests.support.api import delete, problem
from tests.support.deployment import edge, post


def minute(time):
    return time[11:19].removesuffix(":00")


@pytest.fixture(scope="module")
def api(shared):
    """Each hour from 10:00 has its own case."""
    shared.apply(
        [
            *burst("a", 5, "#early", 60),
            *burst("b", 4, "#early", 8 * 60, lang="de"),
            *likes("b0", 50, 8 * 60 + 5),
            *(post(f"s{n}", f"solo{n % 2}", HOUR + n, "#mine") for n in range(9)),
            *(post(f"t{n}", f"t{n}", 2 * HOUR, f"#own{n}", lang="fr") for n in range(5)),
            *burst("few", 48, "#few", 4 * HOUR),
            *burst("many", 49, "#many", 4 * HOUR),
        ]
    )
    return shared


@pytest.mark.parametrize(
    ("window", "at", "start", "end", "authors"),
    [
        ("1h", "10:06", "09:10", "10:10", 9),
        ("1h", "10:05", "09:05", "10:05", 5),
        ("24h", "10:06", "10:10", "10:10", 9),
        ("5m", "10:06", "10:01:15", "10:06:15", 0),
        ("5m", "10:08", "10:03:20", "10:08:20", 4),
    ],
)
def test_every_answer_gives_the_span_that_it_counted(api, window, at, start, end, authors):
    scope = {"window": window, "at": f"2026-01-05T{at}Z"}
    term = api.get("/v1/trends/%23early", **scope)
    boards = [api.get("/v1/trends", kind=kind, **scope) for kind in ("all", "link", "post")]
    assert {(minute(each["start"]), minute(each["end"])) for each in (term, *boards)} == {
        (start, end)
    }
    assert (term["authors"], term["series"][-1]["end"]) == (authors, term["end"])


def test_a_span_stays_within_the_years_that_can_be_written(api):
    first = api.get("/v1/trends", at="0001-01-01T00:00:00Z")
    assert (first["start"][:16], first["why_empty"]) == ("0001-01-01T00:00", "no_posts")
    assert api.get("/v1/trends", at="9999-12-31T23:59:59Z")["end"].startswith("9999-12-31T23:59")


@pytest.mark.parametrize(
    ("at", "parameters", "why"),
    [
        ("11:00", {}, None),
        ("12:00", {}, "too_few_authors"),
        ("13:00", {}, "nothing_unusual"),
        ("13:00", {"locale": "de"}, "no_posts"),
        ("13:05", {}, "no_posts"),  # Though a bucket that it touches has some.
        ("14:00", {"kind": "post"}, "nothing_unusual"),
    ],
)
def test_an_empty_board_says_why(api, at, parameters, why):
    found = api.get("/v1/trends", at=f"2026-01-05T{at}Z", **parameters)
    assert (found["why_empty"], bool(found["items"]), found["min_authors"]) == (why, not why, 3)


def test_the_reason_is_the_same_whether_a_trend_is_absent_blocked_or_denied(deploy):
    deployment = deploy(projections=PROJECTIONS)
    blocks = [edge("block.created", "ada", f"h{n}") for n in range(5)]
    deployment.apply([*burst("h", 5, "#hoax"), *blocks])
    assert deployment.get("/v1/trends", at=AT, viewer="ada")["why_empty"] == "nothing_unusual"
    deployment.http.put("/v1/admin/trends/denied/hoax").raise_for_status()
    assert deployment.get("/v1/trends", at=AT)["why_empty"] == "nothing_unusual"


def test_more_authors_than_a_read_checks_are_an_estimate(api):
    at = "2026-01-05T15:00Z"
    items = api.get("/v1/trends", at=at)["items"]
    assert {item["term"]: item["is_estimate"] for item in items} == {"#few": False, "#many": True}
    for item in items:
        assert (
            api.get(f"/v1/trends/%23{item['term'][1:]}", at=at)["is_estimate"]
            is item["is_estimate"]
        )
    [liked] = api.get("/v1/trends", at=AT, kind="post")["items"]
    assert (liked["authors"], liked["is_estimate"]) == (50, True)


def test_few_authors_are_an_estimate_if_their_sample_filled_or_their_bucket_did(deploy):
    deployment = deploy(projections=PROJECTIONS)
    # A sample has an entry for each author in each twelfth of the hour.
    often = [post(f"o{n}", f"o{n % 45}", n // 45 * 300, "#often") for n in range(45 * 12)]
    tags = (" ".join(f"#t{n}x{tag}" for tag in range(60)) for n in range(70))
    crowd = [post(f"c{n}", f"c{n}", HOUR, text) for n, text in enumerate(tags)]
    deployment.apply([*often, *crowd, *burst("r", 5, "#rare", HOUR), *burst("e", 5, "#rare")])

    def is_estimate(tag, at):
        found = deployment.get(f"/v1/trends/%23{tag}", at=at)
        assert found["authors"] <= 48
        return found["is_estimate"]

    assert is_estimate("often", AT) and not is_estimate("rare", AT)
    assert is_estimate("rare", "2026-01-05T12:00Z")


def test_a_takedown_does_not_turn_an_exact_count_into_an_estimate(deploy):
    deployment = deploy(projections=PROJECTIONS)
    deployment.apply(burst("q", 9, "#quake"))
    deployment.http.put("/v1/admin/withheld/posts/q0", json=TAKEDOWN).raise_for_status()
    [item] = deployment.get("/v1/trends", at=AT)["items"]
    assert (item["authors"], item["is_estimate"]) == (8, False)


def test_volume_reaches_old_minutes_and_names_the_languages_of_all_that_is_kept(deploy):
    kept = {"trends.five_minute_buckets": 1, "trends.hourly_buckets": 3}
    deployment = deploy(kept, projections=PROJECTIONS)

    def volume(**parameters):
        found = deployment.get("/v1/volume", **parameters)
        return {minute(start): uses for start, uses in found["five_minutes"]}, found["locales"]

    old = [*burst("d", 3, "a", 7 * 60, lang="de"), *burst("f", 1, "a", 20 * 60, lang="fr")]
    deployment.apply([*old, *burst("e", 2, "a", HOUR, lang="en")])
    assert volume() == ({"11:00": 2}, ["de", "en", "fr"])
    assert volume(since="2026-01-05T10:05Z")[0] == {"10:05": 3, "10:20": 1, "11:00": 2}
    assert volume(since="2026-01-05T10:06Z", locale="fr")[0] == {"10:20": 1}
    assert volume(since="2026-01-04T04:20Z")[0] == {"10:05": 3}
    assert "since" in problem(deployment.http.get("/v1/volume?since=noon"), 400)["detail"]

    private = post("p", "p", HOUR, "a", lang="es", audience="followers")
    deployment.apply([delete("f0", "f0", HOUR), private, *burst("j", 4, "a", HOUR, lang="ja")])
    assert volume()[1] == ["ja", "de", "en"]
    deployment.apply([post(f"n{hours}", "n", hours * HOUR, "a") for hours in (2, 3)])
    assert volume()[1] == ["ja", "en"]
    assert deployment.get("/v1/trends", at=AT)["why_empty"] == "no_history"
