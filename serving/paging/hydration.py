"""Loads all that a batch of candidates needs: posts, counts and accounts, in one round."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

from flows.places import Place
from flows.posts.rendering import PostRow
from flows.posts.shard import Hydrated
from flows.registry import ITEM_FIELDS
from serving.context import ReadContext
from serving.paging.counts import ask_counts
from serving.paging.plugin_fields import ask_fields, take_fields
from serving.paging.post_loading import PostLoader
from serving.visibility.accounts import is_shown


def hydrate(
    context: ReadContext,
    places: Sequence[Place],
    *,
    columns_only: Sequence[Place] = (),
    actors: Mapping[Place, str] | None = None,
    source_hashes: bytes = b"",
    with_links: bool = False,
    with_counts: bool = True,
) -> Hydrated:
    """The places' current posts, less those that are unknown, deleted or withheld.

    `actors` is who the index says is behind each. The caller then loads `accounts_in` the result,
    which takes another round only if a post that was not cached names an account that is not.
    """
    viewer, post_ids = context.viewer, [place.post_id for place in places]
    if with_counts:  # First, so that `counters` works meanwhile. Only `present` waits for it.
        ask_counts(context, post_ids)
    fields = ask_fields(context, post_ids) if ITEM_FIELDS and with_counts else None
    asked = chain(post_ids, (place.post_id for place in columns_only))
    if columns_only and viewer.has_filters:  # Their text decides too.
        places, columns_only = [*places, *columns_only], ()
    posts = PostLoader(context, source_hashes, with_links)
    if posts.ask(places, columns_only):
        named = map((actors or {}).get, posts.lacking.whole + posts.lacking.columns_only)
        viewer.load_accounts([*accounts_in(posts.found), *filter(None, named)])
    found = posts.take()
    if fields:
        take_fields(context, fields)
    viewer.prefetched |= found.quoted
    found.posts = viewer.apply_pending(asked, found.posts)
    return found


def accounts_in(found: Hydrated) -> list[str]:
    return [
        *[row.author_id for row in found.posts.values()],
        *[row.author_id for row in found.quoted.values()],
        *[actor_id for reposts in found.reposts.values() for _, actor_id in reposts],
    ]


def shown_at(
    context: ReadContext, places: Sequence[Place], *, with_counts: bool = True
) -> list[PostRow | None]:
    """Each place's post, if that has the place's time and the viewer is shown it."""
    viewer, found = context.viewer, hydrate(context, places, with_counts=with_counts)
    viewer.load_accounts(accounts_in(found))
    rows = [found.posts.get(place.post_id) for place in places]
    return [
        row if row and row.at == place.at and is_shown(viewer.accounts, row) else None
        for place, row in zip(places, rows, strict=True)
    ]


def visible_posts(context: ReadContext, post_ids: list[str]) -> list[PostRow | None]:
    """Each post, if the viewer may read it by its id."""
    places = [Place(0, post_id) for post_id in dict.fromkeys(post_ids)]
    viewer, found = context.viewer, hydrate(context, places)
    viewer.load_accounts(accounts_in(found))
    return [row if row and viewer.can_see(row) else None for row in map(found.posts.get, post_ids)]


def shown_posts(context: ReadContext, post_ids: Iterable[str]) -> list[PostRow]:
    """Those that the viewer is shown, in order."""
    places = [Place(0, post_id) for post_id in dict.fromkeys(post_ids)]
    shown = context.viewer.only_shown(hydrate(context, places, with_counts=False).posts)
    return [shown[place.post_id] for place in places if place.post_id in shown]
