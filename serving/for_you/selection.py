"""Chooses a page from the scored candidates, and the accounts to suggest beside it."""

from collections import Counter
from heapq import heapify, heappop, heappush
from math import ceil

from serving.for_you.request import IN_NETWORK, ForYou
from serving.pipelines.pipeline import Candidate

_SUGGESTIONS = 3


def choose(request: ForYou, candidates: list[Candidate]) -> list[Candidate]:
    """The best, but an author's next post waits for its turn, and outsiders have a bound."""
    settings, chosen = request.context.settings.for_you, list[Candidate]()
    outsiders_left = ceil(request.limit * settings.max_out_of_network)
    above: Counter[str] = Counter()
    # With how many of its author's posts its score has reckoned with.
    heap = [(-it.score, it.place, 0, number) for number, it in enumerate(candidates)]
    heapify(heap)
    while heap and len(chosen) < request.limit:
        _, place, reckoned, number = heappop(heap)
        it = candidates[number]
        assert it.post is not None
        if (count := above[it.post.author_id]) > reckoned:
            heappush(heap, (settings.diversity * count - it.score, place, count, number))
        elif it.source == IN_NETWORK or (outsiders_left := outsiders_left - 1) >= 0:
            above[it.post.author_id] += 1
            chosen.append(it)
    return chosen


def select(request: ForYou, candidates: list[Candidate]) -> list[Candidate]:
    request.scored = candidates
    if request.fallback is None:
        chosen = choose(request, candidates)
    else:
        candidates = sorted(
            (it for it in candidates if it.source == IN_NETWORK), key=lambda it: it.place
        )
        chosen = candidates[: request.limit]
    request.has_more |= 0 < len(chosen) < len(candidates)
    return chosen


def suggest_accounts(request: ForYou, page: list[Candidate]) -> list[Candidate]:
    """Authors whom the reader does not follow, by how many followed accounts engage with them."""
    if request.marks or request.fallback is not None:
        return page
    fans: dict[str, set[str]] = {}
    for it in sorted(request.scored, key=lambda it: -it.score):
        if it.post is not None and not request.context.viewer.met[it.post.author_id].is_followed:
            fans.setdefault(it.post.author_id, set()).update(
                request.engagers.get(it.post.post_id, ())
            )
    ranked = sorted(fans, key=lambda it: -len(fans[it]))[:_SUGGESTIONS]
    request.suggested = [(it, len(fans[it])) for it in ranked]
    return page
