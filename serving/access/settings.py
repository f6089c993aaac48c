"""The `auth` and `quotas` settings."""

from typing import Annotated, Literal, Self

from pydantic import Field, SecretStr, model_validator

from connectors.section import Section

_Keys = dict[str, Annotated[SecretStr, Field(min_length=16)]]
_SHORTEST_SECRET = 32


class AuthSettings(Section, hide_input_in_errors=True):
    api_key: SecretStr | None = Field(
        None,
        min_length=1,
        description="A key with every scope, which callers send as `Authorization: Bearer KEY`.",
    )
    read_keys: _Keys = Field(
        {}, description="A table of application names to keys that read, as any viewer."
    )
    write_keys: _Keys = Field(
        {}, description="A table of application names to keys that write, as any account."
    )
    admin_keys: _Keys = Field(
        {},
        description="A table of people's names to keys with every scope. Their reads as a viewer"
        " are audited.",
    )
    jwt_key: SecretStr | None = Field(
        None,
        description="Verifies end users' tokens (JWTs): a shared secret, or a public key in PEM."
        " Unset: none is accepted.",
    )
    jwt_algorithm: Literal["HS256", "RS256", "ES256", "EdDSA"] = Field(
        "HS256",
        description="The one algorithm that tokens may be signed with: `HS256`, `RS256`, `ES256`"
        " or `EdDSA`.",
    )
    jwt_audience: str | None = Field(
        None,
        description="A token's `aud` must have it. Unset: a token that has an `aud` is refused.",
    )
    jwt_issuer: str | None = Field(None, description="If set, a token's `iss` must be it.")

    @property
    def is_required(self) -> bool:
        return any([self.api_key, self.read_keys, self.write_keys, self.admin_keys, self.jwt_key])

    @model_validator(mode="after")
    def _is_hard_to_guess(self) -> Self:
        if self.jwt_key and len(self.jwt_key) < _SHORTEST_SECRET:
            raise ValueError(f"jwt_key needs at least {_SHORTEST_SECRET} characters")
        return self


class QuotaSettings(Section):
    user_per_minute: float | None = Field(
        3_000,
        ge=1,
        description="Request cost that one end user's tokens may spend in a minute. A timeline"
        " read costs 1, a search 2 and a post 5.",
    )
    anonymous_per_minute: float | None = Field(
        6_000,
        ge=1,
        description="Request cost that all who call the Bluesky feed generator with no token may"
        " spend in a minute, together. A page costs 2.",
    )
    actor_per_minute: float | None = Field(
        None,
        ge=1,
        description="Request cost that one account's commands may spend in a minute, whoever"
        " sends them. Unset: no limit.",
    )
    application_per_minute: float | None = Field(
        None,
        ge=1,
        description="Request cost that one service key may spend in a minute. Unset: no limit.",
    )
    target_per_minute: float | None = Field(
        None,
        ge=1,
        description="Follows, likes, reposts, replies and quotes that one account or post may"
        " receive in a minute. One actor may use a tenth. Unset: no limit.",
    )
