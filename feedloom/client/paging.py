"""A list that comes in pages."""

import time
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from feedloom.client.answers import Page
from feedloom.client.transport import ApiError

T = TypeVar("T")

_PAUSE_SECONDS = 1


class Feed(Generic[T]):
    """Iterate over it for every item, or ask for one `page`. Nothing is fetched before that."""

    def __init__(self, fetch: Callable[[str | None, int], Page[T]], retries: int) -> None:
        self._fetch = fetch
        self._retries = retries

    def page(self, cursor: str | None = None, limit: int = 50) -> Page[T]:
        return self._fetch(cursor, limit)

    def pages(self, cursor: str | None = None, limit: int = 50) -> Iterator[Page[T]]:
        """A page that may lack items is asked for again, so that a traversal skips none."""
        while True:
            page = self._whole_page(cursor, limit)
            yield page
            if (cursor := page.next_cursor) is None:
                return

    def __iter__(self) -> Iterator[T]:
        return (item for page in self.pages() for item in page.items)

    def _whole_page(self, cursor: str | None, limit: int) -> Page[T]:
        for tries_left in range(self._retries, -1, -1):
            page = self._fetch(cursor, limit)
            # Without its inbox a home is still whole.
            if not (lacking := sorted(set(page.freshness.degraded) - {"home"})):
                return page
            time.sleep(_PAUSE_SECONDS if tries_left else 0)
        raise ApiError(503, f"{', '.join(lacking)} did not answer in full", {})
