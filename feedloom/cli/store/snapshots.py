"""`snapshot`, `snapshots` and `restore`."""

from contextlib import closing
from typing import Annotated

from msgspec import Struct
from pydantic import ValidationError
from rich.filesize import decimal
from typer import Argument, Option

from connectors.storage.location import open_objects
from connectors.storage.settings import StorageSettings
from connectors.storage.snapshots import Manifest, Snapshots
from feedloom.cli.deployment import audit_command, open_deployment, refuse_unused
from feedloom.cli.options import Data, Json, known_projections, settings_for
from feedloom.data_directory import open_backend
from feedloom.processes.catching_up import caught_up
from feedloom.settings import Settings
from feedloom.storage.checking import check_snapshot
from feedloom.storage.restore.directory import restore_directory
from feedloom.storage.restore.projections import restore_projections
from feedloom.storage.snapshots import in_use, take_snapshot
from feedloom.terminal import note, print_json, print_result, print_rows, printable
from flows.control.plans import plan_of
from flows.registry import PROJECTIONS
from schemas import times
from schemas.errors import FeedloomError

Source = Annotated[
    str | None,
    Option(
        "--from",
        metavar="LOCATION",
        help="The directory or s3:// URL that holds the snapshots. Default: storage.location.",
    ),
]


class Summary(Struct):
    id: str
    taken_at: str
    log_id: str
    scheduled: bool
    whole_directory: bool
    projections: list[str]
    bytes: int


def _summary(manifest: Manifest) -> Summary:
    when, size = times.format_time(manifest.taken_at), sum(file.size for file in manifest.files)
    is_whole, names = manifest.directory is not None, list(manifest.projections)
    return Summary(manifest.id, when, manifest.log_id, manifest.is_scheduled, is_whole, names, size)


def _contents(summary: Summary) -> str:
    return ", ".join(["the log"] * summary.whole_directory + summary.projections)


def _snapshots_at(settings: Settings, location: str | None) -> Snapshots:
    try:
        given = {} if location is None else {"location": location}
        storage = StorageSettings.model_validate(dict(settings.storage) | given)
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise FeedloomError(f"--from: {cause}") from None
    return Snapshots(open_objects(storage, settings.data))


def snapshot(
    names: Annotated[
        list[str] | None,
        Argument(
            metavar="[NAME...]",
            help="The projections to copy. Default: all, and an embedded log too.",
        ),
    ] = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Copy projections, or the whole data directory, to storage.location while they run."""
    chosen = known_projections(names or [])
    with open_deployment(data, needs_store=False) as (settings, backend):
        refuse_unused(settings, backend)
        documents = backend.documents()
        chosen = chosen or [name for name in PROJECTIONS if plan_of(name).read(documents)]
        if not chosen and backend.is_remote:
            raise FeedloomError("no projection has run yet, so there is nothing to copy")
        with caught_up(settings, backend, chosen):
            taken = _summary(take_snapshot(settings, backend, chosen, with_directory=not names))
    where = printable(backend.snapshots.objects.location)
    text = f"Snapshot {taken.id} is in {where}: {_contents(taken)} ({decimal(taken.bytes)})."
    print_result(as_json, taken, text)


def snapshots(
    check: Annotated[
        str | None,
        Option(metavar="ID", help="Read this snapshot, or `latest`, and test its checksums."),
    ] = None,
    delete: Annotated[str | None, Option(metavar="ID", help="Delete this snapshot.")] = None,
    source: Source = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """List snapshots, newest first."""
    settings = settings_for(data)
    store = _snapshots_at(settings, source)
    if check is not None:
        newest = store.newest_first()[:1] if check == "latest" else []
        manifest = newest[0] if newest else store.find(check)
        check_snapshot(store, manifest, settings.data)
        note(f"Every checksum of {manifest.id} holds.")
    if delete is not None:
        if delete not in store.ids():
            raise FeedloomError(f"{store.objects.location} has no snapshot {delete}")
        with closing(open_backend(settings)) as backend:
            if delete in in_use(backend):
                raise FeedloomError(f"a rebuild is starting from {delete}")
        store.remove(delete)
    found = list(map(_summary, store.newest_first()))
    if as_json:
        print_json({"location": store.objects.location, "snapshots": found})
    elif found:
        taken = {True: "scheduled", False: "by hand"}
        rows = [(row.id, taken[row.scheduled], decimal(row.bytes), _contents(row)) for row in found]
        print_rows(["id", "taken", "size", "holds"], rows)
    else:
        note(f"{store.objects.location} has no snapshots.")


def restore(
    snapshot_id: Annotated[str, Argument(metavar="ID", help="A snapshot's id, or `latest`.")],
    names: Annotated[
        list[str] | None,
        Argument(
            metavar="[NAME...]",
            help="The projections to restore. With none, the whole data directory is restored,"
            " into a new --data.",
        ),
    ] = None,
    source: Source = None,
    allow_damage: Annotated[
        bool,
        Option(
            "--allow-damage",
            help="Restore a whole directory even if its log was damaged when it was copied.",
        ),
    ] = False,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Bring back projections, while they serve, or a whole embedded data directory."""
    settings, chosen = settings_for(data), known_projections(names or [])
    if not chosen:
        store = _snapshots_at(settings, source)
        manifest = restore_directory(settings, store, snapshot_id, allow_damage=allow_damage)
    elif source is not None:
        raise FeedloomError("workers fetch shards from storage.location, so --from takes no NAME")
    else:
        with closing(open_backend(settings)) as backend:
            audit_command(backend, "restore")
            manifest = backend.snapshots.find(snapshot_id, backend.log.log_id, chosen)
            restore_projections(settings, backend, manifest, chosen)
    result = {"snapshot": manifest.id, "projections": chosen or list(manifest.projections)}
    what = ", ".join(chosen) or printable(str(settings.data))
    print_result(as_json, result, f"Restored {what} from snapshot {manifest.id}.")
