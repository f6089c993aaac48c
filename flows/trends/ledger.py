"""Which posts and reposts count. A sketch cannot tell a repeat, or know what to take back.

A transaction compares how each post and repost that it touches counted before with how it counts
now, and writes the difference as uses.

P, C                    posts as they stand (see `PostTable`)
T post                  how a post counts, while it does
R post, actor           a repost's edge
S post                  some event has named a repost of it
A account               status and protection, if ever set
F author                the time of the account's first post or repost
B author, time, post    the account posted or reposted this
"""

from collections.abc import Collection, Iterator
from itertools import islice, takewhile
from typing import Any

from msgspec import Struct, msgpack

from connectors.shard_store import ShardStore, Writes
from flows.edges import NEVER, edge_stamp, is_present, stamp_time
from flows.graph.accounts import Account
from flows.keys import id_part, read_signed, signed_part
from flows.post_rules import Post, PostTable
from flows.trends.terms import hashed_terms, locale_of
from flows.trends.uses import UseWriter, author_number
from schemas.events import AccountUpdated, Engagement, Event, PostPublished

_AUTHOR_BYTES = 6
_POST_ID_START = 1 + _AUTHOR_BYTES + 8
_SCAN_CHUNK = 4_096


class Counted(Struct, array_like=True, gc=False):
    """Terms are kept as counted, so a retraction is exact even if the word lists have changed."""

    author: int
    at: int
    locale: str | None
    terms: bytes


_decode_counted = msgpack.Decoder(Counted).decode
_decode_account = msgpack.Decoder(Account).decode
# An account id, a post id and a time.
Act = tuple[str, str, int]


def acts_among(events: list[Event]) -> list[Act]:
    """Every publish and repost, whether it counts or not."""
    return [(e.author_id, e.post_id, e.at) for e in events if isinstance(e, PostPublished)] + [
        (e.actor_id, e.post_id, e.at) for e in events if e.type == "repost.created"
    ]


def _is_silent(account: Account) -> bool:
    return account.protected or account.status != "active"


def _edge_key(post_id: str, actor_id: str) -> bytes:
    return b"R" + id_part(post_id) + actor_id.encode()


class Ledger:
    def __init__(self, store: ShardStore) -> None:
        self._store = store
        self.posts = PostTable(store)

    def note_acts(self, acts: list[Act], writes: Writes) -> None:
        firsts: dict[bytes, bytes] = {}
        for account_id, post_id, at in acts:
            author, time = author_number(account_id).to_bytes(_AUTHOR_BYTES), signed_part(at)
            writes.put(b"B" + author + time + post_id.encode(), b"")
            if time < firsts.setdefault(b"F" + author, time):
                firsts[b"F" + author] = time
        stored = self._store.get_many(list(firsts))
        for (key, time), known in zip(firsts.items(), stored, strict=True):
            if known is None or time < known:
                writes.put(key, time)

    def seen_before(self, authors: list[int], at: int) -> list[bool]:
        firsts = self._store.get_many([b"F" + it.to_bytes(_AUTHOR_BYTES) for it in authors])
        return [first is not None and read_signed(first) < at for first in firsts]

    def post_ids_by(self, author: int, start: int, end: int, limit: int) -> list[str]:
        """What the author posted or reposted from `start` up to `end`."""
        prefix = b"B" + author.to_bytes(_AUTHOR_BYTES)
        last = prefix + signed_part(end)
        rows = takewhile(lambda row: row[0] < last, self._store.scan(prefix, signed_part(start)))
        return [key[_POST_ID_START:].decode() for key, _ in islice(rows, limit)]

    def counted(self, post_ids: Collection[str]) -> dict[str, Counted]:
        stored = self._store.get_many([b"T" + post_id.encode() for post_id in post_ids])
        return {
            it: _decode_counted(data) for it, data in zip(post_ids, stored, strict=True) if data
        }

    def apply(self, events: list[Event], analyses: list[Any], writes: Writes) -> UseWriter:
        uses = UseWriter()
        flipped = self._take_accounts(events, writes)
        posts = {post.post_id: post for _, post in self.posts.apply(events, writes)}
        # For each post, the newest stamp offered for each actor whose repost may have changed.
        edges: dict[str, dict[str, int]] = {}
        for event in events:
            if isinstance(event, Engagement):
                actors = edges.setdefault(event.post_id, {})
                actors[event.actor_id] = max(edge_stamp(event), actors.get(event.actor_id, NEVER))
        for post_id in edges:
            writes.put(b"S" + post_id.encode(), b"")
        for account_id in flipped:
            post_ids = self._all_post_ids_by(account_id)
            for post_id in post_ids:
                edges.setdefault(post_id, {}).setdefault(account_id, NEVER)
            for post in self.posts.get_many(post_ids).values():
                if post.author_id == account_id:
                    posts.setdefault(post.post_id, post)

        before = self.counted(posts.keys() | edges.keys())
        analysed = {
            event.text: terms
            for event, terms in zip(events, analyses, strict=True)
            if isinstance(event, PostPublished) and terms is not None
        }
        after = dict(before)
        changed = self._recount(posts, after, analysed, flipped, uses, writes)
        marks = self._store.get_many([b"S" + post_id.encode() for post_id in changed])
        for post_id, mark in zip(changed, marks, strict=True):
            if mark is not None:
                actors = edges.setdefault(post_id, {})
                prefix = _edge_key(post_id, "")
                for key, _ in self._store.scan(prefix):
                    actors.setdefault(key[len(prefix) :].decode(), NEVER)
        self._recount_reposts(edges, before, after, flipped, uses, writes)
        return uses

    def _take_accounts(self, events: list[Event], writes: Writes) -> set[str]:
        """Gives the accounts that fell silent, or stopped being so."""
        updates = [e for e in events if isinstance(e, AccountUpdated) and affects_trends(e)]
        accounts = self._accounts({update.account_id for update in updates})
        was_silent = {it for it, account in accounts.items() if _is_silent(account)}
        for update in updates:
            accounts.setdefault(update.account_id, Account()).take(update)
        for account_id, account in accounts.items():
            writes.put(b"A" + account_id.encode(), msgpack.encode(account))
        return was_silent ^ {it for it, account in accounts.items() if _is_silent(account)}

    def _accounts(self, ids: set[str]) -> dict[str, Account]:
        stored = self._store.get_many([b"A" + account_id.encode() for account_id in ids])
        return {it: _decode_account(data) for it, data in zip(ids, stored, strict=True) if data}

    def _were_silent(self, ids: set[str]) -> set[str]:
        """As of the last commit."""
        return {it for it, account in self._accounts(ids).items() if _is_silent(account)}

    def _all_post_ids_by(self, account_id: str) -> list[str]:
        prefix = b"B" + author_number(account_id).to_bytes(_AUTHOR_BYTES)
        return list({key[_POST_ID_START:].decode(): None for key, _ in self._store.scan(prefix)})

    def _recount(
        self,
        posts: dict[str, Post],
        counted: dict[str, Counted],
        analysed: dict[str, bytes],
        flipped: set[str],
        uses: UseWriter,
        writes: Writes,
    ) -> list[str]:
        """Brings `counted` up to date for the posts, and gives those that changed in it."""
        silent = self._were_silent({post.author_id for post in posts.values()}) ^ flipped
        changed = []
        for post_id, post in posts.items():
            old, new = counted.get(post_id), None
            if post.audience == "public" and not post.deleted and post.author_id not in silent:
                terms = analysed.get(post.text) or hashed_terms(post.text)
                new = Counted(author_number(post.author_id), post.at, locale_of(post.lang), terms)
            if new == old:
                continue
            changed.append(post_id)
            if old is not None:
                uses.add(-1, old.author, old.at, old.locale, old.terms, False)
            if new is None:
                del counted[post_id]
                writes.delete(b"T" + post_id.encode())
            else:
                uses.add(1, new.author, new.at, new.locale, new.terms, False)
                counted[post_id] = new
                writes.put(b"T" + post_id.encode(), msgpack.encode(new))
        return changed

    def _recount_reposts(
        self,
        edges: dict[str, dict[str, int]],
        before: dict[str, Counted],
        after: dict[str, Counted],
        flipped: set[str],
        uses: UseWriter,
        writes: Writes,
    ) -> None:
        offers: Iterator[tuple[str, str, int]] = (
            (post_id, *offer) for post_id, actors in edges.items() for offer in actors.items()
        )
        while chunk := list(islice(offers, _SCAN_CHUNK)):
            keys = [_edge_key(post_id, actor_id) for post_id, actor_id, _ in chunk]
            were_silent = self._were_silent({actor_id for _, actor_id, _ in chunk})
            rows = zip(chunk, keys, self._store.get_many(keys), strict=True)
            for (post_id, actor_id, offered), key, stored in rows:
                old_stamp = int.from_bytes(stored) if stored else NEVER
                if (stamp := max(offered, old_stamp)) != old_stamp:
                    writes.put(key, stamp.to_bytes(8))
                was_silent = actor_id in were_silent
                is_silent = was_silent != (actor_id in flipped)
                old = before.get(post_id) if is_present(old_stamp) and not was_silent else None
                new = after.get(post_id) if is_present(stamp) and not is_silent else None
                if old is new and stamp == old_stamp:
                    continue
                actor = author_number(actor_id)
                if old is not None:
                    uses.add(-1, actor, stamp_time(old_stamp), old.locale, old.terms, True)
                if new is not None:
                    uses.add(1, actor, stamp_time(stamp), new.locale, new.terms, True)


def affects_trends(update: AccountUpdated) -> bool:
    return update.status is not None or update.protected is not None
