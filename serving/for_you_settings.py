"""The `for_you` settings, and the built-in rankings that they can name."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, TypeAdapter

from connectors.section import Section

Feature = Literal[
    "in_network",
    "affinity",
    "social_proof",
    "velocity",
    "popularity",
    "trending",
    "reply",
    "age",
    "similar",
    "momentum",
    "burst",
    "staleness",
    "network_staleness",
    "network_momentum",
    "slow_age",
    "slow_similar",
    "slow_momentum",
    "more",
    "less",
]

DEFAULT_VERSION = "fitted-1"
# These never change: other weights are another version. A feature that is left out weighs nothing.
BUILT_IN: dict[str, dict[Feature, float]] = {
    # From `python -m benchmarks.default_ranking`.
    "fitted-1": {
        "in_network": 0.05,
        "affinity": 0.16,
        "social_proof": 0.69,
        "velocity": -0.07,
        "popularity": -0.7,
        "trending": 0.5,
        "reply": -0.3,
        "age": -1.47,
        "more": 1.5,
        "less": -3,
        "similar": 1.75,
        "momentum": 0.25,
        "burst": 0.98,
        "staleness": 1.21,
        "network_staleness": -1.09,
        "network_momentum": 0.95,
        "slow_age": 0.97,
        "slow_similar": -1.17,
        "slow_momentum": 1.26,
    },
    "1": {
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
    },
}
_WEIGHTS = TypeAdapter(dict[Feature, Annotated[float, Field(ge=-1e6, le=1e6)]])


def _check_ranking(ranking: dict[Any, Any]) -> dict[Any, Any]:
    base = {"base": str(ranking.pop("base"))} if "base" in ranking else {}
    if base and base["base"] not in BUILT_IN:
        raise ValueError(f"a base is one of {', '.join(BUILT_IN)}")
    return base | _WEIGHTS.validate_python(ranking)


Ranking = Annotated[dict[Literal[Feature, "base"], Any], AfterValidator(_check_ranking)]


class ForYouSettings(Section):
    version: str = Field(
        DEFAULT_VERSION,
        description="The ranking that readers get: the built-in `fitted-1` or `1`, a name in"
        " `weights`, or a plugged-in scorer.",
    )
    weights: dict[str, Ranking] = Field(
        {},
        description="Your rankings by name, each with the feature weights in which it differs"
        " from the built-in one that is its `base`, or else from `1`, as in"
        ' `{"fresher": {"base": "fitted-1", "age": -2}}`.',
    )
    trial_version: str | None = Field(
        None,
        description="A second ranking, named as in `version`, to try on `trial_percent` of"
        " readers.",
    )
    trial_percent: int = Field(
        100,
        ge=0,
        le=100,
        description="The percentage of readers in the trial, chosen by a hash of their id.",
    )
    trial_mode: Literal["shadow", "serve"] = Field(
        "shadow",
        description="`shadow` only computes the trial ranking; `serve` shows it to the trial's"
        " readers. Both rankings are logged either way.",
    )
    sources: tuple[str, ...] = Field(
        (), description="The names of plugged-in sources of candidate posts to use."
    )
    filters: tuple[str, ...] = Field((), description="Plugged-in filters to use, by name.")
    max_out_of_network: float = Field(
        0.4,
        ge=0,
        le=1,
        description="The greatest share of a page's `limit`, from 0 to 1, for posts from outside"
        " the reader's network. Any but 0 yields when the network has too few posts"
        " of the last week.",
    )
    diversity: float = Field(
        0.6,
        ge=0,
        description="Taken off a post's score for each post by the same author that is ranked"
        " above it.",
    )
    max_feature_lag_seconds: float = Field(
        60,
        gt=0,
        description="While `counters` lags by more than this, pages are in order of time and not"
        " ranked.",
    )

    def weights_of(self, version: str) -> dict[Feature, float] | None:
        """None for a version that is no weighted sum."""
        if version in BUILT_IN or version not in self.weights:
            return BUILT_IN.get(version)
        own: dict[Any, Any] = dict(self.weights[version])
        return BUILT_IN[own.pop("base", "1")] | own
