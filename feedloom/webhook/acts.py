"""Finds in the log the acts that may notify someone, and whom."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from connectors.canonical.store import Subject
from connectors.canonical.subjects import EDIT_KINDS
from connectors.log import RecordBatch
from feedloom.webhook.backlog import Fresh
from feedloom.webhook.checkpoint import Act
from flows.backend import Backend
from flows.notifications.groups import Group, anchors_of, follows_of
from flows.notifications.origins import PROMPT
from flows.state.future_times import ALLOWED_SKEW
from schemas.codec import Codec
from schemas.events import Engagement, Event, PostEdited, PostPublished, Relationship, actor_of
from serving.canonical_reader import CanonicalReader
from serving.context import ReadContext

_TYPES = {"post.published", "post.edited", "like.created", "repost.created", "follow.created"}


def acts_in(
    batch: RecordBatch, codec: Codec, since: int, most_late: int
) -> Iterator[tuple[int, Act]]:
    """With their offsets. Events from before `since`, or over `most_late`, have none."""
    if batch.origin.log:  # The region that took it sends it.
        return
    events, _ = codec.decode_many(batch.values, _TYPES)
    for offset, appended_at, event in zip(batch.offsets, batch.appended_at, events, strict=True):
        if event is not None and event.at >= max(since - PROMPT, appended_at - most_late):
            at = appended_at if event.at > appended_at + ALLOWED_SKEW else event.at
            for group in _groups_of(event, at):
                yield offset, Act(group, actor_of(event), at, appended_at)


def _groups_of(event: Event, at: int) -> list[Group]:
    if isinstance(event, Engagement):
        return [Group("like" if event.type == "like.created" else "repost", event.post_id, True)]
    if isinstance(event, Relationship):
        return [follows_of(event.target_id, at)]
    assert isinstance(event, PostPublished | PostEdited)
    return anchors_of(event)


def without_history(found: list[Fresh], history: int, backend: Backend) -> list[Fresh]:
    """An act that came later than that is imported, unless it is a command that had to wait."""
    late = {act for act, _, _ in found if act.at < act.appended_at - history}
    if late and backend.canonical is not None:
        canonical = CanonicalReader(backend)
        canonical.fetch(*{subject for act in late for subject in _facts_of(act)})
        for act in list(late):
            if any(event and event.at == act.at for event in map(canonical.event, _facts_of(act))):
                late.remove(act)
    return [fresh for fresh in found if fresh.act not in late] if late else found


def _facts_of(act: Act) -> list[Subject]:
    """Where the canonical store has its event, if a command made it."""
    group = act.group
    if group.kind in ("like", "repost", "follow"):
        return [(group.kind, act.actor_id, group.anchor)]
    return [(kind, group.post_id or "") for kind in ("post", EDIT_KINDS["mentions"])]


def _posts_of(group: Group) -> set[str]:
    return set(filter(None, [group.post_id, group.anchor if group.is_on_post else None]))


def addressed(context: ReadContext, acts: Sequence[Act]) -> list[list[Act]]:
    """What each becomes once it has recipients. It has none yet if a post of its is unknown."""
    needed = [_posts_of(act.group) for act in acts]
    authors = context.viewer.authors_of(set().union(*needed))
    acceptances = _acceptances(context, [act for act in acts if act.group.kind == "follow"])
    found = []
    for act, post_ids in zip(acts, needed, strict=True):
        if authors.keys() >= post_ids:
            recipient = authors[act.group.anchor] if act.group.is_on_post else act.group.anchor
            own = [replace(act, recipient=recipient)] if recipient != act.actor_id else []
            found.append(own + acceptances.get(act, []))
        else:
            found.append([act])
    return found


def _acceptances(context: ReadContext, follows: list[Act]) -> dict[Act, list[Act]]:
    """A follow that was asked for is news to the follower too."""
    if context.backend.canonical is None:
        return {}
    canonical, found = CanonicalReader(context.backend), {}
    subjects = [("asked", follow.actor_id, follow.group.anchor) for follow in follows]
    canonical.fetch(*subjects)
    for follow, subject in zip(follows, subjects, strict=True):
        if (asked_at := canonical.value(subject, int)) is not None:
            _, follower_id, target = subject
            group = Group("follow_accepted", follower_id, False, target)
            found[follow] = [Act(group, target, asked_at, follow.appended_at, follower_id)]
    return found
