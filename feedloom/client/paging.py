"""A list that comes in pages."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Generic, TypeVar

from feedloom.client.answers import Page
from feedloom.client.transport import ApiError, Transport, finish

T = TypeVar("T")

_PAUSE_SECONDS = 1


class AsyncFeed(Generic[T]):
    """Iterate over it for every item, or ask for one `page`. Nothing is fetched before that."""

    def __init__(
        self, fetch: Callable[[str | None, int], Awaitable[Page[T]]], transport: Transport
    ) -> None:
        self._fetch = fetch
        self._transport = transport
        # Awaited with each page, before the caller gets it.
        self.on_page: Callable[[Page[T]], Awaitable[None]] | None = None

    async def page(self, cursor: str | None = None, limit: int = 50) -> Page[T]:
        return await self._give(await self._fetch(cursor, limit))

    async def _give(self, page: Page[T]) -> Page[T]:
        if self.on_page is not None:
            await self.on_page(page)
        return page

    async def pages(self, cursor: str | None = None, limit: int = 50) -> AsyncIterator[Page[T]]:
        while True:
            yield (page := await self._whole_page(cursor, limit))
            if (cursor := page.next_cursor) is None:
                return

    def __aiter__(self) -> AsyncIterator[T]:
        return (item async for page in self.pages() for item in page.items)

    async def _whole_page(self, cursor: str | None, limit: int) -> Page[T]:
        """A page that may lack items is asked for again, so that a traversal skips none."""
        for tries_left in range(self._transport.retries, -1, -1):
            page = await self._fetch(cursor, limit)
            # Without its inbox a home is still whole.
            if not (lacking := sorted(set(page.freshness.degraded) - {"home"})):
                return await self._give(page)
            await self._transport.sleep(_PAUSE_SECONDS if tries_left else 0)
        raise ApiError(503, f"{', '.join(lacking)} did not answer in full", {})


class Feed(Generic[T]):
    """An `AsyncFeed` that blocks."""

    def __init__(self, feed: AsyncFeed[T]) -> None:
        self._feed = feed

    def page(self, cursor: str | None = None, limit: int = 50) -> Page[T]:
        return finish(self._feed.page(cursor, limit))

    def pages(self, cursor: str | None = None, limit: int = 50) -> Iterator[Page[T]]:
        while True:
            yield (page := finish(self._feed._whole_page(cursor, limit)))
            if (cursor := page.next_cursor) is None:
                return

    def __iter__(self) -> Iterator[T]:
        return (item for page in self.pages() for item in page.items)
