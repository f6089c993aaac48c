"""A shard of `posts` and its queries."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec import Raw, Struct, msgpack

from connectors.shard_store import MIB, Writes
from flows.places import Place
from flows.posts.rendering import PostRow, columns_of, contents_of
from flows.posts.reposts import Reposters, RepostTable
from flows.shard import ProjectionSettings, Shard, query
from flows.state.change_feed import ChangedKeys
from flows.state.post_rules import Changes, Post, PostTable, decode_post
from flows.state.query_cache import ReadThrough
from schemas.events import Engagement, Event
from schemas.times import LATEST

# Of a post that commands have edited, so that one call for such posts moves at most 64 MiB.
MAX_POST_BYTES = 400 * 1_024
POSTS_PER_CALL = 160
_MAX_ANCESTORS = 2_000
_ROW_CACHE_BYTES = 64 * MIB
_NO_REPOSTS: tuple[int, list[tuple[int, str]] | None] = LATEST, []
_encode = msgpack.Encoder().encode


class Wanted(Struct, array_like=True):
    whole: list[Place]
    columns_only: list[Place]
    # What posts that the server has already refer to.
    quoted: list[str]
    parents: list[str]


class Hydrated(Struct, array_like=True):
    """What one shard knows that settles some places of a timeline."""

    posts: dict[str, PostRow]
    # Those that the whole ones quote, if this shard holds them.
    quoted: dict[str, PostRow]
    # Each post's reposts by the accounts asked about, earliest first. A shard gives only those
    # that the post's row does not list.
    reposts: dict[str, list[tuple[int, str]]]
    # The threads above them, as columns.
    links: dict[str, PostRow]


class _Row(Struct, gc=False):
    # A `PostRow` ready for the wire, whole and as columns alone. None if it was never published.
    whole: Any = None
    columns: Any = None
    quote_of: str | None = None
    needed_parent: str | None = None
    # Only if they are too many for the row.
    reposters: Reposters | None = None


class PostsShard(Shard[ProjectionSettings]):
    locks_late = True

    def load(self) -> None:
        self._posts = PostTable(self.store)
        self._reposts = RepostTable(self.store)
        self._rows = ReadThrough(_ROW_CACHE_BYTES, self._load_rows)

    def apply(self, events: list[Event], analyses: list[Any], writes: Writes) -> None:
        changed = self._posts.apply(events, writes)
        self.counters["posts"] += sum(before is None for before, _ in changed)
        reposts = [event for event in events if isinstance(event, Engagement)]
        self._reposts.apply(reposts, writes)
        self.lock_queries()
        self._rows.forget(after.post_id for _, after in changed)
        self._rows.forget(reposted := [repost.post_id for repost in reposts])
        # Servers do not cache that a post is unknown.
        self.change_feed.add([*reposted, *(before.post_id for before, _ in changed if before)])

    def _load_rows(self, post_ids: list[str]) -> Iterator[tuple[_Row, int]]:
        """It encodes tuples, as a `PostRow` for each would cost as much as its JSON."""
        reposters = self._reposts.reposters(post_ids)
        listed = self._reposts.listed(reposters) if reposters else {}
        for post_id, stored in zip(post_ids, self._posts.stored(post_ids), strict=True):
            if not stored:
                yield _Row(), len(post_id)
                continue
            post, many, reposts = decode_post(stored), None, _NO_REPOSTS
            if (theirs := reposters.get(post_id)) is not None:
                many = None if theirs.are_few else theirs
                reposts = theirs.first_at, None if many else listed.get(post_id, [])
            fields = columns_of(post) + reposts
            whole, columns = _encode(fields + contents_of(post, stored)), _encode(fields)
            parent = post.reply_to and PostRow(*fields).needed_parent
            row = _Row(Raw(whole), Raw(columns), post.quote_of, parent, many)
            yield row, len(whole) + 2 * len(columns) + (len(many.hashes or b"") if many else 0)

    def _published(self, post_ids: list[str]) -> dict[str, _Row]:
        rows = zip(post_ids, self._rows.get_many(post_ids), strict=True)
        return {post_id: row for post_id, row in rows if row.whole is not None}

    @query
    def posts(self, post_ids: list[str]) -> dict[str, PostRow]:
        """Those that were published, deleted ones included."""
        return {post_id: row.whole for post_id, row in self._published(post_ids).items()}

    @query
    def hydrate(
        self, wanted: Wanted, account_hashes: bytes, with_links: bool, since: int
    ) -> tuple[Hydrated, ChangedKeys]:
        """`account_hashes` are in rising order. `since` is a number of the change feed."""
        whole, quoted, parents = wanted.whole, list(wanted.quoted), list(wanted.parents)
        places = whole + wanted.columns_only
        rows = self._rows.get_many([place.post_id for place in places])
        posts, reposted = {}, {}
        for number, (place, row) in enumerate(zip(places, rows, strict=True)):
            if row.whole is None:
                continue
            if number < len(whole):
                posts[place.post_id] = row.whole
                if row.quote_of is not None and self.holds(row.quote_of):
                    quoted.append(row.quote_of)
            elif place.post_id not in posts:
                posts[place.post_id] = row.columns
            # A later repost can neither be a place's route nor come before it.
            if row.reposters is not None and row.reposters.first_at <= -place.rank:
                reposted[place.post_id] = row.reposters
            if row.needed_parent is not None:
                parents.append(row.needed_parent)
        found = Hydrated(posts, self.posts(quoted) if quoted else {}, {}, {})
        if reposted and account_hashes:
            found.reposts = self._reposts.among(reposted, np.frombuffer(account_hashes, "<u8"))
        if with_links and parents:
            found.links = self.reply_links(parents)
        return found, self.change_feed.since(since)

    @query
    def changes(self, authors: dict[str, str]) -> dict[str, Changes]:
        """`authors` has each post's author."""
        return {post_id: self._posts.changes(post_id, authors[post_id]) for post_id in authors}

    @query
    def history(self, post_id: str, authors: list[str]) -> tuple[Post | None, dict[str, Changes]]:
        """The post, and the changes by its author and by these, who may have published it since."""
        post = self._posts.get_many([post_id]).get(post_id)
        claimants = {*authors, post.author_id} if post else authors
        return post, {author: self._posts.changes(post_id, author) for author in claimants}

    @query
    def repost_stamp(self, post_id: str, actor_id: str) -> int:
        return self._reposts.stamp(post_id, actor_id)

    @query
    def reply_links(self, post_ids: list[str]) -> dict[str, PostRow]:
        """The posts' columns, and what this shard holds of their authors' threads above them."""
        links: dict[str, PostRow] = {}
        wanted = post_ids
        while wanted and len(links) < len(post_ids) + _MAX_ANCESTORS:
            rows = self._published(list(filter(self.holds, wanted)))
            links |= {post_id: row.columns for post_id, row in rows.items()}
            parents = (row.needed_parent for row in rows.values())
            wanted = [parent for parent in parents if parent and parent not in links]
        return links
