"""Which posts and reposts count. A sketch cannot tell a repeat, or know what to take back.

A transaction compares how each post and repost that it touches counted before with how it counts
now, and writes the difference as uses.

P, C                    posts as they stand (see `PostTable`)
T post                  how a post counts, while it does
R post, actor           a repost's edge
S post                  some event has named a repost of it
A, F                    accounts (see `Authors`)
B author, time, post    the account posted or reposted this
"""

from collections.abc import Collection, Iterator
from itertools import islice, takewhile

from msgspec import Struct, msgpack

from connectors.shard_store import ShardStore, Writes
from flows.edges import NEVER, edge_stamp, is_present, stamp_time
from flows.keys import id_part, signed_part
from flows.post_rules import Post, PostTable
from flows.trends.authors import AUTHOR_BYTES, Authors
from flows.trends.terms import hashed_terms, locale_of
from flows.trends.uses import UseWriter, author_number
from schemas.events import AccountUpdated, Engagement, Event, PostPublished

_POST_ID_START = 1 + AUTHOR_BYTES + 8
_SCAN_CHUNK = 4_096


class Counted(Struct, array_like=True, gc=False):
    """Terms are kept as counted, so a retraction is exact even if the word lists have changed."""

    author: int
    at: int
    locale: str | None
    terms: bytes


_decode_counted = msgpack.Decoder(Counted).decode
_encode = msgpack.Encoder().encode
# An account id, a post id and a time.
Act = tuple[str, str, int]


def acts_among(events: list[Event]) -> list[Act]:
    """Every publish and repost, whether it counts or not."""
    return [(e.author_id, e.post_id, e.at) for e in events if isinstance(e, PostPublished)] + [
        (e.actor_id, e.post_id, e.at) for e in events if e.type == "repost.created"
    ]


def _acts_prefix(author: int) -> bytes:
    return b"B" + author.to_bytes(AUTHOR_BYTES)


def _edge_key(post_id: str, actor_id: str) -> bytes:
    return b"R" + id_part(post_id) + actor_id.encode()


class Ledger:
    def __init__(self, store: ShardStore, held_authors: int) -> None:
        self._store = store
        self.posts = PostTable(store)
        self.authors = Authors(store, held_authors)

    def _note_acts(self, acts: list[Act], writes: Writes) -> None:
        for account_id, post_id, at in acts:
            author = self.authors[account_id]
            if author.first_at is None or at < author.first_at:
                self.authors.note_first(author, at, writes)
            writes.put(_acts_prefix(author.number) + signed_part(at) + post_id.encode(), b"")

    def post_ids_by(self, author: int, start: int, end: int, limit: int) -> list[str]:
        """What the author posted or reposted from `start` up to `end`."""
        prefix = _acts_prefix(author)
        last = prefix + signed_part(end)
        rows = takewhile(lambda row: row[0] < last, self._store.scan(prefix, signed_part(start)))
        return [key[_POST_ID_START:].decode() for key, _ in islice(rows, limit)]

    def counted(self, post_ids: Collection[str]) -> dict[str, Counted]:
        stored = self._store.get_many([b"T" + post_id.encode() for post_id in post_ids])
        return {
            it: _decode_counted(data) for it, data in zip(post_ids, stored, strict=True) if data
        }

    def apply(
        self, events: list[Event], acts: list[Act], terms: dict[str, bytes], writes: Writes
    ) -> UseWriter:
        """`terms` has those of most of the texts."""
        uses = UseWriter()
        self.authors.make_room()
        self._note_acts(acts, writes)
        flipped = self.authors.take([e for e in events if isinstance(e, AccountUpdated)], writes)
        changes = self.posts.apply(events, writes)
        posts = {post.post_id: post for _, post in changes}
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

        new = {post.post_id for earlier, post in changes if earlier is None}
        before = self.counted((posts.keys() | edges.keys()) - new)
        after = dict(before)
        changed = self._recount(posts, after, terms, uses, writes)
        marks = self._store.get_many([b"S" + post_id.encode() for post_id in changed])
        for post_id, mark in zip(changed, marks, strict=True):
            if mark is not None:
                actors = edges.setdefault(post_id, {})
                prefix = _edge_key(post_id, "")
                for key, _ in self._store.scan(prefix):
                    actors.setdefault(key[len(prefix) :].decode(), NEVER)
        self._recount_reposts(edges, before, after, flipped, uses, writes)
        return uses

    def _all_post_ids_by(self, account_id: str) -> list[str]:
        prefix = _acts_prefix(author_number(account_id))
        return list({key[_POST_ID_START:].decode(): None for key, _ in self._store.scan(prefix)})

    def _recount(
        self,
        posts: dict[str, Post],
        counted: dict[str, Counted],
        terms: dict[str, bytes],
        uses: UseWriter,
        writes: Writes,
    ) -> list[str]:
        """Brings `counted` up to date for the posts, and gives those that changed in it."""
        authors = self.authors
        counting = {
            post_id: post
            for post_id, post in posts.items()
            if post.audience == "public" and not (post.deleted or authors[post.author_id].is_silent)
        }
        unread = [post.text for post in counting.values() if post.text not in terms]
        terms.update(zip(unread, hashed_terms(unread), strict=True))
        changed = []
        for post_id, post in posts.items():
            old, new = counted.get(post_id), None
            if post_id in counting:
                author = authors[post.author_id].number
                new = Counted(author, post.at, locale_of(post.lang), terms[post.text])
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
                writes.put(b"T" + post_id.encode(), _encode(new))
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
            rows = zip(chunk, keys, self._store.get_many(keys), strict=True)
            for (post_id, actor_id, offered), key, stored in rows:
                old_stamp = int.from_bytes(stored) if stored else NEVER
                if (stamp := max(offered, old_stamp)) != old_stamp:
                    writes.put(key, stamp.to_bytes(8))
                actor = self.authors.peek(actor_id)
                is_silent, was_silent = actor.is_silent, actor.is_silent != (actor_id in flipped)
                old = before.get(post_id) if is_present(old_stamp) and not was_silent else None
                new = after.get(post_id) if is_present(stamp) and not is_silent else None
                if old is new and stamp == old_stamp:
                    continue
                if old is not None:
                    uses.add(-1, actor.number, stamp_time(old_stamp), old.locale, old.terms, True)
                if new is not None:
                    uses.add(1, actor.number, stamp_time(stamp), new.locale, new.terms, True)
