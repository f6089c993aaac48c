"""The reads of posts: a home timeline, an account's posts, and one post."""

from functools import partial

from msgspec.structs import astuple

from flows.home.settings import HomeSettings
from flows.keys import id_hash
from flows.places import TOP, Place
from flows.registry import AUTHORITIES
from flows.sample import sample_for
from serving.context import Freshness, ReadContext
from serving.errors import NotFound
from serving.items import Item, Shown, present
from serving.pages import Filled, Page, fill, page
from serving.reply_targets import ReplyTargets
from serving.routes import Routes
from serving.settings import ServiceSettings
from serving.sources import HomeSource, pull

USER_POSTS_NEEDS = (*AUTHORITIES, "author")
_HASH_BYTES = 8


class OnePost(Item, kw_only=True):
    freshness: Freshness


def home_needs(settings: ServiceSettings) -> tuple[str, ...]:
    uses_inbox = settings.of("home", HomeSettings).mode != "pull"
    return (*USER_POSTS_NEEDS, "home") if uses_inbox else USER_POSTS_NEEDS


def home(context: ReadContext, cursor: str | None, limit: int) -> Page:
    """The viewer's home."""
    viewer, settings = context.viewer, context.settings.of("home", HomeSettings)
    reader_id = viewer.account_id
    assert reader_id is not None
    cursors = context.cursors("home")
    after = cursors.read(cursor, Place) if cursor else TOP
    follows = len(viewer.following_hashes) // _HASH_BYTES
    sample = sample_for(reader_id, follows, settings.reasonable_follows)
    source = HomeSource(context, reader_id, sample, use_inbox=settings.mode != "pull")
    routes = Routes(
        context,
        viewer.is_source,
        viewer.following_hashes + _hash_of(reader_id),
        ReplyTargets(context.shards("posts")),
    )
    result = page(context, cursors, fill(context, source, routes.admit, after, limit))
    result.lossy = sample is not None
    return result


def user_posts(
    context: ReadContext, account_id: str, include_reposts: bool, cursor: str | None, limit: int
) -> Page:
    cursors = context.cursors("posts", account_id, include_reposts)
    after = cursors.read(cursor, Place) if cursor else TOP
    context.viewer.meet([account_id])
    author = context.viewer.met[account_id]
    filled: Filled[Place] = Filled([], None)
    if not author.is_barred and (author.is_followed or not author.account.protected):
        source = partial(pull, context, [account_id], with_reposts=include_reposts)
        hashes = _hash_of(account_id) if include_reposts else b""
        routes = Routes(context, account_id.__eq__, hashes, looked_at=account_id)
        filled = fill(context, source, routes.admit, after, limit)
    return page(context, cursors, filled, looked_at=account_id)


def one_post(context: ReadContext, post_id: str) -> OnePost:
    viewer = context.viewer
    if stored := viewer.posts([post_id]).get(post_id):
        viewer.meet([stored.post.author_id])
        if viewer.can_see(stored.post):
            [item] = present(viewer, [Shown(stored.post)], looked_at=stored.post.author_id)
            return OnePost(*astuple(item), freshness=context.freshness())
    # The same words either way: that a hidden post exists is itself not for this viewer.
    raise NotFound("there is no such post, or this viewer may not see it")


def _hash_of(account_id: str) -> bytes:
    return id_hash(account_id).to_bytes(_HASH_BYTES, "little")
