"""The routes that read."""

from collections.abc import Iterable
from types import NoneType
from typing import Any, BinaryIO, Literal, TypeVar

from feedloom.client.answers import (
    AccountList,
    Author,
    DatedAccount,
    FollowRequest,
    Found,
    Item,
    Named,
    Notification,
    Page,
    PhraseFilter,
    Profile,
    SuggestedAccount,
    TrendDetail,
    Trends,
    Volume,
)
from feedloom.client.paging import AsyncFeed
from feedloom.client.session import Session
from feedloom.client.transport import ApiError, api_path

T = TypeVar("T")
Window = Literal["5m", "1h", "24h"]
Size = Literal["full", "medium", "small"]


class Reads(Session):
    async def get(self, /, *path: str, **parameters: Any) -> dict[str, Any]:
        """Any read, such as a plug-in's, by the parts of its path after /v1."""
        return await self._read(dict[str, Any], api_path(*path), **parameters)

    def home(self, reader_id: str) -> AsyncFeed[Item]:
        return self._feed(Page[Item], api_path("users", reader_id, "home"))

    def for_you(
        self,
        reader_id: str,
        *,
        explain: bool = False,
        mark_seen: bool = False,
        lang: str | None = None,
    ) -> AsyncFeed[Item]:
        """`mark_seen` sends `seen` for each page that it gives, so that a reload has new posts."""

        async def send_seen(page: Page[Item]) -> None:
            if post_ids := [item.post_id for item in page.items]:
                body = {"kind": "seen", "post_ids": post_ids}
                await self._write("POST", api_path("users", reader_id, "feedback"), json=body)

        path = api_path("users", reader_id, "for-you")
        feed = self._feed(Page[Item], path, explain=explain, lang=lang)
        feed.on_page = send_seen if mark_seen else None
        return feed

    def notifications(self, reader_id: str) -> AsyncFeed[Notification]:
        return self._feed(Page[Notification], api_path("users", reader_id, "notifications"))

    def posts(
        self, account_id: str, *, viewer: str | None = None, include_reposts: bool = False
    ) -> AsyncFeed[Item]:
        path = api_path("users", account_id, "posts")
        return self._feed(Page[Item], path, viewer=viewer, include_reposts=include_reposts)

    def list_timeline(
        self, list_id: str, *, owner: str | None = None, viewer: str | None = None
    ) -> AsyncFeed[Item]:
        path = api_path("lists", list_id, "timeline")
        return self._feed(Page[Item], path, owner=owner, viewer=viewer)

    def replies(self, post_id: str, *, viewer: str | None = None) -> AsyncFeed[Item]:
        """Each page also has the `post` and its `ancestors`."""
        return self._feed(Page[Item], api_path("posts", post_id, "thread"), viewer=viewer)

    def followers(self, account_id: str, *, viewer: str | None = None) -> AsyncFeed[Author]:
        return self._feed(Page[Author], api_path("users", account_id, "followers"), viewer=viewer)

    def following(self, account_id: str, *, viewer: str | None = None) -> AsyncFeed[Author]:
        return self._feed(Page[Author], api_path("users", account_id, "following"), viewer=viewer)

    def follow_requests(
        self, account_id: str, *, after: str | None = None
    ) -> AsyncFeed[FollowRequest]:
        path = api_path("users", account_id, "follow-requests")
        return self._feed(Page[FollowRequest], path, after=after)

    def likes(self, account_id: str) -> AsyncFeed[Item]:
        return self._feed(Page[Item], api_path("users", account_id, "likes"))

    def bookmarks(self, account_id: str) -> AsyncFeed[Item]:
        return self._feed(Page[Item], api_path("users", account_id, "bookmarks"))

    def blocks(self, account_id: str) -> AsyncFeed[DatedAccount]:
        return self._feed(Page[DatedAccount], api_path("users", account_id, "blocks"))

    def mutes(self, account_id: str) -> AsyncFeed[DatedAccount]:
        return self._feed(Page[DatedAccount], api_path("users", account_id, "mutes"))

    def filters(self, account_id: str) -> AsyncFeed[PhraseFilter]:
        return self._feed(Page[PhraseFilter], api_path("users", account_id, "filters"))

    def lists(self, owner_id: str, *, viewer: str | None = None) -> AsyncFeed[AccountList]:
        return self._feed(Page[AccountList], api_path("users", owner_id, "lists"), viewer=viewer)

    def list_members(
        self, owner_id: str, list_id: str, *, viewer: str | None = None
    ) -> AsyncFeed[DatedAccount]:
        path = api_path("users", owner_id, "lists", list_id, "members")
        return self._feed(Page[DatedAccount], path, viewer=viewer)

    def likers(self, post_id: str, *, viewer: str | None = None) -> AsyncFeed[DatedAccount]:
        return self._feed(Page[DatedAccount], api_path("posts", post_id, "likes"), viewer=viewer)

    def reposters(self, post_id: str, *, viewer: str | None = None) -> AsyncFeed[DatedAccount]:
        return self._feed(Page[DatedAccount], api_path("posts", post_id, "reposts"), viewer=viewer)

    def quotes(self, post_id: str, *, viewer: str | None = None) -> AsyncFeed[Item]:
        return self._feed(Page[Item], api_path("posts", post_id, "quotes"), viewer=viewer)

    def search(
        self,
        query: str,
        *,
        viewer: str | None = None,
        sort: Literal["latest", "top", "relevance"] = "latest",
    ) -> AsyncFeed[Item]:
        return self._feed(Page[Item], api_path("search"), q=query, viewer=viewer, sort=sort)

    def suggestions(self, account_id: str) -> AsyncFeed[SuggestedAccount]:
        return self._feed(Page[SuggestedAccount], api_path("users", account_id, "suggestions"))

    def search_accounts(self, query: str, *, viewer: str | None = None) -> AsyncFeed[Author]:
        return self._feed(Page[Author], api_path("search", "accounts"), q=query, viewer=viewer)

    async def post(self, post_id: str, *, viewer: str | None = None) -> Item | None:
        """None if there is none that the viewer may see."""
        return await self._found(Item, api_path("posts", post_id), viewer=viewer)

    async def posts_by_id(
        self, ids: Iterable[str], *, viewer: str | None = None, apply_mutes: bool = False
    ) -> Found[Item]:
        asked = {"ids": list(ids), "viewer": viewer, "apply_mutes": apply_mutes or None}
        return await self._read(Found[Item], api_path("posts"), **asked)

    async def profile(self, account_id: str, *, viewer: str | None = None) -> Profile:
        return await self._read(Profile, api_path("users", account_id), viewer=viewer)

    async def profiles(self, ids: Iterable[str], *, viewer: str | None = None) -> Found[Profile]:
        return await self._read(Found[Profile], api_path("users"), ids=list(ids), viewer=viewer)

    async def export(self, account_id: str, file: BinaryIO) -> None:
        """Writes all that the account has made, one JSON event a line, as it arrives."""
        path = api_path("users", account_id, "export")
        await self._transport.request(NoneType, "GET", path, params=self._query({}), into=file)

    async def by_handle(self, handle: str) -> Named | None:
        return await self._found(Named, api_path("handles", handle))

    async def media(
        self, reference: str, *, viewer: str | None = None, size: Size = "full"
    ) -> bytes:
        return await self._read(bytes, api_path("media", reference), viewer=viewer, size=size)

    async def image(self, url: str, *, size: Size = "full") -> bytes:
        """An upload by its `url`. It is asked of this client's server, whatever host that names."""
        path = api_path("images", url.rpartition("/")[2])
        return await self._transport.request(bytes, "GET", path, params={"size": size})

    async def trends(
        self,
        *,
        locale: str = "all",
        window: Window = "1h",
        at: str = "now",
        kind: Literal["all", "hashtag", "link", "post"] | None = None,
        viewer: str | None = None,
        limit: int | None = None,
    ) -> Trends:
        when = {"locale": locale, "window": window, "at": at}
        return await self._read(
            Trends, api_path("trends"), **when, kind=kind, viewer=viewer, limit=limit
        )

    async def trend(
        self,
        term: str,
        *,
        locale: str = "all",
        window: Window = "1h",
        at: str = "now",
        viewer: str | None = None,
    ) -> TrendDetail:
        when = {"locale": locale, "window": window, "at": at}
        return await self._read(TrendDetail, api_path("trends", term), **when, viewer=viewer)

    async def volume(self, *, locale: str = "all", since: str | None = None) -> Volume:
        return await self._read(Volume, api_path("volume"), locale=locale, since=since)

    async def _found(self, kind: type[T], path: str, **parameters: Any) -> T | None:
        try:
            return await self._read(kind, path, **parameters)
        except ApiError as error:
            if error.status == 404 and error.problem:
                return None
            raise
