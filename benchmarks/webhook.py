"""How fast the webhook works off a burst of likes, and how soon it tells of a steady flow."""

import asyncio
import re
import socket
import time
from collections.abc import Callable
from contextlib import closing
from random import Random
from statistics import median

import psutil
import uvloop

from benchmarks.bench import Bench, Comparison, at_least
from benchmarks.client import wait_until_caught_up
from benchmarks.live import p99
from benchmarks.product import Product, encoded
from schemas import times
from schemas.events import Engagement, PostPublished

_POSTS, _BURST_LIKES = 10_000, 30_000
_STEADY_PER_SECOND, _STEADY_SECONDS, _APPENDS_PER_SECOND = 500, 20, 20
# What the endpoint takes for each request.
_ANSWER_SECONDS = 0.01
_WANTED_PER_SECOND = 1_000
_FAN = re.compile(rb'"actor":\{"account_id":"fan(\d+)"')


class _Receiver(asyncio.Protocol):
    def __init__(self, arrivals: dict[int, float]) -> None:
        self._arrivals, self._received = arrivals, b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport) or hasattr(transport, "write")
        self._write = transport.write

    def data_received(self, data: bytes) -> None:
        self._received += data
        if self._received.endswith(b"}}}") and (found := _FAN.search(self._received)):
            self._arrivals[int(found[1])], self._received = time.perf_counter(), b""
            answer = b"HTTP/1.1 204 No Content\r\n\r\n"
            asyncio.get_running_loop().call_later(_ANSWER_SECONDS, self._write, answer)


async def _until(condition: Callable[[], bool]) -> None:
    async with asyncio.timeout(600):
        while not condition():
            await asyncio.sleep(0.01)


async def _measure(bench: Bench, product: Product, listener: socket.socket) -> dict[str, float]:
    rng, posts, arrivals = Random(bench.seed), bench.scaled(_POSTS), dict[int, float]()
    await asyncio.get_running_loop().create_server(lambda: _Receiver(arrivals), sock=listener)
    product.append(
        PostPublished(at=times.now(), post_id=str(n), author_id=f"author{n}", text="so on " * 20)
        for n in range(posts)
    )
    with product.up() as (process, url), closing(product.open()) as backend:
        wait_until_caught_up(url)
        [sender] = [
            child
            for child in psutil.Process(process.pid).children()
            if "webhook" in " ".join(child.cmdline())
        ]
        appended_at: list[float] = []

        def like(count: int) -> None:
            likes = (
                Engagement(
                    type="like.created",
                    at=times.now(),
                    actor_id=f"fan{len(appended_at) + n}",
                    post_id=str(rng.randrange(posts)),
                )
                for n in range(count)
            )
            backend.log.append(list(encoded(likes)))
            appended_at.extend([time.perf_counter()] * count)

        async def all_arrived() -> None:
            await _until(lambda: len(arrivals) == len(appended_at))

        like(100)
        await all_arrived()
        first, started = len(appended_at), time.monotonic()
        for tick in range(bench.scaled(_STEADY_SECONDS * _APPENDS_PER_SECOND)):
            await asyncio.sleep(started + tick / _APPENDS_PER_SECOND - time.monotonic())
            await asyncio.to_thread(like, _STEADY_PER_SECOND // _APPENDS_PER_SECOND)
        await all_arrived()
        delays = [(arrivals[n] - appended_at[n]) * 1_000 for n in range(first, len(appended_at))]
        cpu_before = sum(sender.cpu_times()[:2])
        like(burst := bench.scaled(_BURST_LIKES))
        await all_arrived()
        return {
            "rate": burst / (max(arrivals.values()) - appended_at[-1]),
            "the sender's CPU for each, ms": (sum(sender.cpu_times()[:2]) - cpu_before)
            / burst
            * 1e3,
            f"delay at {_STEADY_PER_SECOND} a second, p50, ms": median(delays),
            f"delay at {_STEADY_PER_SECOND} a second, p99, ms": p99(delays),
        }


def run(bench: Bench) -> list[Comparison]:
    runs = []
    for _ in range(bench.repeats):
        with bench.scratch() as data, socket.create_server(("127.0.0.1", 0)) as listener:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
            product = Product(data, {"webhook.url": url, "webhook.secret": "whsec_" + "a" * 32})
            runs.append(uvloop.run(_measure(bench, product, listener)))
    rates = [run.pop("rate") for run in runs]
    details = {name: median(run[name] for run in runs) for name in runs[0]}
    measure, bound = "notifications posted to the webhook", [_WANTED_PER_SECOND]
    return [Comparison(measure, "a second", rates, "the bound", bound, at_least(1), details)]
