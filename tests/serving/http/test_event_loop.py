"""Timelines run on the event loop, which no shard or store may hold up."""

import asyncio
import gc
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
import pytest

from connectors.embedded.database import Database
from connectors.log import Record
from flows.posts.shard import PostsShard
from flows.query import server as shard_server
from tests.serving.access.callers import SETTINGS, acting, token
from tests.support.api import EVERYTHING, delete, problem
from tests.support.deployment import Deployment, follow, ids, post
from tests.support.processes import PATIENCE_SECONDS, wait_until

HOME = "/v1/users/bo/home"


@pytest.fixture(autouse=True)
def versions_move_only_with_commits(monkeypatch):
    monkeypatch.setattr("connectors.embedded.database._VERSION_SECONDS", 1e9)


@pytest.fixture
def queries(monkeypatch):
    """Each SQLite query, and whether it ran on an event loop."""
    made, select = [], Database.select

    def noting(database, sql, parameters=()):
        loop = None
        with suppress(RuntimeError):
            loop = asyncio.get_running_loop()
        if threading.current_thread().name.startswith("request") or loop:
            made.append((sql, loop is not None))
        return select(database, sql, parameters)

    monkeypatch.setattr(Database, "select", noting)
    return made


def test_while_nothing_changes_a_read_asks_no_store_and_takes_no_thread(
    deploy, queries, monkeypatch
):
    api = deploy()
    api.apply([follow("bo", "ada"), follow("cy", "ada"), post("1", "ada")])
    own = api.write("cy")
    api.catch_up()
    # A heartbeat is a change too.
    monkeypatch.setattr(api.backend.control, "publish", lambda report: None)

    def is_quiet():
        queries.clear()
        return ids(api.home("bo")) == ["1"] and not queries

    wait_until(is_quiet)
    monkeypatch.setattr(api.http.app.state.admission, "_threads", None)
    assert ids(api.home("cy")) == [own, "1"]
    assert queries == []


def test_beside_appends_and_reports_a_read_asks_no_store(deploy, queries):
    api = deploy()
    api.apply([follow("bo", "ada")])
    api.home("bo")
    queries.clear()
    for number in range(3):
        api.send([post(str(number), "ada", number)])
        assert api.get(HOME)["freshness"]["projections"]["home"]["lag_events"] == 1
        api.catch_up()
        assert ids(api.home("bo"))[0] == str(number)
    assert queries == []


def test_reads_leave_none_of_their_state_for_the_garbage_collector(deploy):
    api = deploy()
    api.apply([follow("bo", "ada")])
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        for number in range(40):
            api.backend.log.append([Record(b"key", b"no event")])
            api.get(HOME)
            assert api.http.get(HOME, params={"cursor": number}).status_code == 400
        gc.collect()
        left = Counter(type(each).__name__ for each in gc.garbage)
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    assert max(left["Routing"], left["Progress"], left["BadRequest"]) < 5, left.most_common(20)


def test_no_read_asks_a_store_on_the_loop(deploy, queries):
    api = acting(deploy(SETTINGS, projections=EVERYTHING), "all")
    api.apply([follow("bo", "ada"), post("1", "ada"), post("2", "ada")])
    edited = api.write("bo")
    position = api.command("DELETE", "posts/2")["position"]
    api.catch_up()
    reads = [route.path for route in api.http.app.routes if "reads" in getattr(route, "tags", ())]
    assert len(reads) > 15
    for number, path in enumerate(reads):
        acting(api, "all").send([delete(f"gone-{number}", "ada")])
        api.command("PATCH", f"posts/{edited}", {"text": f"edit {number}"})
        name = edited if path.startswith("/v1/posts") else "bo"
        address = "/".join(name if "{" in part else part for part in path.split("/"))
        for credential in ("admin", token("bo", country="DE")):
            response = acting(api, credential).http.get(f"{address}?min_position={position}")
            assert response.status_code < 500, response.text
    assert queries
    assert [sql for sql, is_on_loop in queries if is_on_loop] == []


def test_what_another_server_acknowledged_is_in_the_very_next_read(deploy, keep):
    reading = deploy()
    writing = keep(Deployment(reading.settings.data, projections=()))
    reading.apply([follow("bo", "ada"), post("1", "ada"), post("2", "ada", 1)])
    assert ids(reading.home("bo")) == ["2", "1"]
    writing.send([delete("1", "ada", 2)])
    page = reading.get(HOME)
    assert (ids(page["items"]), page["freshness"]["projections"]["posts"]["lag_events"]) == (
        ["2"],
        1,
    )
    own = writing.write("bo")
    page = reading.get(HOME)
    assert ids(page["items"]) == [own, "2"]
    assert page["freshness"]["projections"]["posts"]["lag_events"] == 2


class Stall:
    def __init__(self):
        self.reached, self.over = threading.Event(), threading.Event()

    def hold(self):
        self.reached.set()
        assert self.over.wait(PATIENCE_SECONDS)


@pytest.fixture
def stall():
    yield (made := Stall())
    made.over.set()


def stall_shard(monkeypatch, stall):
    call = shard_server._call

    def slow(shard, *arguments):
        if isinstance(shard, PostsShard):
            stall.hold()
        return call(shard, *arguments)

    monkeypatch.setattr(shard_server, "_call", slow)


def test_a_slow_shard_holds_up_only_the_reads_that_need_it(deploy, monkeypatch, stall):
    api = deploy()
    api.apply([follow("bo", "ada"), post("1", "ada")])
    stall_shard(monkeypatch, stall)
    with ThreadPoolExecutor() as clients:
        waiting = clients.submit(api.home, "bo")
        assert stall.reached.wait(PATIENCE_SECONDS)
        for path in ("/healthz", "/v1/status", "/v1/users/bo/following"):
            api.get(path)
        assert not waiting.done()
        stall.over.set()
    assert ids(waiting.result()) == ["1"]


def test_a_read_ends_at_its_deadline_and_the_late_reply_reaches_no_other(
    deploy, monkeypatch, stall
):
    api = deploy()
    api.apply([post("1", "ada"), post("2", "ada")])
    patient = api.settings
    reads = patient.reads.model_copy(update={"deadline_seconds": 0.2})
    api.server.configure(patient.model_copy(update={"reads": reads}))
    stall_shard(monkeypatch, stall)
    assert "timed out" in problem(api.http.get("/v1/posts/1"), 503)["detail"]
    stall.over.set()
    api.server.configure(patient)
    assert api.post("2")["post_id"] == "2"


def test_health_answers_while_a_read_waits_for_a_store(deploy, monkeypatch, stall):
    api = deploy()
    api.apply([follow("bo", "ada"), post("1", "ada")])
    safety_after = api.backend.control.safety_after
    monkeypatch.setattr(
        api.backend.control, "safety_after", lambda *given: stall.hold() or safety_after(*given)
    )
    with ThreadPoolExecutor() as clients:
        waiting = [clients.submit(api.home, "bo") for _ in range(2)]
        wait_until(lambda: api.http.app.state.admission.running["timelines"] == 2)
        assert stall.reached.wait(PATIENCE_SECONDS)
        api.get("/healthz")
        api.get("/v1/status")
        stall.over.set()
    assert [ids(page.result()) for page in waiting] == [["1"], ["1"]]


def test_reads_that_never_wait_still_queue_and_are_shed(deploy):
    api = deploy({"overload.read_threads": 1, "overload.max_waiting": 1}, projections=())
    api.service.read = lambda *_, **__: {}

    async def three_at_once():
        transport = httpx2.ASGITransport(api.http.app)
        async with httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
            return await asyncio.gather(*(client.get(HOME) for _ in range(3)))

    assert [response.status_code for response in asyncio.run(three_at_once())] == [200, 200, 503]


def test_reads_share_a_routing_until_the_cluster_changes(deploy, monkeypatch):
    monkeypatch.setattr("flows.control.cluster_state._REUSED_FOR", 10**12)
    api = deploy()

    def routing_of(viewer_id):
        return api.service.read(lambda context: context.routing, viewer_id)

    wait_until(lambda: routing_of("ada") is routing_of("bo"))  # A heartbeat may come between.
    before = routing_of("ada")
    api.send([post("1", "ada")])
    assert (before.of("posts").lag_events, routing_of("ada").of("posts").lag_events) == (0, 1)
