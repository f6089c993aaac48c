"""How a command reads: through a `Service` of its own, whether or not `up` is running."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from feedloom.processes.catching_up import caught_up
from feedloom.server import Server
from feedloom.settings import Settings
from feedloom.shared_settings import with_shared
from flows.backend import Backend
from flows.graph.shard import GraphShard
from flows.places import TOP
from schemas.errors import FeedloomError
from schemas.events import check_id
from serving.context import ReadContext
from serving.freshness.coverage import Coverage
from serving.reads.handles import accounts_by_handle
from serving.service import Service
from serving.timelines.sources import AuthorIndex


@contextmanager
def open_server(settings: Settings, backend: Backend, needs: Sequence[str]) -> Iterator[Server]:
    """The projections in `needs` are caught up first."""
    current = with_shared(settings, backend.documents())
    with caught_up(settings, backend, needs), closing(Server(backend, current)) as server:
        yield server


@contextmanager
def open_service(settings: Settings, backend: Backend, needs: Sequence[str]) -> Iterator[Service]:
    with open_server(settings, backend, needs) as server:
        yield server.reads


def account_named(context: ReadContext, given: str) -> str:
    try:
        check_id(given)
    except ValueError as error:
        raise FeedloomError(f"{given[:40]!r} is no account: {error}") from None
    if not given.startswith("@"):
        return given
    if account_id := accounts_by_handle(context, [given]).get(given):
        return account_id
    # Ids are the user's own, and may start with @ too.
    follows, _ = context.shards("graph").ask(given, GraphShard.following_hashes, given)
    if follows or AuthorIndex(context, Coverage(1)).pull([given], TOP, 1).places:
        return given
    raise FeedloomError(f"no account has the handle {given}")
