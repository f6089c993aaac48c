"""The parts of an archive's ActivityPub objects that are read."""

from typing import Any

from msgspec import Struct


class Tag(Struct):
    type: str = ""
    href: str = ""
    name: str | None = None


class Attachment(Struct):
    url: Any = None
    name: str | None = None


class Actor(Struct, rename="camel"):
    """`actor.json`: whose archive it is."""

    id: str = ""
    preferred_username: str = ""
    name: str | None = None
    summary: str | None = None
    icon: Any = None
    webfinger: str | None = None
    indexable: bool | None = None
    manually_approves_followers: bool | None = None


class Activity(Struct, rename="camel"):
    """Also the note that one creates."""

    id: str = ""
    type: str = ""
    actor: str = ""
    published: str | None = None
    updated: str | None = None
    to: list[str] | str = ""
    cc: list[str] | str = ""
    object: "Activity | str | None" = None
    content: str | None = None
    content_map: dict[str, Any] | None = None
    summary: str | None = None
    in_reply_to: str | None = None
    quote: str | None = None
    quote_url: str | None = None
    sensitive: bool | None = None
    url: Any = None
    conversation: Any = None
    local_only: bool | None = None
    tag: list[Tag] | Tag | None = None
    attachment: list[Attachment] | Attachment | None = None
    ordered_items: "list[Activity | str] | None" = None
