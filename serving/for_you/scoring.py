"""Scorers, by version. The default is a weighted sum that anyone can check by hand."""

from collections.abc import Callable, Mapping
from functools import partial
from math import isfinite

from flows.state.post_rules import Post
from schemas.errors import FeedloomError
from serving.for_you import plugins
from serving.for_you_settings import Feature, ForYouSettings
from serving.pipelines.pipeline import Candidate

# From a post and its features to the named parts of its score, which are added up.
Scorer = Callable[[Post, Mapping[str, float]], Mapping[str, float]]

DEFAULT_VERSION = "1"
# These never change: other weights are another version.
_WEIGHTS: dict[Feature, float] = {
    "in_network": 0.5,
    "affinity": 1.5,
    "social_proof": 0.8,
    "velocity": 0.3,
    "popularity": 0.3,
    "trending": 0.5,
    "reply": -0.3,
    "age": -0.7,
    "more": 1.5,
    "less": -3,
}


def _weighted(
    weights: Mapping[Feature, float], _: Post, features: Mapping[str, float]
) -> dict[str, float]:
    return {name: weight * features[name] for name, weight in weights.items()}


def scorer_of(settings: ForYouSettings, version: str) -> Scorer:
    if version == DEFAULT_VERSION:
        return partial(_weighted, _WEIGHTS)
    if version in settings.weights:
        return partial(_weighted, _WEIGHTS | settings.weights[version])
    scorer: Scorer = plugins.load("scorers", version)
    return scorer


def score(settings: ForYouSettings, version: str, candidates: list[Candidate]) -> None:
    scorer = scorer_of(settings, version)
    for candidate in candidates:
        assert candidate.post is not None and candidate.features is not None
        parts = scorer(candidate.post, candidate.features)
        candidate.contributions = {str(name): float(part) for name, part in parts.items()}
        candidate.score = sum(candidate.contributions.values())
        if not isfinite(candidate.score):
            raise FeedloomError(f"the scorer {version} gave {candidate.score}")
