"""The stages that decide which candidates a reader may get, whatever their scores."""

from flows.state.post_rules import Post
from flows.text.languages import post_languages
from serving.for_you.request import IN_NETWORK, ForYou
from serving.metrics import Metric
from serving.paging.counts import counts_of
from serving.paging.flags import flags_of
from serving.paging.hydration import shown_posts
from serving.paging.items import VisiblePost
from serving.pipelines.pipeline import Candidate
from serving.pipelines.timeline import load_facts
from serving.tokens import mark_of
from serving.visibility.accounts import AnyPost, is_listed

# Each takes a round of requests. Replies that meet only further up count as two conversations.
_MAX_ANCESTORS = 12


def not_yet_shown(request: ForYou, found: list[Candidate]) -> list[Candidate]:
    return [entry for entry in found if not request.has_passed(entry.place.post_id)]


def hydrate(request: ForYou, candidates: list[Candidate]) -> list[Candidate]:
    """It drops those whose post is unknown, deleted or withheld."""
    request.facts = load_facts(request, [candidate.place for candidate in candidates])
    for candidate in candidates:
        if (row := request.facts.posts.get(candidate.place.post_id)) is not None:
            candidate.post = row.post
    return [candidate for candidate in candidates if candidate.post is not None]


def once_by_its_route(request: ForYou, candidates: list[Candidate]) -> list[Candidate]:
    """Keeps one candidate a post: in network as home would, else the first proposed."""
    inside = [candidate for candidate in candidates if candidate.source == IN_NETWORK]
    routes, duplicates = request.judge(request.facts, [candidate.place for candidate in inside])
    request.context.metrics.count(Metric.TIMELINE_DUPLICATES, amount=duplicates)
    kept: dict[str, Candidate] = {}
    for candidate, route in zip(inside, routes, strict=True):
        if route is not None:
            candidate.shown, kept[route.row.post_id] = route, candidate
    for candidate in candidates:
        post = None if candidate.source == IN_NETWORK else candidate.post
        if post and post.post_id not in kept and may_recommend(request, post):
            candidate.shown = VisiblePost(request.facts.posts[post.post_id])
            kept[post.post_id] = candidate
    return list(kept.values())


def may_recommend(request: ForYou, post: AnyPost) -> bool:
    """From outside the network. A post that names no language may be in any."""
    if request.languages:
        languages = post_languages(post if isinstance(post, Post) else post.post)
        if languages and set(languages).isdisjoint(request.languages):
            return False
    is_in_time = post.at <= request.at
    return is_listed(request.context.viewer.accounts, post) and post.reply_to is None and is_in_time


def not_engaged_with(request: ForYou, candidates: list[Candidate]) -> list[Candidate]:
    """Drops what the reader ever liked or reposted, and what their posts in the home answer."""
    post_ids = [candidate.place.post_id for candidate in candidates]
    counts_of(request.context, post_ids)  # The reader's acts come with them.
    if (flags := flags_of(request.context, post_ids)) is None:
        return candidates
    own = (row.post for row in request.facts.posts.values() if row.author_id == request.reader_id)
    answered = {post_id for post in own for post_id in (post.reply_to, post.quote_of)}
    return [
        candidate
        for candidate, flag in zip(candidates, flags, strict=True)
        if not (flag.liked or flag.reposted or candidate.place.post_id in answered)
    ]


def new_conversations(request: ForYou, candidates: list[Candidate]) -> list[Candidate]:
    """Finds each reply's root, and drops the conversations that were shown or are unwanted.

    It goes up only through posts that the reader is shown, as no other may shape the page.
    """
    posts = [candidate.post for candidate in candidates if candidate.post is not None]
    roots = request.roots = {post.post_id: post.reply_to for post in posts if post.reply_to}
    parents = {post.post_id: post.reply_to for post in posts}
    for _ in range(_MAX_ANCESTORS):
        if unread := set(roots.values()) - parents.keys():
            rows = shown_posts(request.context, unread)
            parents |= dict.fromkeys(unread) | {row.post_id: row.reply_to for row in rows}
        # An ancestor that is a candidate has come some of the way already.
        roots |= {
            post_id: roots.get(root) or parents[root] or root for post_id, root in roots.items()
        }
    unwanted = request.feedback.wanting("less")
    return [
        candidate
        for candidate, root in zip(
            candidates, map(request.conversation_of, candidates), strict=True
        )
        if root not in unwanted and mark_of(root) not in request.marks
    ]
