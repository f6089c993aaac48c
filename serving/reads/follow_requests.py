"""The requests to follow an account, and those of its own that were accepted."""

from collections.abc import Iterator
from heapq import nlargest
from itertools import islice
from operator import itemgetter

from msgspec import Struct, msgpack
from msgspec.structs import asdict

from connectors.canonical.store import Subject
from flows.registry import AUTHORITIES
from flows.state.edges import is_present, stamp_time
from flows.state.keys import id_hash
from schemas import times
from serving.canonical_reader import CanonicalReader, store_of
from serving.context import Freshness, ReadContext
from serving.paging.items import Author, author_of
from serving.paging.listing import fill_listing
from serving.paging.pages import DEFAULT_LIMIT
from serving.reads.declaration import Cursor, Limit, OptionalId, Read
from serving.visibility.overlay import follow_stamps

# Of each kind, notifications tell of no more than the newest so many.
_NOTIFIED = 250
REQUEST_NOTES = ("request.note",)


class FollowRequest(Author):
    # The same as `account_id`.
    follower_id: str
    at: str


class FollowRequests(Struct):
    items: list[FollowRequest]
    next_cursor: str | None
    freshness: Freshness


def is_waiting(asked_at: int | None, follow_stamp: int) -> bool:
    """A raw event settles a request too, by making the follow or by ending it."""
    if asked_at is None or is_present(follow_stamp):
        return False
    return asked_at > stamp_time(follow_stamp)


def note_of_request(account_id: str, at: int) -> Subject:
    """Tells streams that the requests to follow an account have changed, without naming it."""
    return *REQUEST_NOTES, f"{at:020}", f"{id_hash(account_id) & 0xFFFF:04x}"


def _asked(context: ReadContext, kind: str, after: str | None = None) -> Iterator[tuple[str, int]]:
    """From the reader's facts of that kind, in order of id: the other account, and the time."""
    prefix, now = (kind, context.reader_id()), times.now()
    for subject, fact in store_of(context.backend).scan(prefix, (*prefix, after) if after else ()):
        if (fact.expires_at or 0) > now:
            yield subject[2], msgpack.decode(fact.value)


def _newest(context: ReadContext, kind: str, only: str | None) -> dict[str, int]:
    if only is not None:
        at = CanonicalReader(context.backend).value((kind, context.reader_id(), only), int)
        return {} if at is None else {only: at}
    found = islice(_asked(context, kind), context.settings.reads.max_candidates)
    return dict(nlargest(_NOTIFIED, found, key=itemgetter(1)))


def newest_waiting(context: ReadContext, only: str | None = None) -> dict[str, int]:
    """Who waits for the reader's approval, and since when."""
    return _waiting(context, context.reader_id(), _newest(context, "request", only))


def newest_accepted(context: ReadContext, only: str | None = None) -> dict[str, int]:
    """Whom the reader asked to follow and now follows, and since when."""
    reader_id, asked = context.reader_id(), _newest(context, "asked", only)
    context.viewer.load_accounts(asked)
    follows = [(reader_id, other) for other in asked if other in context.viewer.accounts.followed]
    stamps = follow_stamps(context.shards("graph"), follows)
    return {other: max(asked[other], stamp_time(stamp)) for (_, other), stamp in stamps.items()}


def _waiting(context: ReadContext, account_id: str, asked: dict[str, int]) -> dict[str, int]:
    """Of those who asked, and when, the ones that could be approved."""
    context.viewer.load_accounts(asked)
    follows = [
        (other, account_id) for other in asked if not context.viewer.accounts[other].is_barred
    ]
    stamps = follow_stamps(context.shards("graph"), follows)
    commanded = CanonicalReader(context.backend).stamps([("follow", *each) for each in follows])
    for (_, other, _), stamp in commanded.items():
        stamps[other, account_id] = max(stamp, stamps[other, account_id])
    return {
        other: asked[other]
        for other, _ in follows
        if is_waiting(asked[other], stamps[other, account_id])
    }


def _request(context: ReadContext, follower_id: str, at: int) -> FollowRequest:
    account = asdict(author_of(context, follower_id))
    return FollowRequest(**account, follower_id=follower_id, at=times.format_time(at))


def follow_requests(
    context: ReadContext,
    after: OptionalId = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> FollowRequests:
    """Follow requests that wait for approval, in order of id. The first page is past `after`."""
    account_id, cursors = context.reader_id(), context.cursors("requests")

    def step(after: str, count: int) -> tuple[list[tuple[str, FollowRequest]], str | None]:
        asked = dict(islice(_asked(context, "request", after), count))
        waiting = _waiting(context, account_id, asked).items()
        shown = [(other, _request(context, other, at)) for other, at in waiting]
        return shown, next(reversed(asked)) if len(asked) == count else None

    start = cursors.read(cursor, str) if cursor else after or ""
    return FollowRequests(*fill_listing(context, step, start, limit, cursors), context.freshness())


FOLLOW_REQUESTS = Read(
    follow_requests,
    "/users/{id}/follow-requests",
    route="account",
    needs=AUTHORITIES,
    viewer="path",
    is_blocking=True,
)
