"""The command routes."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeVar

from fastapi import APIRouter, Request, Response
from msgspec import Struct, msgpack
from pydantic import BaseModel

from feedloom.api.bodies import documented, header, parse_body
from feedloom.api.command_batcher import CommandBatcher
from feedloom.api.regions import forward
from feedloom.api.writing import Writer, class_of
from feedloom.regions.authority import OwnedElsewhere
from feedloom.server import Server
from feedloom.writes.command import Command, Submission
from feedloom.writes.commands import (
    accounts,
    app_events,
    edges,
    feeds,
    followers,
    lists,
    posts,
    preferences,
)
from feedloom.writes.commands.bodies import Body
from feedloom.writes.engine import Engine
from feedloom.writes.state.edges import EdgeKind
from schemas.times import format_time
from serving.access.callers import Caller
from serving.errors import BadRequest
from serving.feeds.document import FeedDocument
from serving.http.parameters import PathId
from serving.http.quick_route import QuickRoute
from serving.http.responses import Documentation, json_response

if TYPE_CHECKING:
    from feedloom.monitoring.tracing import Tracer

BodyT = TypeVar("BodyT", bound=BaseModel)
EndpointT = TypeVar("EndpointT", bound=Callable[..., Any])

_MAX_KEY_CHARACTERS = 255
_EDGES: dict[str, EdgeKind] = {
    "following": "follow",
    "blocks": "block",
    "mutes": "mute",
    "likes": "like",
    "reposts": "repost",
    "bookmarks": "bookmark",
}
_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "A repeat of the request with the same key gives the first answer.",
    "schema": {"type": "string", "minLength": 1, "maxLength": _MAX_KEY_CHARACTERS},
}


class Receipt(Struct, omit_defaults=True):
    position: str
    # The time of the resulting state, if it is known.
    at: str | None
    post_id: str | None = None


def _key_of(request: Request) -> str | None:
    key = header(request, b"idempotency-key", None)
    if key is not None and not 0 < len(key) <= _MAX_KEY_CHARACTERS:
        raise BadRequest(f"an Idempotency-Key has 1 to {_MAX_KEY_CHARACTERS} characters")
    return key


def command_routes(
    server: Server, write: Writer, tracer: "Tracer | None", docs: Documentation
) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["commands"], route_class=QuickRoute)
    engine = Engine(server.writes)
    batcher_for = cache(partial(CommandBatcher, engine, write.admission))

    def route(
        method: str,
        path: str,
        model: type[BaseModel] | None = None,
        status: int = 200,
        summary: str | None = None,
    ) -> Callable[[EndpointT], EndpointT]:
        is_required = method in ("POST", "PATCH") or model is FeedDocument
        body = documented(model, is_required=is_required) if model else {}
        responses = docs.returns(Receipt, status)
        if (method, path) == ("PUT", "/users/{id}/following/{target}"):
            responses[202] = responses[200] | {"description": "Asked: the account is protected"}
        return router.api_route(
            path,
            methods=[method],
            status_code=status,
            responses=responses,
            openapi_extra={"parameters": [_KEY], **body},
            summary=summary,
        )

    async def run(
        request: Request, make: Callable[[BodyT, Caller], Command], model: type[BodyT]
    ) -> Response:
        async def work(caller: Caller, content: bytes) -> Response:
            body, key = parse_body(request, content, model), _key_of(request)
            # Parsed, not raw: a retry may order its fields differently.
            meaning = request.method, request.scope["path"], body.model_dump() if key else None
            submission = Submission(
                partial(make, body, caller), caller, key, msgpack.encode(meaning)
            )
            request_class = class_of(request)
            try:
                result, position = await batcher_for(request_class).run(submission)
            except OwnedElsewhere as elsewhere:
                assert server.region is not None
                forwarding = partial(forward, server.region, request, content, elsewhere)
                return await write.admission.run(request_class, forwarding)
            if isinstance(actor_id := submission.command.actor_id, str):
                write.record_key(actor_id)
            if tracer is not None and span is not None:
                tracer.committed(span, result.post_id, position)
            at = None if result.at is None else format_time(result.at)
            return json_response(Receipt(position, at, result.post_id), result.status)

        with nullcontext() if tracer is None else tracer.commanding(request.scope) as span:
            return await write.on_the_loop(request, work)

    async def run_plain(request: Request, command: Command) -> Response:
        return await run(request, lambda _body, _caller: command, Body)

    @route("POST", "/posts", posts.NewPost, 201)
    async def create_post(request: Request) -> Response:
        """Publish a post. It answers once the post is durable in the canonical store."""
        create = partial(posts.create_post, new_id=server.writes.new_post_id)
        return await run(request, create, posts.NewPost)

    @route("PATCH", "/posts/{id}", posts.PostChanges)
    async def edit_post(request: Request, id: PathId) -> Response:
        """Edit a post. A field that is left out stays as it is."""
        return await run(request, lambda body, by: posts.edit_post(id, body, by), posts.PostChanges)

    @route("DELETE", "/posts/{id}", posts.Deletion)
    async def delete_post(request: Request, id: PathId) -> Response:
        """Delete a post. That is final, and hides it from every later read."""
        return await run(request, lambda body, by: posts.delete_post(id, body, by), posts.Deletion)

    @route("PATCH", "/users/{id}", accounts.AccountChanges)
    async def update_account(request: Request, id: PathId) -> Response:
        """Change an account. A field that is left out stays as it is."""
        model = accounts.AccountChanges
        return await run(request, lambda body, _: accounts.update_account(id, body), model)

    @route("PUT", "/users/{id}/notifications/read", accounts.ReadMark)
    async def mark_notifications_read(request: Request, id: PathId) -> Response:
        """Mark notifications as read, up to a time."""
        return await run(request, lambda body, _: accounts.mark_read(id, body), accounts.ReadMark)

    @route("POST", "/users/{id}/feedback", preferences.NewFeedback)
    async def send_feedback(request: Request, id: PathId) -> Response:
        """Tell For You of posts that were seen, or that the reader wants more or less like."""
        model = preferences.NewFeedback
        return await run(request, lambda body, _: preferences.send_feedback(id, body), model)

    @route("POST", "/users/{id}/x/{name}", app_events.NewAppEvent, 201)
    async def send_app_event(request: Request, id: PathId, name: PathId) -> Response:
        """Send an event of your own, `x.NAME`. An end user may only if a plug-in declares it."""
        send = partial(app_events.send_app_event, id, name)
        return await run(request, send, app_events.NewAppEvent)

    @route("PUT", "/users/{id}/filters/{phrase}", summary="Add a filter")
    async def add_filter(request: Request, id: PathId, phrase: PathId) -> Response:
        """Hides the posts that match a word, tag or phrase, wherever mutes apply."""
        return await run(request, lambda *_: preferences.set_filter(id, phrase, True), Body)

    @route("DELETE", "/users/{id}/filters/{phrase}", summary="Remove a filter")
    async def remove_filter(request: Request, id: PathId, phrase: PathId) -> Response:
        """Takes the phrase exactly as it was added."""
        return await run(request, lambda *_: preferences.set_filter(id, phrase, False), Body)

    @route("PUT", "/users/{id}/lists/{list}", lists.ListChanges, summary="Make or change a list")
    async def update_list(request: Request, id: PathId, list: PathId) -> Response:
        """Sets its name, whether it is public, or both."""
        model = lists.ListChanges
        return await run(request, lambda body, _: lists.update_list(id, list, body), model)

    @route("DELETE", "/users/{id}/lists/{list}", summary="Delete a list")
    async def delete_list(request: Request, id: PathId, list: PathId) -> Response:
        """Its members go with it, and its id can be used again."""
        return await run_plain(request, lists.delete_list(id, list))

    @route("PUT", "/feeds/{id}", FeedDocument)
    async def put_feed(request: Request, id: PathId) -> Response:
        """Make or replace a feed. It works on all history from its acknowledgement."""
        return await run(request, partial(feeds.put_feed, id), FeedDocument)

    @route("DELETE", "/feeds/{id}")
    async def delete_feed(request: Request, id: PathId) -> Response:
        """Delete a feed. Anyone can then use its id."""
        return await run(request, lambda _, by: feeds.delete_feed(id, by), Body)

    def add_edge_route(method: str, name: str, kind: EdgeKind) -> None:
        verb = "Add" if method == "PUT" else "Remove"

        options = edges.FollowOptions if (method, kind) == ("PUT", "follow") else None

        @route(method, f"/users/{{id}}/{name}/{{target}}", options, summary=f"{verb} a {kind}")
        async def set_edge(request: Request, id: PathId, target: PathId) -> Response:
            make = partial(edges.set_edge, kind, id, target, method == "PUT")
            return await run(request, lambda body, _: make(**vars(body)), options or Body)

    def add_routes(method: str, follower_summary: str, member_summary: str) -> None:
        for name, kind in _EDGES.items():
            add_edge_route(method, name, kind)

        @route(method, "/users/{id}/followers/{follower}", summary=follower_summary)
        async def answer_follower(request: Request, id: PathId, follower: PathId) -> Response:
            command = followers.answer_follower(id, follower, method == "PUT")
            return await run_plain(request, command)

        @route(method, "/users/{id}/lists/{list}/members/{target}", summary=member_summary)
        async def set_member(
            request: Request, id: PathId, list: PathId, target: PathId
        ) -> Response:
            return await run_plain(request, lists.set_member(id, list, target, method == "PUT"))

    add_routes("PUT", "Approve a follow request", "Add a list member")
    add_routes("DELETE", "Decline a request, or remove a follower", "Remove a list member")

    return router
