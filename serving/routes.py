"""Admits a candidate only where it is its post's earliest route into a timeline.

A candidate says no more than "this post may stand at this time". Everything else is settled here,
from the current state, which is why inboxes need no repair after an unfollow, delete or block.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from flows.keys import shard_of
from flows.places import Place
from flows.post_rules import Post
from flows.posts.shard import Hydrated, PostsShard, ReplyLink
from serving.context import ReadContext
from serving.coverage import Coverage
from serving.items import Shown
from serving.reply_targets import ReplyTargets


@dataclass(frozen=True)
class Routes:
    context: ReadContext
    coverage: Coverage
    is_source: Callable[[str], bool]
    # Of every account that may be a source, rising; empty to leave reposts out.
    source_hashes: bytes
    # Set for timelines where others' replies count only if they are addressed to a source.
    reply_targets: ReplyTargets | None = None
    # The account that the viewer is looking at directly; a mute of it does not apply.
    looked_at: str | None = None

    def admit(self, places: Sequence[Place]) -> list[Shown | None]:
        viewer, found = self.context.viewer, self._hydrate(places)
        standing = viewer.standing((place.post_id for place in places), found.posts)
        posts = {post_id: it.post for post_id, it in standing.items()}
        reposts, targets = found.reposts, self._targets(posts.values(), found.links)
        viewer.at_hand |= found.quoted
        viewer.meet(
            [post.author_id for post in posts.values()]
            + [it.post.author_id for it in found.quoted.values()]
            + [actor_id for each in reposts.values() for _, actor_id in each]
            + [target for target in targets.values() if target is not None]
        )
        shown = [
            self._route_at(-place.rank, post, targets, reposts.get(post.post_id, ()))
            if (post := posts.get(place.post_id))
            else None
            for place in places
        ]
        self.coverage.filtered += shown.count(None)
        return shown

    def _hydrate(self, places: Sequence[Place]) -> Hydrated:
        shards = self.context.shards("posts")
        held: defaultdict[int, list[Place]] = defaultdict(list)
        if shards.shard_count == 1 and places:
            held[0] = list(places)
        else:
            for place in places:
                held[shard_of(place.post_id, shards.shard_count)].append(place)
        with_links = self.reply_targets is not None
        calls = {shard: (its, self.source_hashes, with_links) for shard, its in held.items()}
        parts = shards.complete(shards.scatter(PostsShard.hydrate, calls))
        whole = parts.pop() if parts else Hydrated({}, {}, {}, {})
        for part in parts:
            whole.posts |= part.posts
            whole.quoted |= part.quoted
            whole.reposts |= part.reposts
            whole.links |= part.links
        return whole

    def _targets(self, posts: Iterable[Post], links: dict[str, ReplyLink]) -> dict[str, str | None]:
        if self.reply_targets is None:
            return {}
        reader_id = self.context.viewer.account_id
        self.reply_targets.learn(links)
        return self.reply_targets.of(
            post for post in posts if post.reply_to is not None and post.author_id != reader_id
        )

    def _route_at(
        self,
        at: int,
        post: Post,
        targets: dict[str, str | None],
        reposts: Sequence[tuple[int, str]],
    ) -> Shown | None:
        viewer = self.context.viewer
        if not reposts and post.reply_to is None:  # The usual case, the short way.
            author = viewer.met[post.author_id]
            if author.is_followed and not author.is_barred and not author.is_muted:
                return Shown(post) if post.at == at and self.is_source(post.author_id) else None
        if not (
            viewer.can_see(post) if post.author_id == self.looked_at else viewer.is_shown(post)
        ):
            return None
        target = targets.get(post.post_id, post.author_id)
        is_written = (
            self.is_source(post.author_id) and target is not None and self.is_source(target)
        )
        if reposts and viewer.is_public(post):
            for reposted_at, actor_id in reposts:
                if is_written and post.at <= reposted_at:
                    break
                if self.is_source(actor_id):
                    return Shown(post, actor_id, at) if reposted_at == at else self._duplicate()
        if not is_written:
            return None
        return Shown(post) if post.at == at else self._duplicate()

    def _duplicate(self) -> Shown | None:
        self.context.counters.add("duplicates")
        return None
