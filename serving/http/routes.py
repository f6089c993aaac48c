"""Makes an HTTP route from each read's declaration."""

import re
from collections.abc import Iterable
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic.fields import FieldInfo

from serving.http.parameters import MinPosition, PathId, PathTerm, ViewerId
from serving.http.quick_route import QuickRoute
from serving.http.reading import Reader
from serving.http.responses import Documentation, json_response, returns_bytes
from serving.reads.declaration import Read

# The documents list these after a read's own parameters.
_SHARED = ("viewer", "limit", "cursor", "min_position")


def read_routes(reads: Iterable[Read[..., Any]], serve: Reader, docs: Documentation) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["reads"], route_class=QuickRoute)
    for read in reads:
        serve.requests.add_route(read.route, read.metrics)
        _add_route(router, read, serve, docs)
    return router


def _add_route(router: APIRouter, read: Read[..., Any], serve: Reader, docs: Documentation) -> None:
    path_names = re.findall(r"{(\w+)}", read.path)
    first_argument = int(read.viewer == "path")

    async def endpoint(
        min_position: str | None, viewer: str | None = None, **query: Any
    ) -> Response:
        path_ids = [query.pop(name) for name in path_names]
        path_id = path_ids[0] if path_ids else None
        viewer_id = path_id if read.viewer == "path" else viewer
        key = path_id if path_names and read.key == "path" else viewer_id
        run = read.bind(*path_ids[first_argument:], **query)
        answer = await serve(read.given(query), run, viewer_id, key, min_position)
        return answer if isinstance(answer, Response) else json_response(answer)

    declared = signature(read.run)
    own = list(declared.parameters.values())[1 + len(path_names[first_argument:]) :]
    parameters = [_parameter(name, PathTerm if name == "term" else PathId) for name in path_names]
    parameters += map(_in_query, own)
    if read.viewer == "query":
        parameters.append(_parameter("viewer", ViewerId, None))
    parameters.append(_parameter("min_position", MinPosition, None))
    parameters.sort(key=lambda p: _SHARED.index(p.name) if p.name in _SHARED else -1)
    endpoint.__signature__ = Signature(parameters)  # type: ignore[attr-defined]

    result = declared.return_annotation
    answers: dict[str, Any] = (
        {"response_class": Response, "responses": returns_bytes(read.media_type)}
        if result is Response
        else {"responses": docs.returns(result)}
    )
    name = read.operation or read.run.__name__
    add = router.get(read.path, name=name, description=read.run.__doc__, **answers)
    add(endpoint)


def _parameter(name: str, annotation: object, default: object = Parameter.empty) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _in_query(parameter: Parameter) -> Parameter:
    """Reads annotate with pydantic's `Field`, so that the command line need not import FastAPI."""
    query = Query(description=FieldInfo.from_annotation(parameter.annotation).description)
    return _parameter(parameter.name, Annotated[parameter.annotation, query], parameter.default)
