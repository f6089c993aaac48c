"""What a purge keeps and what it does not, down to the bytes of every file."""

from dataclasses import dataclass, fields
from random import Random

import pytest

from connectors.log import Record, read_through
from feedloom.data_directory import state_of
from feedloom.storage.compaction import changed_fields
from feedloom.storage.purge import purging
from feedloom.storage.purge.redaction import redacted
from feedloom.storage.retention import trim
from flows.registry import PROJECTIONS
from schemas import times
from schemas.errors import FeedloomError
from schemas.events import AccountUpdated, PostDeleted, PostEdited, PostPublished, Relationship
from tests.feedloom.media.uploads import picture, upload
from tests.feedloom.storage.rig import assert_right, found_in, records_of, stopped
from tests.model.scenarios import random_history
from tests.model.timelines import Model
from tests.support.api import update
from tests.support.deployment import TIMELINES, event, ids, post
from tests.support.seeds import seeds


def edit(post_id, second, text, author_id="ada", **more):
    return event("post.edited", second, post_id=post_id, author_id=author_id, text=text, **more)


def in_log(api, words):
    records = b"".join(value for _, value in records_of(api.backend.log).values())
    return [word for word in words if word.encode() in records]


def with_new_field(kind):
    @dataclass(kw_only=True)
    class Later(kind):
        note: str | None = None

    return Later


@pytest.mark.parametrize(
    ("kind", "kept"),
    [
        (PostPublished, {"post_id": "p", "author_id": "ada", "text": "", "reply_to": "q"}),
        (PostDeleted, {"post_id": "p", "author_id": "ada"}),
        (AccountUpdated, {"account_id": "ada", "status": "deleted", "protected": True}),
        (Relationship, {"type": "block.removed", "actor_id": "ada", "target_id": "bo"}),
    ],
)
def test_a_field_that_is_added_later_is_erased(kind, kept):
    later = with_new_field(kind)
    assert fields(later)[-1].name == "note"
    assert redacted(later(at=1, note="private", **kept)) == later(at=1, **kept)


def test_a_type_that_is_added_later_is_erased():
    assert redacted(Relationship(type="pin.removed", at=1, actor_id="a", target_id="b")) is None


def test_an_edited_field_that_is_added_later_does_not_lose_with_the_text():
    later = with_new_field(PostEdited)(at=1, post_id="p", author_id="ada", text="a", note="b")
    assert changed_fields(later) == ["text", "note"]


def test_edited_away_text_is_nowhere_and_what_stands_is_served(deploy, either_log, command):
    api = deploy(either_log | {"storage.retention_seconds": 0}, projections=[*PROJECTIONS])
    api.apply([post("archived", "ada", 1, "aardvarkish"), post("hidden", "ada", 1, "bumblebeeish")])
    trim(api.settings, api.backend)
    by_command, by_both = api.write("ada", "chinchillaish"), api.write("ada", "dromedaryish")
    for post_id, text in [(by_command, "echidnaish"), (by_command, "one"), (by_both, "ferretish")]:
        body = {"text": text, "audience": "unlisted"}
        api.command("PATCH", f"posts/{post_id}", body, Idempotency_Key=f"{post_id}-{len(text)}")
    now, tomorrow = ({"at": times.format_time(times.now() + it)} for it in (0, 24 * times.HOUR))
    api.apply(
        [
            edit(by_both, 0, "two") | now,
            edit("archived", 1, "three"),
            post("archived", "ada", 9, "aardvarkish"),  # Sent again, with a new time.
            edit("hidden", 2, "gazelleish", audience="followers"),
            edit("hidden", 3, "hedgehogish"),
            edit("hidden", 3, "the greater of a tie"),
            post("future", "ada", 1, "ibexish and more"),
            edit("future", 0, "jackalish") | tomorrow,
            post("unedited", "ada", 5, "as published"),
            edit("unedited", 4, "from before the post"),
            edit("unedited", 6, "by another", author_id="eve"),
        ]
    )
    api.apply([edit("future", 0, "four") | {"at": times.format_time(times.now() + times.SECOND)}])
    api.backend.log.append([Record(b"ada", b"garbled: dromedaryish")])
    old = ["aardvark", "bumblebee", "chinchilla", "dromedary", "echidna", "ferret", "gazelle"]
    old += ["hedgehog", "ibexish", "jackal"]
    standing = {by_command: "one", by_both: "two", "archived": "three", "future": "four"}
    standing |= {"hidden": "the greater of a tie", "unedited": "as published"}
    before = api.user_posts("ada", viewer="ada")
    assert {item["post_id"]: item["text"] for item in before} == standing
    assert in_log(api, old) == old

    with stopped(api) as flags:
        assert "chinchilla" in found_in(api.settings.data, old)
        assert command(flags, "purge")["edited_posts"] == 5
        assert found_in(api.settings.data, old) == []
    assert in_log(api, old) == []
    assert api.user_posts("ada", viewer="ada") == before
    assert api.post("hidden") is None
    assert ids(api.get("/v1/search", q="three")["items"]) == ["archived"]


def test_every_replaced_value_goes_and_the_store_keeps_what_stands(deploy, store, command):
    api = deploy(store, projections=[*PROJECTIONS])
    old = {
        "content_warning": "okapiish",
        "labels": ["pangolin"],
        "tags": ["quollish"],
        "langs": ["x-raccoon"],
        "links": ["https://serval.example/"],
        "data": {"tapirish": 1},
    }
    first = {"handle": "uakariish", "bio": "vicunaish", "data": {"walrusish": 1}}
    api.command("PATCH", "users/ada", first | {"display_name": "Ada"}, Idempotency_Key="1")
    post_id = api.write("ada", "lasting", mentions=["bo", "xerusish"], **old)
    api.command("PATCH", f"posts/{post_id}", {"content_warning": "yakish one"}, Idempotency_Key="2")
    api.command("PATCH", f"posts/{post_id}", {"labels": [], "tags": ["new"], "mentions": ["bo"]})
    api.command("PATCH", "users/ada", {"handle": "ada"})
    api.catch_up()
    [alert] = api.get("/v1/users/bo/notifications")["items"]
    now = {"at": times.format_time(times.now())}
    rest = {"content_warning": "", "langs": ["en"], "links": [], "data": {"a": 1}}
    api.apply([edit(post_id, 0, None, **rest) | now, update("ada", bio="new", data={}) | now])
    api.backend.log.append([Record(b"ada", b"garbled: vicunaish")])
    secrets = ["okapi", "pangolin", "quoll", "raccoon", "serval", "tapir", "uakari", "vicuna"]
    secrets += ["walrus", "xerus", "yakish"]

    def answers(site):
        found = site.post(post_id) | {"profile": site.get("/v1/users/ada") | {"freshness": None}}
        return found | {"freshness": None}

    before = answers(api)
    with stopped(api) as flags:
        assert found_in(api.settings.data, secrets) == secrets
        assert command(flags, "purge")["edited_posts"] == 1
        assert found_in(api.settings.data, secrets) == []
    facts = repr(list(api.backend.canonical.scan(())))
    assert [word for word in secrets if word in facts] == in_log(api, secrets) == []
    assert answers(api) == before
    assert api.get("/v1/users/bo/notifications")["items"][0]["at"] == alert["at"]
    api.command("PATCH", "users/cy", {"handle": "ADA"}, 409)

    head, log, other = api.backend.log.head(), api.backend.log, deploy(projections=[*PROJECTIONS])
    command(api.flags, "republish")
    refill = (value for batch in read_through(log, log.head(), head) for value in batch.values)
    other.apply(map(api.backend.codec.decode, refill))
    assert answers(other) == before


def test_a_lists_earlier_names_go_and_a_deleted_lists_too(deploy, command):
    api, secrets = deploy(), ["aardvark", "bandicoot", "capybara", "dugong"]
    for list_id, name in zip("abcd", secrets, strict=True):
        body = {"name": name, "public": True}
        api.command("PUT", f"users/ada/lists/{list_id}", body, Idempotency_Key=list_id)
    api.command("PUT", "users/ada/lists/a", {"name": "by command"})
    for list_id in "cd":
        api.command("DELETE", f"users/ada/lists/{list_id}")
    api.command("PUT", "users/ada/lists/d", {"name": "again"})
    renamed = event("list.updated", actor_id="ada", list_id="b", name="by event")
    api.apply([renamed | {"at": times.format_time(times.now())}])
    with stopped(api) as flags:
        assert found_in(api.settings.data, secrets) == secrets
        command(flags, "purge")
        assert found_in(api.settings.data, secrets) == []
    lists = [(each["name"], each["public"]) for each in api.traverse("/v1/users/ada/lists")]
    assert lists == [("by command", True), ("by event", True), ("again", False)]
    assert b"by event" in repr(list(api.backend.canonical.scan(("list.name",)))).encode()


def test_an_upload_goes_once_no_post_or_profile_names_it(deploy, command):
    api = deploy()
    kept, dropped, avatar, past = (upload(api, picture(size=(9, side))) for side in range(5, 9))
    post_id = api.write("ada", media=[kept["reference"], dropped["reference"]])
    api.command("PATCH", f"posts/{post_id}", {"media": [kept["reference"]]})
    api.command("DELETE", f"posts/{api.write('ada', media=[avatar['reference']])}")
    for each in (past, avatar):
        api.command("PATCH", "users/ada", {"avatar": each["reference"]})
    with stopped(api) as flags:
        command(flags, "purge")
    stored = {folder.name for folder in (api.settings.data / "storage" / "media").iterdir()}
    assert stored == {kept["media_id"], avatar["media_id"]}


def test_the_store_can_refill_a_log_with_a_post_that_a_raw_event_edited(deploy, store, command):
    api = deploy(store)
    post_id = api.write("ada", "a first draft")
    api.apply([edit(post_id, 0, "final") | {"at": times.format_time(times.now())}])
    with stopped(api) as flags:
        command(flags, "purge")
    assert not any(b"first draft" in fact.value for _, fact in api.backend.canonical.scan(()))
    head, log, other = api.backend.log.head(), api.backend.log, deploy()
    command(api.flags, "republish")
    refill = (value for batch in read_through(log, log.head(), head) for value in batch.values)
    other.apply(map(api.backend.codec.decode, refill))
    assert other.post(post_id)["text"] == "final"


@pytest.mark.parametrize("seed", seeds([3], wider=[4]))
def test_a_purge_of_random_edits_changes_no_answer(deploy, command, seed):
    rng = Random(seed)
    events = [each for each in random_history(rng, 300) if each.get("status") != "deleted"]
    api = deploy()
    api.apply(events)
    with stopped(api) as flags:
        assert command(flags, "purge")["edited_posts"] > 0
    assert_right(api, Model(events), rng)


def test_idempotency_records_keep_nothing_of_a_deleted_account(deploy, store, command):
    api = deploy(store, projections=(*TIMELINES, "counters"))
    api.apply([event("bookmark.created", actor_id="ada", post_id="ocelot")])
    api.command("DELETE", "users/ada/bookmarks/ocelot")
    api.command("PUT", "users/ada/filters/pangolin", Idempotency_Key="filter")
    api.command("PUT", "users/ada/filters/quokka")
    for kind, post_id in (("seen", "serval"), ("less", "tamarin")):
        body = {"kind": kind, "post_ids": [post_id]}
        api.command("POST", "users/ada/feedback", body, Idempotency_Key=kind)
    api.command("DELETE", "users/ada/filters/quokka")
    api.command(
        "PUT", "users/ada/lists/l", {"name": "raccoon", "public": False}, Idempotency_Key="list"
    )
    api.command("PUT", "users/ada/blocks/kookaburra", Idempotency_Key="1")
    api.command("PUT", "users/ada/mutes/lemurish", Idempotency_Key="2")
    api.command("PUT", "users/ada/following/manatee", Idempotency_Key="follow-manatee")
    api.command("PATCH", "users/ada", {"handle": "numbat", "protected": True}, Idempotency_Key="3")
    api.command("PATCH", "users/ada", {"status": "deleted"}, Idempotency_Key="4")
    kept = api.command("POST", "posts", {"author_id": "bo", "text": "a"}, Idempotency_Key="1")
    api.command("PATCH", f"posts/{kept['post_id']}", {"text": "b"}, Idempotency_Key="2")
    api.command("PATCH", f"posts/{kept['post_id']}", {"text": "c"})
    api.catch_up()
    secrets = [
        "kookaburra",
        "lemurish",
        "manatee",
        "numbat",
        "ocelot",
        "pangolin",
        "quokka",
        "raccoon",
        "serval",
        "tamarin",
    ]

    with stopped(api) as flags:
        assert found_in(api.settings.data, secrets) == secrets
        command(flags, "purge")
        assert found_in(api.settings.data, secrets) == []
    facts = repr(list(api.backend.canonical.scan(())))
    assert [word for word in secrets if word in facts] == []
    # Other accounts' keys still make a repeat harmless.
    again = api.command("POST", "posts", {"author_id": "bo", "text": "a"}, Idempotency_Key="1")
    api.command("PATCH", f"posts/{kept['post_id']}", {"text": "b"}, Idempotency_Key="2")
    api.catch_up()
    assert again["post_id"] == kept["post_id"]
    assert [item["text"] for item in api.user_posts("bo")] == ["c"]


def test_a_hold_that_comes_while_a_purge_reads_the_log_stops_it(deploy, command, monkeypatch):
    api = deploy()
    api.apply([post("p", "ada", 1, "evidence"), edit("p", 2, "nothing to see")])
    append = purging.append

    def append_then_hold(*arguments):
        append(*arguments)
        api.command("PUT", "admin/holds/case-1", {"reason": "an order"})

    monkeypatch.setattr(purging, "append", append_then_hold)
    with pytest.raises(FeedloomError, match="legal hold"):
        purging.purge(api.settings, api.backend, all_unreadable=False, snapshots=False)
    assert any(b"evidence" in value for _, value in records_of(api.backend.log).values())


def test_a_purge_refuses_records_that_only_the_workers_may_be_able_to_read(deploy, command):
    api = deploy()
    api.backend.log.append([Record(b"ada", b"\0\0\0\0\7 in a registered schema")])
    with stopped(api) as flags, pytest.raises(FeedloomError, match=r"set schema_registry\.url"):
        command(flags, "purge", "--unreadable")
    assert len(records_of(api.backend.log)) == 1
    api.catch_up()  # These workers cannot read it either.
    with stopped(api) as flags:
        command(flags, "purge", "--unreadable")
    assert records_of(api.backend.log) == {}


def test_a_damaged_shard_goes_with_the_generation_that_any_worker_removes(deploy):
    api = deploy(projections=["posts"])
    state = state_of(api.settings, "posts")
    (state.path / "damaged" / "0000-of-0001").mkdir(parents=True)
    api.stop("posts")
    state.remove(1)
    assert list(state.path.iterdir()) == []


def test_an_upload_goes_only_once_every_post_that_names_it_is_deleted(deploy, command):
    api = deploy()
    shared, own = (upload(api, picture(size=(9, side))) for side in (8, 9))
    first = api.write("ada", media=[shared["reference"]])
    api.command("DELETE", f"posts/{first}")
    api.apply(
        [
            post("again", "ada", media=[shared["reference"]]),
            post("raw", "ada", media=[own["reference"]]),
            event("post.deleted", post_id="raw", author_id="ada"),
        ]
    )
    with stopped(api) as flags:
        command(flags, "purge")
    stored = (api.settings.data / "storage" / "media").iterdir()
    assert [folder.name for folder in stored] == [shared["media_id"]]
    assert api.http.get(f"/v1/media/{shared['reference']}").status_code == 200
