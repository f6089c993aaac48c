"""Orders the best matches again, by the words that the very best of them have in common."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from heapq import nlargest

from flows.search.language.matching import TokenizedPost
from flows.search.relevance.weights import WordWeights
from flows.search.stems import remembered_stem

_FEEDBACK_POSTS = 20
_EXPANSION_WORDS = 20
_EXPANSION_WEIGHT = 2
_LINK_FACTOR = 1.2
# For a post that starts with "RT", and so only copies another.
_COPY_FACTOR = 0.7


def weight_lacking(reading: TokenizedPost, query: Mapping[str, int]) -> int:
    return sum(weight for word, weight in query.items() if not reading.stems.has(word))


def rescored(
    readings: Sequence[TokenizedPost], query: Mapping[str, int], weights: WordWeights
) -> list[int]:
    """Their indexes, best first, and equals in order. Give only what the viewer may see."""
    if not query:
        return list(range(len(readings)))
    whole = sum(query.values())
    shares = [1 - weight_lacking(reading, query) / whole for reading in readings]
    scores = [share * _prior(reading) for share, reading in zip(shares, readings, strict=True)]
    best = nlargest(_FEEDBACK_POSTS, range(len(readings)), key=scores.__getitem__)
    expansion = _expansion([(readings[index], scores[index]) for index in best], query, weights)

    def order(index: int) -> tuple[bool, float]:
        stems = readings[index].stems.stems
        likeness = sum(weight for stemmed, weight in expansion if stemmed in stems)
        return shares[index] < 1, -scores[index] * (1 + _EXPANSION_WEIGHT * likeness)

    return sorted(range(len(readings)), key=order)


def _prior(reading: TokenizedPost) -> float:
    is_copy = reading.post.text[:3].lower() in ("rt ", "rt:", "rt@")
    return (_LINK_FACTOR if reading.has_link else 1) * (_COPY_FACTOR if is_copy else 1)


def _expansion(
    feedback: list[tuple[TokenizedPost, float]], query: Mapping[str, int], weights: WordWeights
) -> list[tuple[str, float]]:
    """The most telling words that two or more have beside the query's. Their weights sum to 1."""
    scores: defaultdict[str, list[float]] = defaultdict(list)
    for reading, score in feedback:
        asked = {remembered_stem(reading.stems.stemmer, word) for word in query}
        for stemmed in reading.stems.stems - asked:
            scores[stemmed].append(score)
    shared = (
        (sum(own) * weights.of_stem(stemmed), stemmed)
        for stemmed, own in scores.items()
        if len(own) > 1 and stemmed[0].isalnum()
    )
    best = nlargest(_EXPANSION_WORDS, shared)
    total = sum(weight for weight, _ in best) or 1
    return [(stemmed, weight / total) for weight, stemmed in best]
