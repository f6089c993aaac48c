"""Reserving, uploading and reading media."""

from dataclasses import replace
from functools import partial
from urllib.parse import unquote

from fastapi import APIRouter, Request, Response
from pydantic import Field

from feedloom.api.bodies import documented, parse_body
from feedloom.api.writing import Writer
from feedloom.media import storage
from feedloom.media.image_conversion import Size
from feedloom.media.uploads import Media
from feedloom.server import Server
from feedloom.writes.commands.bodies import Body
from feedloom.writes.group_reads import GroupReads
from feedloom.writes.state import CommandState
from flows.registry import AUTHORITIES
from schemas.errors import FeedloomError
from schemas.events import Id
from serving.access.callers import CALLER, Caller
from serving.access.quotas import UPLOAD_COST
from serving.context import ReadContext
from serving.errors import Forbidden, NotConfigured, Unavailable, Unprocessable
from serving.http.parameters import PathId
from serving.http.problems import explain
from serving.http.reading import Reader, ReadFunction
from serving.http.responses import Documentation, json_response, returns_bytes
from serving.reads.declaration import Read
from serving.visibility.image_urls import PATH as IMAGES_PATH
from serving.visibility.image_urls import Grant, read_token

_BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


class Reservation(Body):
    owner_id: Id | None = Field(None, description="Required, unless a token's subject.")


# Who may see it can change at any moment, and it must never run as a page.
_MEDIA_HEADERS = {
    "Cache-Control": "private, no-store",
    "Content-Security-Policy": "default-src 'none'; sandbox",
    "X-Content-Type-Options": "nosniff",
}


def get_media(context: ReadContext, reference: str, size: Size = "full") -> Response:
    """An upload, by its reference. The viewer must be able to see a post that names it."""
    media = storage.visible_media(context, reference)
    content, media_type = storage.read_file(context.backend, media, size)
    return Response(content, headers=_MEDIA_HEADERS, media_type=media_type)


MEDIA = Read(
    get_media,
    "/media/{id}",
    route="media",
    needs=AUTHORITIES,
    is_blocking=True,
    media_type="image/*",
)
# No quota bounds these, so they give way to timelines.
_IMAGE = replace(MEDIA, request_class="discovery")


def _image(context: ReadContext, reference: str, size: Size, grant: Grant, held: str) -> Response:
    """`held` is the request's If-None-Match. An image that is hidden now is 404 all the same."""
    media = storage.visible_media(context, reference, must_be_public=grant.expires_at is None)
    seconds = context.settings.media.cache_seconds
    may_be_shared = seconds and grant.viewer_id is None and grant.expires_at is None
    caching = (
        f"public, max-age={seconds}, must-revalidate" if may_be_shared else "private, no-cache"
    )
    tag = f'"{reference}.{size}"'  # An upload never changes.
    headers = _MEDIA_HEADERS | {
        "Cache-Control": caching,
        "Cross-Origin-Resource-Policy": "cross-origin",
        "ETag": tag,
    }
    if tag in held or held == "*":
        return Response(status_code=304, headers=headers)
    content, media_type = storage.read_file(context.backend, media, size)
    return Response(content, headers=headers, media_type=media_type)


def image_routes(serve: Reader) -> APIRouter:
    router, service = APIRouter(tags=["media"]), serve.service

    async def get_image(request: Request, token: str, size: Size = "full") -> Response:
        """An image, at the `url` that a read gave. It needs no credential."""
        secret = service.settings.secret_or(service.backend.secret)
        try:
            reference, grant = read_token(secret, unquote(token))
            held = request.headers.get("if-none-match", "")
            run: ReadFunction = partial(
                _image, reference=reference, size=size, grant=grant, held=held
            )
            if grant.viewer_id is not None:
                run = partial(ReadContext.read_as_end_user, read=run)
            CALLER.set(Caller("image", frozenset(), country=grant.country))
            image: Response = await serve(_IMAGE, run, grant.viewer_id, reference, None)
            return image
        except FeedloomError as error:
            refusal = explain(error)
            refusal.headers["Cache-Control"] = "no-store"  # Or a CDN may keep a 404.
            return refusal

    path = IMAGES_PATH + "{token}"
    unchanged = {"description": "It is still visible, and has the `ETag` in `If-None-Match`"}
    responses = returns_bytes("image/*") | {304: unchanged}
    router.add_api_route(path, get_image, response_class=Response, responses=responses)
    router.add_api_route(path, get_image, methods=["HEAD"], include_in_schema=False)
    return router


def media_routes(server: Server, write: Writer, docs: Documentation) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["media"])
    if (scanner := server.settings.media.scanner) is not None:
        storage.load_scanner(scanner)  # A wrong name stops the start, not the first upload.

    def admit(caller: Caller, cost: float, owner_id: str) -> None:
        if server.backend.is_remote and server.settings.storage.location is None:
            # The file would go with this server's disk.
            raise NotConfigured(
                "on a cluster, media needs storage.location: a directory or bucket that all its"
                " processes share"
            )
        server.reads.charge(caller, cost, owner_id)
        state = CommandState(reads := GroupReads(server.writes))
        try:
            reads.complete(lambda: state.accounts.require_active(owner_id, caller))
        except Forbidden:
            state.sources.require_projections()
            raise

    @router.post(
        "/media",
        status_code=201,
        responses=docs.returns(Media, 201),
        openapi_extra=documented(Reservation),
    )
    async def reserve(request: Request) -> Response:
        """Start an upload. It gives a `media_id` to send the image to."""

        def work(caller: Caller, content: bytes) -> Media:
            owner_id = parse_body(request, content, Reservation).owner_id or caller.subject
            if owner_id is None:
                raise Unprocessable("owner_id: required")
            caller.require_to_be(owner_id)
            admit(caller, 1, owner_id)
            return storage.reserve(server.backend, server.settings.media, owner_id)

        return json_response(await write(request, work), 201)

    @router.put(
        "/media/{id}",
        responses=docs.returns(Media),
        openapi_extra={"requestBody": {"required": True, "content": _BYTES}},
    )
    async def upload(request: Request, id: PathId) -> Response:
        """Upload an image. It takes any Content-Type, and gives the `reference` for a post."""

        def work(caller: Caller, content: bytes) -> Media:
            if (shortage := server.backend.disk_space.shortage()) is not None:
                raise Unavailable(f"nothing was stored: {shortage}")
            owner_id = storage.owner_of(server.backend, id, caller.subject)
            admit(caller, UPLOAD_COST, owner_id)
            return storage.upload(server.backend, server.settings.media, id, content)

        return json_response(await write(request, work))

    return router
