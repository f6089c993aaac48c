"""The routes of feeds."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Required, TypedDict, Unpack

import msgspec

from feedloom.client.answers import Item, Page, Receipt, SavedFeed
from feedloom.client.paging import AsyncFeed
from feedloom.client.reads import Reads
from feedloom.client.session import given
from feedloom.client.transport import api_path
from feedloom.client.writes import Writes


class FeedFields(TypedDict, total=False):
    # Each is such as {"query": "#cats"}, {"accounts": ["bo"]}, {"list": "vets"} or {"home": True}.
    include: Required[Sequence[Mapping[str, Any]]]
    title: str | None
    description: str | None
    owner_id: str | None
    public: bool
    where: str | None
    min_likes: int
    order: Literal["latest", "top", "for_you"]
    pinned: Sequence[str]


class Feeds(Reads, Writes):
    async def put_feed(self, feed_id: str, **document: Unpack[FeedFields]) -> Receipt:
        """Makes it, or replaces all of it."""
        return await self.command("PUT", "feeds", feed_id, body=document)

    async def delete_feed(self, feed_id: str) -> Receipt:
        return await self.command("DELETE", "feeds", feed_id)

    async def feed(self, feed_id: str, *, viewer: str | None = None) -> SavedFeed | None:
        """Its document. None if there is none that the viewer may read."""
        return await self._found(SavedFeed, api_path("feeds", feed_id), viewer=viewer)

    def feeds(self, *, owner: str | None = None, viewer: str | None = None) -> AsyncFeed[SavedFeed]:
        return self._feed(Page[SavedFeed], api_path("feeds"), owner=owner, viewer=viewer)

    def feed_timeline(self, feed_id: str, *, viewer: str | None = None) -> AsyncFeed[Item]:
        return self._feed(Page[Item], api_path("feeds", feed_id, "timeline"), viewer=viewer)

    def preview_feed(
        self, *, viewer: str | None = None, **document: Unpack[FeedFields]
    ) -> AsyncFeed[Item]:
        """What the document would give if it were saved."""
        path = api_path("feeds", "preview")
        body = msgspec.to_builtins(given(document), enc_hook=dict)

        async def fetch(cursor: str | None, limit: int) -> Page[Item]:
            query = self._query({"viewer": viewer, "cursor": cursor, "limit": limit})
            return await self._transport.request(Page[Item], "POST", path, params=query, json=body)

        return AsyncFeed(fetch, self._transport)
