"""`verify` finds damage that is planted in each projection's store."""

from dataclasses import replace
from uuid import uuid4

import numpy as np
import pytest
from msgspec import msgpack
from pyroaring import BitMap

from flows.home.layout import GRAPH, INBOXES
from flows.registry import PROJECTIONS
from flows.state.keys import id_part
from flows.trends.counting.buckets import BUCKETS
from flows.trends.counting.heavy_hitters import HeavyHitters
from flows.trends.windows import HOUR, Bucket
from tests.support.deployment import START, Deployment, edge, event, follow, post, repost
from tests.support.verifying import differences, verdicts

HISTORY = [
    [follow("ada", "bo"), follow("cy", "bo"), edge("block.created", "cy", "dee")],
    [event("account.updated", account_id="bo", handle="Bo")],
    [post(f"p{number}", "bo", number + 1, f"hello #world w{number}") for number in range(6)],
    [post("gone", "bo", 7), event("post.deleted", 8, post_id="gone", author_id="bo")],
    [repost("cy", "p1", 9), event("like.created", 9, actor_id="ada", post_id="p1")],
    [event("list.member_added", actor_id="ada", list_id="news", target_id="bo")],
    [event("bookmark.created", 9, actor_id="ada", post_id="p1")],
    [event("filter.created", actor_id="ada", phrase="spoiler")],
    [post("fresh", "bo", 10, quote_of="p1"), event("like.created", actor_id="cy", post_id="yet")],
]


@pytest.fixture(
    scope="module", params=["embedded", pytest.param("kafka", marks=pytest.mark.cluster)]
)
def deployment(tmp_path_factory, request):
    settings = {"home.mode": "push", "home.buffer_refs": 1, "search.fresh_posts": 5}
    if request.param == "kafka":
        address = request.getfixturevalue("kafka").address
        settings |= {"kafka.bootstrap_servers": address, "kafka.topic": uuid4().hex}
        settings |= {"kafka.partitions": 1}  # The planted keys assume an order of arrival.
    made = Deployment(tmp_path_factory.mktemp("data"), settings, projections=tuple(PROJECTIONS))
    for events in HISTORY:
        made.apply(events)
    trends = made.workers["trends"].shards[0]
    trends._history.due.add(Bucket(HOUR, START, "all"))
    trends.finish()
    yield made
    made.close()


def lose(value):
    return None


def with_field(index, new):
    def change(value):
        fields = msgpack.decode(value)
        fields[index] = new(fields[index]) if callable(new) else new
        return msgpack.encode(fields)

    return change


def with_tally(change):
    return lambda value: msgpack.encode(change(HeavyHitters.decode(msgpack.decode(value))).encode())


SEGMENT = (1).to_bytes(8)
HOURLY = b"Kh" + (START + (1 << 63)).to_bytes(8) + b"all/"
# A projection, a family, the start of a key, its new value, and what must be reported.
DAMAGE = [
    ("posts", None, b"Pp1", lose, "post"),
    ("posts", None, b"Pp1", with_field(3, "other words"), "post"),
    ("posts", None, b"Pgone", with_field(12, False), "post"),
    ("posts", None, b"Pinvented", lambda _: b"\xc1", "post"),
    ("posts", None, b"C", lose, "edits"),
    ("posts", None, b"R", lose, "repost"),
    ("posts", None, b"H", lambda it: bytes(8), "reposters"),
    ("posts", None, b"S", lambda it: it[:8] + (1 << 60).to_bytes(8, "little"), "first repost"),
    ("graph", None, b"E" + id_part("dee"), lose, "edges"),
    ("graph", None, b"E" + id_part("ada"), lambda it: bytes([it[0] | 1]) + it[1:], "edges"),
    ("graph", None, b"A", with_field(2, "suspended"), "account"),
    ("graph", None, b"H", lose, "handle holder"),
    (
        "graph",
        None,
        b"\x00checkpoint",
        lambda it: it.replace(b"follows\x02", b"follows\x03"),
        "counter",
    ),
    ("graph", None, b"O", lose, "list member"),
    ("graph", None, b"N", lose, "member of any owner"),
    ("graph", None, b"R", lose, "list"),
    ("graph", None, b"W", lose, "filter"),
    ("counters", None, b"b", lose, "bookmark"),
    ("counters", None, b"o", lose, "bookmark by time"),
    ("counters", None, b"q", lose, "quote"),
    ("graph", None, b"S", lose, "handle's skeleton"),
    ("counters", None, b"N", with_field(0, 7), "post's counts"),
    ("counters", None, b"N", with_field(5, 7), "hour's count"),
    ("counters", None, b"U", lose, "account's counts"),
    ("counters", None, b"E", lose, "like or repost"),
    ("counters", None, b"G", lose, "follow by actor"),
    ("graph", None, b"D", lose, "word of a name"),
    ("notifications", None, b"M", lambda it: b"\x80" + bytes(15), "member"),
    ("notifications", None, b"N", lose, "notification"),
    ("notifications", None, b"G", with_field(1, 7), "group"),
    ("notifications", None, b"Gp", with_field(4, {b"eve": bytes(24)}), "group"),
    ("notifications", None, b"E", lose, "edge"),
    ("notifications", None, b"W", lose, "anchor"),
    ("engagements", None, b"B", lose, "engagement"),
    ("engagements", None, b"B", with_field(0, lambda ids: ["x", *ids[1:]]), "engagement"),
    ("author", None, b"P", lose, "written"),
    ("author", None, b"R", lose, "reposted"),
    ("author", None, b"H", lambda it: b"\x80" + bytes(7), "newest"),
    ("home", INBOXES, b"b", lose, "page"),
    ("home", None, b"t", lose, "unreadable"),
    ("home", None, b"t", lambda it: it + b"x", "entry"),
    ("home", None, b"t", lambda it: it[:8] + bytes(8) + it[16:], "entry"),
    ("home", GRAPH, b"E", lose, "follow"),
    ("home", GRAPH, b"rada", lose, "follow"),
    ("home", None, b"j", lose, "follower"),
    ("home", None, b"abo", with_field(1, 0), "follower"),
    ("home", None, b"abo", with_field(2, 0), "newest time"),
    ("search", None, b"Pp1", with_field(3, "other words"), "post"),
    ("search", None, b"F", lose, "postings"),
    ("search", None, b"S", lose, "postings"),
    ("search", None, b"O", lambda _: BitMap([0]).serialize(), "postings"),
    (
        "search",
        "segments",
        b"I" + SEGMENT + b"T",
        with_field(0, lambda it: it.replace("w3", "w9")),
        "postings",
    ),
    ("search", "segments", b"I" + SEGMENT + b"D", lambda it: it.replace(b"p2", b"p9"), "postings"),
    ("search", "segments", b"I" + SEGMENT + b"T", lose, "unreadable"),
    ("trends", None, b"Tp1", lose, "contribution"),
    ("trends", None, b"R", lose, "repost"),
    ("trends", BUCKETS, b"Km", lose, "sketch"),
    ("trends", None, b"Wm", lose, "sketch"),
    ("trends", BUCKETS, HOURLY + b"s", lose, "sketch"),
    (
        "trends",
        BUCKETS,
        HOURLY + b"t",
        with_tally(lambda it: replace(it, uses=it.uses * 2)),
        "tally",
    ),
    (
        "trends",
        BUCKETS,
        HOURLY + b"t",
        with_tally(lambda it: replace(it, keys=it.keys ^ np.uint64(16))),
        "authors",
    ),
]


def write(store, family, key, value):
    writes = store.new_writes()
    writes.delete(key, family.handle) if value is None else writes.put(key, value, family.handle)
    store.commit(writes)


@pytest.mark.parametrize("name", PROJECTIONS)
def test_there_is_no_difference_before_the_damage(deployment, name):
    assert differences(deployment, name) == []


@pytest.mark.parametrize(("name", "family_name", "prefix", "change", "what"), DAMAGE)
def test_planted_damage_is_found(deployment, name, family_name, prefix, change, what):
    store = deployment.workers[name].shards[0].store
    family = store.families.get(family_name, store)
    key, value = next(family.scan(prefix), (prefix, None))
    write(store, family, key, change(value))
    try:
        assert what in {it.what for it in differences(deployment, name)}
    finally:
        write(store, family, key, value)


def test_differences_are_all_counted_and_only_some_listed(deploy):
    deployment = deploy(projections=("author",))
    deployment.apply([post(f"p{number}", "bo", number) for number in range(9)])
    with deployment.workers["author"].shards[0].transaction() as writes:
        writes.delete_range(b"P", b"Q")
    [verdict] = verdicts(deployment, "author", limit=2)
    assert verdict.difference_count == 9
    assert [(it.key, it.found) for it in verdict.differences] == [
        ("bo 2026-01-05T10:00:08.000000Z p8", None),
        ("bo 2026-01-05T10:00:07.000000Z p7", None),
    ]


def test_corrupt_file_is_a_difference(deploy):
    deployment = deploy(projections=("posts",))
    deployment.apply([post(f"p{number}", "bo", number) for number in range(50)])
    assert differences(deployment, "posts") == []  # Its checkpoint has flushed the rows to a file.
    [file] = deployment.workers["posts"].shards[0].store.path.glob("*.sst")
    with file.open("r+b") as opened:
        opened.seek(200)
        opened.write(b"rubbish")
    [found] = differences(deployment, "posts")
    assert found.what == "unreadable"
    assert "checksum" in found.found
