"""The parts of Bluesky's records that are read. Anyone can write anything into one.

A part that is typed `Any` is left out if it is faulty, so that it does not cost its record.
"""

from contextlib import suppress
from typing import Any

from msgspec import Struct, ValidationError, convert, field

from schemas.events import NO_UNAUTHENTICATED
from schemas.limits import MAX_NAME_CHARACTERS, MAX_NAMES
from schemas.times import parse_time


def owner_of(uri: str | None, collection: str) -> str | None:
    """The account in a record's `at://` URI, if it is of that collection."""
    match (uri or "").split("/"):
        case ["at:", "", owner, name, _] if name == collection:
            return owner
    return None


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def text_of(value: Any, most_characters: int) -> str:
    return value[:most_characters] if isinstance(value, str) else ""


def names(values: list[Any]) -> list[str]:
    """As many labels or tags as an event takes. The label that hides is never cut."""
    found = dict.fromkeys(filter(None, (text_of(value, MAX_NAME_CHARACTERS) for value in values)))
    return sorted(found, key=NO_UNAUTHENTICATED.__ne__)[:MAX_NAMES]


def self_labels(labels: Any) -> list[str]:
    values = listed(labels.get("values")) if isinstance(labels, dict) else []
    return names([label.get("val") for label in values if isinstance(label, dict)])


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
    tag: Any = None
    uri: str | None = None


class Facet(Struct):
    features: list[Feature] = []


class Blob(Struct):
    ref: Any = None
    cid: str | None = None


class Image(Struct):
    image: Blob | None = None
    alt: Any = None


class Embed(Struct):
    """A quote's `record` has the `uri`. With media it is nested one deeper."""

    uri: str | None = None
    record: "Embed | None" = None
    media: "Embed | None" = None
    external: Reference | None = None
    images: list[Image] = []
    # A gallery's. Other apps' embeds may have anything under that name.
    items: Any = None
    video: Blob | None = None
    # The video's.
    alt: Any = None

    @property
    def gallery(self) -> list[Image]:
        with suppress(ValidationError):
            return convert(listed(self.items), list[Image])
        return []


class Post(Dated):
    text: str
    langs: list[str] | None = None
    reply: Reply | None = None
    facets: list[Facet] | None = None
    embed: Embed | None = None
    tags: Any = None
    labels: Any = None


class Postgate(Struct):
    quotes: Any = field(default=None, name="detachedEmbeddingUris")


class Profile(Struct, rename="camel"):
    display_name: Any = None
    description: Any = None
    avatar: Any = None
    labels: Any = None
