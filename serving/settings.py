"""Settings of the serving layer."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import Field

from connectors.regions.settings import RegionSettings
from connectors.section import Section
from flows.shard import ProjectionSettings
from serving.access.settings import QuotaSettings
from serving.commands.settings import CommandSettings, MediaSettings
from serving.for_you.settings import ForYouSettings
from serving.monitoring.settings import MonitoringSettings

SettingsT = TypeVar("SettingsT", bound=ProjectionSettings)

MAX_THREADS = 128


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
    home_lag_seconds: float = Field(
        3, ge=0, description="Home pages are merged from `author` while `home` lags longer."
    )
    refresh_posts: int = Field(
        256, ge=1, le=400, description="Recent posts that a `newer_cursor` remembers at most."
    )


class OverloadSettings(Section):
    read_threads: int = Field(
        16, ge=1, le=MAX_THREADS, description="Reads under way. Search and trends may take half."
    )
    costly_search_threads: int = Field(
        2, ge=1, le=MAX_THREADS, description="Of those, costly searches under way."
    )
    write_threads: int = Field(16, ge=1, le=MAX_THREADS, description="Writes under way.")
    max_waiting: int = Field(
        1_024, ge=1, description="Reads that may wait for a thread, and as many writes."
    )
    max_wait_seconds: float = Field(
        2, gt=0, description="A request that has waited this long for a thread gets a 503."
    )
    max_body_mib: int = Field(
        128, ge=16, description="Request bodies that a server holds at once, in all."
    )
    retry_share: float = Field(0.1, ge=0, le=1, description="Retries that each read earns.")
    retries_per_second: float = Field(
        10, ge=0, le=1e6, description="Retries that a server may make beyond those earned."
    )


@dataclass(frozen=True)
class ServiceSettings:
    reads: ReadSettings
    safety: SafetySettings
    overload: OverloadSettings
    projections: Mapping[str, ProjectionSettings]
    monitoring: MonitoringSettings
    data: Path
    min_free_bytes: int
    quotas: QuotaSettings
    commands: CommandSettings
    media: MediaSettings
    for_you: ForYouSettings
    region: RegionSettings
    # The server's certificate and key.
    tls_identity: tuple[Path, Path | None] | None

    def of(self, projection: str, kind: type[SettingsT]) -> SettingsT:
        settings = self.projections[projection]
        assert isinstance(settings, kind)
        return settings
