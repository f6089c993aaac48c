"""The `storage` settings."""

import re
from typing import Self

from pydantic import Field, SecretStr, field_validator, model_validator

from connectors.section import Section

S3_SCHEME = "s3://"
# obstore panics on a URL that it cannot parse.
_ENDPOINT = re.compile(r"https?://([\w.-]+|\[[\da-fA-F:.]+\])(:\d{1,5})?(/[\w./~%-]*)?", re.ASCII)


class StorageSettings(Section):
    location: str | None = Field(
        None,
        min_length=1,
        description="Where snapshots and the archive go: a directory, or `s3://BUCKET/PREFIX`."
        " Unset: `storage` in the data directory.",
    )
    s3_endpoint: str | None = Field(None, description="The object store's URL. Unset: Amazon's.")
    s3_region: str = Field("us-east-1", description="The bucket's region.")
    s3_access_key_id: str | None = Field(
        None,
        description="The object store's access key id. Unset: the `AWS_` variables, or else the"
        " role of the pod, task or instance.",
    )
    s3_secret_access_key: SecretStr | None = Field(
        None, description="The secret of `s3_access_key_id`."
    )
    snapshot_every_seconds: float | None = Field(
        None, ge=1, le=1e9, description="How often to take a snapshot. Unset: never."
    )
    snapshots_kept: int = Field(3, ge=1, description="How many scheduled snapshots to keep.")
    retention_seconds: float | None = Field(
        None,
        ge=0,
        le=1e10,
        description="Events older than this leave the log, and those that still count go to the"
        " archive. Unset: the log keeps all.",
    )
    trim_every_seconds: float = Field(
        86_400, ge=1, le=1e9, description="How often retention is applied."
    )
    expire_after_seconds: float | None = Field(
        None,
        ge=1,
        le=1e10,
        description="Posts and engagements older than this are removed for good, from the log and"
        " every projection. Unset: they stay.",
    )
    min_free_bytes: int = Field(
        256 * 1024 * 1024, ge=0, description="With less disk free, writes and rebuilds are refused."
    )

    @field_validator("s3_endpoint")
    @classmethod
    def _is_url(cls, endpoint: str | None) -> str | None:
        if endpoint and not _ENDPOINT.fullmatch(endpoint):
            raise ValueError("must be a URL, such as https://s3.example.org")
        return endpoint

    @model_validator(mode="after")
    def _can_be_reached(self) -> Self:
        if self.location and self.location.startswith(S3_SCHEME):
            if bool(self.s3_access_key_id) != bool(self.s3_secret_access_key):
                raise ValueError(
                    "set both storage.s3_access_key_id and storage.s3_secret_access_key, or"
                    " neither to use a role"
                )
        elif self.location and "://" in self.location:
            raise ValueError("the location must be a directory or s3://BUCKET/PREFIX")
        return self
