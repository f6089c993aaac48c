"""The `region` settings."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, SecretStr, model_validator

from connectors.section import Section

MAX_REGIONS = 16
Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9-]{0,31}$")]
Url = Annotated[str, Field(pattern=r"^https?://[^/\s?#]+(/[^\s?#]*)?$")]


class RegionSettings(Section, hide_input_in_errors=True):
    name: Name | None = Field(None, description="This region's. Unset: there is only one.")
    peers: dict[Name, Url] = Field(
        {},
        max_length=MAX_REGIONS,
        description="Every region's API by name, this one's too. The first begins with every"
        " partition.",
    )
    witnesses: tuple[Name, ...] = Field((), description="Those of them that vote and hold no data.")
    voters: tuple[Name, ...] = Field(
        (), description="Those whose majority decides, alike everywhere and for good. Unset: all."
    )
    secret: SecretStr | None = Field(
        None, min_length=16, description="Signs what regions send each other."
    )
    ca_file: Path | None = Field(None, description="Signs the peers' TLS certificates, if private.")
    lease_seconds: float = Field(
        5,
        ge=1,
        le=300,
        description="A region writes for this long after a majority last agreed. Alike everywhere.",
    )
    recovery_point_seconds: float = Field(
        10,
        ge=1,
        le=10**6,
        description="Writes are refused once no other region has those of this long ago."
        " Alike everywhere.",
    )

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.name is None:
            if self.peers:
                raise ValueError("region.peers needs region.name")
            return self
        for name in (self.name, *self.witnesses, *self.voters):
            if name not in self.peers:
                raise ValueError(f"region.peers has no address for {name}")
        if self.secret is None:
            raise ValueError(
                "regions need FEEDLOOM_REGION__SECRET: the same 16 or more characters in each"
            )
        if not self.with_data:
            raise ValueError("region.witnesses names every region")
        if self.recovery_point_seconds < self.lease_seconds / 2:
            raise ValueError("region.recovery_point_seconds must be at least half of lease_seconds")
        return self

    @property
    def with_data(self) -> list[str]:
        return [it for it in self.peers if it not in self.witnesses]

    @property
    def voting(self) -> list[str]:
        return sorted(set(self.voters or self.peers))

    @property
    def majority(self) -> int:
        return len(self.voting) // 2 + 1
