"""The lifecycle events. Building one checks nothing: `schemas.validation` does that.

A field of a post or an account is declared here alone. Stored posts and accounts, edits, commands
and purges follow from it (see `schemas.fields`). Add one at the end of its class, as the order is
stored, and run `python -m infra.event_schemas`.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from operator import attrgetter
from typing import Annotated, Any, Literal, get_args, get_type_hints

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    StrictBool,
    StrictStr,
    ValidationInfo,
    with_config,
)

from schemas import limits, times
from schemas.fields import AtMost, EventField, KeptByPurge, OnlyOf, SafeLength, fields_of
from schemas.json_objects import JsonObject
from schemas.limits import (
    MAX_ID_BYTES,
    MAX_LANGUAGE_CHARACTERS,
    MAX_NAME_CHARACTERS,
    MAX_NOTE_CHARACTERS,
    MAX_TEXT_CHARACTERS,
)

# Least restrictive first: of two values with one time, the more restrictive wins.
Audience = Literal["public", "unlisted", "followers"]
AccountStatus = Literal["active", "suspended", "deleted"]
FeedbackKind = Literal["seen", "more", "less"]

# An account with this label is shown to no reader without a viewer.
NO_UNAUTHENTICATED = "!no-unauthenticated"

# The schema of every type `x.NAME`.
APP_EVENTS = "x"
# The `actor_id` of a feed that is the application's own.
NO_OWNER = "feedloom:application"
_APP_TYPE = re.compile(r"x\.[a-z][a-z0-9_.-]{0,63}")


def is_app_type(event_type: str) -> bool:
    return _APP_TYPE.fullmatch(event_type) is not None


def check_app_type(event_type: str) -> str:
    if not is_app_type(event_type):
        raise ValueError("must be x.NAME: a small letter, then up to 63 of a-z 0-9 _ . -")
    return event_type


def schema_name(event_type: str) -> str:
    """Its key in `EVENT_CLASSES` and the catalog."""
    return APP_EVENTS if event_type.startswith("x.") else event_type


def check_id(value: object) -> str:
    if type(value) is int:
        value = str(value)
    if not isinstance(value, str):
        raise ValueError("an id must be a string or an integer")
    if not value:
        raise ValueError("an id must not be empty")
    if len(value.encode()) > MAX_ID_BYTES:
        raise ValueError(f"an id is limited to {MAX_ID_BYTES} bytes")
    return value


def check_alt_texts(alt_texts: Collection[str], media: Collection[str]) -> None:
    if len(alt_texts) != len(media):
        raise ValueError(f"alt_texts: give one for each of the {len(media)} media, even if empty")


def _check_time(value: object, info: ValidationInfo) -> int:
    # A bare number in JSON could be in any unit; from Avro it is microseconds.
    if type(value) is int and info.mode == "python":
        if not times.EARLIEST <= value <= times.LATEST:
            raise ValueError("the time is outside the years 1 to 9999")
        return value
    if not isinstance(value, str):
        raise ValueError("must be an RFC 3339 string such as 2026-01-05T10:00:00Z")
    return times.parse_time(value)


Id = Annotated[
    str, PlainValidator(check_id, json_schema_input_type=str | int), SafeLength(1, MAX_ID_BYTES)
]
Time = Annotated[int, PlainValidator(_check_time, json_schema_input_type=str)]
Text = Annotated[
    StrictStr, Field(max_length=MAX_TEXT_CHARACTERS), SafeLength(0, MAX_TEXT_CHARACTERS)
]
Language = Annotated[
    StrictStr, Field(max_length=MAX_LANGUAGE_CHARACTERS), SafeLength(0, MAX_LANGUAGE_CHARACTERS)
]
Name = Annotated[
    StrictStr, Field(max_length=MAX_NAME_CHARACTERS), SafeLength(0, MAX_NAME_CHARACTERS)
]
Note = Annotated[
    StrictStr, Field(max_length=MAX_NOTE_CHARACTERS), SafeLength(0, MAX_NOTE_CHARACTERS)
]
Names = Annotated[tuple[Name, ...], AtMost(limits.MAX_NAMES)]
Languages = Annotated[tuple[Language, ...], AtMost(limits.MAX_LANGUAGES)]
AltTexts = Annotated[tuple[Note, ...], AtMost(limits.MAX_MEDIA)]
Mentions = Annotated[tuple[Id, ...], AtMost(limits.MAX_MENTIONS_OR_LINKS)]
Links = Annotated[tuple[Text, ...], AtMost(limits.MAX_MENTIONS_OR_LINKS)]
References = Annotated[tuple[Id, ...], AtMost(limits.MAX_MEDIA)]
Phrase = Annotated[
    StrictStr,
    Field(min_length=1, max_length=limits.MAX_PHRASE_CHARACTERS),
    SafeLength(1, limits.MAX_PHRASE_CHARACTERS),
]
_NullIsEmpty = BeforeValidator(lambda value: () if value is None else value)
_NullIsPublic = BeforeValidator(lambda value: "public" if value is None else value)
# Each fault costs kilobytes, and one event's list can hold 87,000.
_FirstFault = Field(fail_fast=True)


# Unknown fields are refused: a misspelt `audience` would otherwise publish a private post.
@with_config(ConfigDict(extra="forbid"))
@dataclass(kw_only=True)
class _Event:
    at: Time
    event_id: Id | None = None


@dataclass(kw_only=True)
class PostPublished(_Event):
    type: Literal["post.published"] = "post.published"
    post_id: Id
    author_id: Id
    text: Text
    # Ties between publishes are settled by it, so a purge must not change it.
    lang: Annotated[Language | None, KeptByPurge] = None
    audience: Annotated[Audience, _NullIsPublic, KeptByPurge] = "public"
    # A deleted post keeps its place in its thread.
    reply_to: Annotated[Id | None, KeptByPurge] = None
    reply_to_author_id: Annotated[Id | None, KeptByPurge] = None
    quote_of: Annotated[Id | None, KeptByPurge] = None
    mentions: Annotated[tuple[Id, ...], _FirstFault, _NullIsEmpty] = ()
    links: Annotated[tuple[Text, ...], _FirstFault, _NullIsEmpty] = ()
    media: Annotated[tuple[Id, ...], _FirstFault, _NullIsEmpty] = ()
    data: JsonObject | None = None
    content_warning: Note | None = None
    labels: Annotated[Names, _NullIsEmpty] = ()
    tags: Annotated[Names, _NullIsEmpty] = ()
    langs: Annotated[Languages, _NullIsEmpty] = ()
    alt_texts: Annotated[AltTexts, _NullIsEmpty] = ()

    def __post_init__(self) -> None:
        if self.alt_texts and self.media:
            check_alt_texts(self.alt_texts, self.media)


@dataclass(kw_only=True)
class PostEdited(_Event):
    """The fields of `PostPublished` that are repeated here are editable. None changes nothing."""

    type: Literal["post.edited"] = "post.edited"
    post_id: Id
    author_id: Id
    text: Text | None = None
    audience: Audience | None = None
    mentions: Mentions | None = None
    links: Links | None = None
    media: References | None = None
    data: JsonObject | None = None
    content_warning: Note | None = None
    labels: Names | None = None
    tags: Names | None = None
    langs: Languages | None = None
    alt_texts: AltTexts | None = None
    # While true, the post quotes nothing.
    quote_detached: StrictBool | None = None
    # While true, the post is as if deleted.
    withdrawn: StrictBool | None = None

    def __post_init__(self) -> None:
        if _edited_values(self).count(None) == len(EDIT_FIELDS):
            raise ValueError(f"an edit needs {any_of(EDITABLE_FIELDS)}")
        if self.alt_texts and self.media:
            check_alt_texts(self.alt_texts, self.media)


@dataclass(kw_only=True)
class PostDeleted(_Event):
    type: Literal["post.deleted"] = "post.deleted"
    post_id: Id
    author_id: Id


@dataclass(kw_only=True)
class Engagement(_Event):
    type: Literal["repost.created", "repost.removed", "like.created", "like.removed"]
    actor_id: Id
    post_id: Id


@dataclass(kw_only=True)
class Relationship(_Event):
    type: Literal[
        "follow.created",
        "follow.removed",
        "block.created",
        "block.removed",
        "mute.created",
        "mute.removed",
    ]
    actor_id: Id
    target_id: Id
    # False leaves that account's reposts out of this follower's home.
    reposts: Annotated[StrictBool | None, OnlyOf("follow.created")] = None

    def __post_init__(self) -> None:
        if self.reposts is not None and self.type != "follow.created":
            raise ValueError("only follow.created has `reposts`")


@dataclass(kw_only=True)
class AccountUpdated(_Event):
    type: Literal["account.updated"] = "account.updated"
    account_id: Id
    handle: Id | None = None
    status: Annotated[AccountStatus | None, KeptByPurge] = None
    protected: Annotated[StrictBool | None, KeptByPurge] = None
    display_name: Name | None = None
    bio: Note | None = None
    avatar: Note | None = None
    data: JsonObject | None = None
    labels: Names | None = None

    def __post_init__(self) -> None:
        if _updated_values(self).count(None) == len(ACCOUNT_FIELDS):
            raise ValueError(f"an account update needs {any_of(ACCOUNT_FIELDS)}")


@dataclass(kw_only=True)
class ListChange(_Event):
    type: Literal["list.member_added", "list.member_removed"]
    actor_id: Id
    list_id: Id
    target_id: Id


@dataclass(kw_only=True)
class ListBlock(_Event):
    """A block of whoever is in the list at the time of a read."""

    type: Literal["list_block.created", "list_block.removed"]
    actor_id: Id
    owner_id: Id
    list_id: Id


@dataclass(kw_only=True)
class AppEvent(_Event):
    """An application's own event, which only its own projections read."""

    type: Annotated[StrictStr, AfterValidator(check_app_type)]
    actor_id: Id
    subject_id: Id
    data: JsonObject | None = None


@dataclass(kw_only=True)
class ListUpdated(_Event):
    """None changes nothing."""

    type: Literal["list.updated"] = "list.updated"
    actor_id: Id
    list_id: Id
    name: Phrase | None = None
    public: StrictBool | None = None

    def __post_init__(self) -> None:
        if self.name is None and self.public is None:
            raise ValueError("a list update needs name, public or both")


@dataclass(kw_only=True)
class ListDeleted(_Event):
    type: Literal["list.deleted"] = "list.deleted"
    actor_id: Id
    list_id: Id


@dataclass(kw_only=True)
class FeedUpdated(_Event):
    """It replaces the whole feed, whoever owned it. `serving.feeds.document` checks the rest."""

    type: Literal["feed.updated"] = "feed.updated"
    actor_id: Id
    feed_id: Id
    document: JsonObject
    public: StrictBool | None = None


@dataclass(kw_only=True)
class FeedDeleted(_Event):
    type: Literal["feed.deleted"] = "feed.deleted"
    actor_id: Id
    feed_id: Id


@dataclass(kw_only=True)
class Bookmark(_Event):
    """No `Engagement`, as those are counted and shown to others."""

    type: Literal["bookmark.created", "bookmark.removed"]
    actor_id: Id
    post_id: Id


@dataclass(kw_only=True)
class FilterChange(_Event):
    type: Literal["filter.created", "filter.removed"]
    actor_id: Id
    phrase: Phrase


@dataclass(kw_only=True)
class Feedback(_Event):
    """It shapes its actor's For You, and nothing that anyone else gets."""

    type: Literal["feedback.created"] = "feedback.created"
    actor_id: Id
    post_id: Id
    kind: FeedbackKind


PostEvent = PostPublished | PostEdited | PostDeleted
ListEvent = ListChange | ListUpdated | ListDeleted
FeedEvent = FeedUpdated | FeedDeleted
# Each makes or removes one thing. See `flows.state.edges`.
EdgeEvent = Engagement | Relationship | ListChange | ListBlock | Bookmark | FilterChange
BuiltInEvent = PostEvent | AccountUpdated | EdgeEvent | ListEvent | FeedEvent | Feedback
Event = BuiltInEvent | AppEvent

EVENT_CLASSES: dict[str, type[Event]] = {
    name: event_class
    for event_class in get_args(BuiltInEvent)
    for name in get_args(get_type_hints(event_class)["type"])
} | {APP_EVENTS: AppEvent}
# The ids that say what an event is about. Each is required of the types that have it.
KEY_FIELDS = (
    "post_id",
    "author_id",
    "actor_id",
    "target_id",
    "list_id",
    "feed_id",
    "owner_id",
    "account_id",
    "subject_id",
)


def _content_fields(event_class: type) -> dict[str, EventField]:
    others = ("type", "at", "event_id", *KEY_FIELDS)
    return {name: field for name, field in fields_of(event_class).items() if name not in others}


POST_FIELDS = _content_fields(PostPublished)
EDIT_FIELDS = _content_fields(PostEdited)
EDITABLE_FIELDS = {name: field for name, field in EDIT_FIELDS.items() if name in POST_FIELDS}
# Each takes something away until it is false again. It is not its author's, so no command sets it.
POST_SWITCHES = tuple(name for name in EDIT_FIELDS if name not in POST_FIELDS)
ACCOUNT_FIELDS = _content_fields(AccountUpdated)
_edited_values = attrgetter(*EDIT_FIELDS)
_updated_values = attrgetter(*ACCOUNT_FIELDS)


def any_of(names: Collection[str]) -> str:
    *others, last = names
    return f"{others[0]}, {last} or both" if len(names) == 2 else f"{', '.join(others)} or {last}"


def given_fields(event: Event) -> dict[str, Any]:
    """Less those that are absent. An edit's empty list is not: it empties the post's."""
    return {
        name: value
        for name, value in vars(event).items()
        if value is not None and not value == () == getattr(type(event), name, None)
    }


def actor_of(event: Event) -> str:
    """The account that an event comes from, which keys it on the log."""
    if isinstance(event, AccountUpdated):
        return event.account_id
    if isinstance(event, PostEvent):
        return event.author_id
    return event.actor_id
