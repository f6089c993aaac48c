"""Accounts to follow."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from heapq import nsmallest
from itertools import chain, islice
from math import log1p
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple

from flows.counters.shard import CountersShard
from flows.graph.shard import GraphShard
from flows.query.client import ShardUnavailable
from flows.registry import AUTHORITIES
from flows.state.edges import NEVER
from schemas import times
from serving.context import Freshness, ReadContext
from serving.errors import Unavailable
from serving.paging.counts import ask_counters, follower_counts, most_followed
from serving.paging.items import Author, author_of
from serving.paging.pages import DEFAULT_LIMIT, batch_for
from serving.reads.declaration import Cursor, Limit, Read
from serving.reads.engagements import Engagements
from serving.tokens import mark_of, marks_in
from serving.visibility.accounts import home_sources

Reason = Literal["friends_of_friends", "follows_you", "shared_engagement", "popular"]

MAX_SUGGESTIONS = 400
_OWN_FOLLOWS = 10_000
_FRIENDS = 100
_FOLLOWERS = _POPULAR = 1_000
_NAMED_FRIENDS = 3
# A follower's score: this many times its share of the friends' votes, and a little without any.
_FOLLOWER_FACTOR, _FOLLOWER_SCORE = 3, 0.03
# Of each post that the viewer engaged with: its author's score, and any other engager's.
_AUTHOR_SCORE, _ENGAGER_SCORE = 1, 0.1
# Those are divided by the number of such posts plus this, so that one like says little.
_PRIOR_POSTS = 10
# Times the log of the followers. It only orders those that nothing else speaks for.
_POPULAR_SCORE = 1e-5


class SuggestedAccount(Author, kw_only=True):
    # What added most to its score.
    reason: Reason
    # A few of the accounts that the viewer follows and that follow it, closest first.
    followed_by: list[Author]


class Suggestions(Struct):
    items: list[SuggestedAccount]
    next_cursor: str | None
    freshness: Freshness


def _friends_follows(context: ReadContext) -> dict[str, set[str]]:
    """For some of the accounts that the viewer follows, who may therefore read these lists."""
    viewer, graph, reader_id = context.viewer, context.shards("graph"), context.reader_id()
    asked = graph.ask(reader_id, GraphShard.some_following, reader_id, _FRIENDS)
    viewer.load_accounts(asked)
    friends = home_sources(viewer.accounts).intersection(asked)
    follows = graph.look_up(GraphShard.following_of, friends)
    edges = ((friend, other) for friend, others in follows.items() for other in others)
    for friend, other in viewer.ended_follows(edges):
        follows[friend].remove(other)
    return follows


def _closeness(own: set[str], follows: dict[str, set[str]]) -> dict[str, float]:
    """Each friend's vote, largest first: the share of its follows that the viewer has too."""
    shares = {
        friend: (len(theirs & own) + 1) / (len(theirs) + 1)
        for friend, theirs in sorted(follows.items())
    }
    total = sum(shares.values())
    return {friend: share / total for friend, share in Counter(shares).most_common()}


def _followers(context: ReadContext) -> list[str]:
    reader_id = context.reader_id()
    parts = ask_counters(context, CountersShard.followers, reader_id, "", _FOLLOWERS) or ()
    follows = [(follower, reader_id) for found, _ in parts for follower in found]
    return [follower for follower, _ in context.viewer.current_follows(follows)]


def _shared_engagement(context: ReadContext) -> dict[str, float]:
    if context.routing.cluster.plan("engagements") is None:  # A deployment may do without it.
        return {}
    try:
        engagements = Engagements(context, times.now())
        seeds = engagements.seeds()
        shared = engagements.similar_readers(seeds)
    except (Unavailable, ShardUnavailable):
        context.degrade("engagements")
        return {}
    scores = {other: _ENGAGER_SCORE * count for other, count in shared.items()}
    for row in seeds:
        scores[row.author_id] = scores.get(row.author_id, 0) + _AUTHOR_SCORE
    return {other: score / (len(seeds) + _PRIOR_POSTS) for other, score in scores.items()}


def _popular(context: ReadContext) -> dict[str, float]:
    followers = follower_counts(context, list(most_followed(context, _POPULAR)))
    return {other: _POPULAR_SCORE * log1p(count) for other, count in followers.items()}


def _scores(
    context: ReadContext, follows: dict[str, set[str]], closeness: dict[str, float]
) -> dict[Reason, dict[str, float]]:
    votes: defaultdict[str, float] = defaultdict(float)
    for friend, vote in closeness.items():
        for other in follows[friend]:
            votes[other] += vote
    return {
        "friends_of_friends": votes,
        "follows_you": {
            follower: (_FOLLOWER_FACTOR - 1) * votes.get(follower, 0) + _FOLLOWER_SCORE
            for follower in _followers(context)
        },
        "shared_engagement": _shared_engagement(context),
        "popular": _popular(context),
    }


def _suggestible(context: ReadContext, ranked: list[str], batch: int) -> Iterator[str]:
    """Not one that is hidden or protected, nor one that the viewer follows or ever did."""
    viewer = context.viewer
    for start in range(0, len(ranked), batch):
        viewer.load_accounts(part := ranked[start : start + batch])
        open_to_all = viewer.accounts.unhidden & viewer.accounts.unprotected
        for other, edges in zip(part, viewer.edges_with(part), strict=True):
            if other in open_to_all and edges.follow == NEVER:
                yield other


def suggestions(
    context: ReadContext, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> Suggestions:
    """Accounts to follow, the likeliest first, each with its reason."""
    # Following a suggestion changes every score, so a cursor lists what was shown.
    cursors = context.cursors("suggestions")
    passed = marks_in(joined := cursors.read(cursor, bytes) if cursor else b"")
    follows = _friends_follows(context)
    graph, reader_id = context.shards("graph"), context.reader_id()
    own = set(graph.ask(reader_id, GraphShard.following_after, reader_id, "", _OWN_FOLLOWS)[0])
    closeness = _closeness(own, follows)
    scores = _scores(context, follows, closeness)
    totals: defaultdict[str, float] = defaultdict(float)
    for other, score in chain.from_iterable(part.items() for part in scores.values()):
        totals[other] += score
    new = (
        (-total, other)
        for other, total in totals.items()
        if other not in own and other != reader_id and mark_of(other) not in passed
    )
    ranked = [other for _, other in nsmallest(context.settings.reads.max_candidates, new)]
    limit = min(limit, MAX_SUGGESTIONS - len(passed))
    found = list(islice(_suggestible(context, ranked, batch_for(limit)), limit + 1))

    def suggestion(other: str) -> SuggestedAccount:
        friends = islice((each for each in closeness if other in follows[each]), _NAMED_FRIENDS)
        return SuggestedAccount(
            *astuple(author_of(context, other)),
            reason=max(scores, key=lambda reason: scores[reason].get(other, 0)),
            followed_by=[author_of(context, friend) for friend in friends],
        )

    has_more = len(found) > limit and len(passed) + limit < MAX_SUGGESTIONS
    return Suggestions(
        list(map(suggestion, found[:limit])),
        cursors.write(joined + b"".join(map(mark_of, found[:limit]))) if has_more else None,
        context.freshness(),
    )


SUGGESTIONS = Read(
    suggestions,
    "/users/{id}/suggestions",
    route="suggestions",
    needs=AUTHORITIES,
    viewer="path",
    request_class="discovery",
)
