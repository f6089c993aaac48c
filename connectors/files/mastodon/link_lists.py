"""An archive's likes and bookmarks, which are lists of links."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import PurePath

from connectors.files.content import Content
from connectors.files.errors import UnknownFormat, UnreadableFile
from connectors.files.mastodon.owner import Owner, read_actor
from connectors.files.mastodon.servers import canonical_address
from connectors.files.streams.chunks import CHUNK_BYTES, BrokenStream
from connectors.read_summary import Outcomes, Rejected
from schemas.events import Event
from schemas.times import EARLIEST
from schemas.validation import InvalidEvent, make

_LINKS = re.compile(rb'\[\s*"')
_LINK = re.compile(rb'[\s,\[]*("(?:[^"\\]|\\.)*+")')
_LINK_TYPES = {"likes": "like.created", "bookmarks": "bookmark.created"}


def holds_links(content: Content) -> bool:
    return _LINKS.match(content.opening) is not None


def read_links(content: Content) -> Outcomes:
    name = PurePath(content.source.name).name
    type = next((type for stem, type in _LINK_TYPES.items() if name.startswith(stem)), None)
    if (type := type or content.options.type) not in _LINK_TYPES.values():
        raise UnknownFormat("it is a collection of links: pass --type like or --type bookmark")
    actor = read_actor(content)
    try:
        owner = Owner(content, actor).address(actor.id) if actor.id else None
    except ValueError as error:
        raise UnreadableFile(str(error)) from None
    owner = owner or canonical_address(content.options.owner("your address, as name@host"))
    return _links(content, partial(make, str(type), EARLIEST, actor_id=owner))


def _links(content: Content, event: Callable[..., Event]) -> Outcomes:
    """Each with its number. They may all be on one line of any length."""
    stream, rest, number = content.text_stream(), b"", 0
    with suppress(BrokenStream):
        while len(rest) < CHUNK_BYTES and (chunk := stream.read(CHUNK_BYTES)):
            rest, end = rest + chunk, 0
            while found := _LINK.match(rest, end):
                number, end = number + 1, found.end()
                try:
                    yield number, event(post_id=json.loads(found[1]))
                    content.summary.rows += 1
                except (InvalidEvent, ValueError) as error:
                    yield number, Rejected(str(error))
            rest = rest[end:]
    if not rest.lstrip(b", \t\r\n").startswith(b"]"):
        yield number + 1, Rejected("the list of links is damaged or cut short")
