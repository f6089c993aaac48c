"""Spans, as a collector receives them from a real server."""

import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx2
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from feedloom.processes.api_server import ApiServer
from schemas.errors import FeedloomError
from tests.support.deployment import Api, post

TRACE_ID = "ab" * 16


def plain(value):
    found = getattr(value, value.WhichOneof("value"))
    return [plain(it) for it in found.values] if value.HasField("array_value") else found


@pytest.fixture
def collector():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                server.spans += [span for scope in resource.scope_spans for span in scope.spans]
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.spans, server.url = [], f"http://127.0.0.1:{server.server_port}/v1/traces"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def traced(deploy, collector, keep, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("gc.freeze", lambda: None)

    def start(read_share):
        own = {"monitoring.traces_url": collector.url, "monitoring.traced_read_share": read_share}
        deployment = deploy(own | {"server.port": 0, "log.partitions": 1})
        server, api = keep(ApiServer(deployment.server, deployment.settings)), Api()
        server.start()
        api.http = keep(httpx2.Client(base_url=server.url, trust_env=False, timeout=60))
        return deployment, server, api

    return start


def test_a_publish_names_its_post_and_offset_and_a_read_its_generations(traced, collector):
    deployment, server, api = traced(read_share=1)
    deployment.send([post("1", "ada")])
    api.send([post("2", "ada", text="private words", event_id="e-2")])
    deployment.catch_up()
    api.home("ada")
    deployment.stop("posts")
    assert api.http.get("/v1/posts/2").status_code == 503
    server.close()

    assert [(it.name, it.status.code == it.status.STATUS_CODE_ERROR) for it in collector.spans] == [
        ("publish", False),
        ("read home", False),
        ("read post", True),
    ]
    publish, home, _ = ({it.key: plain(it.value) for it in s.attributes} for s in collector.spans)
    assert publish == {
        "feedloom.events": 1,
        "feedloom.post_ids": ["2"],
        "feedloom.event_ids": ["e-2"],
        "feedloom.offsets": ["0:1"],
        "feedloom.log_id": deployment.backend.log.log_id,
        "feedloom.region": "local",
    }
    assert [home[f"feedloom.{it}.generation"] for it in ("posts", "graph", "home")] == [1, 1, 1]
    assert "private words" not in str(collector.spans)


def test_a_command_names_its_route_and_post(traced, collector):
    _, server, api = traced(read_share=0)
    receipt = api.command("POST", "posts", {"author_id": "ada", "text": "private words"})
    api.command("PUT", "users/bo/following/ada")
    server.close()
    published, followed = collector.spans
    assert published.name == "command POST /v1/posts"
    assert {it.key: plain(it.value) for it in published.attributes} == {
        "feedloom.post_ids": [receipt["post_id"]],
        "feedloom.position": receipt["position"],
    }
    assert followed.name.startswith("command PUT /v1/users/{")


def test_a_collectors_address_needs_its_path(deploy):
    with pytest.raises(FeedloomError, match=r"traces_url.*such as http"):
        deploy({"monitoring.traces_url": "http://127.0.0.1:4318"})


def test_a_callers_trace_is_joined_though_reads_are_not_sampled(traced, collector):
    _, server, api = traced(read_share=0)
    for parent in ("garbled", f"00-{TRACE_ID}-{'cd' * 8}-01"):
        assert api.http.get("/v1/users/ada/home", headers={"traceparent": parent}).is_success
    api.home("ada")
    server.close()
    assert [it.trace_id.hex() for it in collector.spans] == [TRACE_ID]


def test_without_the_extra_it_says_what_to_install(traced, monkeypatch):
    monkeypatch.setitem(sys.modules, "feedloom.monitoring.tracing", None)
    with pytest.raises(FeedloomError, match=r"feedloom\[traces\]"):
        traced(read_share=1)
