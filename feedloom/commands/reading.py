"""The reads, as tables or as the API's JSON."""

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Annotated, TypeVar

import typer

from feedloom import terminal
from feedloom.catching_up import available
from feedloom.commands.options import Data, Json, settings_for
from feedloom.data_directory import open_backend
from feedloom.settings import Settings
from flows.graph.shard import GraphShard
from flows.places import TOP
from schemas.errors import FeedloomError
from schemas.events import check_id
from serving import timelines
from serving.context import Freshness, ReadContext
from serving.handles import accounts_by_handle
from serving.items import Item
from serving.pages import DEFAULT_LIMIT, MAX_LIMIT, Page
from serving.service import Service
from serving.sources import pull

T = TypeVar("T")

User = Annotated[str, typer.Argument(metavar="USER", help="An account id, or @handle.")]
Viewer = Annotated[
    str | None, typer.Option(metavar="USER", help="Whose eyes to see with: else only public posts.")
]
Limit = Annotated[int, typer.Option(min=1, max=MAX_LIMIT, help="How many to show.")]
Cursor = Annotated[str | None, typer.Option(help="Go on from an earlier page.")]


def home(
    user: User,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Show an account's home timeline."""
    settings = settings_for(data)
    needs = timelines.home_needs(settings.for_service())
    _show(_read(settings, needs, user, lambda it: timelines.home(it, cursor, limit)), as_json)


def posts(
    user: User,
    viewer: Viewer = None,
    include_reposts: Annotated[
        bool, typer.Option("--include-reposts", help="Add reposts.")
    ] = False,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Show what an account wrote."""

    def read(context: ReadContext) -> Page:
        account_id = _account(context, user)
        return timelines.user_posts(context, account_id, include_reposts, cursor, limit)

    _show(_read(settings_for(data), timelines.USER_POSTS_NEEDS, viewer, read), as_json)


def _read(
    settings: Settings, needs: Sequence[str], viewer: str | None, read: Callable[[ReadContext], T]
) -> T:
    with (
        closing(open_backend(settings)) as backend,
        available(settings, backend, needs),
        closing(Service(backend, settings.for_service())) as service,
    ):
        if not any(backend.log.head().values()):
            terminal.note(f"The log of {settings.data} is empty: see `feedloom ingest --help`.")
        viewer_id = None if viewer is None else _account(service.read(None), viewer)
        return read(service.read(viewer_id))


def _account(context: ReadContext, given: str) -> str:
    try:
        check_id(given)
    except ValueError as error:
        raise FeedloomError(f"{given[:40]!r} is no account: {error}") from None
    if not given.startswith("@"):
        return given
    if account_id := accounts_by_handle(context, [given]).get(given):
        return account_id
    # Ids are the user's own, and may start with @ too.
    follows = context.shards("graph").ask(given, GraphShard.following_hashes, given)
    if follows or pull(context, [given], TOP, 1, with_reposts=True).places:
        return given
    raise FeedloomError(f"no account has the handle {given}")


def _name(account_id: str, handle: str | None) -> str:
    return account_id if handle is None else f"@{handle.removeprefix('@')}"


def _row(item: Item) -> tuple[str, ...]:
    author, text = _name(item.author_id, item.author_handle), item.text
    if item.reposted_by is not None:
        author += f" (reposted by {_name(item.reposted_by, item.reposted_by_handle)})"
    if item.quoted is not None:
        text += f" [quotes: {item.quoted.text if item.quoted.available else 'unavailable'}]"
    return (item.reposted_at or item.at)[:19].replace("T", " "), item.post_id, author, text


def _show(page: Page, as_json: bool) -> None:
    if as_json:
        terminal.print_json(page)
        return
    if page.items:
        rows = map(_row, page.items)
        terminal.print_table(terminal.table(("time (UTC)", "post", "author", "text"), rows))
    else:
        print("No posts.")
    if page.lossy:
        terminal.note("This reader follows very many accounts, and gets a sample of their posts.")
    if page.next_cursor is not None:
        terminal.note(f"More: --cursor {page.next_cursor}", "dim")
    _warn_of(page.freshness)


def _warn_of(freshness: Freshness) -> None:
    if freshness.stale:
        behind = [name for name, lag in freshness.projections.items() if lag.lag_events]
        cause = f"{', '.join(behind)} behind by up to {freshness.lag_seconds:.1f} s"
        terminal.note(f"Stale: {cause if behind else 'a worker is not running'}.", "yellow")
    if freshness.degraded:
        terminal.note(f"Degraded: no full answer from {', '.join(freshness.degraded)}.", "yellow")
