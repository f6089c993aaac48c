"""Request bodies, read within their bounds of size, time and memory."""

import asyncio
import codecs
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from fastapi import Request
from pydantic import BaseModel, ValidationError

from schemas.limits import MAX_JSON_BYTES, MAX_REQUEST_BYTES
from schemas.validation import problems_in
from serving.errors import BadRequest, TooLarge, TooSlow, UnsupportedMediaType, refusal

T = TypeVar("T")
ModelT = TypeVar("ModelT", bound=BaseModel)

BODY_SECONDS = 60


def header(request: Request, name: bytes, default: T) -> str | T:
    """As `request.headers.get`, which raises and catches an error for each one that is absent."""
    for given, value in request.scope["headers"]:
        if given == name:
            return str(value, "latin-1")
    return default


def require_type(request: Request, accepted: Collection[str], advice: str) -> None:
    media_type = header(request, b"content-type", "").partition(";")[0].strip().lower()
    if media_type and media_type not in accepted:
        raise UnsupportedMediaType(advice)


def _too_large() -> TooLarge:
    return TooLarge(f"a request body is limited to {MAX_REQUEST_BYTES >> 20} MiB")


async def read_body(request: Request, reserve_bytes: Callable[[int], None]) -> bytes:
    if header(request, b"content-encoding", "identity").lower() != "identity":
        raise UnsupportedMediaType("send the body without a Content-Encoding")
    length = header(request, b"content-length", "")
    if length == "0" and header(request, b"transfer-encoding", None) is None:
        return b""
    with suppress(ValueError):  # The header only makes the refusal quicker.
        if int(length or 0) > MAX_REQUEST_BYTES:
            raise _too_large()
    body, has_more = bytearray(), True
    try:
        async with asyncio.timeout(BODY_SECONDS):
            while has_more:  # `request.stream` costs as much as parsing a command.
                message = await request.receive()
                if message["type"] == "http.disconnect":
                    raise BadRequest("the connection closed before the body's end")
                chunk, has_more = message.get("body", b""), message.get("more_body", False)
                if len(body) + len(chunk) > MAX_REQUEST_BYTES:
                    raise _too_large()
                reserve_bytes(len(chunk))
                body += chunk
    except TimeoutError:
        raise TooSlow(f"a request body must arrive within {BODY_SECONDS} s") from None
    return bytes(body)


def parse_body(request: Request, body: bytes, model: type[ModelT]) -> ModelT:
    """No body is an empty object."""
    if body:
        require_type(request, ["application/json"], "send JSON, as Content-Type: application/json")
    if len(body) > MAX_JSON_BYTES:
        raise TooLarge(f"a JSON body is limited to {MAX_JSON_BYTES >> 20} MiB")
    document = body.removeprefix(codecs.BOM_UTF8) or b"{}"
    try:
        return model.model_validate_json(document, context=document)
    except ValidationError as error:
        raise refusal(problems_in(error, model), "nothing was written") from None


def _inlined(schema: Any, parts: dict[str, Any]) -> Any:
    """A body's own parts are not among the document's components."""
    if isinstance(schema, dict):
        members = parts[schema["$ref"]] if "$ref" in schema else schema
        return {name: _inlined(member, parts) for name, member in members.items()}
    return [_inlined(each, parts) for each in schema] if isinstance(schema, list) else schema


@cache
def documented(model: type[BaseModel], *, is_required: bool = True) -> dict[str, Any]:
    """For a route's `openapi_extra`."""
    schema = model.model_json_schema(ref_template="{model}")
    content = {"application/json": {"schema": _inlined(schema, schema.pop("$defs", {}))}}
    return {"requestBody": {"required": is_required, "content": content}}
