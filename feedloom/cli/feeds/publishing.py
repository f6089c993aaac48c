"""Writes and removes a feed's record in a Bluesky account."""

import asyncio
import getpass
import sys
from collections.abc import Iterator
from contextlib import aclosing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from connectors.atproto.generator_record import check_length, read_avatar
from connectors.atproto.settings import BlueskySettings
from connectors.atproto.syntax import GENERATOR, RecordUri, is_record_key
from feedloom.cli.deployment import open_deployment
from feedloom.cli.options import Data, Json
from feedloom.cli.querying import open_service
from feedloom.terminal import print_result
from flows.registry import AUTHORITIES
from schemas import times
from schemas.errors import FeedloomError
from serving.errors import NotFound
from serving.feeds.loading import load_feed

if TYPE_CHECKING:  # Its HTTP client is slow to import.
    from connectors.atproto.pds import Pds, StoredRecord

_MAX_PASSWORD_CHARACTERS = 1_024

FeedId = Annotated[str, Argument(metavar="ID", help="The feed's id.")]
PdsUrl = Annotated[
    str | None,
    Option("--pds", metavar="URL", help="The account's PDS. Default: the one that its DID names."),
]
Force = Annotated[
    bool, Option("--force", help="Even if the account's feed of that id is another generator's.")
]


def _uri_of(settings: BlueskySettings, feed_id: str) -> RecordUri:
    if settings.hostname is None:
        raise FeedloomError(
            "first set bluesky.hostname and bluesky.publisher, as docs/guide/bluesky.md shows"
        )
    if not is_record_key(feed_id):
        raise FeedloomError(
            f"{feed_id[:80]!r} cannot be a feed's id on Bluesky: use A-Z, a-z, 0-9 and .-_:~"
        )
    return settings.feed_uri(feed_id)


def _password(did: str) -> str:
    """Never from an argument or a variable, which other processes and histories could show."""
    if sys.stdin.isatty():
        typed = getpass.getpass(f"App password of {did}: ")
    else:
        typed = sys.stdin.readline(_MAX_PASSWORD_CHARACTERS)
    if not (password := typed.removeprefix("\ufeff").strip()):
        raise FeedloomError("give an app password, at the prompt or on standard input")
    return password


async def _pds_of(did: str, plc_url: str) -> str:
    from connectors.atproto.identity import DidResolver

    async with aclosing(DidResolver(plc_url)) as resolver:
        return (await resolver.resolve(did)).pds_url()


@contextmanager
def _editing(
    settings: BlueskySettings, uri: RecordUri, pds_url: str | None, force: bool
) -> Iterator[tuple["Pds", "StoredRecord | None"]]:
    """The PDS, signed in, and the record as it stands."""
    from connectors.atproto.pds import Pds

    pds = Pds(pds_url or asyncio.run(_pds_of(uri.did, settings.plc_url)))
    with pds.session(uri.did, _password(uri.did)):
        stored = pds.get(uri)
        if stored and (service := stored.value.get("did")) != settings.service_did and not force:
            raise FeedloomError(
                f"{uri} is served by {str(service)[:100]}, not by {settings.service_did}:"
                " pass --force to go on all the same"
            )
        yield pds, stored


def publish(
    id: FeedId,
    name: Annotated[str | None, Option(help="Its name on Bluesky. Default: its title.")] = None,
    description: Annotated[str | None, Option(help="Default: its document's.")] = None,
    avatar: Annotated[Path | None, Option(metavar="FILE", help="A PNG or JPEG.")] = None,
    pds_url: PdsUrl = None,
    force: Force = False,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """List a public feed on Bluesky, or update its listing. It asks for an app password."""
    with open_deployment(data, audit="feeds publish") as (settings, backend):
        uri = _uri_of(settings.bluesky, id)
        with open_service(settings, backend, AUTHORITIES) as service:
            try:
                feed = service.read(partial(load_feed, feed_id=id, only_public=True), None)
            except NotFound:
                raise FeedloomError(
                    f'there is no public feed {id!r}: apply a document that has "public": true'
                ) from None
    fields: dict[str, object] = {
        "$type": GENERATOR,
        "did": settings.bluesky.service_did,
        "displayName": check_length("name", name or feed.document.title or id),
        "acceptsInteractions": True,
    }
    if (text := feed.document.description if description is None else description) is not None:
        fields["description"] = check_length("description", text)
    picture = None if avatar is None else read_avatar(avatar)
    with _editing(settings.bluesky, uri, pds_url, force) as (pds, stored):
        earlier = stored.value if stored else {}
        record = {"createdAt": times.format_time(times.now()), **earlier, **fields}
        if record.get("description") != earlier.get("description"):
            record.pop("descriptionFacets", None)  # They are offsets into the old text.
        if picture is not None:
            record["avatar"] = pds.upload(*picture)
        pds.put(uri, record, stored)
    url, outcome = (
        f"https://bsky.app/profile/{uri.did}/feed/{id}",
        "updated" if stored else "published",
    )
    print_result(
        as_json, {"uri": str(uri), "url": url, "outcome": outcome}, f"{id}: {outcome} at {url}"
    )


def unpublish(
    id: FeedId,
    pds_url: PdsUrl = None,
    force: Force = False,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Take a feed's listing off Bluesky. The feed itself stays. It asks for an app password."""
    with open_deployment(data, audit="feeds unpublish") as (settings, _):
        uri = _uri_of(settings.bluesky, id)
    with _editing(settings.bluesky, uri, pds_url, force) as (pds, stored):
        if stored is None:
            raise FeedloomError(f"{uri.did} has published no feed {id!r}")
        pds.delete(uri, stored)
    print_result(as_json, {"uri": str(uri), "outcome": "unpublished"}, f"{id}: unpublished")
