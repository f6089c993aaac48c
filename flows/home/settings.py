"""Settings of `home`. None but `reasonable_follows` changes what a page holds."""

from typing import Literal

from pydantic import Field

from flows.shard import ProjectionSettings


class HomeSettings(ProjectionSettings):
    mode: Literal["adaptive", "push", "pull"] = Field(
        "adaptive", description="Push what is cheap enough, push everything, or write no inboxes."
    )
    inbox_size: int = Field(
        800, ge=1, le=100_000, description="References that an inbox keeps when it is trimmed."
    )
    reasonable_follows: int = Field(
        2_000, ge=1, description="A reader who follows more accounts gets a lossy timeline."
    )
    push_budget_seconds: float = Field(
        0.02,
        gt=0,
        description="The freshness budget: one post's fan-out may hold up others this long."
        " In adaptive mode, one that would take longer is left to pull.",
    )
    author_mib_per_minute: float = Field(
        64,
        gt=0,
        description="In adaptive mode, an author's posts past this quota are left to pull.",
    )
    replication: int = Field(
        1,
        ge=1,
        le=100,
        description="Copies of each reference that the quota counts: one a replica.",
    )
    inactive_days: int = Field(
        30, ge=1, description="In adaptive mode, a reader who has not read for longer is skipped."
    )
    buffer_refs: int | None = Field(
        None,
        ge=1,
        le=100_000_000,
        description="References that a shard gathers in memory before it writes them as a block."
        " Unset: 2 million, and under a backlog 64 for each reader, up to 16 million.",
    )
    max_entries: int = Field(
        100_000_000,
        ge=1,
        le=1 << 31,
        description="Newest posts and reposts that inboxes can refer to; older ones are pulled.",
    )
    follower_cache_mib: int = Field(256, ge=1, description="A shard's cache of follower lists.")
