"""Every setting, by section. Each projection brings a section under its own name."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, AnyUrl, BaseModel, Field, create_model, model_validator
from pydantic.fields import FieldInfo

from connectors.atproto.settings import BlueskySettings
from connectors.canonical.settings import PostgresSettings
from connectors.control import MAIN_REPLICA
from connectors.kafka.settings import KafkaSettings
from connectors.redis.settings import RedisSettings
from connectors.regions.settings import RegionSettings
from connectors.registry.settings import SchemaRegistrySettings
from connectors.section import Section
from connectors.siblings import MAX_PROCESSES
from connectors.storage.settings import StorageSettings
from feedloom.cluster_settings import ClusterSettings
from feedloom.media.settings import MediaSettings
from feedloom.monitoring.settings import MonitoringSettings
from feedloom.webhook.settings import WebhookSettings
from feedloom.writes.settings import CommandSettings
from flows.registry import PROJECTIONS
from flows.shard import ProjectionSettings
from schemas.errors import FeedloomError
from serving.access.settings import AuthSettings, QuotaSettings
from serving.for_you_settings import ForYouSettings
from serving.settings import (
    OverloadSettings,
    ReadSettings,
    SafetySettings,
    ServiceSettings,
    StreamSettings,
)

DEFAULT_DATA = Path("feedloom-data")
FILE_NAME = "feedloom.toml"


def _as_browsers_send(origin: str) -> str:
    """In lower case and Punycode, with no default port and no final slash."""
    if origin == "*":
        return origin
    with suppress(ValueError):
        url = AnyUrl(origin)
        bare = str(url).removesuffix("/")
        if url.host and re.fullmatch(r"[\w+.-]+://[\w.:\[\]-]+", bare):
            return bare
    raise ValueError(f"{origin!r} is not an origin such as https://app.example.com, or *")


class ServerSettings(Section):
    host: str = Field(
        "127.0.0.1", description="The address to listen on. Any but loopback needs a key in `auth`."
    )
    port: int = Field(
        8080,
        ge=0,
        le=65_535,
        description="The port that the API and dashboard listen on. 0 takes any free one.",
    )
    workers: int = Field(
        1,
        ge=1,
        le=MAX_PROCESSES,
        description="How many API processes share the port. Each can keep one core busy.",
    )
    cors_origins: tuple[Annotated[str, AfterValidator(_as_browsers_send)], ...] = Field(
        (),
        description="The origins whose pages may call the API, such as `https://app.example.com`."
        " `*` is any, once `auth` has a credential.",
    )
    tls_certificate: Path | None = Field(
        None,
        description="A PEM file of the server's certificate chain. With it, only HTTPS is served.",
    )
    tls_key: Path | None = Field(
        None,
        description="A PEM file of the certificate's private key, unless that is in the same file.",
    )
    tls_client_ca: Path | None = Field(
        None,
        description="A PEM file of authorities. If set, callers need a client certificate that"
        " one of them has signed.",
    )

    @model_validator(mode="after")
    def _has_certificate(self) -> Self:
        if (self.tls_key or self.tls_client_ca) and self.tls_certificate is None:
            raise ValueError("tls_key and tls_client_ca need server.tls_certificate")
        return self


class LogSettings(Section):
    partitions: int = Field(
        4,
        ge=1,
        le=1_024,
        description="Partitions of the embedded log. For Kafka, see `kafka.partitions`.",
    )


class RebuildSettings(Section):
    rollback_window_seconds: float = Field(
        3_600,
        ge=0,
        le=10**9,
        description="How long after a cut-over the previous generation is kept up to date, for"
        " `rollback`.",
    )
    yield_above_seconds: float = Field(
        0.5,
        gt=0,
        description="Rebuilds and `notifications` slow to a fifth of their speed while a"
        " projection lags by more than this.",
    )
    shadow_reads: int = Field(
        100,
        ge=0,
        le=10_000,
        description="How many reads are made on both generations, and compared, before a cut-over.",
    )


class Settings(Section):
    data: Path = Field(DEFAULT_DATA, description="The data directory.")
    server: ServerSettings = ServerSettings()
    auth: AuthSettings = AuthSettings()
    quotas: QuotaSettings = QuotaSettings()
    commands: CommandSettings = CommandSettings()
    media: MediaSettings = MediaSettings()
    webhook: WebhookSettings = WebhookSettings()
    log: LogSettings = LogSettings()
    storage: StorageSettings = StorageSettings()
    kafka: KafkaSettings = KafkaSettings()
    redis: RedisSettings = RedisSettings()
    postgres: PostgresSettings = PostgresSettings()
    cluster: ClusterSettings = ClusterSettings()
    region: RegionSettings = RegionSettings()
    schema_registry: SchemaRegistrySettings = SchemaRegistrySettings()
    rebuild: RebuildSettings = RebuildSettings()
    reads: ReadSettings = ReadSettings()
    for_you: ForYouSettings = ForYouSettings()
    bluesky: BlueskySettings = BlueskySettings()
    safety: SafetySettings = SafetySettings()
    overload: OverloadSettings = OverloadSettings()
    streams: StreamSettings = StreamSettings()
    monitoring: MonitoringSettings = MonitoringSettings()

    @model_validator(mode="after")
    def _can_form_a_cluster(self) -> Self:
        is_one_of_several = len(self.cluster.addresses) > 1 or self.cluster.replica != MAIN_REPLICA
        if is_one_of_several and self.redis.url is None:
            raise ValueError("several processes need redis.url and kafka.bootstrap_servers")
        if self.redis.url is not None and self.kafka.bootstrap_servers is None:
            raise ValueError("redis.url needs kafka.bootstrap_servers, for hosts to share a log")
        if self.redis.url is not None and self.cluster.secret is None:
            raise ValueError(
                "redis.url needs cluster.secret: set FEEDLOOM_CLUSTER__SECRET to the same 16 or"
                " more random characters for every worker and server"
            )
        if self.region.name and self.redis.url is not None and self.postgres.url is None:
            raise ValueError("a region that is a cluster needs postgres.url, to keep its votes")
        # Each of the three streams to a peer holds one for its lock, and works with another.
        needed = 6 * len(self.region.data_regions)
        if self.postgres.url is not None and self.postgres.connections < needed:
            raise ValueError(f"these regions need postgres.connections of at least {needed}")
        return self

    def projection(self, name: str) -> ProjectionSettings:
        settings: ProjectionSettings = getattr(self, name)
        return settings

    def for_service(self) -> ServiceSettings:
        projections = {name: self.projection(name) for name in PROJECTIONS}
        secret = self.region.secret.get_secret_value().encode() if self.region.secret else None
        return ServiceSettings(
            self.reads,
            self.safety,
            self.overload,
            self.streams,
            projections,
            self.quotas,
            self.for_you,
            self.media,
            secret,
        )


for _name in PROJECTIONS.keys() & Settings.model_fields.keys():
    raise FeedloomError(
        f"a package adds a projection called {_name}, which is a section of settings"
    )
_PROJECTION_SECTIONS: dict[str, Any] = {
    name: (projection.settings_class, projection.settings_class())
    for name, projection in PROJECTIONS.items()
}
ALL_SETTINGS: type[Settings] = create_model("Settings", __base__=Settings, **_PROJECTION_SECTIONS)


def all_fields() -> Iterator[tuple[str, FieldInfo]]:
    """Each setting under its dotted name."""
    for section, field in ALL_SETTINGS.model_fields.items():
        if isinstance(field.default, BaseModel):
            for name, inner in type(field.default).model_fields.items():
                yield f"{section}.{name}", inner
        else:
            yield section, field


def dump_settings(settings: Settings) -> str:
    """One line for a child process, secrets included."""

    def plain(value: Any) -> Any:
        if isinstance(value, frozenset):
            return list(value)
        return value.get_secret_value() if hasattr(value, "get_secret_value") else str(value)

    return json.dumps(settings.model_dump(exclude_unset=True), default=plain)


def restore_settings(line: str | bytes) -> Settings:
    return ALL_SETTINGS.model_validate(json.loads(line))
