"""Where Redis is."""

import re

from pydantic import Field, SecretStr, field_validator

from connectors.section import Section


class RedisSettings(Section, hide_input_in_errors=True):
    url: SecretStr | None = Field(
        None,
        description="`redis://[user:password@]host:port/db`, or `rediss://` for TLS."
        " Unset: the control plane is in the data directory.",
    )
    timeout_seconds: float = Field(
        1, gt=0, le=60, description="How long a call waits before Redis counts as down."
    )
    lease_seconds: float = Field(
        5,
        ge=1,
        le=600,
        description="How long a worker may be silent before another host can take its place.",
    )

    @field_validator("url")
    @classmethod
    def _is_url(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith(("redis://", "rediss://", "unix://")):
            raise ValueError("must start with redis://, rediss:// or unix://")
        # The password's start would be taken for the port, and quoted in the complaint.
        if url and re.match(r"rediss?://[^@/?#]*[/?#][^=]*=*@", url.get_secret_value()):
            raise ValueError("write / ? and # in a password as %2F, %3F and %23")
        return url
