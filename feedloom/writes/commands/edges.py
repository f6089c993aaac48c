"""Follows, blocks, mutes, likes, reposts and bookmarks."""

from functools import partial
from typing import Any

from pydantic import Field, StrictBool

from connectors.canonical.store import Subject
from connectors.canonical.subjects import CORE_ACCOUNT_KINDS, CORE_POST_KINDS
from feedloom.writes.command import Command
from feedloom.writes.commands.bodies import Body
from feedloom.writes.commands.follow_requests import (
    ask_to_follow,
    forget_asked,
    forget_request,
    needs_approval,
)
from feedloom.writes.state.edges import EdgeKind
from feedloom.writes.state.hints import hint_new_edge
from feedloom.writes.unit_of_work import Result, UnitOfWork
from flows.state.edges import NEVER, edge_stamp, is_present, stamp_time
from schemas.events import Bookmark, EdgeEvent, Engagement, FilterChange, Relationship
from serving.errors import NotFound, Unprocessable


class FollowOptions(Body):
    reposts: StrictBool | None = Field(
        None,
        description="False leaves the account's reposts out of home. Null changes nothing.",
        exclude_if=lambda value: value is None,
    )


def already_set(work: UnitOfWork, kind: EdgeKind, target: str, is_wanted: bool) -> Result | None:
    stamp = work.state.edges.stamp(kind, work.actor_id, target)
    return if_unchanged(work, (kind, work.actor_id, target), stamp, is_wanted)


def if_unchanged(work: UnitOfWork, edge: Subject, stamp: int, is_wanted: bool) -> Result | None:
    """The result, if the edge is already as wanted."""
    if is_present(stamp) != is_wanted or work.state.sources.may_be_stale:
        return None
    work.is_final = True
    own = work.state.facts.event(edge)
    if isinstance(own, EdgeEvent) and edge_stamp(own) == stamp:
        work.add_suppression(own)
    return Result(at=None if stamp == NEVER else stamp_time(stamp))


def write_edge(
    work: UnitOfWork, kind: EdgeKind, target: str, is_wanted: bool, reposts: bool | None = None
) -> Result:
    """`reposts` is for a follow. One that stands keeps its own, unless that is given."""
    actor_id, stamp = work.actor_id, work.state.edges.stamp(kind, work.actor_id, target)
    name: Any = f"{kind}.{'created' if is_wanted else 'removed'}"
    at = work.time_after(stamp_time(stamp))
    if kind == "follow" and is_wanted and reposts is None and is_present(stamp):
        reposts = False if work.state.edges.hides_reposts(actor_id, target) else None
    event: EdgeEvent
    match kind:
        case "like" | "repost":
            event = Engagement(type=name, at=at, actor_id=actor_id, post_id=target)
        case "bookmark":
            event = Bookmark(type=name, at=at, actor_id=actor_id, post_id=target)
        case "filter":
            event = FilterChange(type=name, at=at, actor_id=actor_id, phrase=target)
        case _:
            event = Relationship(
                type=name, at=at, actor_id=actor_id, target_id=target, reposts=reposts
            )
    work.emit(event, {(kind, actor_id, target): event})
    return Result(at=at)


def _set_reposts(work: UnitOfWork, target: str, reposts: bool | None, standing: Result) -> Result:
    """Of a follow that is known to stand."""
    state, actor_id = work.state, work.actor_id
    if reposts is None:
        return standing
    is_changed = reposts == state.edges.hides_reposts(actor_id, target)
    state.sources.require_projections()
    if not is_changed:
        return standing
    # Dated just after it, so that it is no new follow and cannot undo a later removal.
    at = stamp_time(state.edges.stamp("follow", actor_id, target)) + 1
    event = Relationship(
        type="follow.created", at=at, actor_id=actor_id, target_id=target, reposts=reposts
    )
    work.emit(event, {("follow", actor_id, target): event})
    return Result(at=at)


def _check_engagement(work: UnitOfWork, kind: EdgeKind, post_id: str) -> None:
    if (post := work.state.posts.visible(work.actor_id, post_id)) is None:
        raise NotFound("there is no such post, or this account may not see it")
    if kind == "repost" and not work.state.posts.is_public(post):
        raise Unprocessable("only a public post can be reposted")


def set_edge(
    kind: EdgeKind, actor_id: str, target: str, is_wanted: bool, reposts: bool | None = None
) -> Command:
    is_on_post, request = kind in ("like", "repost", "bookmark"), ("request", target, actor_id)
    # Whatever its status, an account may take things back and keep others away.
    is_checked = is_wanted and kind not in ("block", "mute")

    def decide(work: UnitOfWork) -> Result:
        if actor_id == target and not is_on_post:
            work.is_final = True
            return Result()
        result = already_set(work, kind, target, is_wanted)
        is_new = result is None
        if result is None:
            if is_checked:
                work.require_active()
            if is_wanted and is_on_post:
                _check_engagement(work, kind, target)
            if is_wanted and kind == "follow" and needs_approval(work, target):
                result = ask_to_follow(work, target, reposts)
                is_waiting = result.status == 202
                return result if is_waiting else _set_reposts(work, target, reposts, result)
            result = write_edge(work, kind, target, is_wanted, reposts)
        else:
            result = _set_reposts(work, target, reposts, result)
        if kind == "follow" and work.state.facts[request]:
            forget_request(work, target)
        if kind == "follow" and (is_new or not is_wanted):  # Nobody has accepted this one.
            forget_asked(work, target)
        return result

    # Nobody may learn of a bookmark, even from a post's quota.
    is_received = is_checked and kind != "bookmark"
    quota = f"{'post' if is_on_post else 'account'}:{target}" if is_received else None
    of_target = (CORE_POST_KINDS if is_on_post else CORE_ACCOUNT_KINDS) if is_checked else ()
    reads = (kind, actor_id, target), *((name, target) for name in of_target)
    if kind == "follow":
        reads += request, ("asked", actor_id, target)
    hint = partial(hint_new_edge, kind, actor_id, target) if is_checked else None
    return Command(actor_id, decide, target=quota, reads=reads, hint=hint)
