"""A client for the few requests that Feedloom makes of a Confluent-compatible schema registry."""

import json
import ssl
import time
from base64 import b64encode
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any, Literal, Self, TypeVar
from urllib.parse import quote, urlsplit

import msgspec
from pydantic import Field, SecretStr, field_validator, model_validator

from connectors.section import Section
from schemas.catalog import AvroSchema
from schemas.errors import FeedloomError
from schemas.foreign import UnusableSchema
from schemas.registered import RegisteredSchema, RegistryUnavailable

_Answer = TypeVar("_Answer")
_MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
_MAX_ANSWER_BYTES = 4 * 1024 * 1024
_MAX_REFERENCES = 100
# The registry's own codes for no such subject, version or schema. A bare 404 may be a proxy's.
_NOT_FOUND = (40401, 40402, 40403)
# An unknown id is remembered only briefly, as it may be the next one to be registered.
_UNKNOWN_SECONDS = 1.0
_MAX_UNKNOWN_IDS = 1_024


class SchemaRegistrySettings(Section, hide_input_in_errors=True):
    url: str | None = Field(
        None,
        description="The schema registry's URL. With it, Confluent-framed messages are read too.",
    )
    username: str | None = Field(
        None, description="The user name for basic authentication, or an API key."
    )
    password: SecretStr | None = Field(None, description="The password, or the API key's secret.")
    token: SecretStr | None = Field(None, description="A bearer token, in place of a password.")
    ca_file: Path | None = Field(
        None, description="A PEM file of certificates to trust, in place of the system's."
    )
    client_certificate_file: Path | None = Field(
        None, description="A PEM certificate and its key, for mutual TLS."
    )
    subjects: Literal["topic_record", "record"] = Field(
        "topic_record",
        description="How subjects are named: `topic_record` as `TOPIC-RECORD`, or `record` as"
        " `RECORD`.",
    )
    timeout_seconds: float = Field(
        5, ge=0.1, le=300, description="How long a call waits for the registry's answer."
    )

    @field_validator("url")
    @classmethod
    def _is_plain_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        if "@" in url:
            raise ValueError("give credentials as schema_registry.username and password")
        parts = urlsplit(url)
        is_plain = all("!" <= it <= "~" and it not in ",?#" for it in url) and parts.port != 0
        if not (is_plain and parts.scheme in ("http", "https") and parts.hostname):
            raise ValueError("must be one URL, such as https://registry.example:8081")
        return url.rstrip("/")

    @model_validator(mode="after")
    def _has_one_login(self) -> Self:
        if (self.username is None) != (self.password is None) or (self.token and self.password):
            raise ValueError("give username and password together, or token alone")
        if self.token and not all("!" <= it <= "~" for it in self.token.get_secret_value()):
            raise ValueError("token must be ASCII, with no space or line break")
        return self


class RegistryRefused(FeedloomError):
    """The registry does not take a schema."""


class _Reference(msgspec.Struct):
    subject: str
    version: int


class _Schema(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str = "AVRO"
    references: list[_Reference] | None = None


class _Identified(msgspec.Struct):
    id: int


class _Failure(msgspec.Struct):
    error_code: int = 0
    message: str = ""


class SchemaRegistry:
    """Each request has its own connection: they are rare. No redirect is followed."""

    def __init__(self, settings: SchemaRegistrySettings) -> None:
        if settings.url is None:
            raise FeedloomError("schema_registry.url is not set")
        self._settings = settings
        self._url = urlsplit(settings.url)
        self._tls = _tls_context(settings) if self._url.scheme == "https" else None
        self._headers = {"Accept": _MEDIA_TYPE, "Content-Type": _MEDIA_TYPE}
        if settings.password is not None:
            login = f"{settings.username}:{settings.password.get_secret_value()}"
            self._headers["Authorization"] = f"Basic {b64encode(login.encode()).decode()}"
        if settings.token is not None:
            self._headers["Authorization"] = f"Bearer {settings.token.get_secret_value()}"
        self._unknown_until: dict[int, float] = {}

    def schema(self, schema_id: int) -> RegisteredSchema | None:
        # Ids are signed 32-bit numbers. A larger one would get a bare 404, and stall its flow.
        if schema_id >= 2**31 or time.monotonic() < self._unknown_until.get(schema_id, 0):
            return None
        found = self._with_references(f"/schemas/ids/{schema_id}")
        if found is None:
            if len(self._unknown_until) >= _MAX_UNKNOWN_IDS:
                self._unknown_until.clear()
            self._unknown_until[schema_id] = time.monotonic() + _UNKNOWN_SECONDS
        return found

    def versions(self, subject: str) -> list[int]:
        return self._ask(_versions_path(subject), list[int]) or []

    def version(self, subject: str, version: int) -> RegisteredSchema | None:
        return self._with_references(f"{_versions_path(subject)}/{version}")

    def register(self, subject: str, definition: AvroSchema) -> int:
        """Gives the schema's id. Registering it again changes nothing."""
        body = json.dumps({"schema": json.dumps(definition)}).encode()
        if (answer := self._ask(_versions_path(subject), _Identified, body)) is None:
            raise RegistryRefused(f"the schema registry cannot make the subject {subject}")
        return answer.id

    def _with_references(self, path: str) -> RegisteredSchema | None:
        asked: set[str] = set()
        texts: list[str] = []

        def gather(path: str) -> bool:
            asked.add(path)
            if len(asked) > _MAX_REFERENCES + 1:
                raise UnusableSchema(f"it refers to more than {_MAX_REFERENCES} other schemas")
            if (found := self._ask(path, _Schema)) is None:
                return False
            if found.schema_type != "AVRO":
                raise UnusableSchema(f"it is {found.schema_type[:20]}, not Avro")
            for each in found.references or ():
                needed = f"{_versions_path(each.subject)}/{each.version}?deleted=true"
                if needed not in asked and not gather(needed):
                    raise UnusableSchema(f"it refers to {each.subject[:200]}, which is missing")
            texts.append(found.schema)
            return True

        return RegisteredSchema(texts[-1], texts[:-1]) if gather(path) else None

    def _ask(self, path: str, kind: type[_Answer], body: bytes | None = None) -> _Answer | None:
        """None for what the registry itself says that it does not have."""
        try:
            status, answer = self._exchange(path, body)
            if status == 200:
                return msgspec.json.decode(answer, type=kind)
        except (OSError, HTTPException, UnicodeError) as error:
            raise self._unavailable(str(error)[:200] or type(error).__name__) from None
        except (msgspec.DecodeError, RecursionError) as error:
            raise self._unavailable(f"its answer is not a registry's: {error}") from None
        try:
            failure = msgspec.json.decode(answer, type=_Failure)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            failure = _Failure()
        if status == 404 and failure.error_code in _NOT_FOUND:
            return None
        if body is not None and status in (409, 422):
            raise RegistryRefused(f"the schema registry refuses it: {failure.message[:500]}")
        raise self._unavailable(f"HTTP {status} {failure.message[:200]}".strip())

    def _exchange(self, path: str, body: bytes | None) -> tuple[int, bytes]:
        seconds = self._settings.timeout_seconds
        deadline = time.monotonic() + seconds
        options: dict[str, Any] = {"context": self._tls} if self._tls else {}
        kind = HTTPSConnection if self._tls else HTTPConnection
        with closing(kind(self._url.netloc, timeout=seconds, **options)) as connection:
            method = "GET" if body is None else "POST"
            connection.request(method, self._url.path + path, body, self._headers)
            with connection.getresponse() as response:
                answer = bytearray()
                while chunk := response.read1(65_536):
                    answer += chunk
                    if len(answer) > _MAX_ANSWER_BYTES:
                        raise self._unavailable(f"its answer is over {_MAX_ANSWER_BYTES:,} bytes")
                    if time.monotonic() > deadline:
                        raise TimeoutError("timed out")
                return response.status, bytes(answer)

    def _unavailable(self, cause: str) -> RegistryUnavailable:
        where = f"the schema registry at {self._settings.url}"
        return RegistryUnavailable(f"{where} is unavailable ({cause})")


def _versions_path(subject: str) -> str:
    return f"/subjects/{quote(subject, safe='')}/versions"


def _tls_context(settings: SchemaRegistrySettings) -> ssl.SSLContext:
    name = "ca_file"
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.client_certificate_file is not None:
            name = "client_certificate_file"
            context.load_cert_chain(settings.client_certificate_file, password="")
    except OSError as error:
        raise FeedloomError(f"schema_registry.{name}: {error.strerror}") from None
    return context
