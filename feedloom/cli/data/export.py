"""`export`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

from msgspec import Struct, json
from typer import Argument, Option

from connectors.filesystem.private_files import make_private_directory
from connectors.log import Offsets, read_through
from connectors.shard_store import ShardStore, StoreTuning
from feedloom.cli.deployment import audit_command, open_deployment
from feedloom.cli.options import Data, Json
from feedloom.export.files import COLUMNS, FORMAT_VERSION, Format, writer_for
from feedloom.export.state import ExportState
from feedloom.publishing.relay import drain
from feedloom.storage.lease import storage_lease
from feedloom.storage.settings_checks import require_schema_registry
from feedloom.store_record import require_policy
from feedloom.terminal import counted, print_result
from flows.control.expiry import latest_horizon
from schemas import times
from schemas.errors import FeedloomError
from serving.access.policy import Policy, read_policy


class Manifest(Struct):
    format_version: int
    exported_at: str
    log_id: str
    # Each partition's first offset that it does not have.
    offsets: Offsets
    policy_version: int
    # By file.
    rows: dict[str, int]


def export(
    directory: Annotated[
        Path,
        Argument(metavar="DIRECTORY", help="Where to write the files. It must be new or empty."),
    ],
    format: Annotated[
        Format, Option(help="The files' format. parquet needs the extra of that name.")
    ] = "parquet",
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Write the public posts, follows, likes and reposts, as of the log's present end."""
    write = writer_for(format)
    if directory.exists() and any(directory.iterdir()):
        raise FeedloomError(f"{directory} is not empty")
    make_private_directory(directory)
    with (
        open_deployment(data) as (settings, backend),
        storage_lease(settings, backend, "bulk export") as lease,
        closing(ShardStore(lease.scratch, StoreTuning())) as store,
    ):
        require_policy(backend)
        audit_command(backend, "export")
        drain(backend)
        policy = read_policy(backend.canonical) if backend.canonical else Policy()
        horizon = latest_horizon(backend.documents(), backend.log)
        state, end = ExportState(store, backend.codec, policy, horizon), backend.log.head()
        for batch in read_through(backend.log, end):
            state.apply(batch)
        # Or a delete that the workers have applied would be passed over.
        require_schema_registry(settings, backend, state.unreadable)
        rows = {}
        for table in COLUMNS:
            path = directory / f"{table}.{format}"
            rows[path.name] = write(path, table, getattr(state, table)())
        now = times.format_time(times.now())
        manifest = Manifest(FORMAT_VERSION, now, backend.log.log_id, end, policy.version, rows)
    # Last: without it, an export was cut short.
    (directory / "manifest.json").write_bytes(json.format(json.encode(manifest)))
    files = ", ".join(f"{counted(count, 'row')} in {name}" for name, count in rows.items())
    print_result(as_json, manifest, f"As of {counted(sum(end.values()), 'event')}: {files}")
