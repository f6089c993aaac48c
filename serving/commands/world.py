"""The state that a command is decided on: the canonical store, over what projections know.

The store has every command, however new. Projections also have what came as raw events.
"""

from collections.abc import Callable
from typing import Literal, TypeVar

from flows.edges import NEVER, edge_stamp, is_present
from flows.graph.accounts import Account, fold_handle
from flows.graph.circle import Edges
from flows.graph.shard import GraphShard
from flows.post_rules import Post
from flows.posts.shard import PostsShard
from flows.runtime.backend import Backend
from flows.runtime.client import ShardUnavailable
from schemas.events import Engagement, Relationship
from serving.access.callers import Caller
from serving.commands.facts import Facts
from serving.context import ReadContext
from serving.errors import Forbidden, Unavailable
from serving.handles import accounts_by_handle

T = TypeVar("T")

EdgeKind = Literal["follow", "block", "mute", "like", "repost"]


class World:
    """`look` gives a context for asking projections as some viewer."""

    def __init__(
        self, backend: Backend, look: Callable[[str | None], ReadContext], is_behind: bool = False
    ) -> None:
        self._is_behind = is_behind
        self.facts = Facts(backend)
        self._look = look
        self._contexts: dict[str | None, ReadContext] = {}
        self._edges: dict[tuple[str, str], Edges] = {}
        # Another region has written for the actor, so the store alone may not know the last word.
        self.has_moved = False
        # Why some projection could not be asked.
        self.trouble: str | None = None

    @property
    def is_unsure(self) -> bool:
        """A raw event may have undone what seems to stand, so a command must be sent anyway."""
        return self._is_behind or self.trouble is not None

    def _ask(self, viewer_id: str | None, ask: Callable[[ReadContext], T], otherwise: T) -> T:
        try:
            if viewer_id not in self._contexts:
                self._contexts[viewer_id] = self._look(viewer_id)
            return ask(self._contexts[viewer_id])
        except ShardUnavailable as trouble:
            self.trouble = str(trouble)
            return otherwise

    def require_projections(self) -> None:
        """For a decision that must not rest on the store alone."""
        if self.trouble is not None:
            raise Unavailable(f"nothing was written, as this cannot be checked: {self.trouble}")

    def account(self, account_id: str) -> Account:
        def ask(context: ReadContext) -> Account:
            context.viewer.meet([account_id])
            return context.viewer.met[account_id].account

        return self.facts.account_over(account_id, self._ask(None, ask, Account()))

    def require_active(self, account_id: str, caller: Caller) -> None:
        """A service vouches for its accounts while `graph` is down. An end user cannot."""
        if (status := self.account(account_id).status) != "active":
            raise Forbidden(f"the acting account is {status}")
        if caller.subject is not None:
            self.require_projections()

    def holder_of(self, handle: str) -> str | None:
        known = self._ask(None, lambda it: accounts_by_handle(it, [handle]).get(handle), None)
        for claimant in filter(
            None, (self.facts.value(("holder", fold_handle(handle)), str), known)
        ):
            if fold_handle(self.account(claimant).handle or "") == fold_handle(handle):
                return claimant
        return None

    def post(self, post_id: str) -> Post | None:
        """Deleted or not."""

        def ask(context: ReadContext) -> Post | None:
            stored = context.shards("posts").look_up(PostsShard.posts, [post_id]).get(post_id)
            return None if stored is None else context.viewer.as_it_stands(stored.post)

        projected = self._ask(None, ask, None)
        applied = self._contexts[None].routing.of("posts").applied
        if (post := self.facts.post_over(post_id, projected, applied)) is None:
            self.require_projections()
        return post

    def _between(self, actor_id: str, other: str) -> Edges:
        if (actor_id, other) not in self._edges:
            found = self._ask(actor_id, lambda it: it.viewer.edges(other), Edges())
            self._edges[actor_id, other] = found
        return self._edges[actor_id, other]

    def _stamp_over(self, projected: int, *subject: str) -> int:
        event = self.facts.event(subject)
        own = edge_stamp(event) if isinstance(event, Relationship | Engagement) else NEVER
        return max(own, projected)

    def stamp(self, kind: EdgeKind, actor_id: str, target: str) -> int:
        """See `flows.edges`. No projection is asked about a like."""

        def repost(context: ReadContext) -> int:
            return context.shards("posts").ask(target, PostsShard.repost_stamp, target, actor_id)

        if kind in ("like", "repost"):
            projected = self._ask(None, repost, NEVER) if kind == "repost" else NEVER
        else:
            projected = getattr(self._between(actor_id, target), kind)
        return self._stamp_over(projected, kind, actor_id, target)

    def has_members(self, list_id: str) -> bool:
        def ask(context: ReadContext) -> list[str]:
            return context.shards("graph").ask(list_id, GraphShard.members, list_id, 1)

        found = self._ask(None, ask, list[str]())
        self.require_projections()
        return bool(found)

    def is_blocked(self, actor_id: str, other: str) -> bool:
        """By either of the two."""
        theirs = self._stamp_over(
            self._between(actor_id, other).blocked_by, "block", other, actor_id
        )
        return is_present(self.stamp("block", actor_id, other)) or is_present(theirs)

    def is_public(self, post: Post) -> bool:
        return post.audience != "followers" and not self.account(post.author_id).protected

    def visible_post(self, actor_id: str, post_id: str) -> Post | None:
        post = self.post(post_id)
        if post is None or post.deleted:
            return None
        if post.author_id == actor_id:
            return post
        is_visible = (
            self.account(post.author_id).status == "active"
            and not self.is_blocked(actor_id, post.author_id)
            and (self.is_public(post) or is_present(self.stamp("follow", actor_id, post.author_id)))
        )
        self.require_projections()
        return post if is_visible else None
