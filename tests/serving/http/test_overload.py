"""More requests than a server has threads for, and more failures than it may retry."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from connectors.greenlets import in_thread
from flows.query.client import ShardUnavailable
from serving.reads.posts import one_post
from serving.retry_budget import RetryBudget
from serving.settings import OverloadSettings
from tests.support.api import EVERYTHING, post_body, problem
from tests.support.deployment import ndjson, post
from tests.support.metrics import scrape

HOME, SEARCH, TRENDS = "/v1/users/ada/home", "/v1/search?q=post", "/v1/trends"


def until(condition):
    give_up_at = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < give_up_at
        time.sleep(0.002)


class Jam:
    """A deployment whose reads or writes hold their threads until `clear`."""

    def __init__(self, deployment, method):
        self.deployment, self.admission = deployment, deployment.http.app.state.admission
        self.clients, self._cleared = ThreadPoolExecutor(16), threading.Event()
        service = deployment.server.writes if method == "publish" else deployment.service
        real = getattr(service, method)
        setattr(
            service,
            method,
            lambda *given, **named: in_thread(self._cleared.wait, 60) and real(*given, **named),
        )

    def _held(self):
        return sum(self.admission.running.values()) + sum(map(len, self.admission.waiting.values()))

    def send(self, path=None, body=None):
        """Returns once the request has a thread, or waits for one."""
        before = self._held()
        if body is None:
            response = self.clients.submit(self.deployment.http.get, path)
        else:
            response = self.clients.submit(post_body, self.deployment, body)
        until(lambda: self._held() > before)
        return response

    def clear(self):
        self._cleared.set()
        self.clients.shutdown()

    def shed(self):
        counts = scrape(self.deployment)
        return {
            (key[2], key[1]): count
            for key, count in counts.items()
            if key[0] == "shed_requests_total" and count
        }


@pytest.fixture
def jam(deploy):
    made = []

    def make(method, **overload):
        overload = {"max_wait_seconds": 60} | overload
        settings = {f"overload.{name}": value for name, value in overload.items()}
        made.append(Jam(deploy(settings, projections=EVERYTHING), method))
        return made[0]

    yield make
    made[0].clear()


def test_search_and_trends_give_way_to_timelines_while_writes_and_status_go_on(jam):
    it = jam("read", read_threads=2, max_waiting=2)
    http = it.deployment.http
    served = [it.send(SEARCH)]
    displaced = it.send(TRENDS)  # It waits, as the free thread is kept for timelines.
    served += [it.send(HOME), it.send(HOME)]
    assert {k: n for k, n in it.admission.running.items() if n} == {"timelines": 1, "discovery": 1}
    assert "give way" in problem(http.get(SEARCH), 503)["detail"]
    served.append(it.clients.submit(http.get, HOME))
    assert "give way" in problem(displaced.result(), 503)["detail"]
    assert "overload.max_waiting" in problem(http.get(HOME), 503)["detail"]

    it.deployment.send([post("1", "ada")])
    assert [http.get(path).status_code for path in ("/v1/status", "/healthz")] == [200, 200]
    it.clear()
    assert [each.result().status_code for each in served] == [200] * 4
    assert it.shed() == {("discovery", "priority"): 2, ("timelines", "count"): 1}
    assert not any(it.admission.running.values())


def test_costly_searches_wait_for_each_other_while_plain_ones_go_on(jam):
    it = jam("read", costly_search_threads=2)
    queries = ["po*", "post&sort=top", '"a post"', "to:ada", "post", "%23post -other"]
    served = [it.send(f"/v1/search?q={query}") for query in queries]
    assert (it.admission.running["costly"], it.admission.running["discovery"]) == (2, 2)
    assert len(it.admission.waiting["costly"]) == 2
    it.clear()
    assert [each.result().status_code for each in served] == [200] * 6


def test_request_that_waits_too_long_is_refused(jam):
    it = jam("read", read_threads=1, max_wait_seconds=0.05)
    held = it.send(HOME)
    assert "max_wait_seconds" in problem(it.deployment.http.get(HOME), 503)["detail"]
    it.clear()
    assert held.result().status_code == it.deployment.http.get(HOME).status_code == 200
    assert it.shed() == {("timelines", "age"): 1}


def test_writes_are_bounded_by_bytes_and_count_and_leave_reads_alone(jam):
    it = jam("publish", write_threads=1, max_waiting=1, max_body_mib=16)
    small, padding = ndjson([post("1", "ada")]), b"\n" + b" " * 9 * 2**20
    held = [it.send(body=small + padding)]
    assert "max_body_mib" in problem(post_body(it.deployment, small + padding), 503)["detail"]
    held.append(it.send(body=small))
    assert "nothing was written" in problem(post_body(it.deployment, small), 503)["detail"]
    assert it.deployment.get(HOME)["items"] == []
    it.clear()
    assert [each.result().status_code for each in held] == [200, 200]
    assert it.deployment.get("/v1/status")["log"]["events"] == 2
    assert it.shed() == {("writes", "bytes"): 1, ("writes", "count"): 1}
    assert it.admission.body_bytes == 0


def test_body_that_stalls_gives_its_room_back(deploy, monkeypatch):
    monkeypatch.setattr("feedloom.api.bodies.BODY_SECONDS", 0.05)
    app = deploy(projections=()).http.app

    async def stalling():
        yield b"{"
        await asyncio.sleep(60)

    async def send():
        async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app)) as client:
            return await client.post("http://127.0.0.1/v1/events", content=stalling())

    problem(asyncio.run(send()), 408)
    assert app.state.admission.body_bytes == app.state.admission.parked["writes"] == 0


def test_reads_that_wait_for_a_position_are_bounded_too(deploy, monkeypatch):
    monkeypatch.setattr("serving.http.reading.POSITION_WAIT_SECONDS", 60)
    monkeypatch.setattr("serving.freshness.polling._FIRST_SECONDS", 0.05)
    deployment = deploy({"overload.max_waiting": 1})
    path = f"{HOME}?min_position={deployment.send([post('1', 'ada')])}"
    with ThreadPoolExecutor(2) as clients:
        both = [clients.submit(deployment.http.get, path) for _ in range(2)]
        until(lambda: any(it.done() for it in both))
        deployment.catch_up()
    assert sorted(it.result().status_code for it in both) == [200, 503]


@pytest.mark.parametrize(("share", "outcome"), [(0.1, "made"), (0, "refused")])
def test_read_that_loses_a_shard_is_retried_only_within_the_budget(deploy, share, outcome):
    deployment = deploy({"overload.retry_share": share, "overload.retries_per_second": 0})
    deployment.apply([post("1", "ada")])
    tries = []

    def read(context):
        tries.append(context)
        if len(tries) == 1:
            deployment.stop("posts")
            deployment.start("posts")
        return one_post(context, "1")

    if outcome == "made":
        assert deployment.service.read(read, None).post_id == "1"
    else:
        with pytest.raises(ShardUnavailable):
            deployment.service.read(read, None)
    assert scrape(deployment)["read_retries_total", outcome] == 1
    assert len(tries) == 1 + (outcome == "made")


def test_budget_holds_retries_to_a_share_of_reads():
    budget, settings = RetryBudget(), OverloadSettings(retry_share=0.25, retries_per_second=0)
    assert sum(budget.spend(settings) for _ in range(1_000)) == 250
    allowed = 0
    for _ in range(100):
        budget.earn(settings)
        allowed += budget.spend(settings)
    assert allowed == 25
