"""Decides, from facts that were loaded beforehand, whether a place shows its post.

A candidate says no more than "this post may appear at this time", which is why inboxes need no
repair after an unfollow, delete or block.
"""

from collections.abc import Iterable, Set
from dataclasses import dataclass

from flows.places import Place
from flows.posts.rendering import PostRow
from flows.sampling import Sample
from serving.paging.items import VisiblePost
from serving.visibility.accounts import Accounts, is_public, is_shown, wholly_shown


@dataclass(slots=True)
class Facts:
    """The current state behind one batch of a timeline's candidates."""

    # By id, less the unknown, deleted and withheld.
    posts: dict[str, PostRow]
    # By post id, each repost's time and actor, earliest first.
    reposts: dict[str, list[tuple[int, str]]]
    # By post id, for the replies whose target matters. None where it is unknown.
    targets: dict[str, str | None]
    accounts: Accounts
    sources: Set[str]
    looked_at: str | None


def replies_to_a_source(facts: Facts, reply: PostRow) -> bool:
    return facts.targets.get(reply.post_id, reply.author_id) in facts.sources


def earliest_repost(facts: Facts, row: PostRow) -> VisiblePost | None:
    """The first by a source. Only public posts travel by repost."""
    if is_public(facts.accounts, row):
        for reposted_at, actor_id in facts.reposts.get(row.post_id, ()):
            if actor_id in facts.sources:
                return VisiblePost(row, actor_id, reposted_at)
    return None


def earliest_route(facts: Facts, row: PostRow) -> VisiblePost | None:
    """How the post first reaches the timeline: from its author, by a repost, or not at all."""
    repost = earliest_repost(facts, row) if row.post_id in facts.reposts else None
    is_from_author = row.author_id in facts.sources and (
        row.reply_to is None or replies_to_a_source(facts, row)
    )
    if is_from_author and (repost is None or row.at <= repost.at):
        return VisiblePost(row)
    return repost


def shown_by_place(facts: Facts, places: Iterable[Place]) -> tuple[list[VisiblePost | None], int]:
    """What each place shows, and how many show nothing because their post has another place."""
    posts, accounts, looked_at = facts.posts, facts.accounts, facts.looked_at
    shown: list[VisiblePost | None] = []
    duplicates, reposts = 0, facts.reposts
    # The rules come to no more than this for most places: a source's plain post, at its own time.
    plain = facts.sources & wholly_shown(accounts)
    for place in places:
        row = posts.get(place.post_id)
        if (
            row is not None
            and row.author_id in plain
            and row.reply_to is None
            and row.at == -place.rank
            and row.post_id not in reposts
        ):
            shown.append(VisiblePost(row))
            continue
        route = earliest_route(facts, row) if row and is_shown(accounts, row, looked_at) else None
        if route is not None and route.at != -place.rank:
            route, duplicates = None, duplicates + 1
        shown.append(route)
    return shown, duplicates


def is_sampled(sample: Sample | None, route: VisiblePost) -> bool:
    """Whether a home has it, if that is lossy."""
    if sample is None or (route.reposted_by or route.row.author_id) == sample.reader_id:
        return True
    return sample.keeps(route.row.post_id)
