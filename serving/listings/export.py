"""All that an account has made, as events that would make it again.

It comes from projections and not from the log, which may have been trimmed and holds everyone's.
Each step is a read of its own, so an export of any size holds nothing for long.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from math import inf
from typing import Any, Literal, TypeVar

from connectors.canonical.store import Subject
from flows.author.shard import AuthorShard
from flows.counters.acts import ACTS, Act
from flows.counters.shard import CountersShard
from flows.graph.edges.list_blocks import OwnedList
from flows.graph.lists import ListRecord
from flows.graph.shard import GraphShard
from flows.places import TOP, Place
from flows.state.edges import stamp_time
from flows.state.post_rules import Post
from schemas.events import (
    ACCOUNT_FIELDS,
    APP_EVENTS,
    EDITABLE_FIELDS,
    POST_FIELDS,
    AccountUpdated,
    Bookmark,
    Engagement,
    Event,
    FeedUpdated,
    FilterChange,
    ListBlock,
    ListChange,
    ListUpdated,
    PostEdited,
    PostPublished,
    Relationship,
)
from schemas.limits import MAX_EVENT_BYTES
from schemas.times import EARLIEST
from schemas.validation import to_json_line
from serving.context import ReadContext
from serving.listings.feeds import feeds_after, require_whole
from serving.listings.lists import lists_after
from serving.reads.list_access import members_of

KeyT = TypeVar("KeyT")
T = TypeVar("T")

# Runs one read as the account.
Reading = Callable[[Callable[[ReadContext], Any]], Any]

_STEP_POSTS = 100
_STEP_EDGES = 1_000


def exported(read: Reading) -> Iterator[Sequence[Event]]:
    """What hides comes first, so that an import never shows more than the account did."""
    yield read(_account)
    for kind in ("block", "mute", "follow"):
        yield from _steps(read, partial(_relationships, kind), "")
    yield from _steps(read, _list_blocks, ("", ""))
    yield from _steps(read, _filters, "")
    for lists in _steps(read, _lists, ""):
        for list_id, updates in lists:
            yield updates
            yield from _steps(read, partial(_members, list_id), "")
    yield from _steps(read, _feeds, "")
    yield from _steps(read, _posts, TOP)
    for act in ACTS:
        yield from _steps(read, partial(_acts, act), TOP)
    yield read(_feedback)
    yield from _steps(read, _app_events, tuple[str, ...]())


def _steps(
    read: Reading, step: Callable[[KeyT, ReadContext], tuple[T, KeyT | None]], first: KeyT
) -> Iterator[T]:
    after: KeyT | None = first
    while after is not None:
        found, after = read(partial(step, after))
        yield found


def _last_if_full(found: Sequence[tuple[KeyT, object]], limit: int) -> KeyT | None:
    return found[-1][0] if len(found) == limit else None


def _account(context: ReadContext) -> list[Event]:
    context.viewer.load_accounts([account_id := context.reader_id()])
    account, by_time = context.viewer.accounts.loaded[account_id], dict[int, dict[str, Any]]()
    for name in ACCOUNT_FIELDS:
        at, value = getattr(account, f"{name}_at"), getattr(account, name)
        if at >= EARLIEST and value is not None:
            by_time.setdefault(at, {})[name] = value
    return [AccountUpdated(at=at, account_id=account_id, **given) for at, given in by_time.items()]


def _relationships(
    kind: Literal["block", "mute", "follow"], after: str, context: ReadContext
) -> tuple[list[Event], str | None]:
    actor_id, graph = context.reader_id(), context.shards("graph")
    edges, resume = graph.ask(actor_id, GraphShard.edges_after, actor_id, kind, after, _STEP_EDGES)
    others = [other for other, _ in edges if kind == "follow"]
    quiet = graph.ask(actor_id, GraphShard.without_reposts, actor_id, others) if others else set()
    name: Any = f"{kind}.created"
    return [
        Relationship(
            type=name,
            at=stamp_time(stamp),
            actor_id=actor_id,
            target_id=other,
            reposts=False if other in quiet else None,
        )
        for other, stamp in edges
    ], resume


def _list_blocks(after: OwnedList, context: ReadContext) -> tuple[list[Event], OwnedList | None]:
    actor_id, graph = context.reader_id(), context.shards("graph")
    found = graph.ask(actor_id, GraphShard.list_blocks_after, actor_id, after, _STEP_EDGES)
    made = partial(ListBlock, type="list_block.created", actor_id=actor_id)
    return [
        made(at=stamp_time(stamp), owner_id=owner_id, list_id=list_id)
        for (owner_id, list_id), stamp in found
    ], _last_if_full(found, _STEP_EDGES)


def _filters(after: str, context: ReadContext) -> tuple[list[Event], str | None]:
    actor_id, graph = context.reader_id(), context.shards("graph")
    found = graph.ask(actor_id, GraphShard.filters_after, actor_id, after, _STEP_EDGES)
    return [
        FilterChange(type="filter.created", at=stamp_time(stamp), actor_id=actor_id, phrase=phrase)
        for phrase, stamp in found
    ], _last_if_full(found, _STEP_EDGES)


def _lists(after: str, context: ReadContext) -> tuple[list[tuple[str, list[Event]]], str | None]:
    owner_id = context.reader_id()

    def updates(list_id: str, record: ListRecord) -> Iterator[Event]:
        update = partial(ListUpdated, actor_id=owner_id, list_id=list_id)
        if record.name is not None:
            yield update(at=record.named[0], name=record.name)
        if record.private[0] > record.deleted_at:
            yield update(at=record.private[0], public=record.is_public)

    found = lists_after(context, owner_id, after, _STEP_EDGES)
    lists = [(list_id, list(updates(list_id, record))) for list_id, record in found]
    return lists, _last_if_full(found, _STEP_EDGES)


def _members(list_id: str, after: str, context: ReadContext) -> tuple[list[Event], str | None]:
    owner_id = context.reader_id()
    found = members_of(context, list_id, owner_id, after, _STEP_EDGES, sees_private=True)
    added = partial(ListChange, type="list.member_added", actor_id=owner_id, list_id=list_id)
    events: list[Event] = [added(at=stamp_time(stamp), target_id=other) for other, stamp in found]
    return events, _last_if_full(found, _STEP_EDGES)


def _feeds(after: str, context: ReadContext) -> tuple[list[Event], str | None]:
    owner_id = context.reader_id()
    records, resume = feeds_after(context, [(owner_id, False)], after, _STEP_POSTS)
    return [
        FeedUpdated(
            at=record.at,
            actor_id=owner_id,
            feed_id=feed_id,
            document=require_whole(record).document,
            public=not record.is_private,
        )
        for feed_id, record in records.items()
        if record.owner_id == owner_id and not record.is_deleted
    ], resume


def _posts(after: Place, context: ReadContext) -> tuple[list[Event], Place | None]:
    author_id, index = context.reader_id(), context.shards("author")
    found = index.ask(author_id, AuthorShard.merge, [author_id], after, _STEP_POSTS, False, None)
    rows = context.viewer.posts(place.post_id for place, _ in found)
    return [
        event
        for place, _ in found
        if (row := rows.get(place.post_id)) and (row.author_id, row.at) == (author_id, place.at)
        for event in _events_of(row.post)
    ], _last_if_full(found, _STEP_POSTS)


def _events_of(post: Post) -> Iterator[Event]:
    """As it now stands. No text that an edit has replaced comes back."""
    ids: dict[str, Any] = {"post_id": post.post_id, "author_id": post.author_id}
    fields = {name: getattr(post, name) for name in POST_FIELDS}
    if post.detached_quote is not None:
        fields["quote_of"] = post.detached_quote
        yield PostEdited(at=post.at, **ids, quote_detached=True)
    if post.alt_texts and post.media:  # Edits may have left them unmatched, which no publish may.
        fields["alt_texts"] = (*post.alt_texts, *[""] * len(post.media))[: len(post.media)]
    if len(to_json_line(PostPublished(at=post.at, **ids, **fields))) > MAX_EVENT_BYTES:
        for name in _separable(post):  # Edits grew it, so edits bring it back.
            yield PostEdited(at=post.at, **ids, **{name: fields.pop(name)})
        if post.edited_at is not None:
            fields["text"] = ""
    yield PostPublished(at=post.at, **ids, **fields)
    if post.edited_at is not None:
        yield PostEdited(at=post.edited_at, **ids, text=post.text)


def _separable(post: Post) -> Iterator[str]:
    """The fields that an edit can give. A list that is too long for one came with the publish."""
    for name, field in EDITABLE_FIELDS.items():
        value = getattr(post, name)
        if value and name not in ("text", "audience") and len(value) <= (field.max_items or inf):
            yield name


def _acts(act: Act, after: Place, context: ReadContext) -> tuple[list[Event], Place | None]:
    actor_id, shards = context.reader_id(), context.shards("counters")
    places, resume = shards.ask(
        actor_id, CountersShard.latest_acts, act, actor_id, after, _STEP_EDGES
    )
    made = partial(Bookmark if act == "bookmark" else Engagement, actor_id=actor_id)
    name: Any = f"{act}.created"
    return [made(type=name, at=place.at, post_id=place.post_id) for place in places], resume


def _feedback(context: ReadContext) -> list[Event]:
    actor_id = context.reader_id()
    stored = context.shards("counters").ask(actor_id, CountersShard.feedback, actor_id)
    return list(stored.events(actor_id))


def _app_events(after: Subject, context: ReadContext) -> tuple[list[Event], Subject | None]:
    """Those sent as commands. No built-in projection holds an application's own events."""
    backend = context.backend
    if backend.canonical is None:
        return [], None
    facts = backend.canonical.scan((APP_EVENTS, context.reader_id()), after)
    found = list(islice(facts, _STEP_POSTS))
    events = [backend.codec.decode(fact.value) for _, fact in found]
    return events, _last_if_full(found, _STEP_POSTS)
