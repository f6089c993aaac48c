"""The stream of an account's notifications."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from msgspec import json

from flows.notifications.groups import STORED_KINDS, Group
from flows.notifications.shard import NotificationsShard, Proposal
from flows.state.keys import shard_of
from serving.context import ReadContext
from serving.errors import BadRequest
from serving.live.changes import Key, account_key, followers_key
from serving.live.subjects.subject import MAX_SCANNED, Interests, Judged, Scanned, Subject, Verdict
from serving.live.subjects.timelines import keys_of_viewer
from serving.paging.pages import DEFAULT_LIMIT
from serving.paging.seen import Checkpoint
from serving.reads.notifications import NOTIFICATIONS, STREAM_SCOPE, newest_groups, seen_by
from serving.reads.notifications.checking import (
    CHECKED_MEMBERS,
    check_groups,
    count_exactly,
    from_store,
    hash_of_group,
    id_of_group,
    last_read_of,
    present_groups,
)


class Notifications(Subject):
    read = replace(NOTIFICATIONS, route="notifications_stream")
    judge_needs = NOTIFICATIONS.needs
    scope = STREAM_SCOPE

    def seen_by_page(self, context: ReadContext, newer_cursor: str) -> Checkpoint:
        """Its page's `newer_cursor` is already an id."""
        raise BadRequest(
            "a stream starts from an id or a newer_cursor of its own, and this is none"
        )

    def key_of(self, item: Group) -> int:
        return hash_of_group(item)

    def removal_of(self, item: Group) -> object:
        return {"id": id_of_group(item), "post_id": item.post_id}

    def seen_by_first_page(self, context: ReadContext) -> Checkpoint:
        return seen_by(context, newest_groups(context), DEFAULT_LIMIT).checkpoint()

    def scan(self, context: ReadContext, floor: int | None) -> Scanned:
        reader_id = context.reader_id()
        scanned = Scanned(Interests(keys_of_viewer(reader_id), recipient=reader_id))
        if floor is None:
            scanned.seen = seen_by(context, newest_groups(context))
            floor = scanned.seen.floor
        proposals, scanned.cut_at = _proposals_since(context, floor - 1)
        checked = sorted(check_groups(context, reader_id, proposals), key=lambda g: g.at)
        scanned.shown = {group.proposal.group: group.mark for group in checked}
        scanned.watched = [proposal.group for proposal in proposals]
        return scanned

    def judge(self, context: ReadContext, items: Collection[Group], batch: None) -> Judged:
        proposals, viewer = _proposals_of(context, items), context.viewer
        viewer.prefetched |= viewer.posts(filter(None, (each.group.post_id for each in proposals)))
        checked = list(check_groups(context, context.reader_id(), proposals))
        count_exactly(context, checked)
        verdicts = {group: Verdict(_keys_of(group)) for group in items}
        for proposal in proposals:
            members = proposal.members[:CHECKED_MEMBERS]
            actors = (account_key(member.actor_id) for member in members)
            row = viewer.prefetched.get(proposal.group.post_id or "")
            # Their authors decide whether it is a reply, a quote or a mention.
            referred = filter(None, (row.reply_to, row.quote_of) if row else ())
            verdicts[proposal.group].keys = [*_keys_of(proposal.group), *actors, *referred]
        shown = {group.proposal.group: group for group in checked}
        for group, found in shown.items():
            state = hash((mark := found.mark, found.count))
            verdicts[group] = Verdict(verdicts[group].keys, mark, state)

        def render(wanted: list[Group]) -> Sequence[bytes]:
            groups, last_read = [shown[group] for group in wanted], last_read_of(context)
            return list(map(json.encode, present_groups(context, groups, last_read)))

        return Judged(verdicts, render)


def _proposals_since(context: ReadContext, floor: int) -> tuple[list[Proposal], int | None]:
    """The groups that have a later member, and where those were cut if there are too many."""
    shards, reader_id = context.shards("notifications"), context.reader_id()
    arguments = reader_id, floor, MAX_SCANNED, CHECKED_MEMBERS
    parts = shards.complete(shards.ask_all(NotificationsShard.proposals_since, *arguments))
    found = [proposal for part in parts for proposal in part]
    found += [each for each in from_store(context, reader_id) if each.members[0].at > floor]
    found.sort(key=lambda proposal: proposal.place)
    del found[MAX_SCANNED:]
    return found, found[-1].members[0].at if len(found) == MAX_SCANNED else None


def _proposals_of(context: ReadContext, groups: Collection[Group]) -> list[Proposal]:
    shards, held = context.shards("notifications"), defaultdict[int, list[Group]](list)
    for group in groups:
        if group.kind not in STORED_KINDS:
            held[shard_of(group.anchor, shards.shard_count)].append(group)
    calls = {shard: (part, CHECKED_MEMBERS) for shard, part in held.items()}
    parts = shards.complete(shards.scatter(NotificationsShard.proposals_of, calls))
    found = [proposal for part in parts for proposal in part]
    if any(group.kind in STORED_KINDS for group in groups):
        found += [each for each in from_store(context, context.reader_id()) if each.group in groups]
    return found


def _keys_of(group: Group) -> list[Key]:
    """Its own likes and reposts are proposed as the group, and need no key."""
    if (post_id := group.post_id) is None:
        return [followers_key(group.anchor)]
    return [post_id, group.anchor] if group.is_on_post else [post_id]
