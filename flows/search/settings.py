"""The `[search]` settings."""

from pydantic import Field

from flows.shard import LargeBatchSettings


class SearchSettings(LargeBatchSettings):
    fresh_posts: int = Field(
        16_384,
        ge=1,
        le=262_144,
        description="How many posts the index's newest segment takes before it is sealed and"
        " another begun.",
    )
    merge_factor: int = Field(
        4,
        ge=2,
        le=32,
        description="How many segments of one size it takes for them to be merged. A worker that is"
        " far behind waits for at least 16 of the smallest.",
    )
    query_seconds: float = Field(
        0.2,
        ge=0,
        le=5,
        description="How long a shard works on one query before it answers with what it has.",
    )
    max_scatter: int = Field(
        256,
        ge=1,
        description="How many more calls to shards one page of results may make, after it has"
        " asked each once.",
    )
    tombstone_hours: float = Field(
        24,
        ge=0,
        description="A segment this old is rewritten if it has any deleted or edited post.",
    )
