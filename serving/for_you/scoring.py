"""Scorers, by version. The default is a weighted sum that anyone can check by hand."""

from collections.abc import Callable, Mapping
from functools import partial
from math import isfinite

from flows.state.post_rules import Post
from schemas.errors import FeedloomError
from serving.for_you import plugins
from serving.for_you_settings import BUILT_IN, Feature, ForYouSettings
from serving.pipelines.pipeline import Candidate

# From a post and its features to the named parts of its score, which are added up.
Scorer = Callable[[Post, Mapping[str, float]], Mapping[str, float]]


def _weighted(
    weights: Mapping[Feature, float], _: Post, features: Mapping[str, float]
) -> dict[str, float]:
    return {name: weight * features[name] for name, weight in weights.items()}


def scorer_of(settings: ForYouSettings, version: str) -> Scorer:
    if (weights := settings.weights_of(version)) is not None:
        return partial(_weighted, weights)
    scorer: Scorer = plugins.load("scorers", version, [*BUILT_IN, *settings.weights])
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
