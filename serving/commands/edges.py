"""Follows, blocks, mutes, likes, reposts and list members, and requests to follow."""

from itertools import islice
from typing import Any

from msgspec import Struct, msgpack

from connectors.canonical.store import CanonicalStore
from flows.edges import NEVER, is_present, stamp_time
from schemas import times
from schemas.events import Engagement, ListChange, Relationship
from serving.commands.draft import Draft, Result
from serving.commands.engine import Command
from serving.commands.world import EdgeKind
from serving.errors import Forbidden, NotFound, Unprocessable

_REQUEST_LIFE = 30 * 24 * 3_600 * times.SECOND


class FollowRequest(Struct):
    follower_id: str
    at: str


class FollowRequests(Struct):
    items: list[FollowRequest]


def _stands(draft: Draft, kind: EdgeKind, target: str, is_wanted: bool) -> Result | None:
    """The result, if the edge is already as wanted."""
    stamp = draft.world.stamp(kind, draft.actor_id, target)
    # A like that came as a raw event is not known here, so its removal is always sent.
    is_known = kind != "like" or (stamp != NEVER and not draft.world.has_moved)
    if is_present(stamp) != is_wanted or not is_known or draft.world.is_unsure:
        return None
    draft.is_settled = kind == "like"
    if is_wanted:
        draft.keep_hidden(draft.world.facts.event((kind, draft.actor_id, target)))
    return Result(at=None if stamp == NEVER else stamp_time(stamp))


def _turn(draft: Draft, kind: EdgeKind, target: str, is_wanted: bool) -> Result:
    actor_id, stamp = draft.actor_id, draft.world.stamp(kind, draft.actor_id, target)
    name: Any = f"{kind}.{'created' if is_wanted else 'removed'}"
    at = draft.time_after(stamp_time(stamp))
    event = (
        Engagement(type=name, at=at, actor_id=actor_id, post_id=target)
        if kind in ("like", "repost")
        else Relationship(type=name, at=at, actor_id=actor_id, target_id=target)
    )
    draft.emit(event, {(kind, actor_id, target): event})
    return Result(at=at)


def _check_engagement(draft: Draft, kind: EdgeKind, post_id: str) -> None:
    if (post := draft.world.visible_post(draft.actor_id, post_id)) is None:
        raise NotFound("there is no such post, or this account may not see it")
    if kind == "repost" and not draft.world.is_public(post):
        raise Unprocessable("only a public post can be reposted")


def _needs_approval(draft: Draft, target: str) -> bool:
    """A service vouches for its follows. An end user's are checked."""
    if draft.caller.subject is None:
        return False
    account, is_blocked = (
        draft.world.account(target),
        draft.world.is_blocked(draft.actor_id, target),
    )
    draft.world.require_projections()
    if is_blocked or account.status != "active":
        raise Forbidden("that account cannot be followed")
    return account.protected


def set_edge(kind: EdgeKind, actor_id: str, target: str, is_wanted: bool) -> Command:
    is_on_post, request = kind in ("like", "repost"), ("request", target, actor_id)

    def decide(draft: Draft) -> Result:
        if actor_id == target and not is_on_post:
            draft.is_settled = True
            return Result()
        if (result := _stands(draft, kind, target, is_wanted)) is None:
            # Whatever its status, an account may take things back and keep others away.
            if is_wanted and kind not in ("block", "mute"):
                draft.require_active()
            if is_wanted and is_on_post:
                _check_engagement(draft, kind, target)
            if is_wanted and kind == "follow" and _needs_approval(draft, target):
                if draft.world.facts.value(request, int) is None:
                    draft.put(request, now := times.now(), now + _REQUEST_LIFE)
                return Result(202)
            result = _turn(draft, kind, target, is_wanted)
        if kind == "follow" and draft.world.facts[request]:
            draft.put(request, None)
        return result

    is_received = is_wanted and kind not in ("block", "mute")
    quota = f"{'post' if is_on_post else 'account'}:{target}" if is_received else None
    return Command(actor_id, decide, target=quota, reads=((kind, actor_id, target), request))


def answer_follower(account_id: str, follower_id: str, is_approved: bool) -> Command:
    """Approves or declines a request. Declining also removes a present follower."""
    request = ("request", account_id, follower_id)

    def decide(draft: Draft) -> Result:
        was_asked = draft.world.facts.value(request, int) is not None
        if was_asked:
            draft.put(request, None)
        if (result := _stands(draft, "follow", account_id, is_approved)) is not None:
            return result
        if is_approved and not was_asked:
            raise NotFound("that account has not asked to follow")
        if is_approved:
            draft.world.require_active(account_id, draft.caller)
        return _turn(draft, "follow", account_id, is_approved)

    reads = (request, ("follow", follower_id, account_id))
    return Command(follower_id, decide, reads=reads, asked_by=account_id)


def follow_requests(
    store: CanonicalStore, account_id: str, after: str | None, limit: int
) -> FollowRequests:
    prefix, now = ("request", account_id), times.now()
    found = store.scan(prefix, (*prefix, after) if after else ())
    standing = (
        FollowRequest(subject[2], times.format_time(msgpack.decode(fact.value)))
        for subject, fact in found
        if (fact.expires_at or 0) > now
    )
    return FollowRequests(list(islice(standing, limit)))


def set_member(actor_id: str, list_id: str, target: str, is_wanted: bool) -> Command:
    """A list belongs to the first account that adds to it."""
    owner, member = ("list", list_id), ("member", list_id, target)

    def decide(draft: Draft) -> Result:
        facts, draft.is_settled = draft.world.facts, True
        # One that came as raw events has no owner here, and is not for an end user to take.
        is_users_first = facts[owner] is None and draft.caller.subject is not None
        if facts.value(owner, str) not in (None, actor_id) or (
            is_users_first and draft.world.has_members(list_id)
        ):
            raise Forbidden("that list belongs to another account")
        name: Any = "list.member_added" if is_wanted else "list.member_removed"
        if (
            (last := facts.event(member)) is not None
            and last.type == name
            and not draft.world.has_moved
        ):
            return Result(at=last.at)
        if is_wanted:
            draft.require_active()
            if facts[owner] is None:
                draft.put(owner, actor_id)
        elif is_users_first:
            return Result()
        at = draft.time_after(*([last.at] if last else []))
        event = ListChange(type=name, at=at, actor_id=actor_id, list_id=list_id, target_id=target)
        draft.emit(event, {member: event})
        return Result(at=at)

    return Command(actor_id, decide, reads=(owner, member))
