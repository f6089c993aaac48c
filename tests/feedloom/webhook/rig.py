"""A receiver on loopback that checks signatures with the convention's own library, and a sender."""

import asyncio
import base64
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

from connectors.canonical.replication_queues import WEBHOOK_QUEUE
from feedloom.webhook.checkpoint import turn_on
from feedloom.webhook.sender import send_webhook
from schemas import times
from serving.service import Service
from tests.support.processes import wait_until

SECRET = "whsec_" + base64.b64encode(b"the key of a webhook under test!").decode()
PATH = "/hooks/private-token"


def now(type, seconds_ago=0, **fields):
    at = times.now() - round(seconds_ago * times.SECOND)
    return {"type": type, "at": times.format_time(at), **fields}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        receiver = self.server
        body = self.rfile.read(int(self.headers["content-length"]))
        message = Webhook(receiver.secret).verify(body, dict(self.headers))
        message |= {"id": self.headers["webhook-id"], "path": self.path}
        receiver.tried.append(message)
        status = receiver.answer(message)
        if status < 300:
            receiver.taken.append(message)
        with suppress(OSError):
            self.send_response(status)
            for name, value in {"content-length": 0, **receiver.headers}.items():
                self.send_header(name, value)
            self.end_headers()

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls is not None:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.secret, self.headers = SECRET, {}
        self.answer = lambda message: 204
        self.tried, self.taken = [], []
        url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}{PATH}"
        self.settings = {"webhook.url": url, "webhook.secret": SECRET}
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def acts(self):
        """Of those that it took: the recipient, the kind and the actor."""
        data = [message["data"] for message in self.taken]
        return sorted((d["account_id"], d["kind"], d["actor"]["account_id"]) for d in data)

    def close(self):
        self.shutdown()
        self.server_close()


class Sender:
    """On a thread, where a server would give it a process."""

    def __init__(self, deployment):
        turn_on(deployment.backend)
        self._stopping, self._thread = threading.Event(), ThreadPoolExecutor(1)
        self._done = self._thread.submit(self._run, deployment.backend, deployment.settings)

    def _run(self, backend, settings):
        with closing(Service(backend, settings.for_service())) as service:
            asyncio.run(send_webhook(service, settings.webhook, self._stopping))

    def close(self):
        self._stopping.set()
        self._thread.shutdown()
        self._done.result()


def webhook_of(api):
    return api.get("/v1/status")["webhook"]


def settled(api, waiting=0):
    """Its status, once it has dealt with all that was acknowledged."""
    store = getattr(api, "backend", None) and api.backend.canonical

    def status():
        if store and store.replication_queues.oldest_at(WEBHOOK_QUEUE):
            return None
        found = api.get("/v1/status")
        left = (
            found["outbox"]["events"],
            found["webhook"]["lag_events"],
            found["webhook"]["waiting"],
        )
        return found["webhook"] if left == (0, 0, waiting) else None

    return wait_until(status, "the webhook to catch up")
