"""The `commands` and `media` settings."""

from pydantic import Field

from connectors.section import Section


class CommandSettings(Section):
    idempotency_hours: float = Field(
        24, gt=0, le=10_000, description="How long an `Idempotency-Key` is remembered."
    )
    max_outbox_events: int = Field(
        1_000_000, ge=1, description="With more waiting for the log, commands get a 503."
    )
    settle_seconds: float = Field(
        1,
        ge=0,
        le=5,
        description="How long a command waits for `posts` and `graph` to catch up, before it is"
        " refused or found to change nothing on their word.",
    )


class MediaSettings(Section):
    max_pixels: int = Field(
        40_000_000, ge=1, le=170_000_000, description="Of one image, over all its frames."
    )
    unused_hours: float = Field(
        24, gt=0, le=10_000, description="Media that no post names by then is removed."
    )
    scanner: str | None = Field(
        None,
        pattern=r"^[\w.]+:\w+$",
        description="`module:function`. From an upload's bytes it gives why to refuse, or None.",
    )
