"""Serves the HTTP API on a thread, beside whatever the main thread looks after."""

import socket
import threading
from typing import TYPE_CHECKING

import uvicorn

from connectors.rpc import join_address
from feedloom import process
from feedloom.settings import Settings
from schemas.errors import FeedloomError
from serving.http.app import create_app
from serving.http.guard import is_loopback
from serving.service import Service

if TYPE_CHECKING:
    from serving.monitoring.tracing import Tracer

_DRAIN_SECONDS = 6
_BACKLOG = 2_048


def _open_tracer(service: Service, settings: Settings) -> "Tracer | None":
    if settings.monitoring.traces_url is None:
        return None
    try:
        from serving.monitoring.tracing import Tracer
    except ImportError:
        raise FeedloomError(
            "monitoring.traces_url needs OpenTelemetry: install Feedloom's `traces` extra"
        ) from None
    return Tracer(settings.monitoring, service.backend.log)


class ApiServer:
    """Takes its address at once, so that a taken port is known before anything else starts."""

    def __init__(self, service: Service, settings: Settings) -> None:
        host, port, key = settings.server.host, settings.server.port, settings.auth.api_key
        if key is None and not is_loopback(host):
            raise FeedloomError(
                f"refusing to listen on {host} with no API key, as anyone could read and write"
                " everything: set FEEDLOOM_AUTH__API_KEY, or use --host 127.0.0.1"
            )
        self._tracer = _open_tracer(service, settings)
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self._listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
        except OSError as error:
            cause = (error.strerror or str(error)).partition(" (")[0]
            raise FeedloomError(
                f"cannot listen on {join_address(host, port)}: {cause}; choose another --port"
            ) from None
        self.url = f"http://{join_address(host, self._listener.getsockname()[1])}"
        config = uvicorn.Config(
            create_app(service, key.get_secret_value() if key else None, self._tracer),
            log_config=None,
            log_level="warning",
            access_log=False,
            lifespan="off",
            ws="none",
            server_header=False,
            proxy_headers=False,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([self._listener],))

    def start(self) -> None:
        process.collect_garbage_seldom()
        self._thread.start()

    def check(self) -> None:
        if not self._thread.is_alive():
            raise FeedloomError("the HTTP server has stopped")

    def close(self) -> None:
        self._server.should_exit = True
        if self._thread.is_alive():
            self._thread.join()
        self._listener.close()
        if self._tracer is not None:
            self._tracer.close()
