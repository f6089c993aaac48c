"""Why a viewer does or does not see a post. It runs the home's own rules, and words each result."""

from msgspec import Struct

from flows.home.settings import HomeSettings
from flows.places import Place
from flows.posts.rendering import PostRow
from flows.posts.shard import PostsShard
from schemas.events import NO_UNAUTHENTICATED
from schemas.times import LATEST, format_time
from serving.context import ReadContext
from serving.freshness.coverage import Coverage
from serving.pipelines.filters import Facts, earliest_repost, earliest_route, replies_to_a_source
from serving.pipelines.timeline import admit, load_facts, reply_targets_of
from serving.timelines.home import home_timeline
from serving.timelines.sources import AuthorIndex, no_places
from serving.visibility.accounts import is_in_audience, is_public


class Rule(Struct):
    rule: str
    holds: bool
    detail: str


class Explanation(Struct):
    rules: list[Rule]
    # When read by its id, where mutes do not apply.
    visible: bool = False
    # None with no reader.
    in_home: bool | None = None
    # Its time in the home.
    home_at: str | None = None
    reposted_by: str | None = None

    def note(self, rule: str, holds: bool, detail: str) -> None:
        self.rules.append(Rule(rule, holds, detail))


def explain(context: ReadContext, post_id: str) -> Explanation:
    viewer = context.viewer
    result = Explanation([], in_home=None if viewer.account_id is None else False)
    stored = context.shards("posts").look_up(PostsShard.posts, [post_id]).get(post_id)
    if stored is None:
        result.note("published", False, "`posts` has no publish of it")
        return result
    post = stored
    result.note("published", True, f"by {post.author_id} at {format_time(post.at)}")
    viewer.load_accounts([post.author_id])
    current = viewer.apply_pending((), {post_id: stored}).get(post_id)
    exists, post = current is not None, current or stored
    cause = "its author deleted it"
    if not exists and not viewer.with_pending_delete(post.post).deleted:
        cause = "it is withheld, or waits for `posts` to apply an edit"
    result.note("not deleted", exists, "" if exists else cause)
    _visibility(context, post, result)
    result.visible = exists and viewer.can_see(post)
    if viewer.account_id is not None:
        _home(context, viewer.account_id, post, result)
    return result


def _blocks(context: ReadContext, other: str) -> list[str]:
    reader_id = context.viewer.account_id
    blocks, is_blocked = context.viewer.blocks(other)
    return [f"{reader_id} blocks {other}"] * blocks + [f"{other} blocks {reader_id}"] * is_blocked


def _visibility(context: ReadContext, post: PostRow, result: Explanation) -> None:
    viewer, author_id = context.viewer, post.author_id
    author, reader_id = viewer.accounts[author_id], viewer.account_id
    status = author.account.status
    result.note("author active", status == "active", f"{author_id} is {status}")
    if reader_id is not None:
        blocks = _blocks(context, author_id)
        result.note("no block", not blocks, ", and ".join(blocks))
    elif author.account.needs_viewer:
        result.note("has a reader", False, f"{author_id} has the label {NO_UNAUTHENTICATED}")
    reach = f"its audience is {post.audience}"
    if author.account.protected:
        reach += f", and {author_id} is protected"
    if not is_public(viewer.accounts, post):
        relation = "follows" if author.is_followed else "does not follow"
        if reader_id is None:
            reach += "; with no reader only public posts are visible"
        else:
            relation = "wrote it" if reader_id == author_id else f"{relation} them"
            reach += f"; {reader_id} {relation}"
    result.note("audience", is_in_audience(viewer.accounts, post), reach)


def _as_source(context: ReadContext, account_id: str) -> str:
    """Why the account is or is not one of the reader's sources."""
    viewer = context.viewer
    other, reader_id = viewer.accounts[account_id], viewer.account_id
    if not other.is_followed:
        return f"{reader_id} does not follow {account_id}"
    if other.account.status != "active":
        return f"{account_id} is {other.account.status}"
    if other.is_barred:
        return ", and ".join(_blocks(context, account_id))
    if account_id == reader_id:
        return f"{account_id} is the reader"
    return f"{reader_id} {'mutes' if other.is_muted else 'follows'} {account_id}"


def _home(context: ReadContext, reader_id: str, post: PostRow, result: Explanation) -> None:
    viewer, author_id = context.viewer, post.author_id
    is_muted = viewer.accounts[author_id].is_muted
    result.note("not muted", not is_muted, f"{reader_id} mutes {author_id}" if is_muted else "")
    if viewer.accounts.filters is not None:
        is_filtered = viewer.accounts.filters.hide(post)
        result.note(
            "not filtered", not is_filtered, f"it matches a filter of {reader_id}" * is_filtered
        )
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
    if route is not None and is_kept and any(admit(timeline, [Place(-route.at, post.post_id)])):
        result.in_home, result.reposted_by = True, route.reposted_by
        result.home_at = format_time(route.at)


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
        detail = "no account that the reader follows reposts it"
    elif not is_public(facts.accounts, post):
        detail = "only public posts travel by repost"
    else:
        actor_id = (repost and repost.reposted_by) or reposts[0][1]
        detail = f"{actor_id} reposts it; {_as_source(context, actor_id)}"
    result.note("reposted by a source", repost is not None, detail)
