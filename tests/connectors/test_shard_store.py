"""The store, and the habits of rocksdict that it relies on or works around."""

import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path
from random import Random

import pytest

from connectors.shard_store import ShardStore, StoreTuning
from schemas.errors import FeedloomError
from tests.support.disks import resize, small_disk

WRITER = """
import itertools, pathlib, sys
from connectors.shard_store import ShardStore, StoreTuning
store = ShardStore(pathlib.Path(sys.argv[1]), StoreTuning(write_buffer_bytes=1 << 20))
for number in itertools.count():
    writes = store.new_writes()
    for key in range(200):
        writes.put(b"k%d" % key, b"%100d" % number)
    store.commit(writes)
    print(number, flush=True)
"""


def opened(path, **tuning):
    return closing(ShardStore(path, StoreTuning(**tuning)))


def put(store, rows):
    writes = store.new_writes()
    for key, value in rows.items():
        writes.put(key, value)
    store.commit(writes)


@pytest.fixture
def store(tmp_path):
    with opened(tmp_path) as store:
        yield store


def test_a_store_may_change_between_levels_and_tiers(tmp_path):
    rng, expected = Random(0), {}
    for is_tiered in (False, True, False, True):
        with opened(tmp_path, is_tiered=is_tiered, write_buffer_bytes=1 << 16) as store:
            assert dict(store.scan(b"k")) == expected
            for _ in range(12):
                put(
                    store, rows := {b"k" + rng.randbytes(2): rng.randbytes(200) for _ in range(400)}
                )
                expected |= rows
        options = max(tmp_path.glob("OPTIONS-*")).read_text()
        assert ("compaction_style=kCompactionStyleUniversal" in options) == is_tiered


def test_writes_show_only_once_committed_and_apply_in_order(store):
    put(store, {b"a1": b"old", b"a2": b"old", b"b": b"old", b"c": b"old"})
    writes = store.new_writes()
    writes.delete_range(b"a", b"b")
    writes.put(b"a2", b"new")
    writes.delete(b"c")
    keys = [b"a1", b"a2", b"b", b"c"]
    assert store.get_many(keys) == [b"old"] * 4
    store.commit(writes)
    assert store.get_many(keys) == [None, b"new", b"old", None]


@pytest.mark.slow
def test_a_commit_on_a_full_disk_says_so_and_the_earlier_ones_are_kept(tmp_path):
    value, keys = Random(0).randbytes(100_000), []
    with small_disk(tmp_path / "disk", 4) as disk:
        store = ShardStore(disk / "shard", StoreTuning())
        with pytest.raises(FeedloomError, match="No space left on the disk that holds"):
            for key in (b"%d" % it for it in range(100)):
                put(store, {key: value})
                keys.append(key)
        with suppress(Exception):  # Closing flushes, which fails in the same way.
            store.close()
        resize(disk, 256)
        with opened(disk / "shard") as store:
            assert keys and store.get_many(keys) == [value] * len(keys)


def test_kill_leaves_every_acknowledged_batch_and_no_part_of_another(tmp_path):
    command = [sys.executable, "-c", WRITER, tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[2]) as writer:
        try:
            lines = [writer.stdout.readline() for _ in range(150)]
        finally:
            writer.kill()
        acknowledged = int((b"".join(lines) + writer.stdout.read()).split()[-1])
    with opened(tmp_path) as store:
        values = [int(value) for _, value in store.scan(b"k")]
    assert acknowledged >= 149
    assert values in ([acknowledged] * 200, [acknowledged + 1] * 200)


def test_empty_value_is_not_an_absent_one_and_lookups_keep_their_order(store):
    put(store, {b"empty": b"", b"\x00": b"\x80\x04."})
    assert (store.get(b"empty"), store.get(b"absent")) == (b"", None)
    assert store.get_many([b"empty", b"absent", b"\x00", b"empty"]) == [
        b"",
        None,
        b"\x80\x04.",
        b"",
    ]
    assert store.get_many([]) == []


def test_scan_stays_within_its_prefix_whatever_bytes_end_it(store):
    keys = [b"a", b"a\xfe", b"a\xff", b"a\xff\x00", b"a\xff\xff", b"a\xff\xff\xff", b"b", b"b\x00"]
    put(store, dict.fromkeys(keys, b""))
    for prefix in keys:
        assert [key for key, _ in store.scan(prefix)] == [
            it for it in keys if it.startswith(prefix)
        ]
    assert [key for key, _ in store.scan(b"a\xff", b"\x01")] == keys[4:6]


def test_scan_under_way_does_not_see_later_commits(store):
    put(store, {b"k1": b"old", b"k3": b"old", b"k4": b"old"})
    rows = store.scan(b"k")
    next(rows)
    put(store, {b"k2": b"new", b"k4": b"new"})
    assert list(rows) == [(b"k3", b"old"), (b"k4", b"old")]


def test_tuning_applies_to_a_store_that_is_opened_again(tmp_path):
    with opened(tmp_path) as store:
        put(store, {b"first": b"x" * 5_000})
    assert not list(tmp_path.glob("*.blob"))
    with opened(tmp_path, blob_bytes=1_000) as store:
        put(store, {b"second": b"y" * 5_000})
    with opened(tmp_path, blob_bytes=1_000) as store:
        assert store.get_many([b"first", b"second"]) == [b"x" * 5_000, b"y" * 5_000]
    assert list(tmp_path.glob("*.blob"))


def test_second_opening_is_refused(store):
    with pytest.raises(FeedloomError, match="cannot open the shard"):
        ShardStore(store.path, StoreTuning())


@pytest.mark.parametrize("read", ["get", "get_many", "scan", "scan_all"])
def test_damaged_block_is_an_error_and_never_a_wrong_or_short_answer(tmp_path, read):
    rng = Random(0)
    rows = {b"k%04d" % number: rng.randbytes(500) for number in range(400)}
    with opened(tmp_path) as store:
        put(store, rows)
    with opened(tmp_path):
        pass  # Opening turns what was left in the write-ahead log into a table.
    [table] = tmp_path.glob("*.sst")
    data = bytearray(table.read_bytes())
    data[data.index(rows[b"k0200"]) + 9] ^= 1
    table.write_bytes(data)
    with opened(tmp_path) as store:
        reads = {
            "get": lambda: store.get(b"k0200"),
            "get_many": lambda: store.get_many([b"k0200"]),
            "scan": lambda: list(store.scan(b"k")),
            "scan_all": lambda: store.scan_all(b"k"),
        }
        with pytest.raises(Exception, match="checksum mismatch"):
            reads[read]()
