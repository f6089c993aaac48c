"""A whole embedded deployment inside the test's process, which applies events only when told to."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from urllib.parse import quote

from starlette.testclient import TestClient

from feedloom.api.app import create_app
from feedloom.configuration import load_settings
from feedloom.data_directory import DataDirectory, open_backend
from feedloom.processes.tasks.handlers import handlers
from feedloom.publishing.relay import drain
from feedloom.server import Server
from flows.registry import PROJECTIONS
from flows.runtime.worker import Worker
from schemas.times import SECOND, format_time, parse_time
from schemas.validation import to_json_fields
from serving.http.guard import is_stream

TIMELINES = ("posts", "graph", "author", "home")
# On a busy machine a whole test process can stand still for longer than the defaults allow.
# A test of one of these bounds sets it to None, which gives the default back.
PATIENT = {
    "reads.deadline_seconds": 60,
    "safety.max_lag_seconds": 3_600,
    "search.query_seconds": 5,
}
START = parse_time("2026-01-05T10:00:00Z")


def event(type, second=0, **fields):
    """An event in its JSON form, that many seconds after START."""
    return {"type": type, "at": format_time(START + round(second * SECOND)), **fields}


def post(post_id, author_id, second=0, text=None, **fields):
    text = f"post {post_id}" if text is None else text
    return event(
        "post.published", second, post_id=post_id, author_id=author_id, text=text, **fields
    )


def edge(type, actor_id, target_id, second=0):
    return event(type, second, actor_id=actor_id, target_id=target_id)


def follow(actor_id, target_id, second=0):
    return edge("follow.created", actor_id, target_id, second)


def repost(actor_id, post_id, second=0):
    return event("repost.created", second, actor_id=actor_id, post_id=post_id)


def ndjson(events):
    """Takes events as dicts in the JSON form, or as `schemas.events` objects."""
    lines = (json.dumps(it if isinstance(it, dict) else to_json_fields(it)) for it in events)
    return "\n".join(lines).encode()


def ids(items):
    return [item["post_id"] for item in items]


def _hanging_up(app):
    """The test client waits for a response's end, so it leaves a stream once that has begun."""

    async def disconnect():
        return {"type": "http.disconnect"}

    async def call(scope, receive, send):
        await app(
            scope,
            disconnect if is_stream(scope.get("raw_path", b"").decode("latin-1")) else receive,
            send,
        )

    return call


class Api:
    """The HTTP API as a client sees it, through `self.http`."""

    def send(self, events):
        """Gives the position."""
        headers = {"Content-Type": "application/x-ndjson"}
        response = self.http.post("/v1/events", content=ndjson(events), headers=headers)
        assert response.status_code == 200, response.text
        return response.json()["position"]

    def command(self, method, path, body=None, status=None, **headers):
        """Gives the answer, which must have that status, or else be a success."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        response = self.http.request(method, f"/v1/{path}", json=body, headers=headers)
        assert response.status_code == status or (not status and response.is_success), response.text
        return response.json()

    def write(self, author_id, text="hello", **fields):
        """Gives the new post's id."""
        body = {"author_id": author_id, "text": text, **fields}
        return self.command("POST", "posts", body, 201)["post_id"]

    def get(self, path, **parameters):
        given = {name: value for name, value in parameters.items() if value is not None}
        response = self.http.get(path, params=given)
        assert response.status_code == 200, response.text
        return response.json()

    def traverse(self, path, **parameters):
        """The items of all the pages."""
        items, cursor = [], None
        while True:
            page = self.get(path, cursor=cursor, **parameters)
            items += page["items"]
            if (cursor := page["next_cursor"]) is None:
                return items

    def home(self, reader, **parameters):
        return self.traverse(f"/v1/users/{quote(reader, safe='')}/home", **parameters)

    def user_posts(self, account, **parameters):
        return self.traverse(f"/v1/users/{quote(account, safe='')}/posts", **parameters)

    def post(self, post_id, viewer=None):
        """None if it is not visible."""
        parameters = {"viewer": viewer} if viewer else {}
        response = self.http.get(f"/v1/posts/{quote(post_id, safe='')}", params=parameters)
        assert response.status_code in (200, 404), response.text
        return response.json() if response.status_code == 200 else None

    def stats(self, projection):
        return self.get("/v1/status")["projections"][projection]["stats"]


class Deployment(Api):
    """`settings` is by dotted name, such as {"home.mode": "pull"}. `shards` applies to all."""

    def __init__(self, data, settings=None, projections=TIMELINES, shards=1):
        flags = {f"{name}.shards": shards for name in projections} | {"data": data}
        self.flags = flags | (settings or {})
        self.projections = projections
        self._open()

    def _open(self):
        self.settings = load_settings(PATIENT | self.flags)
        with ExitStack() as closer:
            self.backend = closer.enter_context(closing(open_backend(self.settings)))
            self.server = closer.enter_context(closing(Server(self.backend, self.settings)))
            self.service = self.server.reads
            self.workers = {}
            closer.callback(lambda: [self.stop(name) for name in list(self.workers)])
            for name in self.projections:
                self.start(name)
            app = create_app(self.server, self.settings.auth)
            app.add_middleware(_hanging_up)
            self.http = closer.enter_context(TestClient(app, base_url="http://127.0.0.1"))
            closer.callback(app.state.streams.close)
            self._closer = closer.pop_all()

    def start(self, name):
        state = DataDirectory(self.settings.data).state
        own, tasks = self.settings.projection(name), handlers(self.settings)
        worker = Worker(PROJECTIONS[name], own, self.backend, state, task_handlers=tasks)
        self.workers[name] = worker.__enter__()
        self._tell_the_server()

    def _tell_the_server(self):
        """On Kafka it would otherwise know of the workers only from its next poll."""
        if self.service.watch is not None:
            self.service.watch.refresh()

    def stop(self, name):
        self.workers.pop(name).__exit__(None, None, None)

    def catch_up(self, *names, finish=True):
        """Runs the real dataflows. Without `finish` they end as if killed, with work deferred."""
        drain(self.backend)
        for name in names or list(self.workers):
            self.workers[name].run(threading.Event(), once=True)
            if finish:
                self.workers[name].finish()
        self._tell_the_server()

    def keep_running(self):
        """From now on its dataflows run on threads, and commands take it for a running `up`."""
        stopping, directory = threading.Event(), DataDirectory(self.settings.data)
        threads = self._closer.enter_context(ThreadPoolExecutor(len(PROJECTIONS)))
        self.server.start()
        for name, worker in self.workers.items():
            lock = self._closer.enter_context(closing(directory.supervisor_lock(name)))
            assert lock.try_acquire()
            self._closer.callback(threads.submit(worker.run, stopping, once=False).result)
            self._closer.callback(stopping.set)
        return self

    def apply(self, events, finish=True):
        position = self.send(events)
        self.catch_up(finish=finish)
        return position

    def restart(self, settings=None):
        self.close()
        self.flags |= settings or {}
        self._open()

    def close(self):
        self._closer.close()
