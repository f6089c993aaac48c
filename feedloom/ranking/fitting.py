"""Fits the weights of a score that is a plain sum, so that it ranks first what was engaged with.

The model is a conditional logit: a reader chooses among their candidates with the softmax of the
scores, or now and then for reasons that no feature shows.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, get_args

import numpy as np

from feedloom.ranking.baselines import Array
from feedloom.ranking.replay import Moment
from schemas.errors import FeedloomError
from serving.for_you_settings import Feature

# What a reader asks for is honoured, whatever the log says of it.
FITTED: tuple[Feature, ...] = tuple(
    name for name in get_args(Feature) if name not in ("more", "less")
)
MIN_CHOICES = 30
# A weight is held to its prior as if that had a standard deviation of a half. So one that the log
# says little of stays near it.
_PRIOR_PRECISION = 4.0
# Added to each chance, or choices that nothing foretells would weigh more than the top of a page.
_SURPRISE = 0.05


class Choice(NamedTuple):
    """A reader at a split: a row of `FITTED` for each candidate, and which they engaged with."""

    features: Array
    is_chosen: Array


def require_scipy() -> None:
    try:
        import scipy  # noqa: F401
    except ImportError:
        raise FeedloomError("training needs `pip install 'feedloom[rank]'`") from None


def choices_in(moments: Iterable[Moment]) -> Iterator[Choice]:
    """A reader whose candidates lack all that they wanted says nothing of the weights."""
    for moment in moments:
        for reader_id, wanted in moment.split.wanted.items():
            scored = moment.ranked(reader_id).scored
            is_chosen = np.array([candidate.place.post_id in wanted for candidate in scored], bool)
            if is_chosen.any() and not is_chosen.all():
                rows = [[(each.features or {})[name] for name in FITTED] for each in scored]
                yield Choice(np.array(rows, np.float32), is_chosen)


def fit(choices: Sequence[Choice], prior: Mapping[Feature, float]) -> dict[Feature, float]:
    """Each reader counts once, however much they engaged."""
    from scipy.optimize import minimize

    if len(choices) < MIN_CHOICES:
        raise FeedloomError(
            f"only {len(choices)} readers went on to engage with one of their candidates, and"
            f" fitting needs {MIN_CHOICES}: wait for more likes, reposts or replies"
        )
    features = np.concatenate([choice.features for choice in choices], dtype=float)
    targets = np.concatenate([choice.is_chosen / choice.is_chosen.sum() for choice in choices])
    sizes = np.array([len(choice.is_chosen) for choice in choices])
    starts, start = sizes.cumsum() - sizes, np.array([prior.get(name, 0.0) for name in FITTED])

    def loss_and_gradient(weights: Array) -> tuple[float, Array]:
        scores = features @ weights
        chances = np.exp(scores - np.logaddexp.reduceat(scores, starts).repeat(sizes))
        pull = _PRIOR_PRECISION * (weights - start)
        loss = pull @ (weights - start) / 2 - targets @ np.log(chances + _SURPRISE)
        explained = targets * chances / (chances + _SURPRISE)
        slopes = chances * np.add.reduceat(explained, starts).repeat(sizes) - explained
        return loss, pull + slopes @ features

    weights = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B").x.round(2) + 0.0
    return dict(prior) | dict(zip(FITTED, weights.tolist(), strict=True))
