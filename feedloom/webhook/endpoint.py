"""Signs and posts one message. Nothing that it returns tells of the address or the secret."""

import asyncio
import base64
import hmac
import ssl
import time
from contextlib import suppress
from typing import NamedTuple

import httpx2

from feedloom.webhook.settings import WebhookSettings, keys_of

# A longer answer is not read to its end, which costs its connection.
_MAX_ANSWER_BYTES = 64 * 1024
# Idle connections go before most servers would close them.
_LIMITS = httpx2.Limits(max_connections=1, keepalive_expiry=3)


class Failure(NamedTuple):
    cause: str
    # From `Retry-After`.
    wait_seconds: float = 0


class Endpoint:
    def __init__(self, settings: WebhookSettings) -> None:
        assert settings.url is not None and settings.secret is not None
        self._url = httpx2.URL(settings.url.get_secret_value())
        self._keys = keys_of(settings.secret)
        self._seconds = settings.timeout_seconds
        self._tls = ssl.create_default_context()
        # Bare transports follow no redirect, use no proxy and log no URL. Each has one connection,
        # as a shared pool's cost for a request grows with its size.
        self._idle: list[httpx2.AsyncHTTPTransport] = []

    def _headers(self, message_id: str, body: bytes) -> dict[str, str]:
        now = str(int(time.time()))
        signed = f"{message_id}.{now}.".encode() + body
        digests = (base64.b64encode(hmac.digest(key, signed, "sha256")) for key in self._keys)
        return {
            "content-type": "application/json",
            "user-agent": "Feedloom",
            "webhook-id": message_id,
            "webhook-timestamp": now,
            "webhook-signature": " ".join(f"v1,{digest.decode()}" for digest in digests),
        }

    async def post(self, message_id: str, body: bytes) -> Failure | None:
        headers = self._headers(message_id, body)
        request = httpx2.Request("POST", self._url, headers=headers, content=body)
        idle, response = self._idle, None
        transport = idle.pop() if idle else httpx2.AsyncHTTPTransport(self._tls, limits=_LIMITS)
        try:
            async with asyncio.timeout(self._seconds):
                response = await transport.handle_async_request(request)
                await _discard_body(response)
        except TimeoutError:
            if response is None:
                return Failure(f"the endpoint did not answer within {self._seconds:g} s")
        except (httpx2.TransportError, OSError) as error:
            if response is None:
                return Failure(_cause_of(error))
        finally:
            idle.append(transport)
        return None if response.is_success else _refusal(response)

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()


async def _discard_body(response: httpx2.Response) -> None:
    try:
        async for _ in response.aiter_raw():
            if response.num_bytes_downloaded > _MAX_ANSWER_BYTES:
                break
    finally:
        await response.aclose()


def _refusal(response: httpx2.Response) -> Failure:
    cause = f"the endpoint answered {response.status_code}"
    if response.is_redirect:
        return Failure(f"{cause}, and redirects are not followed")
    with suppress(ValueError):
        return Failure(cause, int(response.headers.get("retry-after", "")))
    return Failure(cause)


def _cause_of(error: BaseException) -> str:
    """Not the error's own text, which may name the host."""
    inner: BaseException | None = error
    while inner is not None:
        if isinstance(inner, ssl.SSLError) and (reason := getattr(inner, "reason", None)):
            return f"TLS with the endpoint failed: {reason.lower().replace('_', ' ')}"
        inner = inner.__cause__ or inner.__context__
    if isinstance(error, httpx2.ConnectError):
        return "cannot connect to the endpoint"
    return "the connection to the endpoint broke before its answer"
