"""Loads what decides one viewer's reads, from `posts`, `graph` and the safety channel."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from operator import attrgetter

from msgspec.structs import replace

from flows.graph.accounts import Account
from flows.graph.edges.viewer_edges import Edges
from flows.graph.feeds import FeedRecord
from flows.graph.lists import ListRecord
from flows.graph.shard import GraphShard
from flows.posts.rendering import PostRow, row_of
from flows.posts.shard import POSTS_PER_CALL, PostsShard
from flows.query.client import ShardClient
from flows.state.edges import is_present
from flows.state.post_rules import Post
from serving.access.policy import Withheld
from serving.errors import NotFound
from serving.visibility.account_loading import AccountLoader
from serving.visibility.accounts import Accounts, AnyPost, can_see, is_in_audience, is_shown
from serving.visibility.list_blocks import ListBarred, ListBlocks
from serving.visibility.overlay import Follow, PendingSuppressions, follow_stamps
from serving.visibility.own_writes import OwnWrites
from serving.visibility.phrase_filters import PhraseFilters

_NO_EDGES = Edges()
_list_blocks_of = attrgetter("list_blocks")


@dataclass(eq=False, repr=False)
class Viewer:
    """Lives for one read. Call `load_accounts` in batches before asking about any account."""

    _posts: ShardClient
    _graph: ShardClient
    _pending: PendingSuppressions | None
    loader: AccountLoader
    account_id: str | None

    def __post_init__(self) -> None:
        self.accounts = Accounts()
        # Posts that came along with others, and need not be asked for.
        self.prefetched: dict[str, PostRow] = {}
        self.withheld = Withheld()
        self.own: OwnWrites | None = None
        # Of the accounts that are loaded.
        self.list_barred = ListBarred(set(), set())

    def posts(self, post_ids: Iterable[str]) -> dict[str, PostRow]:
        """Those that exist and are not deleted, whoever may see them.

        It asks `posts` for all that are not prefetched. Only `hydrate` uses the server's cache.
        """
        wanted = set(post_ids)
        found = {post_id: self.prefetched[post_id] for post_id in wanted & self.prefetched.keys()}
        found |= self._fetch(wanted - found.keys())
        return self.apply_pending(wanted, found)

    def apply_pending(self, asked: Iterable[str], found: dict[str, PostRow]) -> dict[str, PostRow]:
        """What `posts` found, with what was acknowledged since, less the deleted and withheld."""
        pending, own = self._pending, self.own
        edited = pending.with_edits(found.values()) if pending else []
        written = own.post_ids.intersection(asked) if own else ()
        if edited or written:
            changed = found.keys() & {*edited, *written}
            found |= self._fetch([post_id for post_id in changed if not found[post_id].stored])
        if pending and edited:
            applied = [found[post_id].post for post_id in edited]
            for post_id, post in pending.edited(applied, self.account_id).items():
                if post is None:
                    del found[post_id]
                else:
                    found[post_id] = row_of(post)
        for post_id in written:
            assert own is not None
            row = found.get(post_id)
            if (post := own.over(post_id, row.post if row else None)) is not None:
                found[post_id] = row_of(post)

        gone = [post_id for post_id, row in found.items() if row.deleted]
        if pending:
            gone += pending.deleted(found.values())
        if self.withheld.posts:
            withheld = filter(self.withheld.posts.__contains__, found)
            gone += [post_id for post_id in withheld if found[post_id].author_id != self.account_id]
        for post_id in gone:
            found.pop(post_id, None)
        return found

    def authors_of(self, post_ids: Collection[str]) -> dict[str, str]:
        """Whoever may see the posts. A deleted one keeps its author."""
        return {post_id: row.author_id for post_id, row in self._fetch(post_ids).items()}

    def _fetch(self, post_ids: Collection[str]) -> dict[str, PostRow]:
        wanted = list(post_ids)
        found: dict[str, PostRow] = {}
        for start in range(0, len(wanted), POSTS_PER_CALL):
            found |= self._posts.look_up(PostsShard.posts, wanted[start : start + POSTS_PER_CALL])
        return found

    def with_pending_delete(self, post: Post) -> Post:
        is_deleted = self._pending and self._pending.deleted([post])
        return replace(post, deleted=True) if is_deleted else post

    def deleted_row(self, post_id: str) -> PostRow | None:
        """A post that only a delete, its own or its author's, keeps from the viewer."""
        if (row := self._fetch([post_id]).get(post_id)) is None:
            return None
        self.load_accounts([author_id := row.author_id])
        status, withheld = self.accounts.loaded[author_id].status, self.withheld
        is_deleted = status == "deleted" or self.with_pending_delete(row.post).deleted
        is_withheld = post_id in withheld.posts or author_id in withheld.accounts
        if not is_deleted or is_withheld or status == "suspended":
            return None
        if self.account_id is None and self.accounts.loaded[author_id].needs_viewer:
            return None
        is_barred = not is_in_audience(self.accounts, row) or any(self.blocks(author_id))
        return None if is_barred else row

    def required_row(self, post_id: str) -> PostRow:
        """One error for missing and hidden posts, so that it does not reveal which exist."""
        if (row := self.posts([post_id]).get(post_id)) is not None:
            self.load_accounts([row.author_id])
            if self.can_see(row):
                return row
        raise NotFound("there is no such post, or this viewer may not see it")

    def only_shown(
        self, rows: dict[str, PostRow], looked_at: str | None = None
    ) -> dict[str, PostRow]:
        """Those that pass `is_shown`. It loads their authors."""
        self.load_accounts([row.author_id for row in rows.values()])
        return {key: row for key, row in rows.items() if is_shown(self.accounts, row, looked_at)}

    def load_accounts(self, account_ids: Iterable[str]) -> None:
        """Those that are not loaded, if any. The viewer's own comes with the first."""
        loaded, viewer_id = self.accounts.loaded, self.account_id
        if not (wanted := set(account_ids).difference(loaded)):
            return
        if viewer_id is not None and viewer_id not in loaded:
            wanted.add(viewer_id)
        accounts, followed, edges = self.loader.load(list(wanted))
        if self._pending is not None:
            self._narrow(self._pending, accounts, followed, edges)

        barred = {
            other
            for other, between in edges.items()
            if is_present(between.block) or is_present(between.blocked_by)
        }
        muted = {other for other, between in edges.items() if is_present(between.mute)}
        if self.withheld.accounts:
            barred |= set(filter(self.withheld.accounts.__contains__, accounts)) - {self.account_id}
        if self.account_id is None:
            barred |= {other for other, account in accounts.items() if account.needs_viewer}
        else:
            own = accounts.get(self.account_id) or loaded[self.account_id]
            if own.list_blocks or any(map(_list_blocks_of, accounts.values())):
                barred |= self._barred_by_lists(own, accounts)
            followed.add(self.account_id)
            if not self.accounts.loaded:  # One read keeps to the filters that it first found.
                phrases = self._phrases(self.account_id)
                self.accounts.filters = PhraseFilters(self.account_id, phrases) if phrases else None
        self.accounts.add(accounts, followed, barred, muted)

    @cached_property
    def _list_blocks(self) -> ListBlocks:
        assert self.account_id is not None
        return ListBlocks(self._graph, self._pending, self.account_id)

    def _barred_by_lists(self, own: Account, accounts: dict[str, Account]) -> set[str]:
        blocked, blocking = self._list_blocks.between(own, accounts)
        self.list_barred.blocked.update(blocked)
        self.list_barred.blocking.update(blocking)
        return blocked | blocking

    def _phrases(self, viewer_id: str) -> list[str]:
        return [*self.loader.filters, *(self._pending.filters(viewer_id) if self._pending else ())]

    @property
    def has_filters(self) -> bool:
        """As far as is known yet."""
        return self.account_id is not None and bool(self._phrases(self.account_id))

    def _narrow(
        self,
        pending: PendingSuppressions,
        accounts: dict[str, Account],
        followed: set[str],
        edges: dict[str, Edges],
    ) -> None:
        """Changes what `graph` gave by what was acknowledged since."""
        pending.update(accounts)
        if (viewer_id := self.account_id) is None:
            return
        if others := pending.with_edge_events(viewer_id, accounts):
            for other in others:
                edges[other] = pending.edges(viewer_id, other, edges.get(other, _NO_EDGES))
            ended = pending.ended((viewer_id, other) for other in followed.intersection(others))
            followed.difference_update(other for _, other in ended)

    def current_follows(self, follows: list[Follow]) -> list[Follow]:
        """Those that `graph` has, and that no acknowledged event has removed."""
        stamps = follow_stamps(self._graph, follows)
        ended = self.ended_follows(follows)
        return [follow for follow in follows if is_present(stamps[follow]) and follow not in ended]

    def ended_follows(self, follows: Iterable[Follow]) -> set[Follow]:
        """Those that an acknowledged event has removed, though `graph` still has them."""
        return self._pending.ended(follows) if self._pending else set()

    def edges(self, other: str) -> Edges:
        return self.edges_with([other])[0]

    def edges_with(self, others: list[str]) -> list[Edges]:
        viewer_id, pending = self.account_id, self._pending
        assert viewer_id is not None
        found = self._graph.ask(viewer_id, GraphShard.edges_with, viewer_id, others)
        return list(map(partial(pending.edges, viewer_id), others, found)) if pending else found

    def with_pending_unfollow(self, actor_id: str, target_id: str, stamp: int) -> int:
        return self._pending.follow(actor_id, target_id, stamp) if self._pending else stamp

    def with_pending_list_changes(
        self, list_id: str, owner_id: str, stored: ListRecord
    ) -> ListRecord:
        return self._pending.list_record(list_id, owner_id, stored) if self._pending else stored

    def with_pending_feed_changes(self, feed_id: str, stored: FeedRecord) -> FeedRecord:
        return self._pending.feed_record(feed_id, stored) if self._pending else stored

    def pending_feed_ids(self) -> list[str]:
        return self._pending.feed_ids() if self._pending else []

    def blocks(self, other: str) -> tuple[bool, bool]:
        """Whether the viewer blocks the account, and whether it blocks the viewer."""
        if self.account_id is None:
            return False, False
        self.load_accounts([other])
        between, (blocked, blocking) = self.edges(other), self.list_barred
        return (
            is_present(between.block) or other in blocked,
            is_present(between.blocked_by) or other in blocking,
        )

    def is_hidden(self, account_id: str) -> bool:
        return account_id not in self.accounts.unhidden

    def can_see(self, post: AnyPost) -> bool:
        return can_see(self.accounts, post)

    def is_shown(self, post: AnyPost) -> bool:
        return is_shown(self.accounts, post)
