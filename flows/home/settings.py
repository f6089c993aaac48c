"""Settings of `home`. None but `reasonable_follows` changes what a page holds."""

from typing import Literal

from pydantic import Field

from flows.shard import ProjectionSettings


class HomeSettings(ProjectionSettings):
    mode: Literal["adaptive", "push", "pull"] = Field(
        "adaptive",
        description="`adaptive` pushes a post to its followers' inboxes when that is cheap"
        " enough; `push` always does; `pull` writes no inboxes, and merges each page"
        " when it is read.",
    )
    inbox_size: int = Field(
        800,
        ge=1,
        le=100_000,
        description="How many references to posts a reader's inbox keeps when it is trimmed."
        " Older pages are pulled.",
    )
    reasonable_follows: int = Field(
        2_000,
        ge=1,
        description="A reader who follows more accounts than this gets only a sample of their"
        " posts, in pages marked `lossy`.",
    )
    push_budget_seconds: float = Field(
        0.02,
        gt=0,
        description="How long one post's fan-out may hold up other posts. In adaptive mode, one"
        " that would take longer is left to pull.",
    )
    author_mib_per_minute: float = Field(
        64,
        gt=0,
        description="How many MiB of inbox references one author's posts may write in a minute."
        " In adaptive mode, those past it are left to pull.",
    )
    replication: int = Field(
        1,
        ge=1,
        le=100,
        description="How many copies of each reference `author_mib_per_minute` counts. Set it to"
        " the number of replicas.",
    )
    inactive_days: int = Field(
        30,
        ge=1,
        description="In adaptive mode, nothing is pushed to a reader who has not read their home"
        " for this many days.",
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
        description="How many of the newest posts and reposts inboxes can refer to. Older ones"
        " are pulled.",
    )
    follower_cache_mib: int = Field(
        256, ge=1, description="The size of each shard's cache of follower lists, in MiB."
    )
