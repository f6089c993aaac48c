"""Signs and posts one message. Nothing that it returns tells of the address or the secret."""

import asyncio
import base64
import hmac
import ssl
import time
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from feedloom.webhook.connection import Answer, Connection
from feedloom.webhook.settings import WebhookSettings, keys_of


class Failure(NamedTuple):
    cause: str
    # From `Retry-After`.
    wait_seconds: float = 0


class Endpoint:
    def __init__(self, settings: WebhookSettings) -> None:
        assert settings.url is not None and settings.secret is not None
        url = urlsplit(settings.url.get_secret_value())  # Its setting has escaped it.
        self._tls = ssl.create_default_context() if url.scheme == "https" else None
        self._address = url.hostname, url.port or (443 if self._tls else 80)
        self._head = (
            f"POST {url.path}{url.query and '?'}{url.query} HTTP/1.1\r\nhost: {url.netloc}\r\n"
            "user-agent: Feedloom\r\ncontent-type: application/json\r\n"
        )
        self._keys = keys_of(settings.secret)
        self._seconds = settings.timeout_seconds
        self._idle: list[Connection] = []

    def _request(self, message_id: str, body: bytes) -> bytes:
        signed = f"{message_id}.{(now := int(time.time()))}.".encode() + body
        digests = (base64.b64encode(hmac.digest(key, signed, "sha256")) for key in self._keys)
        signatures = " ".join(f"v1,{digest.decode()}" for digest in digests)
        return (
            f"{self._head}content-length: {len(body)}\r\nwebhook-id: {message_id}\r\n"
            f"webhook-timestamp: {now}\r\nwebhook-signature: {signatures}\r\n\r\n"
        ).encode() + body

    async def _connection(self) -> Connection:
        while self._idle:
            if (connection := self._idle.pop()).is_usable:
                return connection
            connection.close()
        return Connection(*await asyncio.open_connection(*self._address, ssl=self._tls))

    async def post(self, message_id: str, body: bytes) -> Failure | None:
        """An error's own text is never passed on, as it may name the host."""
        answer, cause = Answer(), "the connection to the endpoint broke before its answer"
        try:
            async with asyncio.timeout(self._seconds):
                connection = await self._connection()
                await connection.exchange(self._request(message_id, body), answer)
            if connection.is_usable:
                self._idle.append(connection)
        except TimeoutError:
            cause = f"the endpoint did not answer within {self._seconds:g} s"
        except ssl.SSLError as error:
            reason = getattr(error, "reason", None) or "no reason given"
            cause = f"TLS with the endpoint failed: {reason.lower().replace('_', ' ')}"
        except (OSError, UnicodeError):  # The second is for a name that no host can have.
            cause = "cannot connect to the endpoint"
        return Failure(cause) if answer.status is None else _refusal(answer.status, answer)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


def _refusal(status: int, answer: Answer) -> Failure | None:
    if status < 300:
        return None
    cause = f"the endpoint answered {status}"
    if status < 400:
        return Failure(f"{cause}, and redirects are not followed")
    with suppress(ValueError):
        return Failure(cause, int(answer.retry_after))
    return Failure(cause)
