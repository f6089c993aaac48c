"""Settings of the serving layer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from pydantic import Field

from connectors.section import Section
from flows.shard import ProjectionSettings
from serving.access.settings import QuotaSettings
from serving.for_you_settings import ForYouSettings

SettingsT = TypeVar("SettingsT", bound=ProjectionSettings)

MAX_THREADS = 128


class SafetySettings(Section):
    max_lag_seconds: float = Field(
        30,
        gt=0,
        description="Content reads answer 503 while `posts` or `graph` lags by more than this.",
    )
    max_entries: int = Field(
        500_000,
        ge=1,
        description="The most deletes, edits, blocks, mutes, unfollows and suspensions held so"
        " that they take effect before they are applied. Past it, more get a 503.",
    )


class ReadSettings(Section):
    deadline_seconds: float = Field(
        5, gt=0, le=600, description="The total time that one read may wait for shards."
    )
    max_candidates: int = Field(
        5_000,
        ge=1,
        description="How many posts one page may examine. Past that it is returned short, with a"
        " cursor.",
    )
    stale_after_seconds: float = Field(
        1,
        ge=0,
        description="A page is marked stale when a projection that it was read from lags by more"
        " than this.",
    )
    home_lag_seconds: float = Field(
        3,
        ge=0,
        description="While `home` lags by more than this, home pages bypass the inboxes and are"
        " merged from `author`.",
    )
    refresh_posts: int = Field(
        256,
        ge=1,
        le=400,
        description="How many recent posts a `newer_cursor` can remember as already shown.",
    )


class OverloadSettings(Section):
    read_threads: int = Field(
        16,
        ge=1,
        le=MAX_THREADS,
        description="How many reads a server runs at once. Search and trends may take half.",
    )
    costly_search_threads: int = Field(
        2,
        ge=1,
        le=MAX_THREADS,
        description="How many of `read_threads` may run costly searches at once.",
    )
    write_threads: int = Field(
        16, ge=1, le=MAX_THREADS, description="How many writes a server runs at once."
    )
    max_waiting: int = Field(
        1_024, ge=1, description="How many reads may wait for a thread. As many writes may too."
    )
    max_wait_seconds: float = Field(
        2, gt=0, description="A request that has waited this long for a thread gets a 503."
    )
    max_body_mib: int = Field(
        128,
        ge=16,
        description="The total size of the request bodies that a server holds at once, in MiB.",
    )
    retry_share: float = Field(
        0.1,
        ge=0,
        le=1,
        description="The budget for retrying calls to shards, in retries for each read: 0.1 is"
        " one for every ten reads.",
    )
    retries_per_second: float = Field(
        10,
        ge=0,
        le=1e6,
        description="Retries a second that a server may make beyond those that `retry_share`"
        " allows.",
    )


class StreamSettings(Section):
    max_per_server: int = Field(
        20_000, ge=0, description="How many streams a server holds open. More get a 503."
    )
    max_per_account: int = Field(
        20,
        ge=1,
        description="How many streams of one viewer an API process holds open. More get a 429.",
    )
    heartbeat_seconds: float = Field(
        30,
        ge=1,
        le=3_600,
        description="A stream that is silent for this long gets a comment line. Keep it under your"
        " proxy's timeout for idle connections.",
    )


class ImageUrlSettings(Section):
    base_url: str | None = Field(
        None,
        pattern=r"^https?://[^\s/?#]+(/[^\s?#]*)?$",
        description="What the `url` of an upload starts with: the address of your CDN or proxy."
        " Unset: the scheme and `Host` of the request that read it.",
    )
    cache_seconds: int = Field(
        0,
        ge=0,
        le=365 * 86_400,
        description="How long a CDN or browser may keep a public image, and so still show it once"
        " it is hidden.",
    )


@dataclass(frozen=True)
class ServiceSettings:
    reads: ReadSettings
    safety: SafetySettings
    overload: OverloadSettings
    streams: StreamSettings
    projections: Mapping[str, ProjectionSettings]
    quotas: QuotaSettings
    for_you: ForYouSettings
    media: ImageUrlSettings
    # Regions have one in common, so a reader who is sent to another keeps their place.
    cursor_secret: bytes | None = field(repr=False)

    def secret_or(self, own: bytes) -> bytes:
        return self.cursor_secret or own

    def of(self, projection: str, kind: type[SettingsT]) -> SettingsT:
        settings = self.projections[projection]
        assert isinstance(settings, kind)
        return settings
