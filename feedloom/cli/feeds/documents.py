"""Lists, saves, tries and deletes feeds. They write events, and so need no canonical store."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

from msgspec.structs import replace
from typer import Argument, Option

from feedloom.cli.deployment import open_deployment
from feedloom.cli.feeds.files import read_feeds
from feedloom.cli.options import Data, Json, parsed
from feedloom.cli.querying import account_named, needs_to_find, open_server
from feedloom.cli.read.pages import Cursor, Limit, Viewer
from feedloom.cli.views.pages import print_page
from feedloom.publishing.publisher import prepare
from feedloom.server import Server
from feedloom.terminal import note, print_json, print_result, print_rows, printable
from flows.graph.feeds import record_of
from flows.registry import AUTHORITIES
from schemas import times
from schemas.errors import FeedloomError
from schemas.events import NO_OWNER, Event, FeedDeleted, FeedUpdated, check_id
from serving.feeds.document import FeedDocument
from serving.feeds.listing import FEEDS
from serving.feeds.timeline import FEED_TIMELINE, preview_feed
from serving.listings.feeds import records_of
from serving.paging.pages import DEFAULT_LIMIT, MAX_LIMIT
from serving.trace.accounts import ACCOUNT_TRACE

File = Annotated[
    Path,
    Argument(
        metavar="FILE", help="JSON: a feed's document, or a list of them. - is standard input."
    ),
]
Id = Annotated[
    str | None,
    Option("--id", help="The feed's id. Default: its feed_id, or else the name of the file."),
]


@contextmanager
def _serving(data: Data, needs: Sequence[str], audit: str | None = None) -> Iterator[Server]:
    with (
        open_deployment(data, audit=audit) as (settings, backend),
        open_server(settings, backend, needs) as server,
    ):
        yield server


def _account_id(server: Server, name: str | None) -> str | None:
    return None if name is None else account_named(server.reads, name)


def _warn_of_handles(server: Server, document: FeedDocument) -> None:
    names = {document.owner_id, *document.account_ids, *(entry.owner for entry in document.include)}
    for name in sorted(name for name in names if name and name.startswith("@")):
        if server.reads.read(ACCOUNT_TRACE.bind(name, is_id=True), None).status == "unknown":
            note(f"A feed takes {name} as an id, not as a handle.", "yellow")


def _publish(server: Server, events: Sequence[Event]) -> None:
    if events:
        server.writes.publish([prepare(server.backend.codec, event) for event in events])


def show(
    owner: Annotated[str | None, Option(metavar="USER", help="Only this account's.")] = None,
    limit: Annotated[
        int | None, Option(min=1, max=MAX_LIMIT, help="How many to show. Default: all.")
    ] = None,
    cursor: Annotated[str | None, Option(help="Go on from an earlier page.")] = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Show the feeds, private ones too."""
    with _serving(data, (*FEEDS.needs, *needs_to_find(owner))) as server:
        page_at = partial(FEEDS.bind, _account_id(server, owner), limit or MAX_LIMIT)
        found = server.reads.read(page_at(cursor), None)
        # People save this list to apply it again, so it must not end unasked.
        while limit is None and found.next_cursor is not None:
            more = server.reads.read(page_at(found.next_cursor), None)
            found = replace(more, items=[*found.items, *more.items])
    if as_json:
        print_json(found)
        return
    rows = [
        (each.feed_id, each.title or "", each.owner_id or "", "yes" * each.public, each.order)
        for each in found.items
    ]
    if rows:
        print_rows(("feed", "title", "owner", "public", "order"), rows)
    else:
        print("No feeds.")
    if found.next_cursor is not None:
        note(f"More: --cursor {found.next_cursor}", "dim")


def apply(file: File, id: Id = None, data: Data = None, as_json: Json = False) -> None:
    """Make or replace the feeds in a file: all of them, or none if one has a fault."""
    documents, outcomes, events = read_feeds(file, id), {}, []
    if "" in documents:
        raise FeedloomError("a feed from standard input needs --id, or a feed_id of its own")
    with _serving(data, AUTHORITIES, "feeds apply") as server:
        records = server.reads.read(partial(records_of, feed_ids=list(documents)), None)
        for feed_id, document in documents.items():
            _warn_of_handles(server, document)
            record = records[feed_id]
            event = FeedUpdated(
                at=max(times.now(), record.at + 1),
                actor_id=document.owner_id or NO_OWNER,
                feed_id=feed_id,
                document=document.stored,
                public=document.public,
            )
            # Written even if it seems unchanged, as `graph` may lag.
            events.append(event)
            is_same = replace(record_of(event), at=record.at) == record
            outcomes[feed_id] = (
                "created" if record.is_deleted else "unchanged" if is_same else "replaced"
            )
        _publish(server, events)
    lines = (printable(f"{feed_id}: {outcome}") for feed_id, outcome in outcomes.items())
    print_result(as_json, {"feeds": outcomes}, "\n".join(lines))


def preview(
    file: File,
    id: Annotated[str | None, Option("--id", help="Which, of a file that has several.")] = None,
    viewer: Viewer = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Show the posts that a file's feed would have, and save nothing."""
    documents = read_feeds(file, None)
    if len(documents) > 1 and id not in documents:
        names = ", ".join(list(documents)[:20])
        raise FeedloomError(f"{file} has several feeds: choose with --id from {names}")
    document = documents[id] if id in documents else next(iter(documents.values()))
    needs = [*FEED_TIMELINE.needs, "counters", *["engagements"] * (document.order == "for_you")]
    with _serving(data, needs) as server:
        _warn_of_handles(server, document)
        read = partial(preview_feed, document=document, limit=limit, cursor=cursor)
        page = server.reads.read(read, _account_id(server, viewer))
    if as_json:
        print_json(page)
    else:
        print_page(page)
    if document.has_home and viewer is None:
        note("Its home brings nothing without --viewer.")


def delete(
    id: Annotated[str, Argument(metavar="ID", help="The feed's id.")],
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Delete a feed, whoever owns it."""
    with _serving(data, AUTHORITIES, "feeds delete") as server:
        asked = partial(records_of, feed_ids=[parsed("ID", check_id, id)])
        if (record := server.reads.read(asked, None)[id]).is_deleted:
            raise FeedloomError(f"there is no feed {id!r}: `feedloom feeds list` shows them")
        at = max(times.now(), record.at + 1)
        _publish(server, [FeedDeleted(at=at, actor_id=record.owner_id, feed_id=id)])
    print_result(as_json, {"feeds": {id: "deleted"}}, printable(f"{id}: deleted"))
