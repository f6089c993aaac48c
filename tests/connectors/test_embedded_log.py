import sqlite3
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest.mock import patch

import pytest

from connectors.embedded.database import Database
from connectors.embedded.log import EmbeddedLog
from connectors.log import LogDamaged, Record, Share
from schemas.errors import FeedloomError
from tests.support.logs import Tail, read_to, records
from tests.support.processes import wait_until

APPENDER = """
import itertools, pathlib, sys
from connectors.embedded.log import EmbeddedLog
from connectors.log import Record
log = EmbeddedLog(pathlib.Path(sys.argv[1]))
for turn in itertools.count():
    log.append([Record(b"%d" % n, f"{sys.argv[2]} {turn}".encode()) for n in range(20)])
    print(turn, flush=True)
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log.db"


def change(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


def test_processes_that_append_until_killed_leave_whole_appends_and_lose_none(path):
    commands = {name: [sys.executable, "-c", APPENDER, path, name] for name in "abc"}
    writers = {name: subprocess.Popen(it, stdout=subprocess.PIPE) for name, it in commands.items()}
    with closing(EmbeddedLog(path)) as log, closing(Tail(log)) as tail:
        try:
            tail.until(lambda: {b"a 20", b"b 20", b"c 20"} <= set(tail.values))
        finally:
            for writer in writers.values():
                writer.kill()
        acknowledged = {
            name.encode() + b" " + turn
            for name, writer in writers.items()
            for turn in writer.communicate()[0].split()
        }
        stored = Counter(tail.to(log.head()).values)
        assert sum(log.head().values()) == len(tail.seen)
    assert set(stored.values()) == {20}
    assert acknowledged <= set(stored)


def test_a_flipped_byte_stops_every_read_at_its_batch(path):
    with closing(EmbeddedLog(path, partitions=1)) as log:
        for value in (b"sound", b"a delete", b"later"):
            log.append([Record(b"key", value)])
    path.write_bytes(path.read_bytes().replace(b"a delete", b"a dElete"))
    with closing(EmbeddedLog(path)) as log, closing(Tail(log)) as tail:
        assert [each.value for each in tail.read(max_records=1)] == [b"sound"]
        for _ in range(2):
            with pytest.raises(LogDamaged, match="partition 0, offset 1 fails its checksum"):
                tail.read()


@pytest.mark.parametrize(
    ("statement", "complaint"),
    [
        ("UPDATE batches SET appended_at = appended_at + 1 WHERE sequence = 2", "its checksum"),
        ("UPDATE batches SET records = CAST(x'41' AS TEXT) WHERE sequence = 2", "its checksum"),
        ("DELETE FROM batches WHERE sequence = 2", "offset 5 is missing"),
    ],
)
def test_a_changed_or_missing_batch_stops_the_read(path, statement, complaint):
    with closing(EmbeddedLog(path, partitions=1)) as log:
        ends = [log.append(records(5)) for _ in range(3)]
        change(path, statement)
        with pytest.raises(LogDamaged, match=complaint):
            read_to(log, ends[-1])


def test_a_log_of_a_later_format_is_refused(path):
    EmbeddedLog(path).close()
    change(path, "PRAGMA user_version = 99")
    with pytest.raises(FeedloomError, match=r"has format 99.*upgrade Feedloom"):
        EmbeddedLog(path)


def test_a_read_ends_with_an_append_unless_that_is_far_over_its_limit(path):
    with closing(EmbeddedLog(path)) as log:
        for size in (100, 100, 1_000):
            log.append([Record(b"%d" % number, b"value") for number in range(size)])
        reader = log.reader({}, Share())
        sizes = [sum(len(batch.values) for batch in reader.read(40, 1 << 20, 0)) for _ in range(3)]
    assert sizes[:2] == [100, 100] and 0 < sizes[2] < 500


def test_the_acknowledged_head_catches_up_with_a_writer_that_died_as_it_committed(path):
    with closing(EmbeddedLog(path, partitions=1)) as log, closing(EmbeddedLog(path, 1)) as other:
        other.append([Record(b"key", b"value")])
        with patch.object(Database, "select", side_effect=AssertionError):
            assert log.acknowledged_head() == {0: 1}
            assert log.appended_at(0, 0) is not None
        dying = patch.object(Database, "_update_mirror", side_effect=KeyboardInterrupt)
        with dying, pytest.raises(KeyboardInterrupt):
            other.append([Record(b"key", b"value")])
        wait_until(lambda: log.acknowledged_head() == {0: 2})


def test_a_lock_file_from_another_time_does_not_tell_the_head(path):
    with closing(EmbeddedLog(path, partitions=1)) as log:
        earlier = path.with_suffix(".lock").read_bytes()
        log.append([Record(b"key", b"value")])
    path.with_suffix(".lock").write_bytes(earlier)
    with closing(EmbeddedLog(path)) as log:
        assert log.acknowledged_head() == {0: 1}


def test_a_waiting_reader_asks_nothing_until_an_append_wakes_it(path, monkeypatch):
    monkeypatch.setattr("connectors.embedded.database._VERSION_SECONDS", 1e9)
    with closing(EmbeddedLog(path)) as log, closing(EmbeddedLog(path)) as other:
        reader = log.reader({}, Share())
        assert reader.read(10, 1 << 20, 0) == []
        with patch.object(Database, "select", side_effect=AssertionError):
            assert reader.read(10, 1 << 20, 0.02) == []
        with ThreadPoolExecutor(1) as pool, patch.object(log._database, "_commits") as commits:
            real, is_waiting = other._database._commits, threading.Event()
            commits.value = real.value
            commits.wait = lambda *args: (is_waiting.set(), real.wait(*args))
            reading = pool.submit(reader.read, 10, 1 << 20, 60)
            assert is_waiting.wait(30)
            other.append([Record(b"key", b"value")])
            assert [batch.values for batch in reading.result(30)] == [[b"value"]]
