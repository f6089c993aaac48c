"""The generator's routes. They are an application of their own, in front of the API's guard.

So they need no key, and no path through them can lead to any other route.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

from fastapi import FastAPI, Query, Request, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from connectors.atproto.identity import DOCUMENT_PATH, DidResolver
from connectors.atproto.key_cache import KeyCache
from connectors.atproto.service_tokens import SERVICE_ID, ServiceTokens
from feedloom.api.bluesky.errors import xrpc_error
from feedloom.api.bluesky.interactions import Interactions, feedback_of
from feedloom.api.bluesky.skeleton import Generator, public_feed
from feedloom.api.bodies import header, parse_body
from feedloom.api.writing import Writer
from feedloom.data_directory import BLUESKY
from feedloom.publishing.publisher import prepare
from feedloom.server import Server
from schemas.errors import FeedloomError
from serving.access.callers import CALLER, Caller
from serving.access.quotas import ANONYMOUS
from serving.context import ReadContext
from serving.errors import Unauthorized
from serving.feeds.timeline import FEED_TIMELINE
from serving.http.problems import EXPECTED_ERRORS
from serving.http.reading import Reader
from serving.http.responses import json_response
from serving.metrics import Metric
from serving.reads.declaration import Cursor

_XRPC = "/xrpc/"
_SKELETON = "app.bsky.feed.getFeedSkeleton"
_DESCRIBE = "app.bsky.feed.describeFeedGenerator"
_INTERACTIONS = "app.bsky.feed.sendInteractions"
_READ = replace(FEED_TIMELINE, route="skeleton", metrics=())


@dataclass(eq=False, repr=False)
class ServeGenerator:
    """Middleware."""

    app: ASGIApp
    generator: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "")
        is_ours = path.startswith(_XRPC) or path == DOCUMENT_PATH
        await (self.generator if is_ours else self.app)(scope, receive, send)


def generator_app(server: Server, reader: Reader) -> FastAPI:
    settings = server.settings.bluesky
    generator = Generator(settings, server.settings.data / BLUESKY)
    tokens = ServiceTokens(settings.service_did, KeyCache(DidResolver(settings.plc_url)))
    write = Writer(reader.admission, reader.requests, "interactions")
    reader.requests.add_route(_READ.route)
    app = FastAPI(openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False})
    app.router.redirect_slashes = False
    for kind in (*EXPECTED_ERRORS, Exception):
        app.add_exception_handler(kind, xrpc_error)

    async def caller_of(request: Request, method: str, route: str) -> Caller:
        """A bad token is refused, and never taken for none."""
        if (authorization := header(request, b"authorization", None)) is None:
            return ANONYMOUS
        scheme, _, token = authorization.partition(" ")
        try:
            if scheme.lower() != "bearer":
                raise Unauthorized("send a service token as `Authorization: Bearer TOKEN`")
            did = await tokens.issuer(token.strip(), method)
        except FeedloomError as error:
            reader.requests.count_error(route, error)
            raise
        return Caller(f"user:{did}", frozenset({"user"}), did)

    async def read(
        caller: Caller, run: Callable[[ReadContext], object], feed_id: str | None = None
    ) -> Response:
        CALLER.set(caller)
        return json_response(await reader(_READ, run, None, feed_id, None))

    @app.get(DOCUMENT_PATH)
    async def get_did_document() -> Response:
        endpoint = f"https://{settings.hostname}"
        service = {"id": SERVICE_ID, "type": "BskyFeedGenerator", "serviceEndpoint": endpoint}
        context = ["https://www.w3.org/ns/did/v1"]
        return json_response(
            {"@context": context, "id": settings.service_did, "service": [service]}
        )

    @app.get(_XRPC + _DESCRIBE)
    async def describe_feed_generator() -> Response:
        return await read(ANONYMOUS, generator.describe)

    @app.get(_XRPC + _SKELETON)
    async def get_feed_skeleton(
        request: Request,
        feed: Annotated[str, Query(pattern="^at://")],
        limit: Annotated[int, Query(ge=1, le=100)] = 50,
        cursor: Cursor = None,
    ) -> Response:
        caller = await caller_of(request, _SKELETON, _READ.route)
        feed_id, accepted = generator.feed_id_in(feed), header(request, b"accept-language", "")
        run = partial(
            generator.skeleton, feed_id=feed_id, accepted=accepted, limit=limit, cursor=cursor
        )
        return await read(caller, run, feed_id)

    def take_interactions(request: Request, caller: Caller, content: bytes) -> None:
        """As raw events, which unlike commands need no canonical store."""
        assert caller.subject is not None
        body = parse_body(request, content, Interactions)
        events = feedback_of(caller.subject, body.interactions)
        server.reads.charge(caller, max(len(events), 1))
        if body.feed is not None:
            server.reads.read(partial(public_feed, feed_id=generator.feed_id_in(body.feed)), None)
        if events:
            server.writes.publish([prepare(server.backend.codec, event) for event in events])
            server.reads.metrics.count(Metric.PUBLISHED_EVENTS, amount=len(events))

    @app.post(_XRPC + _INTERACTIONS)
    async def send_interactions(request: Request) -> Response:
        caller = await caller_of(request, _INTERACTIONS, write.route)
        if caller.subject is None:
            raise Unauthorized("interactions need the token of the account that they are of")
        CALLER.set(caller)
        write.record_key(caller.subject)
        await write(request, partial(take_interactions, request))
        return json_response({})

    return app
