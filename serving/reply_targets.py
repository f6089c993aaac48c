"""Whom a reply is addressed to, which decides whose homes it reaches."""

from collections.abc import Iterable

from flows.post_rules import Post
from flows.posts.shard import PostsShard, ReplyLink
from flows.runtime.client import ShardClient

# Past this many posts, a thread of replies to oneself counts as addressed to oneself.
MAX_THREAD_DEPTH = 10_000


class ReplyTargets:
    def __init__(self, posts: ShardClient) -> None:
        self._posts = posts
        # None for a post that is known not to exist.
        self._links: dict[str, ReplyLink | None] = {}
        self._targets: dict[str, str | None] = {}
        # Where a walk starts decides where it is cut off, so these hold for no other walk.
        self._cut_off: dict[str, str] = {}

    def of(self, replies: Iterable[Post]) -> dict[str, str | None]:
        """By post id; None where the target is unknown."""
        walks: dict[str, dict[str, None]] = {}
        for reply in replies:
            self._links[reply.post_id] = ReplyLink(
                reply.author_id, reply.reply_to, reply.reply_to_author_id
            )
            walks[reply.post_id] = {reply.post_id: None}
        asked = list(walks)
        # All the walks go up their threads together, so that each round is one batch.
        while walks:
            needed = {start: self._advance(walk) for start, walk in walks.items()}
            walks = {start: walks[start] for start, parent in needed.items() if parent is not None}
            parents = {parent for parent in needed.values() if parent is not None}
            self._links |= dict.fromkeys(parents)
            self._links |= self._posts.look_up(PostsShard.reply_links, parents)
        return {it: self._cut_off.get(it) or self._targets[it] for it in asked}

    def _advance(self, walk: dict[str, None]) -> str | None:
        """Follows replies to oneself. Gives the parent to fetch first, or None when done."""
        while (post_id := next(reversed(walk))) not in self._targets:
            link = self._links[post_id]
            assert link is not None and link.reply_to is not None
            target = link.reply_to_author_id
            if target is None or target == link.author_id:
                if link.reply_to not in self._links:
                    return link.reply_to
                parent = self._links[link.reply_to]
                target = target or (parent.author_id if parent else None)
                if target == link.author_id and parent and parent.reply_to is not None:
                    if link.reply_to in walk or len(walk) >= MAX_THREAD_DEPTH:
                        self._cut_off[next(iter(walk))] = link.author_id
                        return None
                    walk[link.reply_to] = None
                    continue
            self._targets[post_id] = target
        self._targets |= dict.fromkeys(walk, self._targets[post_id])
        return None
