"""Declares a read once, for the HTTP API, the command line and a rebuild's shadow reads."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Annotated, Concatenate, Generic, Literal, ParamSpec, TypeVar

from pydantic import AfterValidator, Field

from flows.home.settings import HomeSettings
from schemas.events import check_id
from serving.access.quotas import RequestClass
from serving.context import ReadContext
from serving.paging.pages import MAX_LIMIT
from serving.settings import ServiceSettings

P = ParamSpec("P")
R = TypeVar("R")

# Counted from the result's field of that name, beside the requests and latency of every route.
MetricGroup = Literal["freshness", "coverage"]

MAX_TOKEN_CHARACTERS = 16_384
MAX_IDS = 100

Limit = Annotated[int, Field(ge=1, le=MAX_LIMIT)]
Cursor = Annotated[
    str | None,
    Field(max_length=MAX_TOKEN_CHARACTERS, description="A page's `next_cursor` or `newer_cursor`."),
]
Ids = Annotated[
    list[str],
    Field(min_length=1, max_length=MAX_IDS, description="Repeat it for each id."),
    AfterValidator(lambda ids: list(map(check_id, ids))),
]
OptionalId = Annotated[str | None, AfterValidator(lambda id: check_id(id) if id else None)]


@dataclass(frozen=True)
class Read(Generic[P, R]):
    """A read is data and one plain function, which knows nothing of HTTP or threads.

    The function's signature gives the route's query parameters and response, and its docstring the
    route's description. The ids in the path are its first arguments, less one that is the viewer.
    """

    run: Callable[Concatenate[ReadContext, P], R]
    # Under `/v1`.
    path: str
    _: KW_ONLY
    # The `route` label of its metrics, traces and audit entries. Reads may share one.
    route: str
    # The projections that must have reached `min_position`.
    needs: tuple[str, ...]
    # Given the arguments by name, more of those.
    also_needs: Callable[..., tuple[str, ...]] | None = None
    # Where a request names the viewer: in `?viewer=`, in the path, or nowhere.
    viewer: Literal["query", "path"] | None = "query"
    # It sets the read's priority under load, and its cost in `READ_COSTS`.
    request_class: RequestClass = "timelines"
    # Given the arguments by name. True puts that request in the class `costly`.
    is_costly: Callable[..., bool] | None = None
    # A read of the class `timelines` runs on the event loop, where it may wait only for shards and
    # in `connectors.greenlets.in_thread`. True gives it a thread, as the other classes have.
    is_blocking: bool = False
    metrics: tuple[MetricGroup, ...] = ()
    # The id that hot keys and the audit log record. With none in the path, it is the viewer.
    key: Literal["path", "viewer"] = "path"
    # What its OpenAPI `operationId` starts with, if not the function's name.
    operation: str | None = None
    # Of the answer, if the function gives a `Response` and not a struct.
    media_type: str = "application/octet-stream"

    def bind(self, *args: P.args, **kwargs: P.kwargs) -> Callable[[ReadContext], R]:
        """For `Service.read`."""
        return lambda context: self.run(context, *args, **kwargs)

    def given(self, arguments: Mapping[str, object]) -> "Read[P, R]":
        """With the needs and the class of those arguments."""
        read = self
        if self.also_needs and (more := self.also_needs(**arguments)):
            read = replace(read, needs=(*self.needs, *more))
        if self.is_costly and self.is_costly(**arguments):
            read = replace(read, request_class="costly")
        return read

    def runs_on_loop(self, admitted_as: RequestClass) -> bool:
        return admitted_as == "timelines" and not self.is_blocking

    def needs_under(self, settings: ServiceSettings) -> tuple[str, ...]:
        """In pull mode nothing reads the inboxes."""
        if settings.of("home", HomeSettings).mode == "pull":
            return tuple(name for name in self.needs if name != "home")
        return self.needs
