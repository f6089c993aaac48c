"""What is sent, from real projections to a real receiver."""

import threading

import pytest
from msgspec.structs import replace

from connectors.log import Origin
from feedloom.publishing.publisher import prepare
from feedloom.webhook.checkpoint import CHECKPOINT, turn_off
from feedloom.webhook.lease import Lease, TakenOver
from schemas import times
from schemas.errors import FeedloomError
from schemas.events import Engagement
from tests.feedloom.webhook.rig import now, settled, webhook_of
from tests.support.metrics import scrape
from tests.support.processes import wait_until


def like(actor_id, post_id="1", seconds_ago=0):
    return now("like.created", seconds_ago, actor_id=actor_id, post_id=post_id)


def post(post_id, author_id, **fields):
    return now("post.published", post_id=post_id, author_id=author_id, **{"text": "hi"} | fields)


def edge(type, actor_id, target_id):
    return now(type, actor_id=actor_id, target_id=target_id)


def test_every_kind_is_sent_once_as_the_page_shows_it(site, receiver, store):
    api = site(store, shards=2)
    api.sender()
    api.command("PATCH", "users/ada", {"handle": "ada", "protected": True})
    api.send([post("1", "bo"), now("account.updated", account_id="cy", display_name="Cy")])
    api.command("PUT", "users/eve/following/ada", status=202)
    api.command("PUT", "users/fay/following/ada", status=202)
    settled(api)
    api.command("PUT", "users/ada/followers/eve")
    fans = [f"fan{number:02}" for number in range(70)]  # More than a pack holds.
    api.send(
        [
            *map(like, [*fans, "bo"]),
            now("repost.created", actor_id="cy", post_id="1"),
            edge("follow.created", "cy", "bo"),
            post("2", "cy", reply_to="1", mentions=["bo", "di"]),
            post("3", "di", quote_of="1"),
        ]
    )
    api.send([now("post.edited", post_id="2", author_id="cy", mentions=["bo", "di", "eve"])])

    status = settled(api)
    assert receiver.acts() == [
        ("ada", "follow", "eve"),
        ("ada", "follow_request", "eve"),
        ("ada", "follow_request", "fay"),
        ("bo", "follow", "cy"),
        *(("bo", "like", fan) for fan in fans),
        ("bo", "quote", "di"),
        ("bo", "reply", "cy"),
        ("bo", "repost", "cy"),
        ("di", "mention", "cy"),
        ("eve", "follow_accepted", "ada"),
        ("eve", "mention", "cy"),
    ]
    assert len({message["id"] for message in receiver.taken}) == status["delivered"] == 80
    readers = ("ada", "bo", "di", "eve")
    pages = [api.get(f"/v1/users/{reader}/notifications")["items"] for reader in readers]
    groups = {group["id"]: group for page in pages for group in page}
    for message in receiver.taken:
        group = groups[message["data"]["notification_id"]]
        assert message["type"] == f"notification.{group['kind']}"
        if group["kind"] in ("quote", "repost", "follow", "follow_accepted"):
            shown = message["timestamp"], [message["data"]["actor"]], message["data"]["post"]
            if group["post"]:  # These come from `counters`, for which a message does not wait.
                shown[2].update({name: group["post"][name] for name in ("counts", "viewer")})
            assert shown == (group["at"], group["actors"], group["post"])
    metrics = scrape(api)
    assert metrics["webhook_requests_total", "delivered"] == 80
    assert (metrics["webhook_up",], metrics["webhook_lag_seconds",]) == (1, 0)


def test_what_is_hidden_before_a_try_is_never_sent(site, receiver):
    api = site()
    api.sender()
    receiver.answer = lambda message: 503
    actors = ["blocked", "muted", "suspended", "undoes", "welcome"]
    api.send([post("1", "ada"), post("2", "gone"), like("bo", "2"), *map(like, actors)])
    for author, text in ("deletes", "hi"), ("edits", "hi"), ("narrows", "hi"), ("spoils", "plot"):
        api.send([post(author, author, text=text, mentions=["ada"])])
    api.send([post("private", "bo", mentions=["ada"], audience="followers")])
    wait_until(lambda: len({message["id"] for message in receiver.tried}) == 10)

    api.send(
        [
            edge("block.created", "ada", "blocked"),
            edge("mute.created", "ada", "muted"),
            now("account.updated", account_id="suspended", status="suspended"),
            now("account.updated", account_id="gone", status="deleted"),
            now("like.removed", actor_id="undoes", post_id="1"),
            now("post.deleted", post_id="deletes", author_id="deletes"),
            now("post.edited", post_id="edits", author_id="edits", mentions=[]),
            now("post.edited", post_id="narrows", author_id="narrows", audience="followers"),
            now("filter.created", actor_id="ada", phrase="plot"),
        ]
    )
    status = settled(api, waiting=1)
    assert status["last_error"] == "the endpoint answered 503" and status["lag_seconds"] > 0
    receiver.answer = lambda message: 200
    settled(api)

    assert receiver.acts() == [("ada", "like", "welcome")]
    tries = [each for each in receiver.tried if each["data"]["actor"]["account_id"] == "welcome"]
    assert len(tries) > 1 and {each["id"] for each in tries} == {receiver.taken[0]["id"]}


def test_nothing_old_is_sent_nor_anything_again(site, receiver):
    api = site()
    api.send([post("1", "ada"), like("before")])
    sender = api.sender()
    first = [like("bo"), edge("follow.created", "bo", "ada"), post("2", "bo", mentions=["ada"])]
    api.send([*first, *first, like("imported", seconds_ago=60)])
    settled(api)
    sender.close()
    api.send([like("while it was down")])

    # As if it had been on for long: now only their lateness makes events history.
    CHECKPOINT.change(api.backend.control, lambda saved: replace(saved, since=0))
    sender = api.sender()
    late = [like("late", seconds_ago=60), post("3", "late", mentions=["ada"], seconds_ago=60)]
    api.send([like("history", seconds_ago=1_000), *late])
    settled(api)
    sender.close()
    sender = api.sender()  # It remembers no ids.
    api.send(late)
    api.send([now("like.removed", actor_id="bo", post_id="1"), like("bo")])
    api.send([edge("follow.removed", "bo", "ada"), edge("follow.created", "bo", "ada")])
    api.send([now("post.edited", post_id="2", author_id="bo", text="new", mentions=["ada"])])
    settled(api)
    sender.close()

    turn_off(api.backend)
    assert webhook_of(api) is None and ("webhook_up",) not in scrape(api)
    api.send([like("while it was off")])
    api.sender()
    api.send([like("after")])
    settled(api)
    likers = ("after", "bo", "late", "while it was down")
    likes = [("ada", "like", liker) for liker in likers]
    mentions = [("ada", "mention", "bo"), ("ada", "mention", "late")]
    assert receiver.acts() == [("ada", "follow", "bo"), *likes, *mentions]


def test_a_copy_from_another_region_is_left_to_that_region(site, receiver):
    api = site()
    api.sender()
    api.send([post("1", "ada")])
    for actor_id, origin in ("far", Origin("west", 1, "itslog")), ("near", Origin("east", 1)):
        event = Engagement(type="like.created", at=times.now(), actor_id=actor_id, post_id="1")
        api.backend.log.append([prepare(api.backend.codec, event).record._replace(origin=origin)])
    settled(api)
    assert receiver.acts() == [("ada", "like", "near")]


def test_an_act_that_comes_before_its_post_or_is_dated_ahead_is_sent(site, receiver):
    api = site()
    sender = api.sender()
    api.send([like("early"), post("2", "bo", reply_to="1")])
    settled(api)
    sender.close()
    api.sender()
    api.send([post("1", "ada"), like("ahead", seconds_ago=-3_600)])
    wait_until(lambda: len(receiver.taken) == 3)
    assert receiver.acts() == [
        ("ada", "like", "ahead"),
        ("ada", "like", "early"),
        ("ada", "reply", "bo"),
    ]


def pass_time(monkeypatch, seconds):
    clock = times.now
    monkeypatch.setattr(times, "now", lambda: clock() + seconds * times.SECOND)


def test_an_outage_makes_no_history_of_what_waited_through_it(site, receiver, store, monkeypatch):
    api = site(store)
    sender = api.sender()
    receiver.answer = lambda message: 503
    api.send([post("1", "ada"), like("refused"), like("early", "2")])
    settled(api, waiting=1)
    sender.close()
    api.send([post("2", "ada"), like("unread")])
    with api.backend.canonical.sql.try_lock("relay") as is_ours:  # As while the log is down.
        assert is_ours
        api.command("PUT", "users/bo/likes/1")
        api.command("PUT", "users/bo/following/ada")
        api.write("bo", reply_to="1")
        edited = api.write("cy")
        api.command("PATCH", f"posts/{edited}", {"mentions": ["ada"]})
        pass_time(monkeypatch, 3_600)
    api.send([like("imported", seconds_ago=1_000)])

    receiver.answer = lambda message: 200
    api.sender()
    wait_until(lambda: len(receiver.taken) == 7)
    settled(api)
    likes = [("ada", "like", liker) for liker in ("bo", "early", "refused", "unread")]
    others = [("ada", "follow", "bo"), ("ada", "mention", "cy"), ("ada", "reply", "bo")]
    assert receiver.acts() == sorted(likes + others)


def test_a_slow_or_refused_message_holds_up_no_other_and_outlives_a_restart(site, receiver):
    api, released = site({"webhook.timeout_seconds": 120}), threading.Event()

    def answer(message):
        actor_id = message["data"]["actor"]["account_id"]
        if actor_id == "slow":
            released.wait(120)
        return 400 if actor_id == "refused" else 200

    receiver.answer = answer
    sender = api.sender()
    api.send([post("1", "ada"), like("slow"), like("refused")])
    api.send([like(f"fan{number}") for number in range(40)])
    settled(api, waiting=2)
    assert len(receiver.taken) == 40
    released.set()
    settled(api, waiting=1)
    sender.close()

    receiver.answer = lambda message: 200
    api.sender()
    assert settled(api)["delivered"] == len(receiver.taken) == len(set(receiver.acts())) == 42


def test_a_message_is_given_up_in_the_end_and_counted(site, receiver):
    api = site({"webhook.give_up_seconds": 1})
    receiver.answer = lambda message: 500
    api.sender()
    api.send([post("1", "ada"), like("bo")])
    assert settled(api)["dropped"] == scrape(api)["webhook_dropped_total",] == 1


def test_of_several_senders_one_sends_and_another_takes_over(site, receiver):
    api = site()
    first = api.sender()
    wait_until(lambda: CHECKPOINT.read(api.backend.documents()).sender)
    api.sender()
    api.send([post("1", "ada"), *(like(f"fan{number}") for number in range(20))])
    settled(api)
    first.close()
    api.send([like("last")])
    settled(api)
    assert len(receiver.tried) == len(set(receiver.acts())) == 21


def test_a_silent_sender_loses_its_lease_and_cannot_move_the_checkpoint(deploy, monkeypatch):
    backend = deploy(projections=()).backend
    one, other = Lease(backend), Lease(backend)
    checkpoint = one.take()
    assert one.is_held and other.take() is None and not other.is_held

    monkeypatch.setattr("feedloom.webhook.lease.LEASE_SECONDS", 0.05)
    assert wait_until(other.take).offsets == checkpoint.offsets
    assert not one.is_held
    with pytest.raises(TakenOver):
        one.save(checkpoint)

    other.save(replace(checkpoint, format_version=2), is_last=True)
    with pytest.raises(FeedloomError, match="'webhook' has format 2"):
        one.take()
