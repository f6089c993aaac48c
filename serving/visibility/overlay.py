"""Overlays acknowledged events that narrow visibility on what `posts` and `graph` have applied.

They merge with that state by the usual precedence, and only their narrowing part counts: the safety
channel may date an event too late, and lacks the events that widen.
"""

from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from flows.graph.accounts import Account
from flows.graph.edges.list_blocks import OwnedList
from flows.graph.edges.viewer_edges import Edges
from flows.graph.feeds import FeedRecord, record_of
from flows.graph.lists import ListRecord
from flows.graph.shard import GraphShard
from flows.posts.rendering import PostRow
from flows.posts.shard import PostsShard
from flows.query.client import ShardClient
from flows.query.routing import Routing
from flows.state.edges import NEVER, edge_stamp, is_present
from flows.state.keys import shard_of
from flows.state.post_rules import RESTRICTIVENESS, Changes, Post
from schemas.events import (
    NO_UNAUTHENTICATED,
    AccountUpdated,
    Event,
    FeedEvent,
    FilterChange,
    ListBlock,
    ListChange,
    ListDeleted,
    ListUpdated,
    PostEdited,
    Relationship,
)
from serving.visibility.safety_channel import SafetyMirror
from serving.visibility.suppressions import (
    POST_CONTENT,
    PROFILE_CONTENT,
    UNKNOWN_JSON,
    content_of,
    switched_on,
    unknown,
)

# Who follows, and whom.
Follow = tuple[str, str]


class PendingSuppressions:
    """Lives for one read."""

    def __init__(
        self, safety: SafetyMirror, routing: Routing, posts: ShardClient, graph: ShardClient
    ) -> None:
        self._past_posts = partial(safety.pending, applied=routing.of("posts").applied)
        self._past_graph = partial(safety.pending, applied=routing.of("graph").applied)
        # Few of a page's subjects are among these, so they are looked up first.
        self._subjects = safety.subjects()
        self._posts = posts
        self._graph = graph

    def deleted(self, posts: Iterable[Post | PostRow]) -> list[str]:
        """The ids of those that have a delete pending."""
        return self._with_events("delete", posts)

    def with_edits(self, posts: Iterable[PostRow]) -> list[str]:
        return self._with_events("edit", posts)

    def _with_events(self, kind: str, posts: Iterable[Post | PostRow]) -> list[str]:
        held = self._subjects
        return [
            post.post_id
            for post in posts
            if (subject := (kind, post.post_id, post.author_id)) in held
            and self._past_posts(subject)
        ]

    def edited(self, posts: Iterable[Post], viewer_id: str | None) -> dict[str, Post | None]:
        """The posts that have edits pending, with them applied. None if one is not held whole."""
        pending = [
            (post, [event for event in events if isinstance(event, PostEdited)])
            for post in posts
            if (events := self._past_posts(("edit", post.post_id, post.author_id)))
        ]
        # A post says only when its text was set, and an older edit of another field must lose too.
        authors = {
            post.post_id: post.author_id
            for post, edits in pending
            if any(
                _narrows(edit, post) or switched_on(edit) or content_of(edit).keys() - {"text"}
                for edit in edits
            )
        }
        calls = {
            shard: ({post_id: authors[post_id] for post_id in post_ids},)
            for shard, post_ids in self._posts.split(authors).items()
        }
        applied = {
            post.post_id: Changes(None if post.edited_at is None else (post.edited_at, post.text))
            for post, _ in pending
        }
        for part in self._posts.complete(self._posts.scatter(PostsShard.changes, calls)):
            applied |= part
        edited = {}
        for post, edits in pending:
            narrow = _with_audience(post, edits, changes := applied[post.post_id])
            edited[post.post_id] = _with_content(narrow, edits, changes, viewer_id)
        return edited

    def update(self, accounts: dict[str, Account]) -> None:
        held = self._subjects
        for account_id in [other for other in accounts if ("account", other) in held]:
            for event in self._past_graph(("account", account_id)):
                assert isinstance(event, AccountUpdated)
                accounts[account_id] = _updated(accounts[account_id], event)
        for account_id in [other for other in accounts if ("list_block", other) in held]:
            # Only so that it is asked about. `blocked_lists` says which they are.
            account = accounts[account_id]
            accounts[account_id] = replace(account, list_blocks=account.list_blocks + 1)

    def blocked_lists(self, account_id: str) -> list[OwnedList]:
        """The account's new ones, less those that `graph` knows to be unblocked since."""
        events = self._past_graph(("list_block", account_id))
        if not (made := [event for event in events if isinstance(event, ListBlock)]):
            return []
        lists = [(event.owner_id, event.list_id) for event in made]
        stamps = self._graph.ask(account_id, GraphShard.list_block_stamps, account_id, lists)
        offers = zip(lists, made, stamps, strict=True)
        return [owned for owned, event, stamp in offers if edge_stamp(event) > stamp]

    def members(self, owned: OwnedList, account_ids: list[str]) -> list[tuple[str, int]]:
        """Those that are being added to the list, each with its stamp."""
        if (subject := ("member", *owned)) not in self._subjects:
            return []
        wanted = set(account_ids)
        return [
            (event.target_id, edge_stamp(event))
            for event in self._past_graph(subject)
            if isinstance(event, ListChange) and event.target_id in wanted
        ]

    def filters(self, viewer_id: str) -> list[str]:
        """The viewer's new phrases, less those that `graph` knows to be removed since."""
        events = self._past_graph(("filter", viewer_id))
        if not (made := [event for event in events if isinstance(event, FilterChange)]):
            return []
        phrases = [event.phrase for event in made]
        stamps = self._graph.ask(viewer_id, GraphShard.filter_stamps, viewer_id, phrases)
        offers = zip(made, stamps, strict=True)
        return [event.phrase for event, stamp in offers if edge_stamp(event) > stamp]

    def list_record(self, list_id: str, owner_id: str, stored: ListRecord) -> ListRecord:
        record = replace(stored)
        for event in self._past_graph(("list", owner_id, list_id)):
            assert isinstance(event, ListUpdated | ListDeleted)
            record.take(event)
        return record

    def feed_record(self, feed_id: str, stored: FeedRecord) -> FeedRecord:
        """The channel has every change to a feed, but a long one without its document."""
        record = stored
        for event in self._past_graph(("feed", feed_id)):
            assert isinstance(event, FeedEvent)
            offered = record_of(event)
            is_applied = offered == replace(stored, document=UNKNOWN_JSON)
            record = record if is_applied else max(record, offered)
        return record

    def feed_ids(self) -> list[str]:
        """Of those that may have events pending."""
        # Copied in one step, as another thread may be refreshing them.
        return [subject[1] for subject in list(self._subjects) if subject[0] == "feed"]

    def with_edge_events(self, viewer_id: str, others: Iterable[str]) -> list[str]:
        """Those whose edges with the viewer may have events pending."""
        held = self._subjects
        return [
            other
            for other in others
            if ("edge", viewer_id, other) in held or ("edge", other, viewer_id) in held
        ]

    def edges(self, viewer_id: str, other: str, stored: Edges) -> Edges:
        own, theirs = self._edge_events(viewer_id, other), self._edge_events(other, viewer_id)
        if not own and not theirs:
            return stored
        return Edges(
            _latest(stored.follow, own, "follow.removed"),
            _latest(stored.block, own, "block.created"),
            _latest(stored.mute, own, "mute.created"),
            _latest(stored.blocked_by, theirs, "block.created"),
        )

    def follow(self, actor_id: str, target_id: str, stamp: int) -> int:
        return _latest(stamp, self._edge_events(actor_id, target_id), "follow.removed")

    def ended(self, follows: Iterable[Follow]) -> set[Follow]:
        """Those of these applied follows that an acknowledged event has removed."""
        held = self._subjects
        removals = {
            follow: removal
            for follow in follows
            if ("edge", *follow) in held and (removal := self.follow(*follow, NEVER))
        }
        return {
            follow
            for follow, stamp in follow_stamps(self._graph, removals).items()
            if not is_present(max(stamp, removals[follow]))
        }

    def _edge_events(self, actor_id: str, target_id: str) -> list[Event]:
        return [] if actor_id == target_id else self._past_graph(("edge", actor_id, target_id))


def follow_stamps(graph: ShardClient, follows: Iterable[Follow]) -> dict[Follow, int]:
    held: dict[int, list[Follow]] = {}
    for follow in follows:
        held.setdefault(shard_of(follow[0], graph.shard_count), []).append(follow)
    gathered = graph.scatter(GraphShard.follow_stamps, {n: (part,) for n, part in held.items()})
    graph.complete(gathered)
    return {
        follow: stamp
        for shard, part in held.items()
        for follow, stamp in zip(part, gathered.answers[shard], strict=True)
    }


def _latest(stamp: int, events: list[Event], event_type: str) -> int:
    for event in events:
        if isinstance(event, Relationship) and event.type == event_type:
            stamp = max(stamp, edge_stamp(event))
    return stamp


def _narrows(edit: PostEdited, post: Post) -> bool:
    return RESTRICTIVENESS[edit.audience or "public"] > RESTRICTIVENESS[post.audience]


def _set_at(post: Post, changes: Changes, name: str) -> int:
    edit = getattr(changes, name)
    return post.at if edit is None else max(post.at, int(edit[0]))


def _with_audience(post: Post, edits: list[PostEdited], changes: Changes) -> Post:
    since = _set_at(post, changes, "audience")
    # A cached post may be older than its changes.
    post = replace(post, audience=changes.applied_to(post).audience)
    for edit in edits:
        if edit.audience is not None and edit.at >= since and _narrows(edit, post):
            post = replace(post, audience=edit.audience)
    return post


def _with_content(
    post: Post, edits: list[PostEdited], applied: Changes, viewer_id: str | None
) -> Post | None:
    changes, unheld = replace(applied, audience=None), []
    for edit in edits:
        known = switched_on(edit)
        for name, value in content_of(edit).items():
            if value == unknown(POST_CONTENT[name]):
                unheld.append((name, edit.at))
            else:
                known.append(name)
        changes.take(edit, known)
    is_replaced = any(at >= _set_at(post, changes, name) for name, at in unheld)
    # Its author may read any version of it.
    return None if is_replaced and viewer_id != post.author_id else changes.applied_to(post)


def _updated(stored: Account, update: AccountUpdated) -> Account:
    """A field whose new value is not held is left blank, but for the label that hides."""
    account, taken = replace(stored), []
    if update.status != "active":
        taken.append("status")
    if update.protected:
        taken.append("protected")
    for name, value in content_of(update).items():
        is_unheld_label = name == "labels" and value[:1] == unknown(PROFILE_CONTENT[name])
        if value != unknown(PROFILE_CONTENT[name]) and not is_unheld_label:
            taken.append(name)
        elif update.at >= getattr(account, f"{name}_at"):
            hides = is_unheld_label and (stored.needs_viewer or NO_UNAUTHENTICATED in value)
            setattr(account, name, (NO_UNAUTHENTICATED,) if hides else None)
            setattr(account, f"{name}_at", update.at)
    account.take(update, taken)
    return account
