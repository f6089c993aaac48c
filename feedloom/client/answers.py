"""The API's answers. Fields that a later server adds are ignored."""

from datetime import datetime
from typing import Any, Generic, TypeVar

from msgspec import Struct

T = TypeVar("T")


class Receipt(Struct, frozen=True):
    position: str
    at: datetime | None = None
    post_id: str | None = None
    accepted: int | None = None


class Media(Struct, frozen=True):
    media_id: str
    owner_id: str
    reference: str | None
    media_type: str | None
    width: int | None
    height: int | None
    post_id: str | None
    later_post_ids: list[str]
    is_avatar: bool


class StreamTicket(Struct, frozen=True):
    ticket: str
    expires_at: datetime


class Lag(Struct, frozen=True):
    lag_events: int
    lag_seconds: float


class Freshness(Struct, frozen=True):
    stale: bool
    lag_seconds: float
    degraded: list[str]
    partial: list[str]
    projections: dict[str, Lag]


class Named(Struct, frozen=True):
    account_id: str
    handle: str | None


class Author(Named, frozen=True):
    display_name: str | None
    avatar: str | None
    data: dict[str, Any] | None


class DatedAccount(Author, frozen=True):
    at: datetime


class SuggestedAccount(Author, frozen=True):
    reason: str
    followed_by: list[Author]


class AccountFlags(Struct, frozen=True):
    following: bool
    followed_by: bool
    requested: bool
    muting: bool


class Profile(Author, frozen=True):
    bio: str | None
    labels: list[str]
    protected: bool
    followers: int | None
    following: int | None
    posts: int | None
    viewer: AccountFlags | None
    # Of a profile that was read by itself.
    freshness: Freshness | None = None


class PhraseFilter(Struct, frozen=True):
    phrase: str
    at: datetime


class AccountList(Struct, frozen=True):
    list_id: str
    owner_id: str
    name: str | None
    public: bool


class SavedFeed(Struct, frozen=True):
    feed_id: str
    title: str | None
    description: str | None
    owner_id: str | None
    public: bool
    include: list[dict[str, Any]]
    where: str | None
    min_likes: int
    order: str
    pinned: list[str]
    updated_at: datetime
    # Of a feed that was read by itself.
    freshness: Freshness | None = None


class FollowRequest(DatedAccount, frozen=True):
    follower_id: str


class Counts(Struct, frozen=True):
    likes: int
    reposts: int
    replies: int
    quotes: int


class PostFlags(Struct, frozen=True):
    liked: bool
    reposted: bool
    bookmarked: bool


class Attachment(Struct, frozen=True):
    reference: str
    url: str | None
    width: int | None
    height: int | None
    alt: str | None


class Quoted(Struct, frozen=True):
    post_id: str
    available: bool
    author_id: str | None = None
    author_handle: str | None = None
    text: str | None = None
    at: datetime | None = None
    author: Author | None = None
    content_warning: str | None = None
    labels: list[str] | None = None
    attachments: list[Attachment] | None = None


class Scoring(Struct, frozen=True):
    source: str
    score: float
    features: dict[str, float]
    contributions: dict[str, float]


class Item(Struct, frozen=True):
    post_id: str
    author_id: str
    author_handle: str | None
    author: Author
    text: str
    at: datetime
    edited_at: datetime | None
    reposted_by: str | None
    reposted_by_handle: str | None
    reposted_by_name: str | None
    reposted_at: datetime | None
    audience: str
    lang: str | None
    langs: list[str]
    reply_to: str | None
    reply_to_author_id: str | None
    quote_of: str | None
    quoted: Quoted | None
    mentions: list[str]
    links: list[str]
    media: list[str]
    attachments: list[Attachment]
    content_warning: str | None
    labels: list[str]
    tags: list[str]
    data: dict[str, Any] | None
    counts: Counts | None = None
    viewer: PostFlags | None = None
    # Plug-ins' fields, by name.
    x: dict[str, Any] = {}
    # In a feed.
    pinned: bool = False
    # In search results.
    highlights: list[tuple[int, int]] = []
    # In For You, with `explain`.
    explanation: Scoring | None = None
    # Of a post that was read by itself.
    freshness: Freshness | None = None


class Notification(Struct, frozen=True):
    id: str
    kind: str
    at: datetime
    actors: list[Author]
    actor_count: int
    post: Item | None
    unread: bool


class Coverage(Struct, frozen=True):
    sources: int
    pulled_sources: int
    from_inbox: int
    from_pull: int
    filtered: int
    fallback: str | None


class Suggestion(Named, frozen=True):
    engaged_follows: int


class Module(Struct, frozen=True):
    type: str
    position: int
    accounts: list[Suggestion]


class Ranking(Struct, frozen=True):
    version: str
    features_version: int
    at: datetime
    fallback: str | None
    failed_sources: list[str]
    # These two are for keys alone.
    proposed: dict[str, int] | None = None
    removed: dict[str, int] | None = None


class Page(Struct, Generic[T], frozen=True):
    items: list[T]
    next_cursor: str | None
    freshness: Freshness
    lossy: bool = False
    # Of timelines. `coverage` is for keys alone.
    newer_cursor: str | None = None
    gap: bool = False
    coverage: Coverage | None = None
    # Of notifications.
    unread_count: int | None = None
    # Of For You.
    modules: list[Module] = []
    ranking: Ranking | None = None
    # Of replies.
    post: Item | None = None
    ancestors: list[Item] = []


class Found(Struct, Generic[T], frozen=True):
    """What was asked for by id."""

    items: list[T]
    freshness: Freshness


class Discounts(Struct, frozen=True):
    pasted_text: float
    new_accounts: float
    repeats: float


class Trend(Struct, frozen=True):
    term: str
    related: list[str]
    score: float
    authors: int
    expected_authors: float
    uses: int
    series: list[int]
    discounts: Discounts
    sample_post_ids: list[str]
    # `authors` may come from a sample.
    is_estimate: bool
    # With `kind="post"`, when `term` is its id.
    post: Item | None = None


class Trends(Struct, frozen=True):
    items: list[Trend]
    at: datetime
    freshness: Freshness
    discounted: list[Trend]
    window: str
    locale: str
    locales: list[str]
    latest: datetime | None
    history_from: datetime | None
    # What was counted. `end` is `at` rounded up, and is left out.
    start: datetime
    end: datetime
    why_empty: str | None
    min_authors: int


class Point(Struct, frozen=True):
    start: datetime
    end: datetime
    uses: int
    expected_uses: float


class TrendDetail(Struct, frozen=True):
    term: str
    at: datetime
    window: str
    locale: str
    score: float | None
    discounts: Discounts
    authors: int
    expected_authors: float
    uses: int
    expected_uses: float
    series: list[Point]
    related: list[str]
    posts: list[Item]
    freshness: Freshness
    start: datetime
    end: datetime
    is_estimate: bool


class Volume(Struct, frozen=True):
    hours: list[tuple[datetime, int]]
    five_minutes: list[tuple[datetime, int]]
    freshness: Freshness
    locales: list[str]
