"""Signs and posts one message. Nothing that it returns tells of the address or the secret."""

import asyncio
import base64
import hmac
import ssl
import time
from contextlib import suppress
from typing import NamedTuple

import aiohttp

from feedloom.webhook.settings import WebhookSettings, keys_of

# A longer answer is not read to its end, which costs its connection.
_MAX_ANSWER_BYTES = 64 * 1024
# Less than most servers leave an idle connection open.
_IDLE_SECONDS = 3


class Failure(NamedTuple):
    cause: str
    # From `Retry-After`.
    wait_seconds: float = 0


class Endpoint:
    """Make it on the event loop. `httpx2` would take more CPU than all the rest of a delivery."""

    def __init__(self, settings: WebhookSettings) -> None:
        assert settings.url is not None and settings.secret is not None
        self._url, self._keys = settings.url.get_secret_value(), keys_of(settings.secret)
        self._seconds = settings.timeout_seconds
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                ssl=ssl.create_default_context(), keepalive_timeout=_IDLE_SECONDS
            ),
            headers={"user-agent": "Feedloom", "content-type": "application/json"},
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            auto_decompress=False,
        )

    def _headers(self, message_id: str, body: bytes) -> dict[str, str]:
        signed = f"{message_id}.{(now := int(time.time()))}.".encode() + body
        digests = (base64.b64encode(hmac.digest(key, signed, "sha256")) for key in self._keys)
        return {
            "webhook-id": message_id,
            "webhook-timestamp": str(now),
            "webhook-signature": " ".join(f"v1,{digest.decode()}" for digest in digests),
        }

    async def post(self, message_id: str, body: bytes) -> Failure | None:
        answer, headers = None, self._headers(message_id, body)
        request = self._session.post(self._url, data=body, headers=headers, allow_redirects=False)
        try:
            async with asyncio.timeout(self._seconds), request as answer:
                with suppress(asyncio.IncompleteReadError):
                    await answer.content.readexactly(_MAX_ANSWER_BYTES)
        except (aiohttp.ClientError, OSError, UnicodeError) as error:
            if answer is None:  # Otherwise its head has said all that matters.
                return Failure(self._cause_of(error))
        return _refusal(answer)

    def _cause_of(self, error: Exception) -> str:
        """An error's own text is never passed on, as it may name the host."""
        if isinstance(error, TimeoutError):
            return f"the endpoint did not answer within {self._seconds:g} s"
        if isinstance(error, aiohttp.ClientSSLError):
            reason = getattr(error.__cause__, "reason", None) or "no reason given"
            return f"TLS with the endpoint failed: {reason.lower().replace('_', ' ')}"
        if isinstance(error, aiohttp.ClientConnectorError | ValueError):  # No host has such a name.
            return "cannot connect to the endpoint"
        return "the connection to the endpoint broke before its answer"

    async def aclose(self) -> None:
        await self._session.close()


def _refusal(answer: aiohttp.ClientResponse) -> Failure | None:
    if 200 <= answer.status < 300:
        return None
    cause = f"the endpoint answered {answer.status}"
    if 300 <= answer.status < 400:
        return Failure(f"{cause}, and redirects are not followed")
    with suppress(ValueError):
        return Failure(cause, int(answer.headers.get("retry-after", "")))
    return Failure(cause)
