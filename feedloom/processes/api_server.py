"""Serves the HTTP API on a thread, which leaves the main thread free to supervise."""

import resource
import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import uvicorn

from connectors.rpc import join_address
from feedloom import process
from feedloom.api.app import create_app
from feedloom.api.operations.overview import Question
from feedloom.api.operations.process_report import Reporter
from feedloom.api.operations.stream_counts import reporting_streams
from feedloom.server import Server
from feedloom.settings import ServerSettings, Settings
from schemas.errors import FeedloomError
from serving.http.guard import is_loopback
from serving.http.protocol import HttpProtocol
from serving.http.streams import Streams

if TYPE_CHECKING:
    from feedloom.monitoring.tracing import Tracer

_DRAIN_SECONDS = 6
_BACKLOG = 2_048


def _open_tracer(server: Server, settings: Settings) -> "Tracer | None":
    if settings.monitoring.traces_url is None:
        return None
    try:
        from feedloom.monitoring.tracing import Tracer
    except ImportError:
        raise FeedloomError(
            "monitoring.traces_url needs `pip install 'feedloom[traces]'`"
        ) from None
    return Tracer(settings.monitoring, server.backend.log)


@contextmanager
def _explaining_errors(setting: str, path: Path, content: str) -> Iterator[None]:
    try:
        yield
    except ssl.SSLError as error:
        # These two say no more than that the content is not there.
        is_plain = error.reason in (None, "NO_CERTIFICATE_OR_CRL_FOUND")
        reason = "" if is_plain else f" ({error.reason.lower().replace('_', ' ')})"
        raise FeedloomError(f"server.{setting}: {path} must hold {content}{reason}") from None
    except OSError as error:
        raise FeedloomError(f"server.{setting}: cannot read {path}: {error.strerror}") from None


def _tls_context(settings: ServerSettings) -> ssl.SSLContext | None:
    if settings.tls_certificate is None:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    # OpenSSL does not say which file it cannot use, so the certificate is first read alone.
    with _explaining_errors("tls_certificate", settings.tls_certificate, "a PEM certificate"):
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_verify_locations(settings.tls_certificate)
    name = "tls_key" if settings.tls_key else "tls_certificate"
    key = "the certificate's private key, as PEM with no passphrase"
    with _explaining_errors(name, settings.tls_key or settings.tls_certificate, key):
        context.load_cert_chain(settings.tls_certificate, settings.tls_key, password="")
    if settings.tls_client_ca is not None:
        with _explaining_errors("tls_client_ca", settings.tls_client_ca, "a PEM certificate"):
            context.load_verify_locations(settings.tls_client_ca)
        context.verify_mode = ssl.CERT_REQUIRED
    return context


def listen(settings: Settings) -> tuple[socket.socket, str]:
    """The listener, and its URL."""
    host, port = settings.server.host, settings.server.port
    if not settings.auth.is_required and not is_loopback(host):
        raise FeedloomError(
            f"refusing to listen on {host} with no API key, as anyone could read and write"
            " everything: set FEEDLOOM_AUTH__API_KEY, or use --host 127.0.0.1"
        )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (")[0]
        raise FeedloomError(
            f"cannot listen on {join_address(host, port)}: {cause}; choose another --port"
        ) from None
    scheme = "http" if settings.server.tls_certificate is None else "https"
    return listener, f"{scheme}://{join_address(host, listener.getsockname()[1])}"


def _allow_most_descriptors() -> None:
    """Each stream takes one, and the usual soft limit is 1,024."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # macOS has a hard limit that it does not grant.
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


class HttpThread:
    """Serves the connections that come from `source`, which it closes at its end."""

    def __init__(
        self,
        server: Server,
        settings: Settings,
        source: socket.socket,
        http_server: Callable[[uvicorn.Config], uvicorn.Server] = uvicorn.Server,
        ask_parent: Callable[[Question], bytes] | None = None,
    ) -> None:
        self._source = source
        self._tracer, tls = _open_tracer(server, settings), _tls_context(settings.server)
        app = create_app(server, settings.auth, self._tracer, ask_parent)
        self.reporter: Reporter = app.state.reporter
        self._streams: Streams = app.state.streams
        config = uvicorn.Config(
            app,
            log_config=None,
            log_level="warning",
            access_log=False,
            http=HttpProtocol,
            lifespan="off",
            ws="none",
            server_header=False,
            proxy_headers=False,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        config.load()
        config.ssl = tls
        self._server = http_server(config)
        self._thread = threading.Thread(target=self._server.run, args=([source],))

    def start(self) -> None:
        process.collect_garbage_briefly()
        _allow_most_descriptors()
        self._thread.start()

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def close(self) -> None:
        self._streams.close()
        self._server.should_exit = True
        if self._thread.is_alive():
            self._thread.join()
        self._source.close()
        if self._tracer is not None:
            self._tracer.close()


class ApiServer(HttpThread):
    """Binds its address at once, so that a taken port is known before anything else starts."""

    def __init__(self, server: Server, settings: Settings) -> None:
        listener, self.url = listen(settings)
        with ExitStack() as on_failure:
            super().__init__(server, settings, on_failure.enter_context(listener))
            on_failure.pop_all()
        self._jobs = ExitStack()
        self._jobs.enter_context(reporting_streams(server, lambda: [self.reporter.report(None)]))

    def check(self) -> None:
        if not self.is_alive:
            raise FeedloomError("the HTTP server has stopped")

    def close(self) -> None:
        self._jobs.close()
        super().close()
