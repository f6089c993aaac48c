from itertools import permutations

import pytest

from connectors.bluesky.selection import select
from connectors.files.options import parse_options
from schemas.errors import FeedloomError
from schemas.times import SECOND
from tests.connectors.bluesky.captures import (
    ADA,
    BO,
    CY,
    as_v2,
    collection,
    create,
    delete,
    mapped,
    message,
    self_labels,
    uri,
)
from tests.connectors.files.reading import read, read_with_summary
from tests.support.deployment import START, ndjson


def events(*messages, **flags):
    format, found, rejects = read(ndjson(messages), **flags)
    assert (format, rejects) == ("jetstream", {})
    assert read(ndjson(as_v2(it, n) for n, it in enumerate(messages)), **flags).events == found
    return found


def standing(messages):
    """The edges that are left, by the contract's rule: the latest wins, and then a removal."""
    last = {}
    for it in sorted(events(*messages), key=lambda it: (it.at, it.type.endswith("removed"))):
        last[getattr(it, "target_id", None) or it.post_id] = it.type
    return {subject for subject, type in last.items() if not type.endswith("removed")}


def test_a_post_keeps_all_that_it_refers_to():
    embed = {
        "record": {"record": {"uri": uri(CY, "q")}},
        "media": {"images": [{"image": {"ref": {"$link": "bafy"}}}]},
    }
    facets = [{"features": [{"did": BO}, {"uri": "https://a.example/"}, {"tag": "x"}]}]
    reply = {"parent": {"uri": uri(BO, "p")}, "root": {"uri": uri(CY, "r")}}
    fields = {"text": "hi", "langs": ["de", "en"], "embed": embed, "facets": facets, "reply": reply}
    [it] = events(create(ADA, "post", "1", 0, **fields))
    assert (it.post_id, it.author_id, it.lang, it.quote_of) == (
        uri(ADA, "1"),
        ADA,
        "de",
        uri(CY, "q"),
    )
    assert (it.reply_to, it.reply_to_author_id) == (uri(BO, "p"), BO)
    assert (it.mentions, it.links, it.media) == ((BO,), ("https://a.example/",), ("bafy",))


@pytest.mark.parametrize(
    ("claimed", "second"), [("2026-01-05T10:00:01Z", 1), ("2099-01-01T00:00:00Z", 5), (7, 5)]
)
def test_a_post_is_never_dated_after_it_was_seen(claimed, second):
    [it] = events(create(ADA, "post", "1", 5, text="", createdAt=claimed))
    assert it.at == START + second * SECOND


def test_updates_deletes_identities_and_accounts():
    found = events(
        create(ADA, "post", "1", 0, "update", text="new"),
        delete(ADA, "post", "1", 1),
        message(ADA, 2, "identity", {"handle": "ada.example"}),
        message(ADA, 3, "account", {"active": False, "status": "takendown"}),
        message(ADA, 4, "account", {"active": True}),
        message(ADA, 5, "account", {"active": False, "status": "deleted"}),
    )
    assert [it.type for it in found[:3]] == ["post.published", "post.edited", "post.deleted"]
    assert [it.handle or it.status for it in found[3:]] == [
        "ada.example",
        "suspended",
        "active",
        "deleted",
    ]


@pytest.mark.parametrize("name", ["follow", "block", "like", "repost", "listitem"])
def test_deletes_find_their_subject_in_any_order_and_despite_a_slow_clock(name):
    one, other = (uri(BO, "1"), uri(CY, "1")) if name in ("like", "repost") else (BO, CY)

    def edge(rkey, second, subject):
        subject = {"uri": subject} if subject.startswith("at:") else subject
        slow = f"2020-01-01T00:00:0{second}Z"
        return create(
            ADA, name, rkey, second, subject=subject, createdAt=slow, list=uri(ADA, "l", "list")
        )

    history = [edge("a", 0, one), delete(ADA, name, "a", 1), edge("b", 2, one)]
    for order in permutations(history):
        gone = [delete(ADA, name, "c", 4), edge("c", 3, other)]
        assert standing([*order, *gone, *order]) == {one}


def test_deleting_a_list_removes_its_members_in_any_order():
    def item(subject, list):
        return create(ADA, "listitem", list, 0, subject=subject, list=uri(ADA, list, "list"))

    for order in permutations([item(BO, "gone"), item(CY, "kept"), delete(ADA, "list", "gone", 1)]):
        assert standing(order) == {CY}


def test_what_gives_no_event_is_counted():
    messages = [
        create(ADA, "starterpack", "1", 0),
        create(ADA, "like", "1", 0, subject={"uri": uri(BO, "1", "generator")}),
        create(ADA, "listitem", "1", 0, subject=CY, list=uri(BO, "l", "list")),
        delete(ADA, "follow", "1", 0),
        message(ADA, 0, "identity", {"handle": "handle.invalid"}),
    ]
    found, summary = read_with_summary(ndjson(messages))
    assert (found.events, found.rejects, summary.rows, len(summary.skipped)) == ([], {}, 5, 5)


@pytest.mark.parametrize(
    "record",
    [{"text": 5}, {}, {"text": "x" * 32_001}, {"text": "", "reply": []}, {"text": "", "langs": 1}],
)
def test_a_bad_record_costs_only_itself(record):
    good = create(ADA, "post", "2", 0, text="")
    _, found, rejects = read(ndjson([create(ADA, "post", "1", 0, **record), good]))
    assert (found, list(rejects)) == (events(good), [1])


def test_collections_and_an_account_narrow_a_capture():
    messages = [
        create(did, name, "1", 0, text="", subject=CY)
        for did in (ADA, BO)
        for name in ("post", "follow", "block")
    ]
    assert len(events(*messages, collections=["app.bsky.graph.*"])) == 4
    assert [it.actor_id for it in events(*messages, collections=["follows"], account=BO)] == [BO]
    with pytest.raises(FeedloomError, match="did you mean 'like'"):
        parse_options(collections=["post,lik"])


@pytest.mark.parametrize("name", ["follow", "block", "like", "repost", "listitem", "listblock"])
@pytest.mark.parametrize("gone", ["a", "b", "ab"])
def test_an_edge_stands_while_one_of_its_records_does_and_has_one_time_in_any_order(name, gone):
    subject = {"like": uri(BO, "1"), "repost": uri(BO, "1"), "listblock": uri(BO, "1", "list")}
    fields = {"subject": subject.get(name, BO), "list": uri(ADA, "l", "list")}
    history = [create(ADA, name, rkey, second, **fields) for second, rkey in enumerate("ab")]
    history += [delete(ADA, name, rkey, 2) for rkey in gone]
    winners = {
        max((event.at, event.type.endswith("removed")) for event in mapped(*order, *order))
        for order in permutations(history)
    }
    assert [is_removed for _, is_removed in winners] == [gone == "ab"]


def test_a_post_keeps_its_labels_tags_languages_and_each_images_alt_text():
    def image(name, alt):
        return {"image": {"ref": {"$link": name}}, "alt": alt}

    gallery = {"items": [image("a", "one"), image("b", 5), image("a", "again"), {"new": "kind"}]}
    fields = {
        "text": "#in it",
        "langs": ["en", "de"],
        "tags": ["out", 5, "x" * 640],
        "facets": [{"features": [{"tag": "in"}, {"tag": "it"}]}],
        "labels": self_labels("porn", "nudity"),
        "embed": {"record": {"record": {"uri": uri(CY, "q")}}, "media": gallery},
    }
    video = {"video": {"ref": {"$link": "v"}}, "alt": "moves"}
    post, _, edit = events(
        create(ADA, "post", "1", 0, **fields),
        create(ADA, "post", "1", 1, "update", text="", embed=video, labels="faulty"),
    )
    assert (post.lang, post.langs, post.labels) == ("en", ("en", "de"), ("porn", "nudity"))
    assert post.tags == ("out", "x" * 256, "it")
    assert (post.media, post.alt_texts) == (("a", "b"), ("one", ""))
    assert (edit.media, edit.alt_texts, edit.labels, edit.tags) == (("v",), ("moves",), (), ())


def test_no_fault_in_a_profile_costs_the_label_that_hides_it():
    labels = self_labels(*map(str, range(100)), None, "!no-unauthenticated")
    [update] = events(
        create(ADA, "profile", "self", 0, displayName=5, description="é" * 9_000, labels=labels)
    )
    assert "!no-unauthenticated" in update.labels


def test_a_collection_brings_those_that_limit_it():
    brought = set(select(["post,block"]).wanted) - set(select(["post,block"]).collections)
    assert brought == set(map(collection, ("profile", "postgate", "listblock", "list", "listitem")))
    assert select().wanted == ()


def test_another_apps_embed_with_items_does_not_cost_the_post():
    [post] = events(create(ADA, "post", "1", 0, text="", embed={"items": ["yes", "no"]}))
    assert post.media == ()
