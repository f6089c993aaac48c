"""Between the acknowledgement and the projections: retries, outages and a lost log."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from connectors.canonical.sql import CanonicalUnavailable
from connectors.canonical.store import AuditRecord, Change, Conflict, Put
from connectors.control import ControlUnavailable
from connectors.log import LogUnavailable
from feedloom.configuration import load_settings
from feedloom.data_directory import open_backend
from feedloom.publishing import relay
from feedloom.publishing.post_ids import IdGenerator
from feedloom.writes.expiry import expire
from schemas import times
from tests.support.api import problem
from tests.support.deployment import Deployment, event, follow, ids, post
from tests.support.metrics import scrape

BODY = {"author_id": "ada", "text": "once"}


def test_a_key_gives_the_first_result_to_its_own_author_until_it_expires(api, monkeypatch):
    first = api.command("POST", "posts", BODY, 201, idempotency_key="k")
    api.restart()
    reordered = dict(reversed(BODY.items()))
    assert api.command("POST", "posts", reordered, 201, idempotency_key="k") == first
    api.command("POST", "posts", BODY | {"text": "other"}, 422, idempotency_key="k")
    api.command("POST", "posts", BODY, 400, idempotency_key="k" * 256)
    others = api.command("POST", "posts", BODY | {"author_id": "bo"}, 201, idempotency_key="k")
    api.command("PUT", "users/ada/following/bo", idempotency_key="f")
    api.command("DELETE", "users/ada/following/bo")
    api.command("PUT", "users/ada/following/bo", idempotency_key="f")  # A late retry.
    api.catch_up()
    assert ids(api.home("ada")) == [first["post_id"]] != [others["post_id"]]

    tomorrow = times.now() + 25 * 3_600 * times.SECOND
    monkeypatch.setattr(times, "now", lambda: tomorrow)
    expire(api.backend)
    assert list(api.backend.canonical.scan(("key",))) == []


def test_a_key_that_is_still_running_is_409(api, monkeypatch):
    store, inside, go_on = api.backend.canonical, threading.Event(), threading.Event()
    api.write("ada")

    def stand_still(changes, commit=store.commit_group):
        inside.set()
        assert go_on.wait(60), "the refusal waited for the commit"
        return commit(changes)

    monkeypatch.setattr(store, "commit_group", stand_still)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(api.command, "PUT", "users/ada/mutes/bo", idempotency_key="k")
        assert inside.wait(60)
        api.command("PUT", "users/ada/mutes/bo", None, 409, idempotency_key="k")
        go_on.set()
    assert api.command("PUT", "users/ada/mutes/bo", idempotency_key="k") == first.result()


def test_two_servers_keep_one_actors_order_and_one_post_to_a_key(api):
    with closing(Deployment(api.settings.data, api.flags, projections=())) as other:

        def send(number):
            server, key = (api, other)[number % 2], str(number // 2)
            return server.command("POST", "posts", BODY, 201, idempotency_key=key)

        send(0), send(1)  # FastAPI can warn when the first requests come together.
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(send, range(60)))
    assert answers[::2] == answers[1::2]
    waiting = api.backend.canonical.outbox.waiting()
    events = [api.backend.codec.decode(message) for _, message in waiting]
    assert sorted(it.post_id for it in events) == sorted(ids(answers[::2]))
    assert [it.at for it in events] == sorted({it.at for it in events})


def test_with_the_log_down_commands_succeed_hide_and_show_to_their_author(api, monkeypatch):
    api.apply([follow("bo", "ada"), follow("bo", "cy"), post("old", "ada"), post("cy's", "cy")])

    def refuse(_):
        raise LogUnavailable("it is down")

    monkeypatch.setattr(api.backend.log, "append", refuse)
    made = api.command("POST", "posts", BODY, 201)
    new, gone = made["post_id"], api.write("ada")
    api.command("PATCH", f"posts/{new}", {"text": "twice"})
    api.command("PATCH", "posts/old", {"text": "mended"})
    api.command("DELETE", f"posts/{gone}")
    api.command("PUT", "users/cy/blocks/bo")
    with pytest.raises(LogUnavailable):
        relay.drain(api.backend)

    def check():
        for items in (api.home("ada", limit=1), api.user_posts("ada", viewer="ada")):
            assert [it["text"] for it in items] == ["twice", "mended"]
        assert api.post(new, "ada")["text"] == "twice"
        assert "cy's" not in ids(api.home("bo"))

    check()
    assert ids(api.home("bo")) == ["old"]
    status, found = api.get("/v1/status"), scrape(api)
    assert (status["outbox"]["events"], status["caught_up"], found["outbox_events",]) == (
        6,
        False,
        6,
    )
    assert status["projections"]["home"]["lag_seconds"] == status["outbox"]["age_seconds"] > 0
    monkeypatch.setattr("serving.http.reading.POSITION_WAIT_SECONDS", 0)
    waited = api.http.get("/v1/users/bo/home", params={"min_position": made["position"]})
    assert "outbox" in problem(waited, 503)["detail"]

    channel = api.backend.control.safety_after(0, 100).channel
    api.backend.control.trim_safety(channel, 100)
    api.restart()  # A new server finds the channel empty, and the block only in the outbox.
    check()
    api.catch_up()
    check()
    assert ids(api.home("bo", min_position=made["position"])) == [new, "old"]


def test_a_repeat_hides_what_its_first_try_stored_and_failed_to_hide(api, monkeypatch):
    hiders = {
        "deleted": ("DELETE", "posts/deleted", None),
        "suspended": ("PATCH", "users/suspended", {"status": "suspended"}),
        "blocked": ("PUT", "users/bo/blocks/blocked", None),
        "muted": ("PUT", "users/bo/mutes/muted", None),
        "filtered": ("PUT", "users/bo/filters/filtered", None),
        "unfollowed": ("DELETE", "users/bo/following/unfollowed", None),
        "listed": ("PUT", "users/cy/lists/spam/members/listed", None),
    }
    blocks_list = event("list_block.created", actor_id="bo", owner_id="cy", list_id="spam")
    posts = [post(name, name, text=name) for name in hiders]
    api.apply([blocks_list, *posts, *(follow("bo", name) for name in hiders)])

    def refuse(entries):
        raise ControlUnavailable("it is down")

    for name, (method, path, body) in hiders.items():
        with monkeypatch.context() as outage:
            outage.setattr(api.backend.control, "add_safety", refuse)
            assert "sending them again" in api.command(method, path, body, 503)["detail"]
        assert name in ids(api.home("bo"))
        api.command(method, path, body, 200)
        assert name not in ids(api.home("bo"))


def test_a_hiding_stays_in_the_channel_until_it_has_left_the_outbox_and_been_applied(
    api, monkeypatch
):
    api.restart({"safety.max_lag_seconds": 600})
    api.apply([post("1", "ada")])
    api.command("DELETE", "posts/1")
    monkeypatch.setattr("serving.visibility.safety_channel._GRACE", -700 * times.SECOND)
    for step in (lambda: None, lambda: relay.drain(api.backend)):
        step()
        assert api.post("1") is api.post("1") is None
        assert api.backend.control.safety_size() == 1
    api.catch_up()
    assert api.post("1") is None
    assert api.backend.control.safety_size() == 0


def test_with_no_projections_a_post_is_taken_but_nothing_that_needs_checking(api):
    api.stop("posts")
    api.stop("graph")
    post_id = api.write("ada")
    api.command("PATCH", f"posts/{post_id}", {"text": "mended"})
    api.command("DELETE", "users/ada/following/bo")
    api.command("POST", "posts", {"author_id": "bo", "text": "a", "reply_to": post_id}, 503)
    api.command("DELETE", "posts/imported", None, 503)
    assert api.get("/v1/status")["outbox"]["events"] == 3


def test_a_full_outbox_refuses_commands(deploy):
    api = deploy({"commands.max_outbox_events": 2})
    api.write("ada"), api.write("ada")
    assert "outbox is full" in api.command("POST", "posts", BODY, 503)["detail"]
    api.catch_up()
    api.write("ada")


def test_republish_refills_a_lost_log(cli, store):
    cli.settings = store
    with closing(Deployment(cli.data, store)) as api:
        kept, gone = api.write("ada"), api.write("ada")
        api.command("PATCH", f"posts/{kept}", {"text": "mended", "audience": "followers"})
        api.command("PATCH", "users/ada", {"handle": "lovelace", "protected": True})
        api.command("DELETE", f"posts/{gone}")
        position = api.command("PUT", "users/ada/followers/bo")["position"]
        api.catch_up()
        before = api.home("bo")
    assert [(it["text"], it["author_handle"]) for it in before] == [("mended", "lovelace")]
    for name in ("log", "control", "reports"):
        for path in cli.data.glob(f"{name}.sqlite*"):
            path.unlink()
    (cli.data / "state").rename(cli.directory / "lost")
    assert cli.json("republish") == {"events": 8}
    with closing(Deployment(cli.data, store)) as api:
        api.catch_up()
        assert api.home("bo", min_position=position) == before
        assert api.post(kept) is None
    assert [it["action"] for it in cli.json("audit")["items"]] == [
        "republish",
        "post.delete",
        "post.edit",
    ]


@pytest.fixture
def backend(tmp_path, store):
    with closing(open_backend(load_settings({"data": tmp_path} | store))) as it:
        yield it


def test_ids_rise_and_never_repeat_whatever_the_clocks_do(backend, monkeypatch):
    clock = [times.now()]
    monkeypatch.setattr(times, "now", lambda: clock[0])
    first, second, made = IdGenerator(backend.canonical), IdGenerator(backend.canonical), []

    def take(generator, count, seconds_later=0):
        clock[0] += seconds_later * times.SECOND
        made.append([int(generator.next_id()) for _ in range(count)])
        assert made[-1] == sorted(made[-1]) and made[-1][-1] < 1 << 63

    take(first, 5_000)  # More than one millisecond holds.
    take(first, 10, -3_600)
    assert made[1][0] > made[0][-1]
    assert (first.steps_back, round(first.clock_behind_seconds)) == (1, 3_600)
    take(second, 10, 3_600 + 100)  # It finds the first one's lease abandoned.
    assert second.number == first.number
    take(first, 10, -100)
    take(first, 10, 100)
    assert second.number != first.number
    second.close()
    take(IdGenerator(backend.canonical), 10, -50)
    assert len({it for each in made for it in each}) == sum(map(len, made))


def test_a_fact_that_has_gone_is_not_replaced(backend):
    def put(value, replacing):
        backend.canonical.commit(Change("ada", {("media", "1"): Put(value, replacing)}))

    put(b"a", 0), put(b"b", 1), put(None, 2)
    with pytest.raises(Conflict):
        put(b"c", 2)
    assert backend.canonical.facts([("media", "1")]) == {}


def test_the_audit_log_cannot_be_changed(backend):
    backend.canonical.audit(AuditRecord("someone", "something"))
    for statement in ("DELETE FROM audit", "UPDATE audit SET at = 0"):
        with (
            pytest.raises(CanonicalUnavailable, match="append-only"),
            backend.canonical.sql.transaction(b"", is_durable=True) as it,
        ):
            it.execute(statement)
    assert [it.action for _, _, it in backend.canonical.audit_log(None, 5)] == ["something"]


@pytest.mark.cluster
@pytest.mark.parametrize("store", ["postgres"], indirect=True)
def test_a_row_that_commits_late_is_relayed_and_has_no_position_until_then(backend):
    canonical, log = backend.canonical, backend.log
    early = canonical.commit(Change("a", messages=[b"1"]))
    with canonical.sql.transaction(b"slow", is_durable=True) as slow:
        added = "INSERT INTO outbox (actor, message, added_at) VALUES (?, ?, 0) RETURNING id"
        [(late,)] = slow.execute(added, (b"b", b"2")).fetchall()
        after = canonical.commit(Change("c", messages=[b"3"]))
        assert early < late < after and canonical.outbox.relay(log) == 2
    assert canonical.outbox.position_of(late, log.log_id) is None
    with canonical.sql.try_lock("relay"):
        assert canonical.outbox.relay(log) is None
    assert canonical.outbox.relay(log) == 1
    assert canonical.outbox.position_of(late, log.log_id) == log.head()
    assert sum(log.head().values()) == 3
