"""Objects in S3, or in anything that speaks its protocol."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any, BinaryIO

from obstore.exceptions import BaseError
from obstore.store import S3Store

from connectors.storage.objects import MANIFEST, ObjectMissing, StoreUnavailable
from connectors.storage.settings import StorageSettings


def _cause(error: Exception) -> str:
    """obstore's first line names the request. Why it failed is in the dump that follows."""
    text = str(error)
    if refusal := re.search(r"<Code>(\w+)</Code>(?:\s*<Message>([^<]*))?", text):
        return ": ".join(filter(None, refusal.groups()))
    if certificate := re.search(r"InvalidCertificate\(\s*(\w+)", text):
        advice = "; SSL_CERT_FILE can name its authority" * (certificate[1] == "UnknownIssuer")
        return f"the endpoint's certificate is refused ({certificate[1]}){advice}"
    if "InvalidContentType" in text:
        return "the endpoint does not speak TLS"
    summary, _, dump = text.partition("\n")
    reason = re.search(r'(?:message|error): "(.*)"', dump)
    return f"{summary}: {reason[1]}" if reason else summary


class S3Objects:
    def __init__(self, settings: StorageSettings) -> None:
        self.location = str(settings.location).rstrip("/")
        secret, endpoint = settings.s3_secret_access_key, settings.s3_endpoint
        config: Any = {
            "region": settings.s3_region,
            "access_key_id": settings.s3_access_key_id,
            "secret_access_key": secret and secret.get_secret_value(),
        } | ({"endpoint": endpoint} if endpoint else {})
        with self._explained():
            self._store = S3Store.from_url(
                self.location,
                config=config,
                client_options={
                    "allow_http": (endpoint or "").startswith("http://"),
                    "timeout": timedelta(minutes=10),
                },
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=30)},
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            raise StoreUnavailable(f"cannot use {self.location}: {_cause(error)}") from error

    def put(self, key: str, content: BinaryIO) -> None:
        with self._explained():
            self._store.put(key, content, max_concurrency=4)

    def get(self, key: str) -> Iterator[bytes]:
        with self._explained():
            try:
                yield from map(bytes, self._store.get(key).stream())
            except FileNotFoundError as error:
                if "<Code>NoSuchBucket<" in str(error):
                    raise
                raise ObjectMissing(f"{self.location}/{key} is missing") from None

    def folders(self, prefix: str) -> list[str]:
        with self._explained():
            found = self._store.list_with_delimiter(prefix)["common_prefixes"]
        return sorted(it.rpartition("/")[2] for it in found)

    def sizes(self, prefix: str) -> dict[str, int]:
        with self._explained():
            return {it["path"]: it["size"] for page in self._store.list(prefix) for it in page}

    def remove(self, prefix: str) -> None:
        with self._explained():
            with suppress(FileNotFoundError):
                self._store.delete(f"{prefix}/{MANIFEST}")
            if keys := list(self.sizes(prefix)):
                self._store.delete(keys)
