"""A stream of notifications follows each group as it changes."""

from tests.support.api import delete, edit, update
from tests.support.deployment import edge, event, follow, post

PAGE = "/v1/users/bo/notifications"
STREAM = f"{PAGE}/stream"
PROJECTIONS = ("counters", "posts", "graph", "notifications")


def like(actor_id, second, verb="created"):
    return event(f"like.{verb}", second, actor_id=actor_id, post_id="mine")


def summary(sent):
    actors = [actor["account_id"] for actor in sent.data.get("actors", ())]
    return sent.name, sent.data.get("kind"), actors


def test_a_group_comes_again_as_it_changes_and_is_removed_at_last(serve):
    api, live = serve(projections=PROJECTIONS)
    api.apply([post("mine", "bo"), follow("old", "bo")])
    stream = live.listen(STREAM)
    for events in (
        [like("ada", 1)],
        [like("cy", 2), like("bo", 3)],
        [edge("mute.created", "bo", "cy", 4)],
    ):
        api.apply(events)
        sent = next(stream)
        assert (sent.name, sent.data) == ("item", api.get(PAGE)["items"][0])
    assert summary(sent) == ("item", "like", ["ada"])
    api.apply([like("ada", 5, "removed")])
    assert next(stream)[::2] == ("remove", {"id": sent.data["id"], "post_id": "mine"})


def test_a_reply_is_removed_while_notifications_stands_still(serve):
    api, live = serve(projections=PROJECTIONS)
    api.apply([post("mine", "bo"), post("named", "cy", 1)])
    stream = live.listen(STREAM)
    api.apply([post("reply", "ada", 1, reply_to="mine"), edit("named", "cy", 2, mentions=["bo"])])
    assert [summary(next(stream))[1] for _ in range(2)] == ["reply", "mention"]
    api.send([delete("reply", "ada", 3)])
    api.catch_up("posts", "graph", "counters")
    assert stream.take(1) == [("remove", "reply")]
    api.send([update("cy", 4, status="suspended")])
    assert stream.take(1) == [("remove", "named")]


def test_it_goes_on_from_a_page_or_an_id(serve):
    api, live = serve(projections=PROJECTIONS)
    api.apply([post("mine", "bo"), like("ada", 1), post("1", "ada", 2, mentions=["bo"])])
    page = api.get(PAGE, limit=1)
    assert api.get(PAGE, cursor=page["next_cursor"])["newer_cursor"] is None
    live.listen(STREAM, cursor=page["next_cursor"], status=400)
    api.apply([like("cy", 3), follow("cy", "bo", 4)])
    stream = live.listen(STREAM, cursor=page["newer_cursor"])
    liked, followed = next(stream), next(stream)
    assert summary(liked) == ("item", "like", ["cy", "ada"])
    assert next(live.listen(STREAM, liked.id)) == followed


def test_requests_to_follow_are_told_though_they_are_not_on_the_log(serve, store):
    api, live = serve(store, projections=PROJECTIONS)
    api.apply([update("bo", protected=True)])
    asked, asking = live.listen(STREAM), live.listen("/v1/users/ada/notifications/stream")
    api.command("PUT", "users/ada/following/bo", status=202)
    assert summary(next(asked)) == ("item", "follow_request", ["ada"])
    api.command("DELETE", "users/ada/following/bo")
    assert next(asked).name == "remove"
    api.command("PUT", "users/ada/following/bo", status=202)
    assert summary(next(asked)) == ("item", "follow_request", ["ada"])
    api.command("PUT", "users/bo/followers/ada")
    api.catch_up()
    assert summary(next(asking)) == ("item", "follow_accepted", ["bo"])
    told = sorted(summary(next(asked)) for _ in range(2))
    assert told == [("item", "follow", ["ada"]), ("remove", None, [])]


def test_it_mends_what_its_page_gave_however_old(serve):
    api, live = serve(projections=PROJECTIONS)
    api.apply([post("mine", "bo"), like("ada", 1), like("cy", 2), like("dee", 3)])
    api.apply([post(f"m{n}", "eve", 3_600 * n, mentions=["bo"]) for n in (1, 2, 3)])
    page = api.get(PAGE)
    api.apply([edge("block.created", "bo", "cy", 4)])
    stream = live.listen(STREAM, cursor=page["newer_cursor"])
    assert summary(next(stream)) == ("item", "like", ["dee", "ada"])
    api.apply([delete("m1", "eve", 20_000)])
    assert next(stream)[::2] == ("remove", {"id": page["items"][2]["id"], "post_id": "m1"})
    api.apply([delete("m2", "eve", 20_000)])
    assert live.listen(STREAM, stream.last_id).take(1) == [("gap", None)]
