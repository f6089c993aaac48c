"""What every store of dead letters must do."""

from contextlib import ExitStack, closing

import pytest

from connectors.dead_letters import MAX_MESSAGE_BYTES, DeadLetter, summary_of
from connectors.embedded.dead_letters import EmbeddedDeadLetters
from connectors.kafka.dead_letters import KafkaDeadLetters
from tests.support.logs import kafka_settings


@pytest.fixture(params=["embedded", pytest.param("kafka", marks=pytest.mark.cluster)])
def connect(request, tmp_path):
    if request.param == "kafka":
        kind, place = KafkaDeadLetters, kafka_settings(request.getfixturevalue("kafka"))
    else:
        kind, place = EmbeddedDeadLetters, tmp_path / "letters.db"
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(kind(place)))


def letter(projection, offset, partition=0):
    return DeadLetter(projection, partition, offset, "not Avro: «\0»", b"\xff\0", 1_000 + offset)


def test_a_new_store_is_empty(connect):
    store = connect()
    store.add([])
    store.remove("posts", [(0, 0)])
    assert store.counts() == {}
    assert store.read(10) == []


def test_letters_come_back_oldest_first_up_to_the_limit(connect):
    store = connect()
    letters = [letter("posts", 9), letter("home", 9), letter("posts", 9, 1), letter("posts", 2)]
    store.add(letters[:1])
    store.add(letters[1:])
    assert store.counts() == {"posts": 3, "home": 1}
    assert store.read(10) == letters
    assert store.read(2) == letters[:2]
    assert store.read(2, "posts") == [letters[0], letters[2]]
    assert store.read(0) == store.read(5, "trends") == []


def test_a_letter_added_again_counts_once(connect):
    store = connect()
    store.add([letter("posts", 1), letter("posts", 1)])
    connect().add([letter("posts", 1), letter("posts", 2)])
    assert store.counts() == {"posts": 2}
    assert store.read(10) == [letter("posts", 1), letter("posts", 2)]


def test_a_scan_gives_every_letter_but_the_removed(connect):
    store, letters = connect(), [letter("posts", offset) for offset in range(150)]
    store.add(letters)
    store.remove("posts", [(0, letters.pop(70).offset)])
    assert list(store.scan()) == letters


def test_a_removed_letter_is_gone_for_everyone_until_it_is_added_again(connect):
    store, other = connect(), connect()
    store.add([letter("posts", 1), letter("home", 1), letter("home", 2)])
    assert other.counts() == {"posts": 1, "home": 2}
    store.remove("posts", [(0, 1)])
    store.remove("home", [(0, 1)])
    assert other.counts() == {"home": 1}
    assert other.read(1) == [letter("home", 2)]
    store.add([letter("posts", 1)])
    assert other.counts() == {"posts": 1, "home": 1}
    assert other.read(10, "posts") == [letter("posts", 1)]


def test_letters_outlive_a_connection(connect):
    letters = [letter("posts", offset) for offset in range(3_000)]
    with closing(connect()) as store:
        store.add(letters)
    assert connect().read(5_000) == letters


def test_a_message_of_any_size_makes_a_letter(connect):
    store, message = connect(), bytes(range(256)) * 8_000
    store.add([DeadLetter("posts", 0, 0, "too large", message, 1)])
    [kept] = store.read(1)
    assert kept.reason.startswith("too large")
    assert kept.message[:500_000] == message[:500_000]
    assert len(kept.message) == MAX_MESSAGE_BYTES and "2,048,000 bytes" in kept.reason


def test_a_reason_is_cut_short(connect):
    store = connect()
    store.add([DeadLetter("posts", 0, 0, "why" * 100_000, b"", 1)])
    assert len(store.read(1)[0].reason) == 1_000


def test_letters_are_summarised_in_the_order_asked_and_counted_by_record(connect):
    store = connect()
    letters = [letter(name, offset) for offset in range(4) for name in ("posts", "home")]
    store.add([*letters, *letters[:3], letter("home", 1, partition=1)])
    store.remove("posts", [(0, 0), (0, 2), (0, 9)])
    store.remove("posts", [])
    store.remove("home", [(0, 2)])
    wanted = [("posts", 0, 3), ("posts", 0, 2), ("home", 0, 0), ("trends", 0, 1)]
    assert store.summaries(wanted) == [summary_of(letters[6]), summary_of(letters[1])]
    assert store.summaries([]) == []
    assert store.count_records() == 4


def test_letters_are_found_by_position_and_paged_in_its_order(connect):
    store = connect()
    store.add([letter("posts", 9), letter("home", 9), letter("posts", 1, 1), letter("posts", 2)])
    assert store.read(10, position=(0, 9)) == [letter("posts", 9), letter("home", 9)]
    assert store.read(10, "home", (0, 2)) == []
    assert store.positions("posts", (-1, -1), 2) == [(0, 2), (0, 9)]
    assert store.positions("posts", (0, 9), 2) == [(1, 1)]
