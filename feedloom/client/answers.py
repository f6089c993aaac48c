"""The API's answers. Fields that a later server adds are ignored."""

from datetime import datetime
from typing import Generic, TypeVar

from msgspec import Struct

T = TypeVar("T")


class Receipt(Struct, frozen=True):
    position: str
    at: datetime | None = None
    post_id: str | None = None
    accepted: int | None = None


class Freshness(Struct, frozen=True):
    stale: bool
    lag_seconds: float
    degraded: list[str]
    partial: list[str]


class Counts(Struct, frozen=True):
    likes: int
    reposts: int
    replies: int
    quotes: int


class Quoted(Struct, frozen=True):
    post_id: str
    available: bool
    author_id: str | None = None
    author_handle: str | None = None
    text: str | None = None
    at: datetime | None = None


class Item(Struct, frozen=True):
    post_id: str
    author_id: str
    author_handle: str | None
    text: str
    at: datetime
    edited_at: datetime | None
    reposted_by: str | None
    reposted_by_handle: str | None
    reposted_at: datetime | None
    audience: str
    lang: str | None
    reply_to: str | None
    reply_to_author_id: str | None
    quote_of: str | None
    quoted: Quoted | None
    mentions: list[str]
    links: list[str]
    media: list[str]
    counts: Counts | None = None
    highlights: list[tuple[int, int]] = []


class Named(Struct, frozen=True):
    account_id: str
    handle: str | None


class Notification(Struct, frozen=True):
    id: str
    kind: str
    at: datetime
    actors: list[Named]
    actor_count: int
    post: Item | None
    unread: bool


class Page(Struct, Generic[T], frozen=True):
    items: list[T]
    next_cursor: str | None
    freshness: Freshness
    lossy: bool = False
    newer_cursor: str | None = None
    gap: bool = False


class Profile(Struct, frozen=True):
    account_id: str
    handle: str | None
    protected: bool
    followers: int | None
    following: int | None


class Trend(Struct, frozen=True):
    term: str
    related: list[str]
    score: float
    authors: int


class Trends(Struct, frozen=True):
    items: list[Trend]
    at: datetime
    freshness: Freshness
