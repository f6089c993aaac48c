"""The `bluesky` settings."""

from typing import Annotated, Self

from pydantic import AfterValidator, AnyHttpUrl, Field, model_validator

from connectors.atproto.syntax import GENERATOR, RecordUri, is_did, is_hostname
from connectors.section import Section


def _hostname(given: str) -> str:
    if not is_hostname(given):
        raise ValueError("give a domain name such as feeds.example.com, with no https:// or port")
    return given.lower()


def _did(given: str) -> str:
    if not is_did(given):
        raise ValueError("give the account's DID, such as did:plc:..., and not its handle")
    return given


class BlueskySettings(Section):
    hostname: Annotated[str, AfterValidator(_hostname)] | None = Field(
        None,
        description="The domain at which Bluesky reaches this server over HTTPS. With it, public"
        " feeds are served to anyone, as the feed generator `did:web:HOSTNAME`. Unset: off.",
    )
    publisher: Annotated[str, AfterValidator(_did)] | None = Field(
        None, description="The DID of the Bluesky account that the feeds are published under."
    )
    plc_url: Annotated[str, AfterValidator(lambda url: str(AnyHttpUrl(url)))] = Field(
        "https://plc.directory",
        description="The directory that has each `did:plc` account's key and PDS.",
    )

    @property
    def service_did(self) -> str:
        return f"did:web:{self.hostname}"

    def feed_uri(self, feed_id: str) -> RecordUri:
        assert self.publisher is not None
        return RecordUri(self.publisher, GENERATOR, feed_id)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.hostname is None) != (self.publisher is None):
            raise ValueError("set both bluesky.hostname and bluesky.publisher, or neither")
        return self
