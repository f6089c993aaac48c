"""What a stream of home sends, and from where it goes on."""

from threading import Event

import pytest

from connectors.greenlets import in_thread
from connectors.log import covers
from schemas import times
from serving.live import log_follower
from serving.live.lane import Lane
from serving.paging.seen import LISTED_MARKS
from tests.support.api import delete, edit, update
from tests.support.deployment import START, edge, event, follow, post, repost
from tests.support.metrics import scrape
from tests.support.processes import wait_until

HOME = "/v1/users/bo/home"
STREAM = f"{HOME}/stream"


def posts(first, end, **fields):
    return [post(f"p{n}", "ada", n / 100, **fields) for n in range(first, end)]


def items(first, end):
    return [("item", f"p{n}") for n in range(first, end)]


def test_an_item_is_the_pages_own_and_only_new_ones_come(serve):
    api, live = serve()
    liked = event("like.created", actor_id="bo", post_id="far")
    api.apply([follow("bo", "ada"), post("old", "ada"), post("far", "cy"), liked])
    stream = live.listen(STREAM)
    assert stream.response.headers["content-type"].startswith("text/event-stream")
    quoting = post("quote", "ada", 1, "two\nlines", quote_of="old", media=["https://a.example/1"])
    api.apply([post("unfollowed", "cy", 1), quoting, repost("ada", "far", 2), post("own", "bo", 3)])
    sent = [next(stream).data for _ in range(3)]
    assert sent[::-1] == api.home("bo")[:3]
    assert sent[1]["viewer"]["liked"]
    api.apply([quoting, edit("quote", "ada", 4, text="new"), post("last", "ada", 5)])
    assert stream.take(1) == [("item", "last")]


def test_readers_who_are_judged_together_each_get_their_own_item(serve):
    api, live = serve()
    differences = {
        "plain": [],
        "other": [],
        "fan": [event("like.created", actor_id="fan", post_id="quoting")],
        "muter": [edge("mute.created", "muter", "cy")],
        "follower": [follow("follower", "cy")],
        "filterer": [event("filter.created", actor_id="filterer", phrase="secret")],
        "quiet": [follow("quiet", "ada", 1) | {"reposts": False}],
        "cy": [],
    }
    api.apply([follow(reader, "ada") for reader in differences])
    api.apply([each for events in differences.values() for each in events])
    api.apply([post("far", "dee"), post("said", "cy", 0, "a secret")])
    streams = {reader: live.listen(f"/v1/users/{reader}/home/stream") for reader in differences}
    for events in (
        [post("quoting", "ada", 1, quote_of="said")],
        [post("reply", "ada", 2, reply_to="said"), repost("ada", "far", 3), post("1", "ada", 4)],
        [post("picture", "ada", 5, media=[f"{'a' * 32}.{'b' * 16}-9x9"])],
    ):
        had = {reader: len(api.home(reader)) for reader in streams}
        api.apply(events)
        for reader, stream in streams.items():
            page = api.get(f"{live.server.url}/v1/users/{reader}/home")  # Images name that host.
            new = page["items"][: len(page["items"]) - had[reader]]
            assert [next(stream).data for _ in new] == new[::-1], reader


def test_nothing_falls_between_a_page_and_its_stream(serve):
    api, live = serve()
    api.apply([follow("bo", "ada"), *posts(10, 20)])
    page = api.get(HOME, limit=3)
    api.apply([post("late", "ada", 0), *posts(20, 22)])
    assert live.listen(STREAM, cursor=page["newer_cursor"]).take(3) == [
        ("item", "late"),
        *items(20, 22),
    ]
    refused = live.listen(STREAM, cursor=page["next_cursor"], status=400)
    assert "newer_cursor" in refused.start["detail"]
    last_id = live.listen(STREAM).last_id
    live.listen("/v1/users/ada/home/stream", last_id, status=400)
    live.listen(STREAM, last_id[:-2], status=400)


def test_every_id_of_a_burst_resumes_after_a_restart_with_no_skip_and_no_repeat(serve):
    api, live = serve()
    api.apply([follow("bo", "ada")])
    stream, count = live.listen(STREAM), LISTED_MARKS + 30
    first_id = stream.last_id
    api.apply(posts(0, count))
    ids = [first_id, *(next(stream).id for _ in range(count))]
    assert max(map(len, ids)) < 1_000
    live.close()
    api.restart()
    live.start()
    api.apply(posts(count, count + 1))
    for had in (0, 1, LISTED_MARKS, LISTED_MARKS + 9, count):
        assert live.listen(STREAM, ids[had]).take(count + 1 - had) == items(had, count + 1)

    # It lands among the marks that are folded, so those posts come again rather than none.
    api.apply([post("late", "ada", 0.015)])
    again = live.listen(STREAM, ids[count]).take(32)
    assert again == [*items(0, 2), ("item", "late"), *items(2, 30), *items(count, count + 1)]


def test_a_late_post_comes_if_it_is_among_the_latest_that_the_client_has(serve):
    api, live = serve()
    now = (times.now() - START) / times.SECOND
    api.apply([follow("bo", "ada"), *(post(f"h{n}", "ada", now - 3_600 * n) for n in (1, 2, 4))])
    stream = live.listen(STREAM, cursor=api.get(HOME, limit=2)["newer_cursor"])
    api.apply([post("new", "ada", now)])
    assert stream.take(1) == [("item", "new")]
    # The second is past the page's end, where its `next_cursor` goes on.
    api.apply([post("late", "ada", now - 5_000), post("h3", "ada", now - 3_600 * 3)])
    assert live.listen(STREAM, stream.last_id).take(1) == stream.take(1) == [("item", "late")]

    api.apply([post(f"m{n}", "ada", now - 1_000 + n) for n in range(2 * LISTED_MARKS)])
    stream.take(2 * LISTED_MARKS)
    api.apply([post("newer", "ada", now + 1)])
    assert stream.take(1) == [("item", "newer")] and len(stream.last_id) < 1_000
    api.apply([post("history", "ada", now - 900), post("later", "ada", now - 800)])
    assert live.listen(STREAM, stream.last_id).take(1) == stream.take(1) == [("item", "later")]


def hourly(*authors):
    """Too far apart for a refresh to remember any but the first, which is the newest."""
    return [post(f"p{n}", author_id, -3_600 * n) for n, author_id in enumerate(authors)]


def test_it_takes_back_the_posts_of_its_page_and_of_earlier_connections(serve):
    api, live = serve()
    api.apply([follow("bo", other) for other in ("ada", "cy", "dee")])
    api.apply([edge("mute.created", "bo", "dee"), *hourly("ada", "dee", "cy", "ada", "ada", "ada")])
    stream = live.listen(STREAM, cursor=api.get(HOME, limit=4)["newer_cursor"])
    from_now = live.listen(STREAM)
    # The page has neither of the first two.
    api.apply([delete("p1", "dee", 1), delete("p5", "ada", 1), delete("p3", "ada", 1)])
    assert stream.take(1) == [("remove", "p3")]
    api.send([edge("block.created", "cy", "bo", 2)])
    assert stream.take(1) == [("remove", "p2")]
    api.apply([post("new", "ada", 3)])
    assert stream.take(1) == from_now.take(1) == [("item", "new")]

    again = live.listen(STREAM, stream.last_id)
    api.apply([delete("p0", "ada", 4), delete("p4", "ada", 4), delete("new", "ada", 4)])
    assert sorted(again.take(3)) == [("remove", each) for each in ("new", "p0", "p4")]
    assert from_now.take(1) == [("remove", "new")]


def test_what_went_before_the_stream_began_is_a_gap_that_skips_nothing(serve):
    api, live = serve()
    api.apply([follow("bo", "ada"), *hourly("ada", "ada", "ada")])
    cursor = api.get(HOME)["newer_cursor"]
    api.apply([delete("p1", "ada", 1), post("missed", "ada", 2)])
    stream = live.listen(STREAM, cursor=cursor)
    assert stream.take(2) == [("gap", None), ("item", "missed")]
    again = live.listen(STREAM, stream.last_id)
    api.apply([delete("p2", "ada", 3)])
    assert again.take(1) == stream.take(1) == [("remove", "p2")]


def test_a_post_that_an_index_has_yet_to_apply_is_not_taken_for_gone(serve):
    api, live = serve()
    api.apply([follow("bo", "ada"), *hourly("ada")])
    stream = live.listen(STREAM, cursor=api.get(HOME)["newer_cursor"])
    api.send([post("new", "ada", 1)])
    api.catch_up("posts", "graph", "counters")
    assert stream.take(1) == [("item", "new")]
    again = live.listen(STREAM, stream.last_id)
    api.catch_up()
    api.apply([post("next", "ada", 2)])
    assert again.take(1) == [("item", "next")]

    own = api.command("POST", "posts", {"author_id": "bo", "text": "mine"}, status=201)["post_id"]
    page = api.get(HOME)
    assert page["items"][0]["post_id"] == own
    again = live.listen(STREAM, cursor=page["newer_cursor"])
    api.catch_up()
    api.apply([post("last", "ada", 3)])
    assert again.take(1) == [("item", "last")]
    api.command("DELETE", f"posts/{own}")
    api.catch_up()
    assert again.take(1) == [("remove", own)]


def test_hidden_posts_leave_no_trace_in_ids(serve):
    def ids_beside(hidden):
        api, live = serve({"cluster.secret": "the same for both worlds"})
        api.apply([follow("bo", "ada"), follow("bo", "cy"), edge("mute.created", "bo", "cy")])
        api.apply([post("first", "ada", 1), *hidden[:1]])
        stream = live.listen(STREAM)
        first = stream.last_id
        api.apply([*hidden[1:], post("a", "ada", 2), post("b", "ada", 4)])
        return first, next(stream), next(stream)

    assert ids_beside([post(f"h{n}", "cy", n) for n in range(500)]) == ids_beside([])


HIDING = {
    "delete": [delete("1", "cy", 5)],
    "block": [edge("block.created", "bo", "cy", 5)],
    "blocked": [edge("block.created", "cy", "bo", 5)],
    "mute": [edge("mute.created", "bo", "cy", 5)],
    "mute of the reposter": [edge("mute.created", "bo", "ada", 5)],
    "unfollow": [edge("follow.removed", "bo", "ada", 5)],
    "suspension": [update("cy", 5, status="suspended")],
    "suspension of the reposter": [update("ada", 5, status="suspended")],
    "protection": [update("cy", 5, protected=True)],
    "audience": [edit("1", "cy", 5, audience="followers")],
    "filter": [event("filter.created", 5, actor_id="bo", phrase="spoiler")],
}


def renamed(events, number):
    """With ids of their own, so that all cases can share a deployment."""
    names = {"ada", "bo", "cy", "1"}
    return [{k: f"{v}-{number}" if v in names else v for k, v in e.items()} for e in events]


def test_whatever_hides_a_post_removes_it_before_any_projection_knows(serve):
    api, live = serve()
    cases = range(len(HIDING) + 3)
    api.apply([each for n in cases for each in renamed([follow("bo", "ada")], n)])
    streams = [live.listen(f"/v1/users/bo-{n}/home/stream") for n in cases]
    reposted = [post("1", "cy", 1, "a spoiler"), repost("ada", "1", 2)]
    api.apply([each for n in cases for each in renamed(reposted, n)])
    assert [stream.take(1) for stream in streams] == [[("item", f"1-{n}")] for n in cases]

    api.send([each for n, events in enumerate(HIDING.values()) for each in renamed(events, n)])
    *_, taken_down, of_account, undone = cases
    api.command(
        "PUT", f"admin/withheld/posts/1-{taken_down}", {"countries": ["*"], "reason": "an order"}
    )
    api.command(
        "PUT",
        f"admin/withheld/accounts/cy-{of_account}",
        {"countries": ["*"], "reason": "an order"},
    )
    for n in cases[:-1]:
        assert next(streams[n])[::2] == ("remove", {"post_id": f"1-{n}"})
    api.apply(renamed([event("repost.removed", 5, actor_id="ada", post_id="1")], undone))
    assert streams[undone].take(1) == [("remove", f"1-{undone}")]

    api.command("DELETE", f"admin/withheld/posts/1-{taken_down}")
    assert streams[taken_down].take(1) == [("item", f"1-{taken_down}")]


def test_a_post_that_is_hidden_before_it_is_applied_is_never_sent(serve):
    api, live = serve()
    api.apply([follow("bo", "ada"), follow("bo", "cy")])
    stream = live.listen(STREAM)
    api.send([post("1", "ada", 1), post("2", "cy", 2), post("3", "ada", 3)])
    api.catch_up("graph", "counters")
    api.send([edge("block.created", "cy", "bo", 4), delete("1", "ada", 4)])
    api.catch_up("posts", "counters")
    assert stream.take(1) == [("item", "3")]


@pytest.mark.parametrize("hiding", [delete("1", "ada", 2), edge("follow.removed", "bo", "ada", 2)])
def test_what_is_hidden_while_it_is_being_judged_is_taken_back(serve, monkeypatch, hiding):
    api, live = serve({"home.mode": "pull"})
    api.apply([follow("bo", "ada")])
    stream, judged, may_deliver = live.listen(STREAM), Event(), Event()
    deliveries = Lane._deliveries

    def slowly(*arguments):
        found = deliveries(*arguments)
        judged.set()
        in_thread(may_deliver.wait)
        return found

    monkeypatch.setattr(Lane, "_deliveries", slowly)
    api.apply([post("1", "ada", 1)])
    judged.wait()
    api.apply([hiding])
    hub = live.server._streams._hub
    wait_until(lambda: covers(hub._reads.position, api.backend.log.head()))
    may_deliver.set()
    assert stream.take(2) == [("item", "1"), ("remove", "1")]


def test_a_client_that_missed_too_much_gets_a_gap_and_goes_on(serve):
    api, live = serve()
    api.apply([follow("bo", "ada")])
    away, slow = live.listen(STREAM), live.listen(STREAM, receive_bytes=2_048)
    away.close()
    # More than the system's buffers take, so the server has to stop.
    api.apply(posts(0, 400, data={"padding": "x" * 16_000}))
    assert slow.take(1) == items(0, 1)
    api.apply(posts(400, 1_000))
    before = []
    while (sent := next(slow)).name == "item":
        before.append(("item", sent.data["post_id"]))
    assert (sent.name, sent.data) == ("gap", {})
    assert before == items(1, len(before) + 1) and len(before) < 400

    back = live.listen(STREAM, away.last_id)
    assert "id" not in back.start and back.take(1) == [("gap", None)]
    api.apply(posts(1_000, 1_001))
    assert slow.take(1) == back.take(1) == items(1_000, 1_001)
    api.apply([delete("p990", "ada", 11)])  # Of the page that each has read at its gap.
    assert slow.take(1) == back.take(1) == [("remove", "p990")]


def test_an_idle_stream_costs_no_read_and_gets_heartbeats(serve):
    api, live = serve({"streams.heartbeat_seconds": 1})
    api.apply([follow("bo", "ada"), follow("cy", "dee")])
    idle, active = live.listen(STREAM), live.listen("/v1/users/cy/home/stream")
    api.apply([post("1", "dee"), event("like.created", actor_id="eve", post_id="1")])
    assert active.take(1) == [("item", "1")]
    assert idle.block() == {"": "heartbeat"}
    metrics = scrape(api)
    assert metrics["stream_reads_total", "scan", "home_stream"] == 2
    assert metrics["stream_reads_total", "judge", "home_stream"] == 1
    assert metrics["stream_events_total", "item", "home_stream"] == 1
    assert metrics["open_streams",] == 2


def test_streams_look_again_when_the_log_runs_away_from_them(serve, monkeypatch):
    monkeypatch.setattr(log_follower, "MAX_WAITING_EVENTS", 2)
    skips, skip = [], log_follower.LogFollower._skip_to_head
    monkeypatch.setattr(
        log_follower.LogFollower, "_skip_to_head", lambda self: skips.append(skip(self))
    )
    api, live = serve()
    api.apply([follow("bo", "ada")])
    stream = live.listen(STREAM)
    api.apply(posts(0, 1))
    assert stream.take(1) == items(0, 1)
    api.send([*posts(1, 4), delete("p0", "ada", 1)])
    wait_until(lambda: skips)
    api.catch_up()
    assert sorted(stream.take(4)) == [*items(1, 4), ("remove", "p0")]


def test_a_lossy_home_streams_its_own_sample(serve):
    api, live = serve({"home.reasonable_follows": 2})
    api.apply([follow("bo", other) for other in ("ada", "cy", "dee", "eve")])
    stream = live.listen(STREAM)
    api.apply([*posts(0, 30), post("own", "bo", 1)])
    expected = [("item", item["post_id"]) for item in reversed(api.home("bo"))]
    assert 1 < len(expected) < 30
    assert stream.take(len(expected)) == expected
