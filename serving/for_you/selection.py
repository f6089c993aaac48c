"""Chooses a page from the scored candidates, and the accounts to suggest beside it."""

from collections import Counter
from heapq import heapify, heappop, heappush
from math import ceil

from schemas.times import HOUR
from serving.for_you.request import IN_NETWORK, ForYou
from serving.pipelines.pipeline import Candidate

_SUGGESTIONS = 3
# An older post of the network has no place kept for it, and needs the score for one.
_RECENT = 7 * 24 * HOUR


def _outside_allowance(request: ForYou, candidates: list[Candidate]) -> int:
    """The cap yields by as many recent posts as the network lacks, unless it allows none."""
    if not (share := request.context.settings.for_you.max_out_of_network):
        return 0
    arrivals = [(entry, entry.shown.at) for entry in candidates if entry.shown is not None]
    since = max((at for _, at in arrivals), default=0) - _RECENT
    recent = in_network(request, [entry for entry, at in arrivals if at >= since])
    return max(ceil(request.limit * share), request.limit - len(recent))


def in_network(request: ForYou, candidates: list[Candidate]) -> set[str]:
    """The conversations that the network offers."""
    return {request.conversation_of(entry) for entry in candidates if entry.source == IN_NETWORK}


def choose(request: ForYou, candidates: list[Candidate]) -> list[Candidate]:
    """By score, less a penalty for repeated authors, and one for a conversation."""
    diversity, chosen = request.context.settings.for_you.diversity, dict[str, Candidate]()
    outside_left, inside = _outside_allowance(request, candidates), in_network(request, candidates)
    above: Counter[str] = Counter()
    # The third field is how many posts by the same author the score is penalised for.
    heap = [(-entry.score, entry.place, 0, number) for number, entry in enumerate(candidates)]
    heapify(heap)
    while heap and len(chosen) < request.limit:
        _, place, penalised, number = heappop(heap)
        candidate = candidates[number]
        assert candidate.post is not None
        if (conversation := request.conversation_of(candidate)) in chosen:
            continue
        if (count := above[candidate.post.author_id]) > penalised:
            heappush(heap, (diversity * count - candidate.score, place, count, number))
        elif candidate.source == IN_NETWORK or outside_left > 0:
            # One that stands for a conversation of the network takes that one's place.
            outside_left -= conversation not in inside
            above[candidate.post.author_id] += 1
            chosen[conversation] = candidate
    return list(chosen.values())


def _newest(request: ForYou, candidates: list[Candidate]) -> list[Candidate]:
    chosen: dict[str, Candidate] = {}
    for candidate in sorted(candidates, key=lambda candidate: candidate.place):
        chosen.setdefault(request.conversation_of(candidate), candidate)
    return list(chosen.values())[: request.limit]


def select(request: ForYou, candidates: list[Candidate]) -> list[Candidate]:
    request.scored = candidates
    if request.fallback is not None or not request.context.settings.for_you.max_out_of_network:
        candidates = [candidate for candidate in candidates if candidate.source == IN_NETWORK]
    chosen = (_newest if request.fallback else choose)(request, candidates)
    request.has_more |= 0 < len(chosen) < len(set(map(request.conversation_of, candidates)))
    return chosen


def suggest_accounts(request: ForYou, page: list[Candidate]) -> list[Candidate]:
    """Authors whom the reader does not follow, by how many followed accounts engage with them."""
    if request.marks or request.is_of_feed or request.fallback is not None:
        return page
    accounts, fans = request.context.viewer.accounts, dict[str, set[str]]()
    for candidate in sorted(request.scored, key=lambda candidate: -candidate.score):
        if (post := candidate.post) and not accounts[post.author_id].is_followed:
            fans.setdefault(post.author_id, set()).update(request.engagers.get(post.post_id, ()))
    ranked = sorted(fans, key=lambda author_id: -len(fans[author_id]))[:_SUGGESTIONS]
    request.suggested = [(author_id, len(fans[author_id])) for author_id in ranked]
    return page
