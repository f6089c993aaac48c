"""The `webhook` settings."""

import base64
from contextlib import suppress
from typing import Self

from pydantic import Field, HttpUrl, SecretStr, field_validator, model_validator

from connectors.section import Section

_KEY_BYTES = range(24, 65)


def keys_of(secret: SecretStr) -> list[bytes]:
    parts = (part.removeprefix("whsec_") for part in secret.get_secret_value().split())
    return [base64.b64decode(part + "=" * (-len(part) % 4), validate=True) for part in parts]


class WebhookSettings(Section, hide_input_in_errors=True):
    # Many services put a token in the path.
    url: SecretStr | None = Field(
        None,
        description="Where each new notification is [posted](../guide/webhook.md). Give every"
        " server the same. Unset: none is.",
    )
    secret: SecretStr | None = Field(
        None,
        description="Signs each request: `whsec_` and 24 to 64 random bytes in Base64. To change"
        " it, give the old and the new with a space between.",
    )
    timeout_seconds: float = Field(
        15, ge=0.1, le=120, description="How long a request may take, from start to end."
    )
    history_seconds: float = Field(
        900,
        ge=5,
        le=10**9,
        description="An event that reaches the log this long after its `at` is history, and is"
        " not sent, unless it is a command's.",
    )
    give_up_seconds: float = Field(
        86_400,
        ge=1,
        le=604_800,
        description="A notification that is still not delivered after this long is dropped.",
    )

    @field_validator("url")
    @classmethod
    def _is_http(cls, url: SecretStr | None) -> SecretStr | None:
        if url is None:
            return None
        try:
            parsed = HttpUrl(url.get_secret_value())
        except ValueError:
            raise ValueError("must be a URL such as https://app.example.com/hooks") from None
        if parsed.username or parsed.password:
            raise ValueError("must have no user name or password: the signature proves the sender")
        return SecretStr(str(parsed))

    @field_validator("secret")
    @classmethod
    def _holds_keys(cls, secret: SecretStr | None) -> SecretStr | None:
        with suppress(ValueError):
            keys = [] if secret is None else keys_of(secret)
            if secret is None or (keys and all(len(key) in _KEY_BYTES for key in keys)):
                return secret
        raise ValueError(
            "must be whsec_ and 24 to 64 bytes in Base64: echo whsec_$(openssl rand -base64 32)"
        )

    @model_validator(mode="after")
    def _is_signed(self) -> Self:
        if self.url is not None and self.secret is None:
            raise ValueError("webhook.url needs webhook.secret")
        return self
