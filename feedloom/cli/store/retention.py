"""`trim`, `expire` and `purge`."""

from typing import Annotated

from typer import Option

from feedloom.cli.deployment import audit_command, open_deployment, refuse_unused
from feedloom.cli.options import Data, Json
from feedloom.storage import retention
from feedloom.storage.expiry.rounds import expire_now
from feedloom.storage.purge import purging
from feedloom.store_record import require_policy
from feedloom.terminal import counted, note, print_result
from flows.maintenance.expiry_progress import expiry_status


def trim(data: Data = None, as_json: Json = False) -> None:
    """Apply storage.retention_seconds now: archive the old events that count, and trim the log."""
    with open_deployment(data, audit="trim") as (settings, backend):
        done = retention.trim(settings, backend)
    if done.held_back_by:
        note(f"Old events wait for {', '.join(done.held_back_by)} to apply them.", "yellow")
    records = counted(done.archived_records, "record")
    offsets = counted(sum(done.through.values()), "offset")
    print_result(as_json, done, f"The archive keeps {records} for {offsets}.")


def expire(data: Data = None, as_json: Json = False) -> None:
    """Apply storage.expire_after_seconds now: remove older posts and engagements for good."""
    with open_deployment(data, audit="expire") as (settings, backend):
        expire_now(settings, backend)
        status = expiry_status(backend.documents())
    assert status is not None
    before = status.expired_before
    text = f"Posts before {before[:19]}Z have expired." if before else "Nothing is old enough."
    print_result(as_json, status, text)


def purge(
    unreadable: Annotated[
        bool,
        Option("--unreadable", help="Also remove every record that cannot be read as an event."),
    ] = False,
    with_snapshots: Annotated[
        bool, Option("--snapshots", help="Also delete this log's snapshots.")
    ] = False,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Remove deleted posts' text and deleted accounts' data for good, and rebuild without them."""
    with open_deployment(data) as (settings, backend):
        require_policy(backend)
        refuse_unused(settings, backend)
        audit_command(backend, "purge")
        done = purging.purge(settings, backend, all_unreadable=unreadable, snapshots=with_snapshots)
    posts = counted(done.deleted_posts, "deleted post")
    accounts = counted(done.deleted_accounts, "deleted account")
    letters = counted(done.dead_letters, "dead letter")
    print_result(as_json, done, f"Purged {posts}, {accounts} and {letters}.")
    if done.snapshots:
        held = ", ".join(done.snapshots)
        note(f"Snapshots still hold what was purged ({held}): --snapshots deletes them.", "yellow")
