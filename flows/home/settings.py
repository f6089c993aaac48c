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
        0.01, gt=0, description="In adaptive mode, a post that would take longer is left to pull."
    )
    buffer_refs: int = Field(
        4_000_000,
        ge=1,
        le=100_000_000,
        description="References that a shard gathers in memory before it writes them as blocks.",
    )
    max_entries: int = Field(
        100_000_000,
        ge=1,
        le=1 << 31,
        description="Newest posts and reposts that inboxes can refer to; older ones are pulled.",
    )
    follower_cache_mib: int = Field(
        256, ge=1, description="A shard's cache of follower lists and author records."
    )
