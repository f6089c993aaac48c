"""The parts of Bluesky's records that are read. Anyone can write anything into one."""

from contextlib import suppress
from typing import Any

from msgspec import Struct, field

from schemas.times import parse_time


def owner_of(uri: str | None, collection: str) -> str | None:
    """The account in a record's `at://` URI, if it is of that collection."""
    match (uri or "").split("/"):
        case ["at:", "", owner, name, _] if name == collection:
            return owner
    return None


class Reference(Struct):
    uri: str


class Dated(Struct, kw_only=True):
    created_at: Any = field(default=None, name="createdAt")

    def earlier(self, seen_at: int) -> int:
        """`createdAt` is the client's claim, which must not pin a post to the top."""
        with suppress(ValueError):
            return min(parse_time(str(self.created_at)), seen_at)
        return seen_at


class Edge(Dated):
    subject: str | Reference
    list: str | None = None


class Reply(Struct):
    parent: Reference


class Feature(Struct):
    did: str | None = None
    uri: str | None = None


class Facet(Struct):
    features: list[Feature] = []


class Blob(Struct):
    ref: Any = None
    cid: str | None = None


class Image(Struct):
    image: Blob | None = None


class Embed(Struct):
    """A quote's `record` has the `uri`. With media it is nested one deeper."""

    uri: str | None = None
    record: "Embed | None" = None
    media: "Embed | None" = None
    external: Reference | None = None
    images: list[Image] = []
    video: Blob | None = None


class Post(Dated):
    text: str
    langs: list[str] | None = None
    reply: Reply | None = None
    facets: list[Facet] | None = None
    embed: Embed | None = None
