"""The parts of Bluesky's records that are read. Anyone can write anything into one."""

from typing import Any

from msgspec import Struct, field


class Reference(Struct):
    uri: str


class Dated(Struct, kw_only=True):
    created_at: Any = field(default=None, name="createdAt")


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
