"""The two clients. Each route is written once, as a coroutine, and `Client` runs it to its end."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import httpx2

from feedloom.client.feeds import Feeds
from feedloom.client.live import Live
from feedloom.client.operations import Operations
from feedloom.client.paging import AsyncFeed, Feed
from feedloom.client.reads import Reads
from feedloom.client.streaming import AsyncStream, Stream
from feedloom.client.transport import Transport, finish
from feedloom.client.writes import Writes

P = ParamSpec("P")
T = TypeVar("T")
HttpT = TypeVar("HttpT", httpx2.Client, httpx2.AsyncClient)

_URL = "http://127.0.0.1:8080"


class _Routes(Feeds, Live, Operations):
    pass


def _aimed(http: HttpT, url: str, token: str | None) -> HttpT:
    http.base_url = url
    if token is not None:
        http.headers["Authorization"] = f"Bearer {token}"
    return http


class AsyncClient(_Routes):
    """`Client` for asyncio. Tasks on one event loop may share one."""

    def __init__(
        self,
        url: str = _URL,
        token: str | None = None,
        *,
        retries: int = 5,
        timeout_seconds: float = 30,
        read_your_writes: bool = True,
        http: httpx2.AsyncClient | None = None,
    ) -> None:
        self._http = _aimed(http or httpx2.AsyncClient(timeout=timeout_seconds), url, token)
        super().__init__(Transport.on_event_loop(self._http, retries), read_your_writes)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._close_streams()
        await self._http.aclose()


def _call(
    route: Callable[Concatenate[_Routes, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Client", P], T]:
    @wraps(route)
    def method(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return finish(route(client._routes, *args, **kwargs))

    return method


def _feed(
    route: Callable[Concatenate[_Routes, P], AsyncFeed[T]],
) -> Callable[Concatenate["Client", P], Feed[T]]:
    @wraps(route)
    def method(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Feed[T]:
        return Feed(route(client._routes, *args, **kwargs))

    return method


def _stream(
    route: Callable[Concatenate[_Routes, P], AsyncStream[T]],
) -> Callable[Concatenate["Client", P], Stream[T]]:
    @wraps(route)
    def method(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Stream[T]:
        return Stream(route(client._routes, *args, **kwargs))

    return method


class Client:
    """Threads may share one. `token` is a service key or an end user's JWT.

    With `read_your_writes`, a read waits for this client's last 16 writes. Pass `http` for your
    own TLS, proxy or connection limits.
    """

    def __init__(
        self,
        url: str = _URL,
        token: str | None = None,
        *,
        retries: int = 5,
        timeout_seconds: float = 30,
        read_your_writes: bool = True,
        http: httpx2.Client | None = None,
    ) -> None:
        self._http = _aimed(http or httpx2.Client(timeout=timeout_seconds), url, token)
        self._routes = _Routes(Transport.blocking(self._http, retries), read_your_writes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        finish(self._routes._close_streams())
        self._http.close()

    # Spelt out, so that editors and type checkers know each one's signature.
    send_events = _call(Writes.send_events)
    command = _call(Writes.command)
    upload = _call(Writes.upload)
    publish = _call(Writes.publish)
    edit = _call(Writes.edit)
    delete = _call(Writes.delete)
    update_account = _call(Writes.update_account)
    mark_read = _call(Writes.mark_read)
    follow = _call(Writes.follow)
    approve_follower = _call(Writes.approve_follower)
    block = _call(Writes.block)
    mute = _call(Writes.mute)
    like = _call(Writes.like)
    repost = _call(Writes.repost)
    bookmark = _call(Writes.bookmark)
    feedback = _call(Writes.feedback)
    mute_phrase = _call(Writes.mute_phrase)
    set_list = _call(Writes.set_list)
    add_to_list = _call(Writes.add_to_list)
    send_app_event = _call(Writes.send_app_event)
    put_feed = _call(Feeds.put_feed)
    delete_feed = _call(Feeds.delete_feed)

    get = _call(Reads.get)
    home = _feed(Reads.home)
    for_you = _feed(Reads.for_you)
    notifications = _feed(Reads.notifications)
    posts = _feed(Reads.posts)
    list_timeline = _feed(Reads.list_timeline)
    feed_timeline = _feed(Feeds.feed_timeline)
    preview_feed = _feed(Feeds.preview_feed)
    feeds = _feed(Feeds.feeds)
    feed = _call(Feeds.feed)
    replies = _feed(Reads.replies)
    followers = _feed(Reads.followers)
    following = _feed(Reads.following)
    follow_requests = _feed(Reads.follow_requests)
    likes = _feed(Reads.likes)
    bookmarks = _feed(Reads.bookmarks)
    blocks = _feed(Reads.blocks)
    mutes = _feed(Reads.mutes)
    filters = _feed(Reads.filters)
    lists = _feed(Reads.lists)
    list_members = _feed(Reads.list_members)
    likers = _feed(Reads.likers)
    reposters = _feed(Reads.reposters)
    quotes = _feed(Reads.quotes)
    search = _feed(Reads.search)
    suggestions = _feed(Reads.suggestions)
    search_accounts = _feed(Reads.search_accounts)
    post = _call(Reads.post)
    posts_by_id = _call(Reads.posts_by_id)
    profile = _call(Reads.profile)
    profiles = _call(Reads.profiles)
    export = _call(Reads.export)
    by_handle = _call(Reads.by_handle)
    media = _call(Reads.media)
    image = _call(Reads.image)
    trends = _call(Reads.trends)
    trend = _call(Reads.trend)
    volume = _call(Reads.volume)

    home_stream = _stream(Live.home_stream)
    notifications_stream = _stream(Live.notifications_stream)
    feed_stream = _stream(Live.feed_stream)
    stream_ticket = _call(Live.stream_ticket)

    status = _call(Operations.status)
    lag_history = _call(Operations.lag_history)
    hot_keys = _call(Operations.hot_keys)
    dead_letters = _call(Operations.dead_letters)
    trace_post = _call(Operations.trace_post)
    trace_account = _call(Operations.trace_account)
    regions = _call(Operations.regions)
    health = _call(Operations.health)
    ready = _call(Operations.ready)
    metrics = _call(Operations.metrics)
    policy = _call(Operations.policy)
    audit = _call(Operations.audit)
    hold = _call(Operations.hold)
    release_hold = _call(Operations.release_hold)
    withhold = _call(Operations.withhold)
    stop_withholding = _call(Operations.stop_withholding)
    denials = _call(Operations.denials)
    deny_term = _call(Operations.deny_term)
    allow_term = _call(Operations.allow_term)
    report_relay = _call(Operations.report_relay)
    forget_relay = _call(Operations.forget_relay)
