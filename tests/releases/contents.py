"""What goes into a recording: one of each thing that is stored, and the reads that show them."""

from io import BytesIO
from urllib.parse import quote, urlencode, urlsplit

from PIL import Image

from tests.connectors.bluesky import captures
from tests.support.api import delete, edit, update
from tests.support.deployment import edge, event, follow, post

ODD = "at://did:plc:ödd/1"
LONG_AGO = -400 * 24 * 3_600
SKEET = captures.uri(captures.ADA, "1")
JETSTREAM = [
    captures.create(captures.ADA, "post", "1", 9, text="from the sky"),
    captures.create(captures.BO, "like", "2", 10, subject={"uri": SKEET}),
]
STREAMS = ("users/bob/home/stream", "users/ann/notifications/stream", "feeds/all/stream")


def purged_events():
    return [
        post("purged", "ann", 0, "erased for good"),
        delete("purged", "ann", 1),
        update("gone", handle="Gone", status="deleted"),
        update("cat", 0, bio="replaced"),
        update("cat", 1, bio="stands"),
    ]


def expiring_events():
    return [
        post("expired", "ann", LONG_AGO, "long ago #rare"),
        event("like.created", LONG_AGO, actor_id="bob", post_id="expired"),
    ]


def rare_events(accounts):
    """What so little generated traffic might lack."""
    return [
        post(ODD, "ann", 1, "Zähler 한글은 👍🏽 $AAPL https://example.com/x #rare", lang="de"),
        post("edited", "ann", 2, "before"),
        edit("edited", "ann", 3, text="after #rare"),
        post("deleted", "ann", 4, "gone #rare"),
        delete("deleted", "ann", 5),
        delete("yet to come", "ann", 6),
        post("private", "ann", 7, "hush #rare", audience="followers"),
        post("reply", "bob", 8, reply_to=ODD, quote_of="edited", mentions=["ann"]),
        post("future", "cat", text="early #rare") | {"at": "2999-01-01T00:00:00Z"},
        update("ann", handle="Ann"),
        *(follow("bob", account) for account in ("ann", "cat", *accounts[:4])),
        edge("mute.created", "bob", accounts[0]),
        edge("block.created", accounts[1], "bob"),
        *(_member("bob", "pals", account) for account in accounts[:3]),
        *_fields(),
        *_preferences(),
        *_undone(),
        # Enough for a link and a post to trend.
        *(
            post(f"l{n}", f"fan{n}", 20 + n, f"{n}", links=["https://example.com/a"])
            for n in range(6)
        ),
        *(event("like.created", 30, actor_id=account, post_id="l0") for account in accounts[:12]),
    ]


def _member(owner, list_id, account):
    return event("list.member_added", actor_id=owner, list_id=list_id, target_id=account)


def _fields():
    described = {"media": ["m1"], "alt_texts": ["a cat"], "content_warning": "cats"}
    marked = {"tags": ["tagged"], "labels": ["sensitive"], "langs": ["fr"], "data": {"n": 1.5}}
    return [
        post("full", "cat", 10, "hostages freed", lang="en", **described, **marked),
        edit("full", "cat", 11, mentions=["ann"], links=["https://example.com/b"]),
        post("detached", "cat", 12, quote_of="edited"),
        edit("detached", "cat", 13, quote_detached=True),
        post("withdrawn", "cat", 14),
        edit("withdrawn", "cat", 15, withdrawn=True),
        update("cat", display_name="Cat Ærø", labels=["verified"], data={"city": "Oslo"}),
        update("shy", labels=["!no-unauthenticated"]),
        post("shy's", "shy", 16),
        follow("cat", "ann") | {"reposts": False},
        event("repost.created", 17, actor_id="ann", post_id="l1"),
        event("x.voted", 18, actor_id="bob", subject_id="full", data={"option": 2}),
    ]


def _preferences():
    document = {"include": [{"query": "#rare"}, {"list": "pals"}], "pinned": ["full"]}
    return [
        event("bookmark.created", 20, actor_id="bob", post_id="edited"),
        event("filter.created", 20, actor_id="cat", phrase="zahler"),
        event("feedback.created", 20, actor_id="bob", post_id="edited", kind="seen"),
        event("list.updated", 20, actor_id="bob", list_id="pals", name="Pals", public=True),
        event("feed.updated", 20, actor_id="bob", feed_id="rare", document=document),
        _member("ann", "pests", "fan2"),
        event("list_block.created", 20, actor_id="cat", owner_id="ann", list_id="pests"),
    ]


def _undone():
    """Each leaves a tombstone."""
    fields = {
        "bookmark.removed": {"post_id": "full"},
        "like.removed": {"post_id": "full"},
        "repost.removed": {"post_id": "full"},
        "follow.removed": {"target_id": "shy"},
        "block.removed": {"target_id": "shy"},
        "mute.removed": {"target_id": "shy"},
        "filter.removed": {"phrase": "old"},
        "list.member_removed": {"list_id": "pals", "target_id": "shy"},
        "list.deleted": {"list_id": "old"},
        "list_block.removed": {"owner_id": "ann", "list_id": "pests"},
        "feed.deleted": {"feed_id": "old"},
    }
    return [event(type, 25, actor_id="bob", **rest) for type, rest in fields.items()]


def _upload(server, owner_id):
    Image.linear_gradient("L").resize((16, 16)).save(image := BytesIO(), "PNG")
    media_id = server.command("POST", "media", {"owner_id": owner_id})["media_id"]
    return server.http.put(f"/v1/media/{media_id}", content=image.getvalue()).json()["reference"]


def save_feed(server):
    """Gives the position. It comes before the other commands, which its stream is to miss."""
    feed = {"title": "All", "owner_id": "ann", "public": True, "include": [{"accounts": ["ann"]}]}
    return server.command("PUT", "feeds/all", feed)["position"]


def write_by_command(server):
    """Gives the reference of a post's image."""
    reference, reason = _upload(server, "ann"), {"reason": "a test"}
    post_id = server.write("ann", "a picture", media=[reference], alt_texts=["grey"])
    server.write("bob", "hello @Ann")
    for method, path, body in [
        ("PUT", f"users/bob/likes/{post_id}", None),
        ("PUT", f"users/bob/bookmarks/{post_id}", None),
        ("PATCH", f"posts/{post_id}", {"tags": ["grey"]}),
        ("PUT", "users/bob/filters/spoiler", None),
        ("POST", "users/bob/feedback", {"kind": "less", "post_ids": ["full"]}),
        ("POST", "users/bob/x/voted", {"subject_id": post_id}),
        ("PUT", "users/bob/lists/own", {"name": "Own"}),
        ("PUT", "users/bob/lists/own/members/ann", None),
        ("PUT", "users/ann/notifications/read", {"until": event("", 30)["at"]}),
        ("PATCH", "users/bob", {"handle": "Bob", "avatar": _upload(server, "bob")}),
        ("PATCH", "users/pat", {"protected": True}),
        ("PUT", "users/cat/following/pat", {"reposts": False}),
        ("PUT", "users/ann/following/pat", None),
        ("PUT", "users/pat/followers/ann", None),
        ("PUT", "admin/withheld/posts/edited", reason | {"countries": ["DE"]}),
        ("PUT", "admin/withheld/posts/l5", reason | {"countries": ["*"]}),
        ("PUT", "admin/trends/denied/hoax", reason),
        ("PUT", "admin/holds/case", reason),
        ("PUT", "events/relays/app", {"waiting_rows": 3, "age_seconds": 1, "set_aside_rows": 0}),
    ]:
        server.command(method, path, body)
    return reference


def _listings(reader):
    queries = [
        "#rare",
        "zahler 한글 👍🏽 $AAPL url:example.com",
        "from:Ann",
        "is:reply OR has:link",
        "#tagged lang:fr",
    ]
    own = ("home", "for-you", "notifications", "followers", "following", "suggestions")
    bobs = ("home", "likes", "bookmarks", "mutes", "filters", "lists", "lists/pals/members")
    return [
        *(f"users/{reader}/{name}?" for name in own),
        *(f"users/bob/{name}?" for name in bobs),
        f"users/{reader}/posts?include_reposts=true&",
        *(f"users/{name}/notifications?" for name in ("ann", "pat")),
        "users/cat/home?",
        "users/pat/follow-requests?",
        "lists/pals/timeline?",
        "lists/own/timeline?owner=bob&",
        f"posts/{quote(ODD, safe='')}/thread?",
        "posts/l0/likes?",
        "posts/edited/quotes?",
        "feeds?",
        "feeds/rare/timeline?viewer=bob&",
        *(f"search?{urlencode({'q': query})}&viewer=bob&" for query in queries),
        "search?q=lang:en&sort=top&",
        "search?q=hostage+coffee+tried&sort=relevance&",
        "search/accounts?q=aero&",
    ]


def addresses(server, reader, kept):
    """With the cursors, positions and images' addresses that this version gave."""
    for start in _listings(reader):
        yield (address := f"/v1/{start}limit=4")
        page = server.http.get(address).json()
        assert page["items"], address
        # That of notifications only starts their stream.
        newer = None if "/notifications?" in address else page.get("newer_cursor")
        yield from (f"{address}&cursor={each}" for each in (page["next_cursor"], newer) if each)
    yield f"/v1/users/bob/posts?min_position={kept['position']}"
    yield f"/v1/users/ann/posts?min_position={kept['command']['receipt']['position']}"
    posts = ["deleted", "purged", "expired", "private", "private?viewer=bob", "future", "full"]
    posts += ["detached", "withdrawn", "shy's", "shy's?viewer=bob", "l2", "l2?viewer=cat", "l5"]
    yield from (f"/v1/posts/{each}" for each in (*posts, quote(SKEET, safe="")))
    others = [f"users/{reader}", "users/cat", "users/pat?viewer=cat", "handles/bob", "volume"]
    others += ["feeds/all", "feeds/old", "admin/policy", "admin/trends/denied"]
    yield from (f"/v1/{each}" for each in others)
    yield f"/v1/media/{kept['media']}"
    yield urlsplit(server.get("/v1/users/bob")["avatar"]).path
    yield "/v1/status/dead-letters"
    at = "2026-01-05T10:10Z"
    yield f"/v1/trends?at={at}&limit=5"
    yield f"/v1/trends/%23rare?at={at}"
    for kind in ("link", "post"):
        yield (address := f"/v1/trends?kind={kind}&at={at}&limit=1")
        assert server.http.get(address).json()["items"], address
