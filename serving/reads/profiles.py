"""Accounts by id, with their counts and their ties to the viewer."""

from msgspec import Struct
from msgspec.structs import asdict

from connectors.canonical.sql import CanonicalUnavailable
from connectors.canonical.store import Subject
from flows.counters.shard import CountersShard
from flows.registry import AUTHORITIES
from flows.state.edges import NEVER, is_present
from serving.canonical_reader import CanonicalReader
from serving.context import Freshness, ReadContext
from serving.paging.counts import ask_counters
from serving.paging.items import Author, author_of
from serving.reads.accounts import visible_account
from serving.reads.declaration import Ids, Read
from serving.reads.follow_requests import is_waiting
from serving.visibility.overlay import follow_stamps


class AccountFlags(Struct):
    following: bool
    followed_by: bool
    # The viewer waits for its approval.
    requested: bool
    muting: bool


class ProfileItem(Author):
    bio: str | None
    labels: tuple[str, ...]
    protected: bool
    # Null while `counters` does not answer.
    followers: int | None
    following: int | None
    # Less those for followers only.
    posts: int | None
    # Null with no viewer.
    viewer: AccountFlags | None


class Profile(ProfileItem):
    freshness: Freshness


class Profiles(Struct):
    items: list[ProfileItem]
    freshness: Freshness


def _commanded(
    context: ReadContext, viewer_id: str, others: list[str]
) -> tuple[dict[Subject, int], dict[str, int | None]]:
    """The stamps that commands gave the ties, and when the viewer asked to follow each account."""
    if context.backend.canonical is None or context.is_store_down:
        return {}, {}
    canonical = CanonicalReader(context.backend)
    requests = {other: ("request", other, viewer_id) for other in others}
    edges = [(kind, viewer_id, other) for kind in ("follow", "mute") for other in others]
    edges += [("follow", other, viewer_id) for other in others]
    try:
        canonical.fetch(*edges, *requests.values())
    except CanonicalUnavailable:
        context.is_store_down = True
        return {}, {}
    asked = {other: canonical.value(request, int) for other, request in requests.items()}
    return canonical.stamps(edges), asked


def _flags(context: ReadContext, others: list[str]) -> dict[str, AccountFlags]:
    viewer = context.viewer
    if (viewer_id := viewer.account_id) is None or not others:
        return {}
    commanded, asked = _commanded(context, viewer_id, others)
    theirs = follow_stamps(context.shards("graph"), [(other, viewer_id) for other in others])
    flags = {}
    for other, edges in zip(others, viewer.edges_with(others), strict=True):
        follow = max(edges.follow, commanded.get(("follow", viewer_id, other), NEVER))
        mute = max(edges.mute, commanded.get(("mute", viewer_id, other), NEVER))
        back = viewer.with_pending_unfollow(other, viewer_id, theirs[other, viewer_id])
        back = max(back, commanded.get(("follow", other, viewer_id), NEVER))
        is_requested = is_waiting(asked.get(other), follow)
        flags[other] = AccountFlags(
            is_present(follow), is_present(back), is_requested, is_present(mute)
        )
    return flags


def _profiles(context: ReadContext, account_ids: list[str]) -> list[ProfileItem]:
    """The viewer must have loaded the accounts."""
    parts = ask_counters(context, CountersShard.account_counts, account_ids)
    # Version 1 did not count posts, and serves until a rebuild replaces it.
    has_posts = all(report.version > 1 for report in context.routing.of("counters").reports)
    flags, items = _flags(context, account_ids), []
    for number, account_id in enumerate(account_ids):
        account, own = context.viewer.accounts.loaded[account_id], [p[number] for p in parts or ()]
        followers, following, posts = map(sum, zip(*own, strict=True)) if own else [None] * 3
        item = ProfileItem(
            **asdict(author_of(context, account_id)),
            bio=account.bio or None,
            labels=account.labels or (),
            protected=account.protected,
            followers=followers,
            following=following,
            posts=posts if has_posts else None,
            viewer=flags.get(account_id),
        )
        items.append(item)
    return items


def profile(context: ReadContext, account_id: str) -> Profile:
    """An account and its counts; 404 if it is not active, or either blocks the other."""
    visible_account(context, account_id)
    [item] = _profiles(context, [account_id])
    return Profile(**asdict(item), freshness=context.freshness())


def many_profiles(context: ReadContext, ids: Ids) -> Profiles:
    """Several accounts, in the order of `ids`, less those that the viewer may not see."""
    context.viewer.load_accounts(ids)
    shown = [other for other in ids if not context.viewer.accounts[other].is_barred]
    return Profiles(_profiles(context, shown), context.freshness())


PROFILE = Read(profile, "/users/{id}", route="account", needs=AUTHORITIES)
PROFILES = Read(many_profiles, "/users", route="account", needs=AUTHORITIES)
