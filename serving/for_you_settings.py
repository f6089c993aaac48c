"""The `for_you` settings."""

from typing import Annotated, Literal

from pydantic import Field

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
    "staleness",
    "network_staleness",
    "more",
    "less",
]


class ForYouSettings(Section):
    version: str = Field(
        "1",
        description="The ranking that readers get: the built-in `1`, a name in `weights`, or a"
        " plugged-in scorer.",
    )
    weights: dict[str, dict[Feature, Annotated[float, Field(ge=-1e6, le=1e6)]]] = Field(
        {},
        description="Your rankings by name, each with the feature weights in which it differs"
        ' from `1`, as in `{"fresher": {"age": -2}}`.',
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
        " the reader's network. Any but 0 yields when the network has too few posts.",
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
