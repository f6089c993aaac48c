"""Trends as clients get them."""

from typing import Literal

from msgspec import Struct

from flows.trends.windows import WindowName
from serving.context import Freshness
from serving.paging.items import ItemJson

WhyEmpty = Literal["no_history", "no_posts", "too_few_authors", "nothing_unusual"]


class Discounts(Struct):
    """What a term's score leaves out: two shares of its authors, and one of its uses."""

    pasted_text: float
    new_accounts: float
    repeats: float


class TrendItem(Struct):
    # For `kind=link` the address, and for `kind=post` the post's id.
    term: str
    related: list[str]
    score: float
    authors: int
    # `authors` may come from a sample.
    is_estimate: bool
    expected_authors: float
    # Posts and reposts, in all and in each twelfth of the window.
    uses: int
    series: list[int]
    discounts: Discounts
    sample_post_ids: list[str]
    # Only for `kind=post`.
    post: ItemJson | None = None


class Trends(Struct):
    items: list[TrendItem]
    # Terms that would trend but for their discounts. Their score is 0.
    discounted: list[TrendItem]
    # Null if there are items.
    why_empty: WhyEmpty | None
    min_authors: int
    at: str
    # What was counted: from `start` up to but not including `end`, which is `at` rounded up.
    start: str
    end: str
    window: WindowName
    locale: str
    # Those with posts at about that time, busiest first.
    locales: list[str]
    # The time of the newest post or repost.
    latest: str | None
    # Earlier traffic has been dropped. Null until some has.
    history_from: str | None
    freshness: Freshness


class Point(Struct):
    start: str
    end: str
    uses: int
    expected_uses: float


class TrendDetail(Struct):
    term: str
    at: str
    start: str
    end: str
    window: WindowName
    locale: str
    # Null if it has too few authors to trend, and 0 if its discounts hold it back.
    score: float | None
    discounts: Discounts
    authors: int
    is_estimate: bool
    expected_authors: float
    uses: int
    expected_uses: float
    # The window and the two before it, in twelfths.
    series: list[Point]
    related: list[str]
    posts: list[ItemJson]
    freshness: Freshness


class Volume(Struct):
    """The start of each bucket that has posts or reposts, and how many. Oldest first."""

    hours: list[tuple[str, int]]
    five_minutes: list[tuple[str, int]]
    # Those with posts at any time, busiest first.
    locales: list[str]
    freshness: Freshness
