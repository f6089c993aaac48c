"""Admits a candidate only where it is its post's earliest route into a timeline.

A candidate says no more than "this post may stand at this time". Everything else is settled here,
from the current state, which is why inboxes need no repair after an unfollow, delete or block.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from flows.places import Place
from flows.post_rules import Post
from flows.posts.shard import PostsShard
from serving.context import ReadContext
from serving.coverage import Coverage
from serving.items import Shown
from serving.reply_targets import ReplyTargets


@dataclass(frozen=True)
class Routes:
    context: ReadContext
    coverage: Coverage
    is_source: Callable[[str], bool]
    # Of every account that may be a source; empty to leave reposts out.
    source_hashes: bytes
    # Set for timelines where others' replies count only if they are addressed to a source.
    reply_targets: ReplyTargets | None = None
    # The account that the viewer is looking at directly; a mute of it does not apply.
    looked_at: str | None = None

    def admit(self, places: Sequence[Place]) -> list[Shown | None]:
        viewer = self.context.viewer
        stored = viewer.posts(place.post_id for place in places)
        found = [(place.at, stored.get(place.post_id)) for place in places]
        # A later repost can neither be this route nor come before it.
        reposted = {it.post.post_id for at, it in found if it and it.first_repost_at <= at}
        reposts = self.context.shards("posts").look_up(
            PostsShard.reposts_among, reposted if self.source_hashes else (), self.source_hashes
        )
        posts = [it.post for it in stored.values()]
        targets = self._targets(posts)
        viewer.meet(
            [post.author_id for post in posts]
            + [actor_id for each in reposts.values() for _, actor_id in each]
            + [target for target in targets.values() if target is not None]
        )
        shown = [
            self._route_at(at, it.post, targets, reposts.get(it.post.post_id, ())) if it else None
            for at, it in found
        ]
        self.coverage.filtered += shown.count(None)
        return shown

    def _targets(self, posts: list[Post]) -> dict[str, str | None]:
        if self.reply_targets is None:
            return {}
        reader_id = self.context.viewer.account_id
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
                    return Shown(post, actor_id, at) if reposted_at == at else None
        return Shown(post) if is_written and post.at == at else None
