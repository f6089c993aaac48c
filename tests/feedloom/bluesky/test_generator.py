"""The feed generator's routes, as Bluesky and strangers call them."""

import pytest

from connectors.log import read_through
from connectors.quotas import LocalAllowances
from feedloom.api.app import create_app
from feedloom.api.bluesky.languages import accepted_languages
from feedloom.configuration import load_settings
from schemas.errors import FeedloomError
from schemas.events import Feedback
from tests.connectors.bluesky.captures import ADA, BO, CY, create, delete, uri
from tests.feedloom.bluesky.rig import KEY, PUBLISHER, feed_uri, refusal
from tests.support.atproto import HOSTNAME, INTERACTIONS, SERVICE, SKELETON, Account, plc
from tests.support.deployment import edge, event, follow, ndjson, post, repost

DESCRIBE = "/xrpc/app.bsky.feed.describeFeedGenerator"
DEFS = "app.bsky.feed.defs#"


def skeet(key, second, text, author=ADA, **fields):
    return post(uri(author, key), author, second, text, **fields)


def interact(site, headers, *interactions, **fields):
    listed = [{"event": DEFS + name, "item": item} for name, item in interactions]
    body = {"interactions": listed} | fields
    return site.stranger("POST", f"/xrpc/{INTERACTIONS}", headers, json=body)


def feedback(site):
    log, codec = site.backend.log, site.backend.codec
    events = (codec.decode(value) for got in read_through(log, log.head()) for value in got.values)
    return sorted((e.actor_id, e.kind, e.post_id) for e in events if isinstance(e, Feedback))


def test_it_is_off_unless_set_up_and_never_on_without_a_key(deploy, site):
    plain = deploy(projections=())
    for path in ("/.well-known/did.json", DESCRIBE, f"/xrpc/{SKELETON}"):
        assert plain.http.get(path).status_code == 404
    with pytest.raises(FeedloomError, match="FEEDLOOM_AUTH__API_KEY"):
        create_app(site.server, plain.settings.auth)


@pytest.mark.parametrize(
    ("hostname", "publisher", "cause"),
    [
        (f"https://{HOSTNAME}", PUBLISHER, "with no https://"),
        (HOSTNAME, "you.bsky.social", "not its handle"),
        (HOSTNAME, None, "set both"),
    ],
)
def test_a_wrong_setting_is_explained(hostname, publisher, cause):
    with pytest.raises(FeedloomError, match=cause):
        load_settings({"bluesky.hostname": hostname, "bluesky.publisher": publisher})


def test_only_the_generator_is_open_and_its_tokens_open_nothing_else(site):
    document = site.stranger("GET", "/.well-known/did.json").json()
    assert document["id"] == SERVICE
    assert document["service"] == [
        {"id": "#bsky_fg", "type": "BskyFeedGenerator", "serviceEndpoint": f"https://{HOSTNAME}"}
    ]
    reader = site.directory.add("nosy")
    for headers in (None, reader.headers()):
        for path in ("/v1/feeds", "/v1/status", "/metrics", f"/v1/users/{reader.did}/home"):
            assert site.stranger("GET", path, headers).status_code == 401
        for path in ("/xrpc/..%2Fv1%2Ffeeds", "/xrpc/%2E%2E/v1/feeds", "/xrpc/app.bsky.x.y"):
            assert refusal(site.stranger("GET", path, headers)) == (501, "MethodNotImplemented")


def test_only_the_publishers_public_feeds_are_known_even_to_their_owner(site):
    owner = site.directory.add("owner")
    site.save("open", "nothing")
    site.save("no%20record%20key", "nothing")
    site.save("own", "nothing", public=False, owner_id=owner.did)
    site.save("keys", "nothing", public=False)
    described = site.stranger("GET", DESCRIBE).json()
    listed = {feed["uri"].removeprefix(feed_uri("")) for feed in described["feeds"]}
    assert described["did"] == SERVICE
    assert listed & {"open", "no record key", "own", "keys"} == {"open"}
    assert site.ask("open", added_later="1").json() == {"feed": []}
    others = feed_uri("open", ADA), uri(PUBLISHER, "open"), "at://"
    for headers in (None, owner.headers()):
        answers = [site.ask(feed_id, headers) for feed_id in ("own", "keys", "missing")]
        answers += [site.ask("open", headers, feed=other) for other in others]
        assert set(map(refusal, answers)) == {(400, "UnknownFeed")}
        assert len({answer.text for answer in answers}) == 1
    site.command("PUT", "feeds/open", {"include": [{"query": "nothing"}]})
    assert refusal(site.ask("open")) == (400, "UnknownFeed")  # From its acknowledgement on.


def test_errors_have_the_protocols_shape(site):
    site.save("any", "nothing")
    for wrong in (
        {"limit": 0},
        {"limit": 101},
        {"feed": "any"},
        {"cursor": "x"},
        {"cursor": "a:b"},
    ):
        assert refusal(site.ask("any", **wrong)) == (400, "InvalidRequest"), wrong
    for method in ("GET", "POST"):
        assert refusal(site.stranger(method, f"/xrpc/{SKELETON}")) == (400, "InvalidRequest")
    reader = site.directory.add("late")
    for headers, name in (
        (reader.headers(exp=1), "JwtExpired"),
        (reader.headers(INTERACTIONS), "BadJwtLexiconMethod"),
        (Account(reader.did).headers(), "BadJwtSignature"),
        ({"Authorization": f"Bearer {KEY}"}, "BadJwt"),
        ({"Authorization": "Basic YTpi"}, "AuthenticationRequired"),
    ):
        assert refusal(site.ask("any", headers)) == (401, name)
    site.directory.answers[plc("unlucky")] = 500, {}
    assert refusal(site.ask("any", Account(plc("unlucky")).headers())) == (
        503,
        "NotEnoughResources",
    )


def test_a_stranger_is_not_told_the_cause_of_an_outage(site, monkeypatch):
    def fail(*_, **__):
        raise FeedloomError("kafka-3.internal does not answer")

    monkeypatch.setattr(site.service, "read", fail)
    assert refusal(answer := site.ask("any")) == (503, "NotEnoughResources")
    assert "kafka" not in answer.text


@pytest.mark.parametrize("order", ["latest", "top", "for_you"])
def test_every_order_pages_to_its_end_with_only_what_bluesky_and_the_reader_can_take(site, order):
    tag, reader = f"#{order}", site.directory.add(order, "ES256")
    keys = [f"{order}{n}" for n in range(5)]
    odd_ids = [f"local-{order}", uri(ADA, f"{order}!"), uri(ADA, order, "like")]
    site.apply(
        [
            *(skeet(key, n, tag, plc(key)) for n, key in enumerate(keys)),
            *(post(post_id, ADA, 9, tag) for post_id in odd_ids),
            skeet(f"{order}-private", 9, tag, audience="followers"),
            edge("block.created", plc(keys[2]), reader.did),
        ]
    )
    site.save(order, tag, order=order, pinned=[odd_ids[0], uri(plc(keys[0]), keys[0])])
    for headers, wanted in ((None, keys), (reader.headers(), keys[:2] + keys[3:])):
        for limit in (1, 2, 100):
            got = site.keys(order, headers, limit=limit)
            assert (got[0], sorted(got)) == (keys[0], wanted)
    pinned, other = site.pages(order)[0][:2]
    assert (pinned["reason"], other.keys()) == ({"$type": DEFS + "skeletonReasonPin"}, {"post"})


def test_a_long_run_of_posts_that_are_left_out_does_not_end_the_feed(site, configure):
    local = [post(f"run{n}", ADA, n, "#run") for n in (*range(1, 60), *range(61, 66))]
    site.apply([skeet("first", 0, "#run"), skeet("last", 60, "#run"), *local])
    site.save("run", "#run")
    assert site.keys("run", limit=1) == ["last", "first"]
    configure("reads", max_candidates=4)
    last, *between, first = (page for page in site.pages("run", limit=1) if page)
    assert (last, first) == ([{"post": uri(ADA, "last")}], [{"post": uri(ADA, "first")}])
    assert {item["post"] for page in between for item in page} == {uri(ADA, "last")}
    cursor = site.ask("run", limit=1).json()["cursor"]
    site.apply([event("post.deleted", 99, post_id=uri(ADA, "last"), author_id=ADA)])
    assert site.pages("run", limit=1, cursor=cursor)[0] == [{"post": uri(SERVICE, "more")}]


def test_one_who_is_scrolling_when_the_feed_changes_goes_on_from_its_top(site):
    site.apply([skeet(f"old{n}", n, "#old") for n in range(2)] + [skeet("new", 5, "#new")])
    site.save("changing", "#old")
    cursor = site.ask("changing", limit=1).json()["cursor"]
    site.save("changing", "#new")
    assert site.keys("changing", cursor=cursor) == ["new"]


def test_a_repost_has_its_records_uri_where_that_is_known(site, cli, tmp_path):
    site.apply([skeet(key, 0, "hello", CY) for key in "ab"] + [repost(BO, uri(CY, "b"), 9)])
    site.apply([event("list.updated", actor_id=ADA, list_id="bo", public=True)])
    site.apply([event("list.member_added", actor_id=ADA, list_id="bo", target_id=BO)])
    site.save("reposts", {"list": "bo", "owner": ADA})
    assert site.pages("reposts") == [[{"post": uri(CY, "b")}]]
    subject = {"uri": uri(CY, "a")}
    messages = [
        create(BO, "repost", "undone", 1, subject=subject),
        delete(BO, "repost", "undone", 2),
    ]
    messages.append(create(BO, "repost", "again", 3, subject=subject))
    (capture := tmp_path / "capture.jsonl").write_bytes(ndjson(messages))
    cli.run("ingest", capture, "--data", site.settings.data)
    site.catch_up()
    reason = {"$type": DEFS + "skeletonReasonRepost", "repost": uri(BO, "again", "repost")}
    assert site.pages("reposts") == [
        [{"post": uri(CY, "b")}, {"post": uri(CY, "a"), "reason": reason}]
    ]


def test_a_reader_gets_their_languages_unless_that_defeats_the_feed(site):
    languages = {"en": ["en-US"], "both": ["ja", "de"], "ja": ["ja"], "cy": ["cy"]}
    tagged = enumerate(languages.items())
    site.apply([skeet(key, -n, "#tongues", lang=ls[0], langs=ls) for n, (key, ls) in tagged])
    site.save("tongues", "#tongues")

    def read(feed_id, accepted):
        return site.keys(feed_id, {"Accept-Language": accepted}, limit=1)

    assert read("tongues", "en-GB,de") == ["en", "both"]
    assert read("tongues", "") == read("tongues", "fi") == list(languages)
    cursor = site.ask("tongues", {"Accept-Language": "ja"}, limit=1).json()["cursor"]
    assert site.keys("tongues", {"Accept-Language": "cy"}, cursor=cursor) == ["ja"]

    site.apply([skeet("picture", -9, "#tongues")])
    site.save("chosen", "#tongues", where="lang:cy OR lang:en")
    site.save("excluded", "#tongues", where="-lang:cy", pinned=[uri(ADA, "ja")])
    assert read("chosen", "en") == ["en", "cy"]
    assert read("excluded", "en") == ["ja", "en", "picture"]


def test_the_header_is_read_as_apps_and_browsers_send_it():
    assert accepted_languages("pt-BR, EN;q=0.8, de;q=0, zh-Hant-TW,,;q=,x-é") == {"pt", "en", "zh"}
    assert accepted_languages("en, *;q=0.5") == accepted_languages("*") == set()


def test_interactions_become_the_tokens_own_feedback_and_shape_its_for_you(site):
    fan, critic = site.directory.add("fan"), site.directory.add("critic", "ES256")
    one, two, three = (uri(author, "mine") for author in (ADA, BO, CY))
    site.apply([skeet("mine", 0, "#mine", author) for author in (ADA, BO, CY)])
    site.save("mine", "#mine", order="for_you")
    site.save("secret", "#mine", public=False)
    token, less = critic.headers(INTERACTIONS), ("requestLess", one)

    assert refusal(interact(site, None, less)) == (401, "AuthenticationRequired")
    assert refusal(interact(site, critic.headers(), less)) == (401, "BadJwtLexiconMethod")
    assert refusal(interact(site, token, less, feed=feed_uri("secret"))) == (400, "UnknownFeed")
    assert refusal(interact(site, token, *[less] * 1_001)) == (400, "InvalidRequest")
    assert refusal(interact(site, token, interactions=7)) == (400, "InvalidRequest")
    assert interact(site, token, interactions=[{}]).json() == {}
    assert feedback(site) == []

    ignored = ("requestLess", "local"), ("invented", three), ("requestLess", uri(ADA, "a" * 512))
    sent = ("requestMore", one), less, ("interactionSeen", two), ("clickthroughItem", two), *ignored
    assert interact(site, token, *sent, feed=feed_uri("mine"), actor_id=fan.did).json() == {}
    assert feedback(site) == [(critic.did, "less", one), (critic.did, "seen", two)]
    site.catch_up()

    def posts_of(reader):
        return [item["post"] for page in site.pages("mine", reader.headers()) for item in page]

    assert sorted(posts_of(fan)) == [one, two, three]
    assert posts_of(critic)[0] == three and one not in posts_of(critic)


def test_an_author_who_asks_for_it_is_shown_only_to_a_reader_with_a_token(site):
    shy, reader = plc("shy"), site.directory.add("signed in")
    hiding = event("account.updated", account_id=shy, labels=["!no-unauthenticated"])
    site.apply([hiding, skeet("pinned", 0, "#shy", shy), skeet("plain", 1, "#shy", shy)])
    site.save("shy", "#shy", pinned=[uri(shy, "pinned")])
    assert (site.keys("shy"), site.keys("shy", reader.headers())) == ([], ["pinned", "plain"])


def test_home_is_that_of_the_tokens_account(site):
    reader = site.directory.add("follower")
    site.apply([skeet("followed", 0, "hi", plc("star")), follow(reader.did, plc("star"))])
    site.save("home", {"home": True})
    assert (site.keys("home", reader.headers()), site.keys("home")) == (["followed"], [])


def test_callers_with_no_token_share_a_quota_that_readers_do_not(site, configure, monkeypatch):
    site.save("any", "nothing")
    greedy, other = site.directory.add("greedy"), site.directory.add("other")
    configure("quotas", anonymous_per_minute=1, user_per_minute=1)
    # Full buckets, whatever the other tests have spent.
    monkeypatch.setattr(site.backend.allowances, "take", LocalAllowances().take)
    assert site.ask("any").status_code == 200
    assert refusal(site.ask("any")) == refusal(site.stranger("GET", DESCRIBE))
    assert refusal(site.ask("any")) == (429, "RateLimitExceeded")
    assert site.ask("any", greedy.headers()).status_code == 200
    assert refusal(interact(site, greedy.headers(INTERACTIONS))) == (429, "RateLimitExceeded")
    assert site.ask("any", other.headers()).status_code == 200
