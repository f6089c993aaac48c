"""The reads of posts: a home timeline, an account's posts, and one post."""

from functools import partial

import numpy as np
from msgspec.structs import astuple

from flows.home.settings import HomeSettings
from flows.keys import id_hash
from flows.places import Place
from flows.registry import AUTHORITIES
from flows.sample import sample_for
from serving.context import Freshness, ReadContext
from serving.coverage import Coverage
from serving.errors import NotFound
from serving.items import Item, Shown, present
from serving.pages import Candidates, Page, batch_for
from serving.refresh import Bookmark, Source, turn
from serving.reply_targets import ReplyTargets
from serving.routes import Routes
from serving.settings import ServiceSettings
from serving.sources import HomeSource, pull
from serving.tokens import Cursors

USER_POSTS_NEEDS = (*AUTHORITIES, "author")
_HASH_BYTES = 8


class TimelinePage(Page, kw_only=True):
    # Asks for what has arrived since.
    newer_cursor: str
    # In a refresh: there is more between this page and what the client had, at `next_cursor`.
    gap: bool
    coverage: Coverage


class OnePost(Item, kw_only=True):
    freshness: Freshness


def home_needs(settings: ServiceSettings) -> tuple[str, ...]:
    uses_inbox = settings.of("home", HomeSettings).mode != "pull"
    return (*USER_POSTS_NEEDS, "home") if uses_inbox else USER_POSTS_NEEDS


def home(context: ReadContext, cursor: str | None, limit: int) -> TimelinePage:
    """The viewer's home."""
    viewer, settings = context.viewer, context.settings.of("home", HomeSettings)
    reader_id = viewer.account_id
    assert reader_id is not None
    cursors, coverage = context.cursors("home"), Coverage(1)
    bookmark = _bookmark(cursors, cursor)
    source = HomeSource(context, reader_id, coverage)
    following = viewer.following_hashes(
        meanwhile=partial(source.fetch_ahead, bookmark.after, batch_for(limit))
    )
    coverage.sources += (follows := len(following) // _HASH_BYTES)
    source.sample = sample_for(reader_id, follows, settings.reasonable_follows)
    routes = Routes(
        context,
        coverage,
        viewer.is_source,
        with_hash(following, reader_id),
        ReplyTargets(context.shards("posts")),
    )
    result = _page(routes, source, cursors, bookmark, limit)
    result.lossy = source.sample is not None
    if coverage.fallback is not None:
        context.counters.add("fallbacks", coverage.fallback)
    return result


def user_posts(
    context: ReadContext, account_id: str, include_reposts: bool, cursor: str | None, limit: int
) -> TimelinePage:
    context.viewer.meet([account_id])
    author, coverage = context.viewer.met[account_id], Coverage(1)
    source: Source = _nothing
    if not author.is_barred and (author.is_followed or not author.account.protected):
        source = partial(
            pull, context, [account_id], with_reposts=include_reposts, coverage=coverage
        )
    hashes = with_hash(b"", account_id) if include_reposts else b""
    routes = Routes(context, coverage, account_id.__eq__, hashes, looked_at=account_id)
    cursors = context.cursors("posts", account_id, include_reposts)
    return _page(routes, source, cursors, _bookmark(cursors, cursor), limit)


def _nothing(after: Place, limit: int) -> Candidates[Place]:
    return Candidates([], None)


def _with_places(more: list[Place], source: Source) -> Source:
    def both(after: Place, limit: int) -> Candidates[Place]:
        found = source(after, limit)
        end = found.resume_after
        among = (it for it in more if after < it and (end is None or it <= end))
        return Candidates(sorted({*found.places, *among}), end, found.is_cut_short)

    return both


def _bookmark(cursors: Cursors, cursor: str | None) -> Bookmark:
    return cursors.read(cursor, Bookmark) if cursor else Bookmark()


def _page(
    routes: Routes, source: Source, cursors: Cursors, bookmark: Bookmark, limit: int
) -> TimelinePage:
    context, own = routes.context, routes.context.viewer.own
    if own is not None and routes.looked_at in (None, context.viewer.account_id):
        source = _with_places(own.places(), source)
    turned = turn(context, source, routes.admit, bookmark, limit)
    return TimelinePage(
        present(context.viewer, turned.shown, routes.looked_at),
        None if turned.next is None else cursors.write(turned.next),
        context.freshness(),
        newer_cursor=cursors.write(turned.newer),
        gap=turned.is_gap,
        coverage=routes.coverage,
    )


def one_post(context: ReadContext, post_id: str) -> OnePost:
    if (post := context.viewer.visible_post(post_id)) is not None:
        [item] = present(context.viewer, [Shown(post)], looked_at=post.author_id)
        return OnePost(*astuple(item), freshness=context.freshness())
    # The same words either way: that a hidden post exists is itself not for this viewer.
    raise NotFound("there is no such post, or this viewer may not see it")


def with_hash(sorted_hashes: bytes, account_id: str) -> bytes:
    own = np.uint64(id_hash(account_id))
    cut = int(np.frombuffer(sorted_hashes, "<u8").searchsorted(own)) * _HASH_BYTES
    return sorted_hashes[:cut] + int(own).to_bytes(_HASH_BYTES, "little") + sorted_hashes[cut:]
