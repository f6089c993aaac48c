"""The compiled and columnar readers against fastavro and pydantic, which define a message."""

from collections import defaultdict
from itertools import islice
from random import Random

import pytest

from feedloom.traffic.network import Traffic
from schemas import times
from schemas.catalog import HEADER_BYTES, catalog
from schemas.codec import Codec, RecordReader
from schemas.columnar import Messages
from schemas.compiled import Layout, compile_reader
from schemas.events import EVENT_CLASSES
from schemas.validation import InvalidEvent, validate
from tests.schemas.samples import GOLDEN
from tests.support.deployment import START, edge, event, post

CODEC = Codec()


def samples():
    traffic = Traffic(seed=1, accounts=40, mean_follows=4)
    odd = [
        post("é" * 256, "a" * 64, text="", lang="", audience="followers", event_id="e"),
        post("1", "a", text="漢" * 3_000, mentions=["a", "b" * 99], links=["", "x"], media=["m"]),
        post("1", "a", reply_to="0", reply_to_author_id="b", quote_of="q", audience="unlisted"),
        event("post.edited", post_id="1", author_id="a", audience="followers"),
        event("account.updated", account_id="a", status="deleted", protected=False),
        event("list.member_added", actor_id="a", list_id="l", target_id="b"),
        *(edge("mute.created", "a", "b") | {"at": at} for at in (times.EARLIEST, times.LATEST, 0)),
    ]
    return [*map(validate, odd), *islice(traffic.events(START, 10), 300)]


def outcome(read, message):
    try:
        return read(message)
    except InvalidEvent as error:
        return str(error)


def layout_of(event_type):
    return Layout(event_type, catalog().latest[event_type].definition["fields"])


def damaged(rng, messages):
    message = bytearray(rng.choice(messages[: rng.choice([9, 300])]))
    for _ in range(rng.choice([1, 1, 2])):
        place = rng.choice([rng.randrange(HEADER_BYTES, len(message) + 1), len(message) - 1])
        noise = rng.choices([0, 1, 2, 3, 4, 0x80, 0xFF, rng.randrange(256)], k=rng.randrange(3))
        message[place : place + rng.randrange(3)] = noise
    return bytes(message)


@pytest.mark.parametrize("event_type", EVENT_CLASSES)
def test_every_schema_compiles(event_type):
    assert compile_reader(layout_of(event_type), HEADER_BYTES)


def test_valid_events_need_no_second_reading():
    for each in samples():
        read = compile_reader(layout_of(each.type), HEADER_BYTES)
        assert vars(read(CODEC.encode(each))) == vars(each)


def test_damaged_messages_get_the_same_verdict_either_way():
    rng, messages, accepted = Random(0), list(map(CODEC.encode, samples())), 0
    for _ in range(30_000):
        reader = CODEC.reader_for(message := damaged(rng, messages))
        verdict = outcome(reader.read, message)
        assert verdict == outcome(reader.read_slowly, message), message
        accepted += not isinstance(verdict, str)
    assert 3_000 < accepted < 27_000


def read_together(messages):
    events = [None] * len(messages)
    joined = Messages(messages, events)
    for header, indexes in joined.by_header({version.header for version in catalog().versions}):
        joined.read(CODEC.reader_for(header).layout, indexes)
    read = set(range(len(messages))) - set(joined.left())
    return {messages[index]: events[index] for index in read}


def test_plain_records_of_every_version_are_read_together():
    full = [message for name, message in GOLDEN.items() if not name.startswith("x.")]
    odd = [post("1\0", "é", mentions=["a", "b\0", "c"]), post("1", "a", text="", links=[""])]
    messages = [*full, *map(CODEC.encode, [*map(validate, odd), *samples()[9:]])]
    events = read_together(messages)
    assert events.keys() == set(messages)
    for message, found in events.items():
        assert vars(found) == vars(CODEC.reader_for(message).read_slowly(message))


def test_what_is_read_together_is_what_each_message_says_alone():
    rng, by_header, accepted = Random(0), defaultdict(list), 0
    for message in [*GOLDEN.values(), *map(CODEC.encode, samples()[:60])]:
        by_header[message[:HEADER_BYTES]].append(message)
    kinds = [kind for kind in by_header.values() for _ in kind]
    for _ in range(1_000):
        kind = rng.choice(kinds)
        messages = [damaged(rng, kind) for _ in range(6)]
        events = read_together(messages)
        for message, found in events.items():
            assert vars(found) == vars(CODEC.reader_for(message).read_slowly(message)), message
        accepted += len(events.keys() - kind)
    assert accepted > 100


@pytest.mark.parametrize("text", [b"cut", b"\xffut"], ids=["plain", "not UTF-8"])
def test_a_large_batch_gives_the_events_and_faults_of_its_messages(text, monkeypatch):
    published = CODEC.encode(validate(post("1", "a", text="cut"))).replace(b"cut", text)
    bad = [b"", b"\xc3\x01", published[:-1], published + b"\0", b"\xc3\x02" + published[2:]]
    messages = [*map(CODEC.encode, samples() * 10), published, *bad]
    Random(0).shuffle(messages)
    wanted = {"post.published", "like.created", "post.deleted"}
    alone = [CODEC.decode_many([message], wanted) for message in messages]
    read, read_alone = RecordReader.read, []
    monkeypatch.setattr(RecordReader, "read", lambda *args: read_alone.append(1) or read(*args))

    events, faults = CODEC.decode_many(messages, wanted)
    assert events == [each for [each], _ in alone]
    expected = {index: str(each[0]) for index, (_, each) in enumerate(alone) if each}
    assert {index: str(fault) for index, fault in faults.items()} == expected
    assert len(faults) == len(bad) + (text != b"cut")
    assert text != b"cut" or len(read_alone) < len(list(filter(None, events))) / 4
