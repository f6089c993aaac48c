"""The `for_you` settings."""

from typing import Annotated, Literal

from pydantic import Field

from connectors.section import Section

Feature = Literal[
    "in_network", "affinity", "social_proof", "velocity", "popularity", "trending", "reply", "age"
]


class ForYouSettings(Section):
    version: str = Field("1", description="The ranking that serves: `1`, or one of yours.")
    weights: dict[str, dict[Feature, Annotated[float, Field(ge=-1e6, le=1e6)]]] = Field(
        {}, description="Your versions, by name: each the weights in which it differs from `1`."
    )
    trial_version: str | None = Field(None, description="A second ranking, tried on some readers.")
    trial_percent: int = Field(100, ge=0, le=100, description="Of readers, by a hash of their id.")
    trial_mode: Literal["shadow", "serve"] = Field(
        "shadow", description="Whether they get it. Both rankings are logged either way."
    )
    sources: tuple[str, ...] = Field((), description="Plugged-in sources to use, by name.")
    filters: tuple[str, ...] = Field((), description="Plugged-in filters to use, by name.")
    max_out_of_network: float = Field(
        0.4, ge=0, le=1, description="Such posts take at most this share of a page's `limit`."
    )
    diversity: float = Field(
        0.6, ge=0, description="A post's score falls by this for each by its author above it."
    )
    max_feature_lag_seconds: float = Field(
        60, gt=0, description="While `counters` lags longer, pages are in order of time."
    )
