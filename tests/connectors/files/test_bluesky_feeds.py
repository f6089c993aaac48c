import json

import pytest

from schemas.times import parse_time
from tests.connectors.files.reading import of_type, read

AT, LATER = "2024-03-12T10:00:01Z", "2024-03-12T11:00:00Z"
ADA, BO = ({"did": f"did:plc:{name}", "handle": f"{name}.example"} for name in ("ada", "bo"))


def uri(key):
    return f"at://did:plc:ada/app.bsky.feed.post/{key}"


def view(key, **record):
    record = {"text": "Tea", "createdAt": AT} | record
    return {"uri": uri(key), "author": ADA, "record": record, "indexedAt": LATER}


@pytest.mark.parametrize(
    "wrapped",
    [
        lambda post: {"feed": [{"post": post}], "cursor": "1"},
        lambda post: {"posts": [post]},
        lambda post: [{"post": post}],
        lambda post: [post],
    ],
)
def test_a_post_has_its_parent_and_its_authors_did(wrapped):
    source = json.dumps(wrapped(view("b", reply={"parent": {"uri": uri("a")}})), indent=1)
    format, (post, author), rejects = read(source)
    assert (format, rejects, author.handle) == ("bluesky", {}, "ada.example")
    assert (post.post_id, post.author_id, post.reply_to) == (uri("b"), "did:plc:ada", uri("a"))
    assert (post.text, post.at) == ("Tea", parse_time(AT))


def test_a_repost_is_dated_by_itself_and_a_faulty_post_costs_only_itself():
    feed = [
        {"post": view("a"), "reason": {"$type": "app.bsky.feed.defs#reasonPin"}},
        {"post": view("b", text=5)},
        {"post": view("c"), "reason": {"by": BO, "indexedAt": LATER}},
    ]
    _, events, rejects = read(json.dumps({"feed": feed}))
    assert [post.post_id for post in of_type("post.published", events)] == [uri("a"), uri("c")]
    [repost] = of_type("repost.created", events)
    assert (repost.actor_id, repost.post_id, repost.at) == (BO["did"], uri("c"), parse_time(LATER))
    assert rejects[1].startswith("posts[1]: ")


def test_a_page_keeps_its_authors_own_labels_and_detached_quotes():
    labels = [{"src": ADA["did"], "val": "!no-unauthenticated"}, {"src": BO["did"], "val": "spam"}]
    quote = view("q", embed={"record": {"uri": uri("a")}}) | {"author": ADA | {"labels": labels}}
    quote["embed"] = {"record": {"uri": uri("a"), "detached": True}}
    reason = {"by": BO, "indexedAt": LATER, "uri": f"at://{BO['did']}/app.bsky.feed.repost/r"}
    _, events, _ = read(json.dumps({"feed": [{"post": quote, "reason": reason}]}))
    labelled, detached, post, *rest = events
    assert (labelled.labels, detached.quote_detached) == (("!no-unauthenticated",), True)
    assert detached.post_id == post.post_id == of_type("repost.created", rest)[0].post_id
