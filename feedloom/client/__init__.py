"""A typed client of the HTTP API: paging, retries, idempotency keys and read-your-writes."""

from feedloom.client.answers import (
    Counts,
    Freshness,
    Item,
    Notification,
    Page,
    Profile,
    Receipt,
    Trend,
    Trends,
)
from feedloom.client.api import Client
from feedloom.client.paging import Feed
from feedloom.client.transport import ApiError

__all__ = [
    "ApiError",
    "Client",
    "Counts",
    "Feed",
    "Freshness",
    "Item",
    "Notification",
    "Page",
    "Profile",
    "Receipt",
    "Trend",
    "Trends",
]
