"""The reads, as tables or as the API's JSON."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Annotated, Any

from typer import Argument, Option

from feedloom import process, terminal
from feedloom.cli.deployment import open_deployment
from feedloom.cli.options import Data, Json
from feedloom.cli.querying import account_named, needs_to_find, open_service
from feedloom.cli.views import pages
from feedloom.terminal import note, print_json
from flows.query.client import ShardUnavailable
from flows.trends.windows import WindowName
from schemas.errors import FeedloomError
from serving.errors import Unavailable
from serving.paging.pages import DEFAULT_LIMIT, MAX_LIMIT, Page
from serving.reads.declaration import Read
from serving.reads.search import SEARCH, Sort
from serving.reads.trends import TRENDS
from serving.reads.trends.scope import TrendKind
from serving.service import Service
from serving.timelines.home import HOME
from serving.timelines.user_posts import USER_POSTS

_DEFAULT_TRENDS = 10
_WATCH_SECONDS = 3

User = Annotated[str, Argument(metavar="USER", help="An account id, or @handle.")]
Viewer = Annotated[
    str | None,
    Option(
        metavar="USER",
        help="Show what this account (an id or @handle) may see. Default: only public posts.",
    ),
]
Limit = Annotated[int, Option(min=1, max=MAX_LIMIT, help="How many to show.")]
Cursor = Annotated[
    str | None, Option(help="Go on from an earlier page's next_cursor or newer_cursor.")
]


def home(
    user: User,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Show an account's home timeline."""
    with _serving(data, HOME) as service:
        _show(service.read(HOME.bind(limit, cursor), account_named(service, user)), as_json)


def posts(
    user: User,
    viewer: Viewer = None,
    include_reposts: Annotated[
        bool, Option("--include-reposts", help="Show its reposts too.")
    ] = False,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Show what an account wrote."""
    with _serving(data, USER_POSTS) as service:
        viewer_id = None if viewer is None else account_named(service, viewer)
        read = USER_POSTS.bind(account_named(service, user), include_reposts, limit, cursor)
        _show(service.read(read, viewer_id), as_json)


def search(
    query: Annotated[list[str], Argument(metavar="QUERY", help="Words, tags and filters.")],
    sort: Annotated[
        Sort,
        Option(
            help="latest puts the newest first, top the most engaged with, and relevance"
            " the best matches, which need not have every word."
        ),
    ] = "latest",
    viewer: Viewer = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Search posts. Put -- before a query that has a word such as -not."""
    with _serving(data, SEARCH, viewer) as service:
        viewer_id = None if viewer is None else account_named(service, viewer)
        _show(service.read(SEARCH.bind(" ".join(query), sort, limit, cursor), viewer_id), as_json)


def trends(
    locale: Annotated[str, Option(help="all, or a language such as en.")] = "all",
    window: Annotated[WindowName, Option(help="How far back from --at to look.")] = "1h",
    at: Annotated[
        str,
        Option(
            help="When the window ends: an RFC 3339 time, now, or latest for the time of the"
            " newest post. It is rounded up, by at most 5 minutes."
        ),
    ] = "now",
    kind: Annotated[
        TrendKind, Option(help="all for hashtags, words and phrases; or hashtag, link or post.")
    ] = "all",
    limit: Limit = _DEFAULT_TRENDS,
    watch: Annotated[
        bool, Option("--watch", help="Refresh every 3 seconds. It needs a running `up` or `run`.")
    ] = False,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Show the terms, links or posts that have far more accounts than usual."""
    read = TRENDS.bind(locale, window, at, kind, limit)
    with _serving(data, TRENDS.given({"kind": kind}), catch_up=not watch) as service:
        show = terminal.print_json if as_json else partial(pages.print_trends, kind=kind)
        try:
            show(service.read(read, None))
        except (Unavailable, ShardUnavailable) as trouble:
            if not watch:
                raise
            raise FeedloomError(f"--watch needs a running `feedloom up`: {trouble}") from None
        with process.stop_signals() as stopping:
            while watch and not stopping.wait(_WATCH_SECONDS):
                try:
                    found = service.read(read, None)
                except (Unavailable, ShardUnavailable) as trouble:  # A worker may be restarting.
                    note(f"Not refreshed: {trouble}")
                    continue
                if not as_json:
                    terminal.results().clear()
                show(found)


@contextmanager
def _serving(
    data: Data, read: Read[..., Any], viewer: str | None = None, catch_up: bool = True
) -> Iterator[Service]:
    """First catches up the projections that the read needs."""
    with open_deployment(data) as (settings, backend):
        needs = read.needs_under(settings.for_service()) if catch_up else ()
        with open_service(settings, backend, (*needs, *needs_to_find(viewer))) as service:
            if not any(backend.log.head().values()):
                note(f"The log of {settings.data} is empty: see `feedloom ingest --help`.")
            yield service


def _show(page: Page, as_json: bool) -> None:
    if as_json:
        print_json(page)
    else:
        pages.print_page(page)
