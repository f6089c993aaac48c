"""Puts the routes together."""

import logging
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import TYPE_CHECKING

from fastapi import FastAPI
from fastapi.routing import APIRoute
from starlette.middleware.cors import CORSMiddleware
from starlette.routing import Route
from starlette.types import ASGIApp

from feedloom.api.account_export import export_read
from feedloom.api.admin import admin_routes
from feedloom.api.commands import command_routes
from feedloom.api.events import event_routes
from feedloom.api.feed_preview import preview_routes
from feedloom.api.media import MEDIA, image_routes, media_routes
from feedloom.api.openapi.document import complete, split_description
from feedloom.api.operations.overview import Overview, Question
from feedloom.api.operations.process_report import Reporter
from feedloom.api.operations.routes import operation_routes
from feedloom.api.regions import region_routes
from feedloom.api.relays import relay_routes
from feedloom.api.writing import Writer
from feedloom.plugins.reads import plugin_reads
from feedloom.server import Server
from schemas.errors import FeedloomError
from serving.access.credentials import Credentials
from serving.access.settings import AuthSettings
from serving.access.tickets import Tickets
from serving.catalog import READS
from serving.dashboard import dashboard_routes
from serving.for_you.ranking import check_settings
from serving.http.admission import Admission
from serving.http.guard import Guard
from serving.http.parameters import KeepIdsIntact, RefuseUnknownParameters
from serving.http.problems import explain_errors
from serving.http.quick_route import QuickRouter
from serving.http.reading import Reader
from serving.http.request_metrics import RequestMetrics
from serving.http.responses import Documentation
from serving.http.routes import read_routes
from serving.http.streams import Streams, stream_routes

if TYPE_CHECKING:
    from feedloom.monitoring.tracing import Tracer

_WRITE_ROUTES = "publish", "upload", "admin"
# The longest that Chromium keeps an answer to a preflight request.
_PREFLIGHT_SECONDS = 7_200

logger = logging.getLogger(__name__)


class _Api(FastAPI):
    documentation: Documentation
    cors_origins: tuple[str, ...]
    has_credentials: bool

    def build_middleware_stack(self) -> ASGIApp:
        """CORS goes around all of it, so that a page can read every error too, even a 500."""
        stack = super().build_middleware_stack()
        if not self.cors_origins:
            return stack
        return CORSMiddleware(
            stack,
            self.cors_origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["ETag", "Retry-After", "WWW-Authenticate"],
            max_age=_PREFLIGHT_SECONDS,
        )

    def openapi(self) -> dict[str, object]:
        if self.openapi_schema is None:
            for route in self.routes:
                if isinstance(route, APIRoute) and route.description and not route.summary:
                    route.summary, route.description = split_description(route.description)
            complete(super().openapi(), self.documentation, needs_credentials=self.has_credentials)
        assert self.openapi_schema is not None
        return self.openapi_schema


def create_app(
    server: Server,
    auth: AuthSettings | None = None,
    tracer: "Tracer | None" = None,
    ask_parent: Callable[[Question], bytes] | None = None,
) -> FastAPI:
    """With `ask_parent`, this is one API process of several."""
    app = _Api(
        title="Feedloom",
        version=version("feedloom"),
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.router.redirect_slashes = False
    app.cors_origins = server.settings.server.cors_origins
    app.documentation = docs = Documentation()
    app.state.admission = admission = Admission(server.reads)
    requests = RequestMetrics(server.reads.metrics)
    app.state.reporter = reporter = Reporter(server, admission, requests)
    ask = ask_parent or Overview(server, lambda searched: [reporter.report(searched)]).answer
    reader = Reader(server.reads, admission, requests, tracer)
    app.state.streams = streams = Streams(reader)
    credentials = Credentials(auth) if auth and auth.is_required else None
    secret = server.reads.settings.secret_or(server.backend.secret)
    tickets = Tickets(secret, credentials.digest if credentials else b"")
    try:
        check_settings(server.settings.for_you)
    except FeedloomError as error:  # The other routes can do without it.
        logger.warning("For You will not work as it is set up: %s", error)
    publish, upload, admin = map(partial(Writer, admission, requests), _WRITE_ROUTES)
    routers = [
        read_routes((*READS, MEDIA, export_read(server.reads), *plugin_reads()), reader, docs),
        stream_routes(streams, reader, tickets, docs),
        preview_routes(reader, docs),
        event_routes(server, publish, tracer, docs),
        command_routes(server, publish, tracer, docs),
        media_routes(server, upload, docs),
        image_routes(reader),
        admin_routes(server, admin, docs),
        operation_routes(server, ask, docs),
        relay_routes(server, admin, docs),
    ]
    if server.region is not None:
        routers.append(region_routes(server.region, admission, docs))
    for router in (*routers, dashboard_routes()):
        # `include_router` would build every route a second time, while the first request waits.
        app.router.routes.extend(router.routes)
    for route in app.router.routes:
        assert isinstance(route, Route)
        route.app = RefuseUnknownParameters(route)
    explain_errors(app)
    app.add_middleware(QuickRouter, routes=app.router.routes)
    if tracer is not None:
        from feedloom.monitoring.tracing import JoinCallersTrace

        app.add_middleware(JoinCallersTrace)
    app.add_middleware(KeepIdsIntact)
    app.has_credentials = credentials is not None
    app.add_middleware(
        Guard,
        credentials=credentials,
        tickets=tickets,
        has_peers=server.region is not None,
        cors_origins=app.cors_origins,
    )
    if server.settings.bluesky.hostname is not None:
        if credentials is None:
            raise FeedloomError(
                "bluesky.hostname needs an API key, or the proxy that lets Bluesky in could open"
                " every route to anyone: set FEEDLOOM_AUTH__API_KEY"
            )
        from feedloom.api.bluesky.routes import ServeGenerator, generator_app

        app.add_middleware(ServeGenerator, generator=generator_app(server, reader))
    return app
