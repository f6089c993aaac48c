"""Which posts and reposts count. A sketch cannot tell a repeat, or know what to take back.

A transaction compares how each post and repost that it touches counted before with how it counts
now, and writes the difference as uses. An account that falls silent or is reinstated, and a post
that changes, may touch any number of them, so those are recounted in steps.

P, C                    current posts (see `PostTable`)
T post                  how a post counts, while it does
R post, actor           a repost's edge
S post                  some event has named a repost of it
A, F                    accounts (see `Authors`)
B                       acts (see `acts`)
Qa account, Qp post     recounts under way (see `Recounts`)
"""

from collections.abc import Collection, Iterator

from msgspec import Struct, msgpack

from connectors.shard_store import ShardStore, Writes
from flows.state.edges import NEVER, edge_stamp, is_present, stamp_time
from flows.state.keys import id_part
from flows.state.post_rules import Post, PostTable
from flows.state.recounts import Recount, Recounts
from flows.state.rows import rows_by_id
from flows.trends.counting.acts import Act, act_row, acts_by, acts_prefix, read_act_row, save_acts
from flows.trends.counting.authors import Authors
from flows.trends.counting.readings import Reading, Wording, read_posts, wording_of
from flows.trends.counting.uses import UseWriter, author_number
from flows.trends.terms import counted_locales
from schemas.events import AccountUpdated, Engagement, Event

# The rows of one step. An account's are fewer, as each is a post whose text is read.
_ACCOUNT_STEP_ROWS = 256
_POST_STEP_ROWS = 1_024
_TIMED_ACTS = 256


class Counted(Struct, array_like=True, gc=False):
    """Terms are kept as counted, so a retraction is exact even if the word lists have changed."""

    author: int
    at: int
    # Between spaces.
    locales: str | None
    terms: bytes


_decode_counted = msgpack.Decoder(Counted).decode
_encode = msgpack.Encoder().encode


def _edge_key(post_id: str, actor_id: str) -> bytes:
    return b"R" + id_part(post_id) + actor_id.encode()


class _Basis(Struct):
    """All that decides how some reposts count, on one side of a transaction."""

    posts: dict[str, Counted]
    post_recounts: dict[str, Recount[Counted | None]]
    is_silent: dict[str, bool]
    account_recounts: dict[str, Recount[bool]]

    def counted(self, post_id: str, actor_id: str, stamp: int) -> Counted | None:
        if not is_present(stamp):
            return None
        is_silent = self.is_silent[actor_id]
        if of_account := self.account_recounts.get(actor_id):
            is_silent = of_account.value_at(act_row(stamp_time(stamp), post_id))
        if is_silent:
            return None
        of_post = self.post_recounts.get(post_id)
        return of_post.value_at(actor_id.encode()) if of_post else self.posts.get(post_id)


class Ledger:
    def __init__(self, store: ShardStore, held_authors: int) -> None:
        self._store = store
        self.posts = PostTable(store)
        self.authors = Authors(store, held_authors)
        # Of whether an account is silent, over its acts.
        self._account_recounts: Recounts[bool] = Recounts(
            store, b"Qa", bool, lambda actor: acts_prefix(author_number(actor)), _ACCOUNT_STEP_ROWS
        )
        # Of how a post counts, over its reposts.
        self._post_recounts: Recounts[Counted | None] = Recounts(
            store, b"Qp", Counted | None, lambda post_id: _edge_key(post_id, ""), _POST_STEP_ROWS
        )

    @property
    def recounts(self) -> int:
        return self._account_recounts.count + self._post_recounts.count

    def post_ids_by(self, author: int, start: int, end: int, limit: int) -> list[str]:
        """What the author posted or reposted from `start` up to `end`."""
        return [post_id for _, post_id in acts_by(self._store, author, start, end, limit)]

    def counted_times(self, authors: list[int], start: int, end: int) -> Iterator[int]:
        """Of their posts and reposts from `start` up to `end`, less those that do not count."""
        for author, account_id in self.authors.ids_of(authors).items():
            acts = acts_by(self._store, author, start, end, _TIMED_ACTS)
            counted = self.counted({post_id for _, post_id in acts})
            edges = self._store.get_many([_edge_key(post_id, account_id) for _, post_id in acts])
            for (at, post_id), edge in zip(acts, edges, strict=True):
                post, stamp = counted.get(post_id), int.from_bytes(edge) if edge else NEVER
                is_reposted = is_present(stamp) and stamp_time(stamp) == at
                if post and (is_reposted or (post.author, post.at) == (author, at)):
                    yield at

    def counted(self, post_ids: Collection[str]) -> dict[str, Counted]:
        return rows_by_id(self._store, b"T", post_ids, _decode_counted)

    def apply(
        self, events: list[Event], acts: list[Act], readings: dict[Wording, Reading], writes: Writes
    ) -> UseWriter:
        """`readings` has those of most posts. With no events, it goes on with the recounts."""
        uses = UseWriter()
        self.authors.make_room()
        save_acts(acts, self.authors, writes)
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

        flips = {
            account_id: (not self.authors[account_id].is_silent, self.authors[account_id].is_silent)
            for account_id in flipped
        }
        of_accounts = self._account_recounts.step(flips, writes, resumes=not events)
        passed = {(account_id, read_act_row(row)[1]) for account_id, row in of_accounts.rows}
        for account_id, post_id in passed:
            edges.setdefault(post_id, {}).setdefault(account_id, NEVER)
        for post in self.posts.get_many([post_id for _, post_id in passed]).values():
            if (post.author_id, post.post_id) in passed:
                posts.setdefault(post.post_id, post)

        new = {post.post_id for earlier, post in changes if earlier is None}
        before = self.counted((posts.keys() | edges.keys()) - new)
        after = dict(before)
        changed = self._recount(posts, after, readings, uses, writes)
        marks = self._store.get_many([b"S" + post_id.encode() for post_id in changed])
        reposted = {
            post_id: (before.get(post_id), after.get(post_id))
            for post_id, mark in zip(changed, marks, strict=True)
            if mark is not None
        }
        of_posts = self._post_recounts.step(reposted, writes, resumes=not events)
        for post_id, actor in of_posts.rows:
            edges.setdefault(post_id, {}).setdefault(actor.decode(), NEVER)

        actor_ids = {actor_id for actors in edges.values() for actor_id in actors}
        silent = {actor_id: self.authors.peek(actor_id).is_silent for actor_id in actor_ids}
        was_silent = silent | {account_id: was for account_id, (was, _) in flips.items()}
        accounts = self._account_recounts.stored(actor_ids)
        recounted = self._post_recounts.stored(edges)
        earlier = _Basis(before, recounted, was_silent, accounts)
        later = _Basis(after, recounted | of_posts.moved, silent, accounts | of_accounts.moved)
        self._recount_reposts(edges, earlier, later, uses, writes)
        return uses

    def _recount(
        self,
        posts: dict[str, Post],
        counted: dict[str, Counted],
        readings: dict[Wording, Reading],
        uses: UseWriter,
        writes: Writes,
    ) -> list[str]:
        """Brings `counted` up to date for the posts, and gives those that changed in it."""
        authors = self.authors
        wordings = {
            post_id: wording_of(post)
            for post_id, post in posts.items()
            if post.audience == "public" and not (post.deleted or authors[post.author_id].is_silent)
        }
        unread = [posts[post_id] for post_id, own in wordings.items() if own not in readings]
        readings.update(read_posts(unread))
        changed = []
        for post_id, post in posts.items():
            old, new, is_copy = counted.get(post_id), None, False
            if wording := wordings.get(post_id):
                terms, is_copy = readings[wording]
                new = Counted(authors[post.author_id].number, post.at, counted_locales(post), terms)
            if new == old:
                continue
            changed.append(post_id)
            if old is not None:
                uses.add(-1, old.author, old.at, old.locales, old.terms, False)
            if new is None:
                del counted[post_id]
                writes.delete(b"T" + post_id.encode())
            else:
                uses.add(1, new.author, new.at, new.locales, new.terms, is_copy)
                counted[post_id] = new
                writes.put(b"T" + post_id.encode(), _encode(new))
        return changed

    def _recount_reposts(
        self,
        edges: dict[str, dict[str, int]],
        earlier: _Basis,
        later: _Basis,
        uses: UseWriter,
        writes: Writes,
    ) -> None:
        offers = [
            (post_id, *offer) for post_id, actors in edges.items() for offer in actors.items()
        ]
        keys = [_edge_key(post_id, actor_id) for post_id, actor_id, _ in offers]
        rows = zip(offers, keys, self._store.get_many(keys), strict=True)
        for (post_id, actor_id, offered), key, stored in rows:
            old_stamp = int.from_bytes(stored) if stored else NEVER
            if (stamp := max(offered, old_stamp)) != old_stamp:
                writes.put(key, stamp.to_bytes(8))
            old = earlier.counted(post_id, actor_id, old_stamp)
            new = later.counted(post_id, actor_id, stamp)
            if old == new and stamp == old_stamp:
                continue
            actor = author_number(actor_id)
            if old is not None:
                uses.add(-1, actor, stamp_time(old_stamp), old.locales, old.terms, True)
            if new is not None:
                uses.add(1, actor, stamp_time(stamp), new.locales, new.terms, True)
