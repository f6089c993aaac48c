"""The log replayed into a scratch RocksDB, and the rows of it that are public."""

from collections.abc import Iterator
from functools import lru_cache

from msgspec import msgpack

from connectors.log import RecordBatch
from connectors.shard_store import ShardStore
from feedloom.export.files import COLUMNS, Row
from feedloom.storage.log_access import decoded
from flows.contents import an_id
from flows.graph.accounts import Account
from flows.state.edges import is_present, merge_edges, stamp_time
from flows.state.future_times import FutureTimes
from flows.state.keys import id_part
from flows.state.post_rules import Post, PostTable, decode_post
from schemas.codec import Codec, has_confluent_framing
from schemas.events import AccountUpdated, Engagement, Relationship
from schemas.horizon import Horizon
from serving.access.policy import Policy

_CACHE_SIZE = 200_000
_EDGE_TABLES = {"follow": b"F", "like": b"L", "repost": b"R"}


def _kind_of(edge: Engagement | Relationship) -> str:
    return edge.type.partition(".")[0]


def _edge_key(edge: Engagement | Relationship) -> bytes:
    other = edge.post_id if isinstance(edge, Engagement) else edge.target_id
    return _EDGE_TABLES[_kind_of(edge)] + id_part(edge.actor_id) + other.encode()


class ExportState:
    def __init__(
        self, store: ShardStore, codec: Codec, policy: Policy, horizon: Horizon | None
    ) -> None:
        self._horizon = horizon
        self._store, self._codec, self._policy = store, codec, policy
        self._posts, self._future_times = PostTable(store), FutureTimes(store)
        # One record that only a schema registry could explain, if there is any.
        self.unreadable: list[bytes] = []
        # Only once all is applied.
        self._is_open = lru_cache(_CACHE_SIZE)(self._is_open_account)
        self._is_exported = lru_cache(_CACHE_SIZE)(self._is_exported_id)

    def apply(self, batch: RecordBatch) -> None:
        valid = []
        for value, at in zip(batch.values, batch.appended_at, strict=True):
            if (event := decoded(self._codec, value)) is not None:
                if not (self._horizon and self._horizon.has_passed(event, at)):
                    valid.append((event, at))
            elif has_confluent_framing(value):
                self.unreadable = [value]
        writes = self._store.new_writes()
        events = self._future_times.settle(
            [event for event, _ in valid], [at for _, at in valid], writes
        )
        self._posts.apply(events, writes)
        edges = [
            event
            for event in events
            if isinstance(event, Engagement | Relationship) and _kind_of(event) in _EDGE_TABLES
        ]
        merge_edges(self._store, list(map(_edge_key, edges)), edges, writes)
        accounts: dict[str, Account] = {}
        for event in events:
            if isinstance(event, AccountUpdated):
                account = accounts.setdefault(event.account_id, self._account(event.account_id))
                account.take(event, ("status", "protected", "labels"))
                writes.put(b"A" + event.account_id.encode(), msgpack.encode(account))
        self._store.commit(writes)

    def _account(self, account_id: str) -> Account:
        stored = self._store.get(b"A" + account_id.encode())
        return msgpack.decode(stored, type=Account) if stored else Account()

    def _is_open_account(self, account_id: str) -> bool:
        account = self._account(account_id)
        is_withheld = account_id in self._policy.withheld_accounts
        is_for_all = not (account.protected or account.needs_viewer)
        return account.status == "active" and is_for_all and not is_withheld

    def _is_exportable(self, post: Post) -> bool:
        is_withheld = post.post_id in self._policy.withheld_posts
        is_public = post.audience == "public" and not post.deleted and not is_withheld
        return is_public and self._is_open(post.author_id)

    def _is_exported_id(self, post_id: str | None) -> bool:
        return post_id is not None and any(
            map(self._is_exportable, self._posts.get_many([post_id]).values())
        )

    def posts(self) -> Iterator[Row]:
        for post in (decode_post(stored) for _, stored in self._store.scan(b"P") if stored):
            if self._is_exportable(post):
                row = {column: getattr(post, column) for column in COLUMNS["posts"]}
                for column in ("reply_to", "quote_of"):
                    if not self._is_exported(row[column]):
                        row[column] = None
                yield row

    def _edges(self, kind: str) -> Iterator[tuple[str, str, int]]:
        for key, stored in self._store.scan(_EDGE_TABLES[kind]):
            (actor_id, other), stamp = an_id(key[1:]), int.from_bytes(stored)
            if is_present(stamp) and self._is_open(actor_id):
                yield actor_id, other.decode(), stamp_time(stamp)

    def follows(self) -> Iterator[Row]:
        for actor_id, target_id, at in self._edges("follow"):
            if actor_id != target_id and self._is_open(target_id):
                yield {"actor_id": actor_id, "target_id": target_id, "at": at}

    def engagement(self) -> Iterator[Row]:
        for kind in ("like", "repost"):
            for actor_id, post_id, at in self._edges(kind):
                if self._is_exported(post_id):
                    yield {"kind": kind, "actor_id": actor_id, "post_id": post_id, "at": at}
