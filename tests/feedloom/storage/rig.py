"""What the tests of snapshots, retention and purging share."""

import sqlite3
from contextlib import closing, contextmanager
from unittest.mock import patch

from cramjam import zstd
from msgspec.structs import replace
from rocksdict import AccessType, Options, Rdict

from connectors.log import read_through
from feedloom.storage.snapshots import take_snapshot
from tests.model.scenarios import ACCOUNTS, assert_equals_model


def snapshot_of(deployment, names=None, **options):
    chosen = names or deployment.projections
    return take_snapshot(
        deployment.settings, deployment.backend, chosen, with_directory=not names, **options
    )


def unchecked_snapshot_of(deployment, names=None, **options):
    """As 0.1.0 took them: whatever the files hold is sealed in."""
    with (
        patch("flows.maintenance.snapshotting.read_every_block"),
        patch("feedloom.storage.snapshots.check_copy"),
    ):
        taken = replace(snapshot_of(deployment, names, **options), is_checked=False)
    deployment.backend.snapshots.seal(taken)
    return taken


def table_of(deployment, name, pattern="*.sst"):
    files = deployment.workers[name].shards[0].store.path.glob(pattern)
    return max(files, key=lambda path: path.stat().st_size)


def flip_a_byte(path, place=None):
    with path.open("r+b") as file:
        file.seek(place := path.stat().st_size // 3 if place is None else place)
        byte = file.read(1)
        file.seek(place)
        file.write(bytes([byte[0] ^ 1]))


def in_the_log(deployment, statement):
    with closing(sqlite3.connect(deployment.settings.data / "log.sqlite")) as log, log:
        log.execute(statement)


def flip_a_byte_in_a_record(deployment):
    """In the file itself, behind SQLite's back."""
    in_the_log(deployment, "PRAGMA wal_checkpoint(TRUNCATE)")
    path = deployment.settings.data / "log.sqlite"
    flip_a_byte(path, path.read_bytes().index(b"nrepeatable2") - 1)


@contextmanager
def stopped(deployment):
    deployment.close()
    try:
        yield deployment.flags
    finally:
        deployment.restart()


def records_of(log):
    """By (partition, offset): (time of append, value)."""
    return {
        (batch.partition, offset): (arrived, value)
        for batch in read_through(log, log.head())
        for offset, arrived, value in zip(
            batch.offsets, batch.appended_at, batch.values, strict=True
        )
    }


def assert_right(deployment, model, rng, accounts=ACCOUNTS):
    assert_equals_model(deployment, model, accounts, rng, [f"p{number}" for number in range(25)])
    assert sum(len(model.home(account)) for account in accounts) > 5


def found_in(data, secrets):
    """Which secrets any file has, as it lies or once it is decompressed."""
    pieces = [path.read_bytes() for path in data.rglob("*") if path.is_file()]
    pieces += [
        bytes(zstd.decompress(it.read_bytes())) for it in data.glob("storage/archives/*/*/0*")
    ]
    for shard in map(str, data.glob("state/*/generation-*/*-of-*")):
        families = {name: Options(raw_mode=True) for name in Rdict.list_cf(shard)}
        database = Rdict(shard, Options(raw_mode=True), families, AccessType.read_only())
        for name in families:
            pieces += [key + value for key, value in database.get_column_family(name).items()]
        database.close()
    everything = b"".join(pieces)
    return [it for it in secrets if it.encode() in everything]
