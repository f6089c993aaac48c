"""A shard of `notifications` and its queries.

U post                     the time and author of its winning publish
Q post                     its groups are being given to its author (see `Recounts`)

`heads` and `members` have keys of their own.
"""

from collections.abc import Collection, Sequence
from itertools import compress, islice, takewhile
from operator import not_
from typing import Any

from msgspec import Struct, msgpack

from connectors.control import Stats
from connectors.shard_store import Writes
from flows.notifications.edges import edge_rank
from flows.notifications.groups import Group, anchor_key, anchors_of, follows_of
from flows.notifications.heads import Head, OpenHeads, decode_head
from flows.notifications.members import MemberChanges, member_key, read_edge, read_members
from flows.notifications.origins import Member, origin_of, read_member
from flows.shard import ProjectionSettings, Shard, query
from flows.state.keys import id_part, read_signed, signed_part
from flows.state.recounts import Recounts
from flows.state.rows import rows_by_id
from schemas.events import Engagement, Event, PostEdited, PostPublished, Relationship

_POSTS = (PostPublished, PostEdited)
_STEP_GROUPS = 1_024
_MAINTENANCE_SECONDS = 0.05


class Proposal(Struct, array_like=True, gc=False):
    # Rising in these is newest first.
    place: bytes
    group: Group
    count: int
    # The newest.
    members: list[Member]


_encode = msgpack.Encoder().encode
_decode_publish = msgpack.Decoder(tuple[int, str]).decode


def _groups_prefix(post_id: str) -> bytes:
    return b"G" + anchor_key(post_id, True)


class NotificationsShard(Shard[ProjectionSettings]):
    locks_late = True

    def load(self) -> None:
        # Any number of replies and quotes may come before their post.
        self._reassignments: Recounts[None] = Recounts(
            self.store, b"Q", type(None), _groups_prefix, _STEP_GROUPS
        )

    @property
    def has_backlog(self) -> bool:
        return self._reassignments.count > 0

    def gauges(self) -> Stats:
        return {"recounts": self._reassignments.count}

    def maintain(self) -> None:
        self.step_backlog(_MAINTENANCE_SECONDS)

    def apply(self, events: list[Event], analyses: list[Any], writes: Writes) -> None:
        heads = OpenHeads(self.store, self.identity.version)
        members = MemberChanges(self.store, heads, writes)
        is_act = [isinstance(event, Engagement) for event in events]
        acts: list[Any] = list(compress(events, is_act))
        members.merge_engagement(acts, compress(self.appended_at, is_act))
        others = list(compress(zip(events, self.appended_at, strict=True), map(not_, is_act)))
        follows = [(event, at) for event, at in others if isinstance(event, Relationship)]
        members.merge_follows([follow for follow, _ in follows], [at for _, at in follows])
        posts = [(event, at) for event, at in others if isinstance(event, _POSTS)]
        self._merge_anchors(posts, members)
        members.save()
        authors, replaced = self._merge_authors(
            [e for e, _ in posts if isinstance(e, PostPublished) and self.holds(e.post_id)], writes
        )
        passed = self._reassign_groups(authors, replaced, writes, resumes=not events)
        heads.open(passed)
        # A stored recipient holds until a recount passes its group.
        unsettled = heads.unsettled_posts() | {group.anchor for group in passed}
        known = rows_by_id(self.store, b"U", unsettled - authors.keys(), _decode_publish)
        heads.save(authors | {post_id: author for post_id, (_, author) in known.items()}, writes)

    def _merge_anchors(
        self, posts: Sequence[tuple[PostPublished | PostEdited, int]], members: MemberChanges
    ) -> None:
        """Each version of a post that names an account is a member. A read picks the first."""
        for post, appended_at in posts:
            for group in anchors_of(post):
                if self.holds(group.anchor):
                    member = member_key(post.at, post.author_id.encode())
                    members.add_post(group, member, origin_of(post.at, appended_at))

    def _merge_authors(
        self, posts: list[PostPublished], writes: Writes
    ) -> tuple[dict[str, str], list[str]]:
        """The authors that have just become known or have changed, and the posts of the latter."""
        winners: dict[str, tuple[int, str]] = {}
        replaced = []
        keys = [b"U" + post.post_id.encode() for post in posts]
        for post, key, stored in zip(posts, keys, self.store.get_many(keys), strict=True):
            known = winners.get(post.post_id) or (_decode_publish(stored) if stored else None)
            if known is None or (-post.at, post.author_id) > (-known[0], known[1]):
                winner = winners[post.post_id] = post.at, post.author_id
                writes.put(key, _encode(winner))
                if stored:
                    replaced.append(post.post_id)
        return {post_id: author_id for post_id, (_, author_id) in winners.items()}, replaced

    def _reassign_groups(
        self, post_ids: Collection[str], replaced: list[str], writes: Writes, *, resumes: bool
    ) -> list[Group]:
        """A mark spares nearly every post the scan: few are anchors before their publish."""
        marked = rows_by_id(self.store, b"W", post_ids, bool)
        changes = dict.fromkeys([*marked, *replaced], (None, None))
        rows = self._reassignments.step(changes, writes, resumes=resumes).rows
        heads = self.store.get_many([_groups_prefix(post_id) + row for post_id, row in rows])
        return [decode_head(stored).group for stored in heads if stored]

    def _head(self, group: Group) -> Head:
        stored = self.store.get(b"G" + group.key)
        return decode_head(stored) if stored else Head(group)

    def _newest(self, head: Head, limit: int) -> list[Member]:
        return [read_member(*member) for member in islice(read_members(self.store, head), limit)]

    @query
    def proposals(self, recipient: str, after: bytes, limit: int, members: int) -> list[Proposal]:
        """The recipient's next groups, each with at most so many members."""
        start = len(prefix := b"N" + id_part(recipient))
        places = [key[start:] for key, _ in islice(self.store.scan(prefix, after + b"\x00"), limit)]
        found = []
        heads = self.store.get_many([b"G" + place[8:] for place in places])
        for place, stored in zip(places, heads, strict=True):
            if stored is None:
                raise LookupError("a notification's group is not stored")
            head = decode_head(stored)
            found.append(Proposal(place, head.group, head.count, self._newest(head, members)))
        return found

    @query
    def proposal_by(self, group: Group, actor_id: str, members: int) -> Proposal | None:
        """The group as if that account alone had acted. A post's has so many of its versions."""
        head = self._head(group)
        if group.kind not in ("like", "repost", "follow"):
            return Proposal(b"", group, head.count, self._newest(head, members))
        if (edge := read_edge(self.store, head, actor := actor_id.encode())) is None:
            return None
        member = read_member(edge_rank(edge) + actor, edge[8:])
        group = follows_of(group.anchor, member.at) if group.kind == "follow" else group
        return Proposal(b"", group, 1, [member])

    @query
    def proposals_since(self, recipient: str, at: int, limit: int, members: int) -> list[Proposal]:
        """The first of those that have a later member."""
        start, end = len(prefix := b"N" + id_part(recipient)), signed_part(-at)
        places = (key[start:] for key, _ in islice(self.store.scan(prefix, b""), limit))
        return self.proposals(recipient, b"", len(list(takewhile(end.__gt__, places))), members)

    @query
    def proposals_of(self, groups: list[Group], members: int) -> list[Proposal]:
        """Those that have any member, with no place."""
        heads = [head for head in map(self._head, groups) if head.count]
        return [
            Proposal(b"", each.group, each.count, self._newest(each, members)) for each in heads
        ]

    @query
    def members(self, group: Group, limit: int) -> list[Member]:
        """The newest."""
        return self._newest(self._head(group), limit)

    @query
    def members_after(
        self, group: Group, after: tuple[int, str], limit: int
    ) -> list[tuple[int, str]]:
        """The next members' times and ids, newest first."""
        start = member_key(after[0], after[1].encode()) + b"\x00"
        members = islice(read_members(self.store, self._head(group), start), limit)
        return [(-read_signed(key[:8]), key[8:].decode()) for key, _ in members]
