"""What a scorer is told of each candidate. Counts are logarithms, so no one of them runs away."""

from math import log1p

import numpy as np

from flows.counters.shard import CountersShard
from flows.engagements.clock import SHORTEST_HALF_LIFE, Clock
from flows.engagements.index import PUBLISHING_WEIGHT, Attention
from flows.query.client import ShardUnavailable
from schemas.times import HOUR
from serving.for_you.request import IN_NETWORK, ForYou
from serving.paging.counts import ask_counters, counts_of
from serving.paging.hydration import shown_posts
from serving.pipelines.pipeline import Candidate

_RECENT_ENGAGEMENTS = 100
# The units of three features. Most posts have less than 1, and differ by their ratio.
_LEAST_VOTE, _LEAST_MOMENTUM, _LEAST_BURST = 0.05, 0.02, 0.5
# At a steady pace of engagement.
_BURST_PER_VELOCITY = 1 / 4


def learn_reader(request: ForYou, candidates: list[Candidate]) -> list[Candidate]:
    """Also decides whether features can be trusted at all."""
    context, reader_id = request.context, request.reader_id
    counters = context.routing.of("counters")
    if "chronological" in request.failed.values():
        request.fallback = "source_failed"
    elif counters.lag_seconds > context.settings.for_you.max_feature_lag_seconds:
        request.fallback = "stale_features"
    else:
        parts = ask_counters(
            context, CountersShard.engaged, [reader_id], request.at, _RECENT_ENGAGEMENTS
        )
        if parts is None:
            request.fallback = "stale_features"
        request.engaged = {engagement.post_id for part in parts or () for engagement in part}
        liked = shown_posts(context, request.engaged)
        request.affinities.update(row.author_id for row in liked)
    return candidates


def _attention(request: ForYou, post_ids: list[str], newest: int) -> tuple[list[Attention], Clock]:
    """Ranking goes on without `engagements`."""
    if (taste := request.taste) is not None:
        try:
            return taste.engagements.attention(post_ids), taste.engagements.clock
        except ShardUnavailable:
            request.failed["popular"] = "skip"
    return [Attention()] * len(post_ids), Clock(newest, SHORTEST_HALF_LIFE)


def _is_from_network(request: ForYou, candidate: Candidate) -> bool:
    """A feed's posts may be anyone's."""
    if not request.is_of_feed or (shown := candidate.shown) is None:
        return candidate.source == IN_NETWORK
    return (shown.reposted_by or shown.row.author_id) in request.context.viewer.accounts.followed


def _estimated(velocity: float, age: int, clock: Clock) -> Attention:
    """Of a post that `engagements` lacks, such as one for followers, or it would rank as dead."""
    own, own_burst = (
        PUBLISHING_WEIGHT * 0.5 ** (age / each.half_life) for each in (clock, clock.of_bursts)
    )
    return Attention(velocity + own, velocity * _BURST_PER_VELOCITY + own_burst)


def add_features(request: ForYou, candidates: list[Candidate]) -> list[Candidate]:
    posts = [candidate.post for candidate in candidates if candidate.post is not None]
    if request.fallback is not None or not posts:
        return candidates
    # From the newest candidate, not the clock, so that imported history ranks as it would have.
    newest = max(candidate.shown.at for candidate in candidates if candidate.shown is not None)
    post_ids = [post.post_id for post in posts]
    counts = counts_of(request.context, post_ids)
    parts = ask_counters(request.context, CountersShard.velocities, post_ids, newest)
    if counts is None or parts is None:
        request.fallback = "stale_features"
        return candidates
    velocities = map(sum, zip(*parts, strict=True))
    attentions, clock = _attention(request, post_ids, newest)
    stalenesses = np.log1p(clock.ages(np.array([post.at for post in posts]))).tolist()
    votes = request.taste.votes if request.taste else {}
    slowness = clock.slowness
    columns = zip(candidates, posts, counts, velocities, attentions, stalenesses, strict=True)
    for candidate, post, count, velocity, attention, staleness in columns:
        if not attention.momentum:
            attention = _estimated(velocity, max(newest - post.at, 0), clock)
        in_network = float(_is_from_network(request, candidate))
        age = log1p(max(newest - post.at, 0) / HOUR)
        similar = log1p(votes.get(post.post_id, 0) / _LEAST_VOTE)
        momentum = log1p(attention.momentum / _LEAST_MOMENTUM)
        candidate.features = {
            "in_network": in_network,
            "affinity": log1p(request.affinities.get(post.author_id, 0)),
            "social_proof": log1p(len(request.engagers.get(post.post_id, ()))),
            "velocity": log1p(velocity),
            "popularity": log1p(count.likes + count.reposts + count.replies + count.quotes),
            "trending": float(post.post_id in request.trending),
            "reply": float(post.reply_to is not None),
            "age": age,
            "similar": similar,
            "momentum": momentum,
            "burst": log1p(attention.burst / _LEAST_BURST),
            "staleness": staleness,
            # The reader has had every chance to see an old post of the network, unlike others.
            "network_staleness": in_network * staleness,
            "network_momentum": in_network * momentum,
            # A slow site's posts stay of use for long, and its readers have less in common.
            "slow_age": slowness * age,
            "slow_similar": slowness * similar,
            "slow_momentum": slowness * momentum,
        }
    return candidates
