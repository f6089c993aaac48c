"""Whom a reply is addressed to, which decides whose homes it reaches."""

from collections.abc import Iterable
from typing import NamedTuple

from flows.posts.rendering import PostRow
from flows.posts.shard import PostsShard
from flows.query.client import ShardClient

# Past this many posts, a thread of replies to oneself counts as addressed to oneself.
MAX_THREAD_DEPTH = 10_000


class _Ending(NamedTuple):
    """Where the walk up from a reply ends, and how many replies it takes in."""

    target: str | None
    depth: int


class ReplyTargets:
    """Replies of one thread share their walk, so a batch visits each post once."""

    def __init__(self, posts: ShardClient) -> None:
        self._posts = posts
        self._links: dict[str, PostRow] = {}
        # Also those that turned out not to exist.
        self._looked_up: set[str] = set()

    def learn(self, found: dict[str, PostRow]) -> None:
        # A link that a walk has passed must not change under it.
        self._links |= {
            post_id: found[post_id] for post_id in found if post_id not in self._looked_up
        }
        self._looked_up.update(found)

    def of(self, replies: Iterable[PostRow]) -> dict[str, str | None]:
        """By post id; None where the target is unknown."""
        targets: dict[str, str | None] = {}
        asked = {}
        for reply in replies:
            if reply.reply_to_author_id in (None, reply.author_id):
                asked[reply.post_id] = reply
            else:
                targets[reply.post_id] = reply.reply_to_author_id
        self._links |= asked
        self._looked_up.update(asked)
        self._fetch_above(set(asked))
        endings: dict[str, _Ending] = {}
        for post_id, link in asked.items():
            target, depth = self._walk(post_id, endings)
            targets[post_id] = target if depth <= MAX_THREAD_DEPTH else link.author_id
        return targets

    def above(self, post_id: str, most: int) -> list[str]:
        """The nearest posts that a reply's target follows from, even one not yet published."""
        found: list[str] = []
        while len(found) < most and (link := self._links.get(post_id)) and link.needed_parent:
            found.append(post_id := link.needed_parent)
        return found

    def _fetch_above(self, level: set[str]) -> None:
        """Goes up all the threads together, so that each round is one batch."""
        reached = set(level)
        for _ in range(MAX_THREAD_DEPTH):
            if not level:
                return
            if parents := set(filter(None, map(self._missing_parent, level))):
                self.learn(self._posts.look_up(PostsShard.reply_links, parents))
                self._looked_up.update(parents)
            level = set(filter(None, map(self._continues_to, level))) - reached
            reached |= level

    def _missing_parent(self, post_id: str) -> str | None:
        parent = self._links[post_id].needed_parent
        return None if parent in self._looked_up else parent

    def _own_target(self, post_id: str) -> str | None:
        link = self._links[post_id]
        parent = self._links.get(link.reply_to or "")
        return link.reply_to_author_id or (parent.author_id if parent else None)

    def _continues_to(self, post_id: str) -> str | None:
        """The parent of a reply to oneself, if that is a reply too."""
        link = self._links[post_id]
        parent = self._links.get(link.reply_to or "")
        if parent and parent.reply_to is not None and self._own_target(post_id) == link.author_id:
            return link.reply_to
        return None

    def _walk(self, start: str, endings: dict[str, _Ending]) -> _Ending:
        """Notes the ending of every reply on the way."""
        walk: dict[str, None] = {}
        post_id: str | None = start
        while post_id is not None and post_id not in endings and post_id not in walk:
            walk[post_id] = None
            post_id = self._continues_to(post_id)
        path = list(walk)
        if post_id in walk:
            # In a cycle, each reply gives the author of the one that leads back to it.
            cycle = path[path.index(post_id) :]
            for index, member in enumerate(cycle):
                endings[member] = _Ending(self._links[cycle[index - 1]].author_id, len(cycle))
            del path[-len(cycle) :]
        target, depth = (self._own_target(path[-1]), 0) if post_id is None else endings[post_id]
        for steps, member in enumerate(reversed(path), 1):
            endings[member] = _Ending(target, depth + steps)
        return endings[start]
