"""Edges and lists, as a command finds them."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Literal

from msgspec.structs import replace

from connectors.canonical.store import Subject
from connectors.canonical.subjects import (
    LIST_KINDS,
)
from feedloom.writes.group_reads import Unread
from feedloom.writes.state.accounts import AccountState
from feedloom.writes.state.sources import Sources
from flows.counters.acts import Act
from flows.counters.shard import CountersShard
from flows.graph.edges.viewer_edges import Edges
from flows.graph.lists import ListRecord
from flows.graph.shard import GraphShard
from flows.posts.shard import PostsShard
from flows.query.client import ShardUnavailable
from flows.state.edges import NEVER, edge_stamp, is_present
from schemas.events import (
    EdgeEvent,
    Event,
    ListEvent,
)
from serving.context import ReadContext
from serving.reads.list_access import knows_owners

EdgeKind = Literal["follow", "block", "mute", "like", "repost", "bookmark", "filter"]

# `graph` has the other kinds.
_PROJECTIONS = {"like": "counters", "bookmark": "counters", "repost": "posts"}


class EdgeState:
    def __init__(self, sources: Sources, accounts: AccountState) -> None:
        self._sources = sources
        self._accounts = accounts
        self._stamps: dict[Subject, int] = {}
        # What the store and the log have of each edge whose stamp was read.
        self._events: dict[Subject, list[Event | None]] = {}
        self._edges: dict[tuple[str, str], Edges] = {}

    def _between(self, actor_id: str, other: str) -> Edges:
        if (actor_id, other) not in self._edges:
            if "graph" in self._sources.gaps:  # The safety channel has at least the suppressions.
                found = self._sources.ask(
                    actor_id, lambda context: context.viewer.edges(other), Edges()
                )
            else:
                query = GraphShard.edges, actor_id, other
                found = self._sources.query("graph", actor_id, *query, otherwise=Edges())
            self._edges[actor_id, other] = found
        return self._edges[actor_id, other]

    def _stamp_over(self, projected: int, fact: Subject, unapplied: list[Event]) -> int:
        """The stamp that wins among an edge's three sources. See `flows.state.edges`."""
        stored = self._sources.facts.event(fact)
        self._events[fact] = [stored, *unapplied]
        if stored is None and not unapplied:
            return projected
        own = _latest([stored])
        self._sources.has_raw_changes |= (pending := _latest(unapplied)) > own
        return max(projected, own, pending)

    def stamp(self, kind: EdgeKind, actor_id: str, target: str) -> int:
        if (subject := (kind, actor_id, target)) in self._stamps:
            return self._stamps[subject]
        unapplied = self._sources.unapplied(_PROJECTIONS.get(kind, "graph"), subject)
        if kind in ("like", "bookmark"):
            projected = self._applied_act(kind, actor_id, target)
        elif kind == "filter":
            asked = GraphShard.filter_stamps, actor_id, (target,)
            [projected] = self._sources.query("graph", actor_id, *asked, otherwise=[NEVER])
        elif kind == "repost":
            query = PostsShard.repost_stamp, target, actor_id
            projected = self._sources.query("posts", target, *query, otherwise=NEVER)
        else:
            projected = getattr(self._between(actor_id, target), kind)
        self._stamps[subject] = self._stamp_over(projected, subject, unapplied)
        return self._stamps[subject]

    def hides_reposts(self, actor_id: str, target: str) -> bool:
        """Whether a follow stands that has `reposts: false`."""
        stamp, query = self.stamp("follow", actor_id, target), GraphShard.follow_without_reposts
        applied = self._sources.query("graph", actor_id, query, actor_id, target, otherwise=NEVER)
        events = self._events["follow", actor_id, target]
        hiding = _latest([each for each in events if getattr(each, "reposts", None) is False])
        return is_present(stamp) and stamp == max(applied, hiding)

    def _applied_act(self, act: Act, actor_id: str, post_id: str) -> int:
        context = self._sources.context()
        if context.routing.is_partial("counters"):
            self._sources.gaps["counters"] = "it was rebuilt without its history"
        if not context.routing.of("counters").applied:  # Then every one counts as unapplied.
            return NEVER
        try:
            return self._sources.reads.ask(
                "counters", actor_id, CountersShard.act_stamp, act, actor_id, post_id
            )
        except ShardUnavailable as error:
            self._sources.gaps["counters"] = str(error)
            return NEVER

    def count_filters(self, actor_id: str, most: int) -> int:
        """Of those that `graph` has applied."""
        query = GraphShard.filters_after, actor_id, "", most
        return len(
            self._sources.query("graph", actor_id, *query, otherwise=list[tuple[str, int]]())
        )

    def list_record(self, owner_id: str, list_id: str) -> ListRecord:
        self._sources.facts.want(*(subjects := [(kind, owner_id, list_id) for kind in LIST_KINDS]))
        unapplied = self._sources.unapplied("graph", ("list", owner_id, list_id))
        query = GraphShard.list_record, list_id, owner_id
        record = replace(self._sources.query("graph", list_id, *query, otherwise=ListRecord()))
        stored = list(map(self._sources.facts.event, subjects))
        for event in (*stored, *unapplied):
            if isinstance(event, ListEvent):
                record.take(event)
                self._sources.has_raw_changes |= (
                    event.type == "list.deleted" and event not in stored
                )
        return record

    def member_stamp(self, owner_id: str, list_id: str, member_id: str) -> int:
        if not knows_owners(self._sources.context()):
            self._sources.gaps["lists"] = "graph lacks the owners of older members"
        unapplied = self._sources.unapplied(
            "graph", subject := ("member", owner_id, list_id, member_id)
        )
        with suppress(Unread):  # So that the list and the member are read together.
            self.list_record(owner_id, list_id)
        query = GraphShard.member_stamp, list_id, owner_id, member_id
        projected = self._sources.query("graph", list_id, *query, otherwise=NEVER)
        deletion = self.list_record(owner_id, list_id).deletion_stamp
        return max(self._stamp_over(projected, subject, unapplied), deletion)

    def is_blocked(self, actor_id: str, other: str) -> bool:
        """By either of the two."""
        self._sources.facts.want(("block", other, actor_id), ("block", actor_id, other))
        unapplied = self._sources.unapplied("graph", subject := ("block", other, actor_id))
        theirs = self._stamp_over(self._between(actor_id, other).blocked_by, subject, unapplied)
        if is_present(self.stamp("block", actor_id, other)) or is_present(theirs):
            return True
        return self._is_blocked_by_list(actor_id, other)

    def _is_blocked_by_list(self, actor_id: str, other: str) -> bool:
        def ask(context: ReadContext) -> bool:
            context.viewer.load_accounts([other])
            return any(other in barred for barred in context.viewer.list_barred)

        may_be = self._accounts.blocks_lists(actor_id) or self._accounts.blocks_lists(other)
        return may_be and self._sources.ask(actor_id, ask, False)


def _latest(events: Iterable[Event | None]) -> int:
    edges = (event for event in events if isinstance(event, EdgeEvent))
    return max(map(edge_stamp, edges), default=NEVER)
