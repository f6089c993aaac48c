"""Why a post is in a home or not. It runs the home's own rules, and words each result."""

from flows.home.settings import HomeSettings
from flows.places import Place
from flows.posts.rendering import PostRow
from schemas.times import LATEST, format_time
from serving.context import ReadContext
from serving.freshness.coverage import Coverage
from serving.pipelines.filters import Facts, earliest_repost, earliest_route, replies_to_a_source
from serving.pipelines.timeline import admit, load_facts, reply_targets_of
from serving.timelines.home import home_timeline
from serving.timelines.sources import AuthorIndex, no_places
from serving.trace.explanation import Explanation
from serving.trace.visibility import blocks_between
from serving.visibility.accounts import is_public


def _as_source(context: ReadContext, account_id: str) -> str:
    """Why the account is or is not one of the reader's sources."""
    viewer = context.viewer
    other, reader_id = viewer.accounts[account_id], viewer.account_id
    if not other.is_followed:
        return f"{reader_id} does not follow {account_id}"
    if other.account.status != "active":
        return f"{account_id} is {other.account.status}"
    if other.is_barred:
        return ", and ".join(blocks_between(context, account_id))
    if account_id == reader_id:
        return f"{account_id} is the reader"
    return f"{reader_id} {'mutes' if other.is_muted else 'follows'} {account_id}"


def note_home(context: ReadContext, post: PostRow, result: Explanation) -> bool:
    viewer, author_id, reader_id = context.viewer, post.author_id, context.reader_id()
    timeline = home_timeline(index := AuthorIndex(context, Coverage(0)), no_places)
    # Hydration skips a deleted post, and a target that the reader does not follow.
    targets = reply_targets_of(timeline, [post])
    viewer.load_accounts(filter(None, targets.values()))
    # At the latest time, it finds every repost by a followed account.
    facts = load_facts(timeline, [Place(-LATEST, post.post_id)])
    facts.targets = targets
    _note_author(context, facts, post, result)
    _note_reposts(context, facts, post, result)
    if (route := earliest_route(facts, post)) is None:
        result.note("route", False, "neither its author nor a repost brings it to this home")
    else:
        how = f"{route.reposted_by} reposted it" if route.reposted_by else f"{author_id} wrote it"
        result.note("route", True, f"the earliest: {how} at {format_time(route.at)}")

    is_kept = True
    if sample := index.sample:  # Shards apply it, and never to the reader's own posts and reposts.
        actor_id = (route and route.reposted_by) or author_id
        is_kept = actor_id == reader_id or sample.keeps(post.post_id)
        follows = index.coverage.sources
        share = context.settings.of("home", HomeSettings).reasonable_follows / follows
        detail = f"{reader_id} follows {follows:,} accounts, and gets {share:.0%}"
        result.note("lossy sample", is_kept, detail)
    if route is None or not is_kept or not any(admit(timeline, [Place(-route.at, post.post_id)])):
        return False
    result.home_at, result.reposted_by = format_time(route.at), route.reposted_by
    return True


def _note_author(context: ReadContext, facts: Facts, post: PostRow, result: Explanation) -> None:
    author_id = post.author_id
    result.note("author is a source", author_id in facts.sources, _as_source(context, author_id))
    if post.post_id not in facts.targets:
        return
    detail = f"the author of {post.reply_to} is unknown"
    if (target := facts.targets[post.post_id]) is not None:
        detail = f"its target is {target}; {_as_source(context, target)}"
    result.note("reply to a source", replies_to_a_source(facts, post), detail)


def _note_reposts(context: ReadContext, facts: Facts, post: PostRow, result: Explanation) -> None:
    reposts = facts.reposts.get(post.post_id)
    repost = earliest_repost(facts, post)
    if not reposts:
        detail = "no account that the reader follows, with its reposts on, reposts it"
    elif not is_public(facts.accounts, post):
        detail = "only public posts travel by repost"
    else:
        actor_id = (repost and repost.reposted_by) or reposts[0][1]
        detail = f"{actor_id} reposts it; {_as_source(context, actor_id)}"
    result.note("reposted by a source", repost is not None, detail)
