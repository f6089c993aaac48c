import json
import sqlite3
from contextlib import closing, suppress
from random import Random

import pytest

from connectors.bluesky import record_index
from connectors.bluesky.mapping import Mapper
from connectors.bluesky.messages import decode
from connectors.bluesky.record_index import RecordIndex
from connectors.bluesky.repost_records import repost_uris
from connectors.bluesky.selection import select
from connectors.read_summary import ReadSummary
from schemas.times import SECOND
from schemas.validation import to_json_fields
from tests.connectors.bluesky.captures import ADA, BO, CY, create, delete, mapped, sync, uri
from tests.model.scenarios import shuffled_with_repeats
from tests.model.timelines import Model
from tests.support.deployment import START

# As 0.1.0 made it.
FORMAT_1 = f"""
CREATE TABLE records (
    did TEXT, kind TEXT, rkey TEXT, subject TEXT, list TEXT, at INTEGER, deleted_at INTEGER,
    PRIMARY KEY (did, kind, rkey)
) WITHOUT ROWID;
CREATE TABLE cursors (stream TEXT PRIMARY KEY, seen_at INTEGER, server TEXT, seq INTEGER);
INSERT INTO records VALUES
    ('{ADA}', 'block', 'a', '{BO}', NULL, {START}, NULL),
    ('{ADA}', 'block', 'b', '{BO}', NULL, {START + SECOND}, NULL),
    ('{ADA}', 'block', 'c', NULL, NULL, 0, {START + 5 * SECOND});
INSERT INTO cursors VALUES ('all', 7, 'host', 3);
PRAGMA user_version = 1;
"""


def test_what_the_first_release_stored_opens(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "bluesky.sqlite")) as connection:
        connection.executescript(FORMAT_1)
    with RecordIndex(path) as index:
        assert index.cursor("all") == (7, "host", 3)
        [left] = mapped(delete(ADA, "block", "b", 2), record_index=index)
        late = mapped(create(ADA, "block", "c", 4, subject=CY), record_index=index)
    with RecordIndex(path) as index:
        [ended] = mapped(delete(ADA, "block", "a", 3), record_index=index)
    assert (left.type, ended.type, late[0].type) == ("block.created", *["block.removed"] * 2)
    assert ended.at >= left.at


def test_another_process_finds_the_record_of_a_repost_that_stands(tmp_path):
    reposts = [create(ADA, "repost", key, 1, subject={"uri": uri(BO, "1")}) for key in "ab"]
    with RecordIndex(tmp_path / "a.sqlite") as writer:
        for messages, expected in (
            ([*reposts, delete(ADA, "repost", "b", 2)], uri(ADA, "a", "repost")),
            ([delete(ADA, "repost", "a", 3)], None),
        ):
            mapped(*messages, record_index=writer)
            writer.save()
            repost = ADA, uri(BO, "1")
            assert repost_uris(tmp_path / "a.sqlite", [repost]).get(repost) == expected


class Killed(BaseException):
    pass


@pytest.mark.parametrize("flushes", range(4))
def test_a_kill_before_any_append_loses_nothing_once_the_file_is_read_again(
    tmp_path, monkeypatch, flushes
):
    """A gate's change is found by comparing it with the index, so the index must not be ahead."""
    monkeypatch.setattr(record_index, "_MAX_UNSAVED", 1)
    messages = [
        create(BO, "post", "q", 1, text="", embed={"record": {"uri": uri(ADA, "1")}}),
        create(ADA, "postgate", "1", 2, detachedEmbeddingUris=[uri(BO, "q")]),
        create(ADA, "postgate", "1", 3, "update"),
    ]
    log = []

    def run(flushes_left):
        batch = []

        def flush():
            nonlocal flushes_left
            if (flushes_left := flushes_left - 1) < 0:
                raise Killed
            log.extend(batch)
            batch.clear()

        with suppress(Killed), RecordIndex(tmp_path / "index.sqlite", flush) as index:
            for message in messages:
                batch += mapped(message, record_index=index)

    run(flushes)
    run(99)
    assert any(getattr(event, "quote_detached", None) for event in log)
    assert Model(map(to_json_fields, log)).post(uri(BO, "q"))["quote_of"] == uri(ADA, "1")


def followed_in_the_repository(history):
    """As it stands after the messages, in their own order."""
    records = {}
    for each in history:
        if each["kind"] == "sync":
            records.clear()
        else:
            records[each["commit"]["rkey"]] = each["commit"].get("record", {}).get("subject")
    return set(filter(None, records.values()))


@pytest.mark.parametrize("count", [40, pytest.param(3_000, marks=pytest.mark.long)])
def test_edges_are_the_repositorys_whatever_is_rewritten_reset_shuffled_or_saved(tmp_path, count):
    rng = Random(count)
    with RecordIndex(tmp_path / "index.sqlite") as index:
        for number in range(count):
            did, history, events = f"did:plc:{number}", [], []
            for second in range(rng.randrange(2, 12)):
                written = create(
                    did, "follow", rng.choice("abc"), second, subject=rng.choice([BO, CY])
                )
                deleted = delete(did, "follow", rng.choice("abc"), second)
                history += rng.choices([written, deleted, sync(did, second)], [6, 3, 1])
            for message in shuffled_with_repeats(rng, history):
                events += mapped(message, record_index=index)
                if rng.random() < 0.1:
                    index.save()
            followed = Model(map(to_json_fields, events)).state.edges["follow", did]
            assert set(followed) == followed_in_the_repository(history), history


@pytest.mark.parametrize("ending", [sync(ADA, 2), delete(ADA, "list", "l", 2)])
def test_a_message_that_ends_many_records_holds_few_at_once(tmp_path, monkeypatch, ending):
    monkeypatch.setattr(record_index, "_MAX_UNSAVED", 4)
    name = "follow" if ending["kind"] == "sync" else "listitem"
    own = {"list": uri(ADA, "l", "list")}
    made = [create(ADA, name, str(n), 1, subject=f"did:plc:{n}", **own) for n in range(21)]
    ended, saved_after = [], []
    with RecordIndex(tmp_path / "index.sqlite", lambda: saved_after.append(len(ended))) as index:
        mapped(*made, record_index=index)
        message = decode(json.dumps(ending).encode())
        ended.extend(Mapper(index, select()).events(message, ReadSummary()))
    assert len({event.target_id for event in ended if event.type.endswith("removed")}) == 21
    assert sorted(set(saved_after)) == [0, 4, 8, 12, 16, 20, 21]
