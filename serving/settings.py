"""Settings of the serving layer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from pydantic import Field

from connectors.section import Section
from flows.shard import ProjectionSettings

SettingsT = TypeVar("SettingsT", bound=ProjectionSettings)


class SafetySettings(Section):
    max_lag_seconds: float = Field(
        30, gt=0, description="Content reads answer 503 when `posts` or `graph` lags longer."
    )
    max_entries: int = Field(
        500_000, ge=1, description="Recent deletes, blocks and suspensions held for immediacy."
    )


class ReadSettings(Section):
    deadline_seconds: float = Field(
        5, gt=0, le=600, description="How long one read waits for shards in all."
    )
    max_candidates: int = Field(
        5_000, ge=1, description="Candidates that one page looks at before it is returned short."
    )
    stale_after_seconds: float = Field(
        1, ge=0, description="A page is marked stale when a projection behind it lags longer."
    )


@dataclass(frozen=True)
class ServiceSettings:
    reads: ReadSettings
    safety: SafetySettings
    projections: Mapping[str, ProjectionSettings]

    def of(self, projection: str, kind: type[SettingsT]) -> SettingsT:
        settings = self.projections[projection]
        assert isinstance(settings, kind)
        return settings
