"""A shard of `posts` and its queries."""

from typing import Any

import numpy as np
from msgspec import Struct

from connectors.shard_store import Writes
from flows.post_rules import Post, PostTable
from flows.posts.reposts import RepostTable
from flows.shard import ProjectionSettings, Shard, query
from schemas.events import Engagement, Event

_MAX_ANCESTORS = 2_000


class StoredPost(Struct, array_like=True, gc=False):
    post: Post
    # No repost of it is earlier. Most reads can tell from this that reposts do not matter.
    first_repost_at: int


class ReplyLink(Struct, array_like=True, gc=False):
    author_id: str
    reply_to: str | None
    reply_to_author_id: str | None


class PostsShard(Shard[ProjectionSettings]):
    def load(self) -> None:
        self._posts = PostTable(self.store)
        self._reposts = RepostTable(self.store)

    def apply(self, events: list[Event], analyses: list[Any], writes: Writes) -> None:
        changed = self._posts.apply(events, writes)
        self.counters["posts"] += sum(before is None for before, _ in changed)
        self._reposts.apply([event for event in events if isinstance(event, Engagement)], writes)

    @query
    def posts(self, post_ids: list[str]) -> dict[str, StoredPost]:
        """Those that were published, deleted ones included."""
        found = self._posts.get_many(post_ids)
        times = self._reposts.earliest_times(list(found))
        return dict(zip(found, map(StoredPost, found.values(), times), strict=True))

    @query
    def reposts_among(
        self, post_ids: list[str], account_hashes: bytes
    ) -> dict[str, list[tuple[int, str]]]:
        """Each post's reposts by accounts with these hashes, earliest first."""
        return self._reposts.among(post_ids, np.sort(np.frombuffer(account_hashes, "<u8")))

    @query
    def reply_links(self, post_ids: list[str]) -> dict[str, ReplyLink]:
        """The posts' links, and what this shard holds of their authors' threads above them."""
        links: dict[str, ReplyLink] = {}
        wanted = post_ids
        while wanted and len(links) < len(post_ids) + _MAX_ANCESTORS:
            found = self._posts.get_many(wanted).values()
            links |= {
                it.post_id: ReplyLink(it.author_id, it.reply_to, it.reply_to_author_id)
                for it in found
            }
            wanted = [
                it.reply_to
                for it in found
                if it.reply_to is not None
                and it.reply_to not in links
                and it.reply_to_author_id in (None, it.author_id)
            ]
        return links
