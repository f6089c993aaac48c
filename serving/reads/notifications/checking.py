"""Checks the groups that the index proposes against the present state, and words them."""

from collections.abc import Iterator

from msgspec import Struct, msgpack
from xxhash import xxh3_64_hexdigest, xxh32_intdigest

from flows.notifications.groups import MAX_MENTIONS, STORED_KINDS, Group, Kind, anchors_of
from flows.notifications.origins import Member
from flows.notifications.shard import NotificationsShard, Proposal
from flows.posts.rendering import PostRow
from flows.state.keys import signed_part
from flows.state.post_rules import Post
from schemas.times import format_time
from serving.canonical_reader import CanonicalReader, LastRead
from serving.context import ReadContext
from serving.paging.counts import ask_counts
from serving.paging.items import Author, ItemJson, VisiblePost, author_of, present
from serving.paging.seen import Mark
from serving.reads.follow_requests import newest_accepted, newest_waiting

# The second is for a group in which too few of the first may be named.
CHECKED_MEMBERS, _MOST_CHECKED_MEMBERS = 30, 500
_NAMED_ACTORS = 3


class Notification(Struct):
    # The same for as long as the group lasts.
    id: str
    kind: Kind
    # Of its newest actor.
    at: str
    # The newest three, and how many there are in all.
    actors: list[Author]
    actor_count: int
    # What was liked or reposted, or the post that mentions, replies or quotes.
    post: ItemJson | None
    unread: bool


def id_of_group(group: Group) -> str:
    return xxh3_64_hexdigest(group.key)


def hash_of_group(group: Group) -> int:
    return xxh32_intdigest(group.key)


class CheckedGroup(Struct):
    proposal: Proposal
    members: list[Member]
    count: int
    row: PostRow | None

    @property
    def place(self) -> bytes:
        """The index orders by the newest member, who may be hidden. This is never before that."""
        return max(self.proposal.place, place_of(self.proposal.group, self.members[0].at))

    @property
    def at(self) -> int:
        return self.members[0].at

    @property
    def mark(self) -> Mark:
        """For a stream's ids. Its revision changes with those whom the group names."""
        named = [member.actor_id for member in self.members[:_NAMED_ACTORS]]
        revision = xxh32_intdigest(msgpack.encode((self.at, named)))
        return Mark(hash_of_group(self.proposal.group), self.at, revision)

    def is_unread(self, mark: LastRead) -> bool:
        """By its named members alone: how many more were checked depends on hidden ones."""
        return any(
            member.first_at > mark.until or member.arrived_at > mark.set_at
            for member in self.members[:_NAMED_ACTORS]
        )


def place_of(group: Group, at: int) -> bytes:
    return signed_part(-at) + group.key


def _visible_members(context: ReadContext, proposal: Proposal) -> list[Member]:
    viewer = context.viewer
    return [
        member
        for member in proposal.members
        if member.actor_id != viewer.account_id and not viewer.is_hidden(member.actor_id)
    ]


def _load_more_members(context: ReadContext, proposal: Proposal, most: int) -> list[Member]:
    """Loads the group's newest `most` members, and returns the visible ones."""
    group, shards = proposal.group, context.shards("notifications")
    proposal.members = shards.ask(group.anchor, NotificationsShard.members, group, most)
    context.viewer.load_accounts(member.actor_id for member in proposal.members)
    return _visible_members(context, proposal)


def _reason(post: Post, reader_id: str, authors: dict[str, str]) -> Kind | None:
    """A post gives its recipient one notification, of the first kind that holds."""
    replied_to = post.reply_to_author_id or authors.get(post.reply_to or "")
    if post.reply_to is not None and replied_to == reader_id:
        return "reply"
    if authors.get(post.quote_of or "") == reader_id:
        return "quote"
    return "mention" if reader_id in post.mentions[:MAX_MENTIONS] else None


def _first_version(context: ReadContext, proposal: Proposal, post: Post) -> list[Member]:
    """The publish or edit that first named the reader, so that later edits alert nobody again."""
    if len(proposal.members) < min(proposal.count, _MOST_CHECKED_MEMBERS):
        _load_more_members(context, proposal, _MOST_CHECKED_MEMBERS)
    versions = [
        member
        for member in proposal.members
        if member.actor_id == post.author_id and member.at >= post.at
    ]
    return versions[-1:]


def from_store(context: ReadContext, reader_id: str, only: str | None = None) -> list[Proposal]:
    """Requests to follow are not events, so no shard knows of them."""
    if context.backend.canonical is None:
        return []
    groups = {Group("follow_request", reader_id, False): newest_waiting(context, only)}
    for other, at in newest_accepted(context, only).items():
        groups[Group("follow_accepted", reader_id, False, other)] = {other: at}
    proposals = []
    for group, acts in groups.items():
        members = [Member(at, actor_id, at) for actor_id, at in acts.items()]
        members.sort(key=lambda member: (-member.at, member.actor_id))
        if members:
            proposals.append(Proposal(place_of(group, members[0].at), group, len(members), members))
    return proposals


def check_groups(
    context: ReadContext, reader_id: str, found: list[Proposal]
) -> Iterator[CheckedGroup]:
    viewer = context.viewer
    post_ids = filter(None, (proposal.group.post_id for proposal in found))
    rows = viewer.only_shown(viewer.posts(post_ids))
    referred = {
        post_id for row in rows.values() for post_id in (row.reply_to, row.quote_of) if post_id
    }
    authors = viewer.authors_of(referred)
    viewer.load_accounts(member.actor_id for proposal in found for member in proposal.members)

    for proposal in found:
        group, row = proposal.group, rows.get(proposal.group.post_id or "")
        post = row.post if row else None
        if post is None and group.post_id is not None:
            continue
        members = _visible_members(context, proposal)
        if len(members) < _NAMED_ACTORS and proposal.count > len(proposal.members):
            members = _load_more_members(context, proposal, _MOST_CHECKED_MEMBERS)
        count = proposal.count - len(proposal.members) + len(members)
        is_valid = group.post_id is None
        if group.kind in ("like", "repost"):
            is_valid = post is not None and post.author_id == reader_id
        elif post is not None and post.author_id != reader_id:
            # A publish that lost to a rival may have proposed the same post by another anchor.
            is_valid = _reason(post, reader_id, authors) == group.kind and group in anchors_of(post)
            members, count = _first_version(context, proposal, post), 1
        if is_valid and members:
            yield CheckedGroup(proposal, members, count, row)


def count_exactly(context: ReadContext, page: list[CheckedGroup]) -> None:
    """Takes every hidden account out of the counts, smallest group first, within the budget."""
    budget = context.settings.reads.max_candidates
    for group in sorted(page, key=lambda group: group.proposal.count):
        proposal = group.proposal
        if group.count > len(group.members) and (budget := budget - proposal.count) >= 0:
            group.count = len(_load_more_members(context, proposal, proposal.count)) or group.count


def present_groups(
    context: ReadContext, page: list[CheckedGroup], mark: LastRead
) -> list[Notification]:
    items = iter(present(context, [VisiblePost(group.row) for group in page if group.row]))
    return [
        Notification(
            id_of_group(group.proposal.group),
            group.proposal.group.kind,
            format_time(group.at),
            [author_of(context, member.actor_id) for member in group.members[:_NAMED_ACTORS]],
            group.count,
            next(items) if group.row else None,
            group.is_unread(mark),
        )
        for group in page
    ]


def notification_by(
    context: ReadContext, group: Group, actor_id: str
) -> tuple[Member, Notification] | None:
    """One account's act, if the reader's page would show it, in a group that has no other."""
    reader_id = context.reader_id()
    if group.post_id is not None:
        ask_counts(context, [group.post_id])  # Beside the other requests.
    context.viewer.load_accounts([actor_id])  # With the reader, in one request and not two.
    if group.kind in STORED_KINDS:
        found = [each for each in from_store(context, reader_id, actor_id) if each.group == group]
    else:
        proposal = context.shards("notifications").ask(
            group.anchor, NotificationsShard.proposal_by, group, actor_id, CHECKED_MEMBERS
        )
        found = [proposal] if proposal else []
    for checked in check_groups(context, reader_id, found):
        if (member := checked.members[0]).actor_id == actor_id:
            return member, present_groups(context, [checked], LastRead())[0]
    return None


def last_read_of(context: ReadContext) -> LastRead:
    backend, reader_id = context.backend, context.reader_id()
    return CanonicalReader(backend).last_read(reader_id) if backend.canonical else LastRead()
