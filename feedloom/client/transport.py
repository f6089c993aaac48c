"""One request, repeated while that may help."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import aclosing, closing, contextmanager, suppress
from dataclasses import dataclass
from types import NoneType
from typing import Any, BinaryIO, Self, TypeVar, cast
from urllib.parse import quote

import httpx2
import msgspec

T = TypeVar("T")
_Response = httpx2.Response

_FIRST_PAUSE_SECONDS, _MAX_PAUSE_SECONDS = 0.1, 30
_WORTH_RETRYING = (408, 429, 502, 503, 504)


class ApiError(Exception):
    """`status` is None if no answer came, and then a write may or may not have happened."""

    def __init__(self, status: int | None, detail: str, problem: dict[str, Any]) -> None:
        super().__init__(f"{status}: {detail}" if status else detail)
        self.status = status
        self.detail = detail
        # The whole problem document, such as a 422's `errors`.
        self.problem = problem
        # Set for a command. Sending it again with this key cannot do it twice.
        self.idempotency_key: str | None = None
        # From `Retry-After`.
        self.retry_after_seconds = 0.0

    @property
    def may_pass(self) -> bool:
        """Whether the same request may yet succeed."""
        # Of the 409s, only that for a key which is still running will.
        is_running = self.status == 409 and "Idempotency-Key" in self.detail
        return is_running or self.status is None or self.status in _WORTH_RETRYING


def api_path(*parts: str) -> str:
    # A bare dot would be taken for a step in the path.
    return "/v1/" + "/".join(quote(part, safe="").replace(".", "%2E") for part in parts)


@contextmanager
def _not_to_repeat() -> Iterator[None]:
    """Another try would add a second start to what the file has."""
    try:
        yield
    except httpx2.TransportError as cause:
        raise ApiError(None, f"the file is partial, as the answer ended in {cause!r}", {}) from None


@dataclass
class Transport:
    """The client's code is written once, as coroutines. Only these two calls do the waiting."""

    # With `into`, it writes a successful answer's body to that file and does not keep it.
    # With `is_streamed`, it leaves that body unread.
    send: Callable[..., Awaitable[_Response]]
    sleep: Callable[[float], Awaitable[None]]
    base_url: httpx2.URL
    retries: int
    is_blocking: bool

    @classmethod
    def on_event_loop(cls, http: httpx2.AsyncClient, retries: int) -> Self:
        async def send(
            *target: str, into: BinaryIO | None = None, is_streamed: bool = False, **options: Any
        ) -> _Response:
            if into is None and not is_streamed:
                return await http.request(*target, **options)
            response = await http.send(http.build_request(*target, **options), stream=True)
            if is_streamed and response.is_success:
                return response
            async with aclosing(response):
                if into is None or not response.is_success:
                    await response.aread()
                    return response
                with _not_to_repeat():
                    async for part in response.aiter_bytes():
                        into.write(part)
                return response

        return cls(send, asyncio.sleep, http.base_url, max(retries, 0), is_blocking=False)

    @classmethod
    def blocking(cls, http: httpx2.Client, retries: int) -> Self:
        """Its coroutines never suspend, so `finish` runs them with no event loop."""

        async def send(
            *target: str, into: BinaryIO | None = None, is_streamed: bool = False, **options: Any
        ) -> _Response:
            if into is None and not is_streamed:
                return http.request(*target, **options)
            response = http.send(http.build_request(*target, **options), stream=True)
            if is_streamed and response.is_success:
                return response
            with closing(response):
                if into is None or not response.is_success:
                    response.read()
                    return response
                with _not_to_repeat():
                    into.writelines(response.iter_bytes())
                return response

        async def sleep(seconds: float) -> None:
            time.sleep(seconds)

        return cls(send, sleep, http.base_url, max(retries, 0), is_blocking=True)

    async def request(self, kind: type[T], method: str, path: str, **options: Any) -> T:
        """Every request is safe to repeat: reads and events by nature, commands by their key."""
        retries, pause = self.retries, _FIRST_PAUSE_SECONDS
        while True:
            try:
                response = await self.send(method, path, **options)
            except httpx2.TransportError as cause:
                error = ApiError(None, f"no answer from {self.base_url}: {cause!r}", {})
            else:
                if response.is_success:
                    return _decoded(response, kind)
                error = _refusal(response)
            wait = error.retry_after_seconds
            if not error.may_pass or retries <= 0 or wait > _MAX_PAUSE_SECONDS:
                raise error
            await self.sleep(wait + random.uniform(0, pause))
            retries, pause = retries - 1, min(2 * pause, _MAX_PAUSE_SECONDS)


def finish(work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that waits only through a blocking `Transport`."""
    try:
        work.send(None)
    except StopIteration as end:
        return cast(T, end.value)
    raise AssertionError("a blocking call waited for an event loop")


def request(
    http: httpx2.Client, retries: int, kind: type[T], method: str, path: str, **options: Any
) -> T:
    return finish(Transport.blocking(http, retries).request(kind, method, path, **options))


def _decoded(response: _Response, kind: type[T]) -> T:
    if kind is NoneType:
        return cast(T, None)
    if kind is _Response:
        return cast(T, response)
    if kind is bytes:
        return cast(T, response.content)
    try:
        return msgspec.json.decode(response.content, type=kind)
    except msgspec.DecodeError as error:
        raise ApiError(response.status_code, f"not an answer of Feedloom's: {error}", {}) from None


def _refusal(response: _Response) -> ApiError:
    problem: dict[str, Any] = {}
    with suppress(msgspec.DecodeError):
        problem = msgspec.json.decode(response.content, type=dict[str, Any])
    detail = str(problem.get("detail") or response.reason_phrase)
    error = ApiError(response.status_code, detail, problem)
    if (seconds := response.headers.get("Retry-After", "")).isdecimal():
        error.retry_after_seconds = float(seconds)
    return error
