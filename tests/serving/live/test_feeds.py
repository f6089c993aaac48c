"""A feed's stream has what its timeline gains, by any of its entries."""

from feedloom.publishing.relay import drain
from flows.search.language.matching import Matcher
from serving.access.quotas import READ_COSTS
from serving.live import hub
from serving.service import Service
from tests.support.api import delete, edit, update
from tests.support.deployment import TIMELINES, event, follow, post, repost
from tests.support.metrics import scrape
from tests.support.processes import wait_until

PROJECTIONS = ("counters", *TIMELINES, "search")
STREAM, PAGE = "/v1/feeds/cats/stream", "/v1/feeds/cats/timeline"
CATS = {"owner_id": "own", "public": True, "include": [{"query": "#cats"}]}


def member(verb, target_id, second):
    return event(f"list.member_{verb}", second, actor_id="own", list_id="vets", target_id=target_id)


def test_each_entry_wakes_it_and_the_viewer_decides(serve):
    api, live = serve(projections=PROJECTIONS)
    include = [{"query": "#cats"}, {"accounts": ["ann"]}, {"list": "vets"}, {"home": True}]
    api.command("PUT", "feeds/cats", CATS | {"include": include, "where": "-dogs"})
    api.command("PUT", "users/own/lists/vets", {"public": True})
    api.apply([follow("bo", "ada"), member("added", "vet", 0), post("far", "far")])
    of_bo, of_nobody = live.listen(STREAM, viewer="bo"), live.listen(STREAM)
    api.apply(
        [
            post("tag", "cy", 1, "#cats"),
            post("both", "cy", 2, "#cats and dogs"),
            post("account", "ann", 3),
            repost("vet", "far", 4),
            post("home", "ada", 5),
            post("other", "cy", 6),
        ]
    )
    for stream, viewer, count in ((of_bo, "bo", 4), (of_nobody, None, 3)):
        sent = [next(stream).data for _ in range(count)]
        assert sent[::-1] == api.get(PAGE, viewer=viewer)["items"]
    for events, told in (
        ([edit("other", "cy", 7, text="#cats")], ("item", "other")),
        ([edit("tag", "cy", 8, text="no tag")], ("remove", "tag")),
        ([member("removed", "vet", 9)], ("remove", "far")),
        ([member("added", "vet", 10)], ("item", "far")),
    ):
        api.apply(events)
        assert of_bo.take(1) == of_nobody.take(1) == [told]
    api.apply([update("ann", 11, labels=["!no-unauthenticated"])])
    assert of_nobody.take(1) == [("remove", "account")]
    api.apply([event("list_block.created", 12, actor_id="bo", owner_id="own", list_id="vets")])
    assert of_bo.take(1) == [("remove", "far")]
    api.apply([member("added", "cy", 13)])
    assert of_bo.take(1) == [("remove", "other")]


def test_it_follows_likes_and_changes_of_its_feed(serve):
    api, live = serve(projections=PROJECTIONS)
    live.listen(STREAM, status=404)
    api.command("PUT", "feeds/cats", CATS | {"min_likes": 1})
    api.catch_up()
    cursor = api.get(PAGE, viewer="bo")["newer_cursor"]
    api.apply([post("1", "ada", 1, "#cats"), post("2", "ada", 2, "#cats")])
    stream = live.listen(STREAM, viewer="bo", cursor=cursor)
    api.stop("counters")
    api.apply([event("like.created", 3, actor_id="cy", post_id="2")])
    api.start("counters")
    judged = scrape(api)["stream_reads_total", "judge", "feed_stream"]
    wait_until(lambda: scrape(api)["stream_reads_total", "judge", "feed_stream"] > judged + 1)
    api.catch_up()
    assert stream.take(1) == [("item", "2")]

    old_id = stream.last_id
    api.command("PUT", "feeds/cats", CATS)
    api.catch_up()
    while (told := stream.take(1)) != [("gap", None)]:
        assert told == [("item", "1")]
    for start in (cursor, old_id):
        assert live.listen(STREAM, viewer="bo", cursor=start).take(1) == [("gap", None)]

    api.command("PUT", "feeds/cats", CATS | {"public": False})
    drain(api.backend)
    assert {(sent.name, sent.data["post_id"]) for sent in stream} >= {("remove", "2")}


def test_it_takes_back_its_pages_posts_though_the_feed_is_too_sparse_to_scan(serve):
    api, live = serve({"reads.max_candidates": 20}, projections=PROJECTIONS)
    document = CATS | {"include": [{"accounts": ["ada"]}], "where": "#cats", "pinned": ["pin"]}
    api.command("PUT", "feeds/cats", document)
    api.apply([post("pin", "cy"), *(post(f"p{n}", "ada", -3_600 * n) for n in range(1, 1_600))])
    api.apply([post("cat", "ada", -5_000, "#cats")])
    cursor = api.get(PAGE)["newer_cursor"]
    api.apply([post("new", "ada", 1, "#cats")])
    stream = live.listen(STREAM, cursor=cursor)
    assert stream.take(1) == [("item", "new")]
    api.apply([delete("pin", "cy", 2), delete("cat", "ada", 2)])
    assert sorted(stream.take(2)) == [("remove", "cat"), ("remove", "pin")]


def test_a_post_is_tried_only_on_the_queries_that_it_could_match(serve, monkeypatch):
    api, live = serve(projections=PROJECTIONS)
    texts = {
        "#CatsOfLeeds": "#catsofleeds!",
        '"black CAFÉ" -is:reply': "A black café.",
        "from:ada OR nothing": "anything",
        "kitt*": "kittens",
        "東京": "東京都",
        "dog OR has:link": "https://a.example",
    }
    tried, matches = set(), Matcher.matches
    monkeypatch.setattr(Matcher, "matches", lambda *a: tried.add(repr(a[0]._query)) or matches(*a))
    streams = []
    for number, query in enumerate([*texts, *(f"#idle{n} OR idle{n}" for n in range(8))]):
        api.apply([saved(str(number), query)])
        streams.append(live.listen(f"/v1/feeds/{number}/stream"))
    for number, text in enumerate(texts.values()):
        api.apply([post(str(number), "ada" if text == "anything" else "bo", 1, text)])
        assert streams[number].take(1) == [("item", str(number))]
    assert len(tried) == len(texts)


def saved(feed_id, query):
    document = {"include": [{"query": query}]}
    return event("feed.updated", actor_id="own", feed_id=feed_id, document=document, public=True)


def test_a_backlog_is_looked_up_a_part_at_a_time(serve, monkeypatch):
    monkeypatch.setattr(hub, "_LOOKED_UP_EVENTS", 1)
    api, live = serve(projections=PROJECTIONS)
    api.apply([saved("cats", "#cats")])
    stream, waves, wake = live.listen(STREAM), [], hub.Hub._wake
    monkeypatch.setattr(hub.Hub, "_wake", lambda *a: waves.append(len(a[1].waves)) or wake(*a))
    follower = live.server._streams._hub._follower
    for number in range(3):
        api.send([post(str(number), "ada", number, "#cats")])
        wait_until(lambda: len(follower.waiting()) > number)  # noqa: B023
    api.catch_up()
    assert stream.take(3) == [("item", each) for each in "012"] and waves == [1, 1, 1]


def test_opening_the_stream_of_a_costly_feed_costs_what_its_page_does(serve, monkeypatch):
    api, live = serve(projections=PROJECTIONS)
    api.apply([saved("cats", "cat*")])
    extras = []
    monkeypatch.setattr(Service, "charge", lambda self, caller, cost, *_: extras.append(cost))
    api.get(PAGE)
    of_page = extras.copy()
    live.listen(STREAM)
    assert extras == 2 * of_page and READ_COSTS["costly"] - READ_COSTS["discovery"] in extras
