"""Posts, and who may see them, as a command finds them."""

from collections.abc import Collection
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from connectors.canonical.subjects import (
    CORE_POST_KINDS,
    EDIT_KINDS,
    POST_KINDS,
)
from feedloom.writes.group_reads import Unread
from feedloom.writes.state.accounts import AccountState
from feedloom.writes.state.edges import EdgeState
from feedloom.writes.state.sources import Sources
from flows.posts.shard import PostsShard
from flows.state.edges import is_present
from flows.state.post_rules import Changes, Post, published, winning_publish
from schemas.events import (
    Event,
    PostDeleted,
    PostEdited,
    PostPublished,
)


class PostState:
    def __init__(self, sources: Sources, accounts: AccountState, edges: EdgeState) -> None:
        self._sources = sources
        self._accounts = accounts
        self._edges = edges
        self._posts: dict[str, Post | None] = {}
        self._whole_posts: dict[str, tuple[Post | None, Changes]] = {}

    def get(self, post_id: str) -> Post | None:
        """Deleted or not. It may lack edits of more than its text and audience."""
        if post_id not in self._posts:
            self._posts[post_id], _ = self._merge(post_id, CORE_POST_KINDS)
        return self._posts[post_id]

    def with_changes(self, post_id: str) -> tuple[Post | None, Changes]:
        """With every edit."""
        if post_id not in self._whole_posts:
            self._whole_posts[post_id] = self._merge(post_id, POST_KINDS)
        return self._whole_posts[post_id]

    def _merge(self, post_id: str, kinds: tuple[str, ...]) -> tuple[Post | None, Changes]:
        self._sources.post_ids.add(post_id)
        stored = self._sources.stored(kinds, post_id)
        events = stored + self._sources.unapplied("posts", ("post", post_id))
        publishes = [published(event) for event in events if isinstance(event, PostPublished)]
        authors = tuple({offer.author_id for offer in publishes})
        unknown: tuple[Post | None, dict[str, Changes]] = None, {}
        history = partial(self._sources.query, "posts", post_id, PostsShard.history, post_id)
        post, applied = history((), otherwise=unknown)
        if any(author_id not in applied for author_id in authors):
            post, applied = history(authors, otherwise=unknown)
        for offer in publishes:
            post = offer if post is None else winning_publish(post, offer)
        if post is None:
            return None, Changes()
        author_id = post.author_id
        if len(events) > len(stored):
            names = [name for name, kind in EDIT_KINDS.items() if kind in kinds]
            commanded = _changed(None, stored, author_id, names)
            self._sources.has_raw_changes |= _changed(None, events, author_id, names) != commanded
        changes = _changed(applied.get(author_id), events, author_id)
        post = changes.applied_to(post)
        return self._sources.context().viewer.with_pending_delete(post), changes

    def is_public(self, post: Post) -> bool:
        return post.audience != "followers" and not self._accounts.get(post.author_id).protected

    def visible(self, actor_id: str, post_id: str) -> Post | None:
        post = self.get(post_id)
        if post is None or post.deleted:
            return None
        if post.author_id == actor_id:
            return post
        if (
            post_id in (taken_down := self._sources.taken_down).posts
            or post.author_id in taken_down.accounts
        ):
            return None
        with suppress(Unread):  # So that the account and the blocks are read together.
            self._accounts.get(post.author_id)
        is_visible = (
            not self._edges.is_blocked(actor_id, post.author_id)
            and self._accounts.get(post.author_id).status == "active"
            and (
                self.is_public(post)
                or is_present(self._edges.stamp("follow", actor_id, post.author_id))
            )
        )
        self._sources.require_answers()
        return post if is_visible else None


def _changed(
    changes: Changes | None,
    events: list[Event],
    author_id: str,
    names: Collection[str] = EDIT_KINDS,
) -> Changes:
    changes = replace(changes or Changes())
    for event in events:
        if isinstance(event, PostEdited | PostDeleted) and event.author_id == author_id:
            changes.take(event, names)
    return changes
