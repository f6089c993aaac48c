"""Makes a `Read` of each route of a plug-in, so that it is served as the built-in ones are."""

from collections.abc import Callable, Iterator, Sequence
from heapq import nsmallest
from inspect import Parameter, Signature, signature
from typing import Any

from msgspec import Struct, defstruct
from msgspec.structs import asdict

from feedloom.plugins.installed import plugins
from feedloom.plugins.plugin import Plugin, Route
from feedloom.plugins.reading import Reading
from flows.places import TOP, Place
from flows.registry import AUTHORITIES
from schemas.errors import FeedloomError
from serving.context import Freshness, ReadContext
from serving.errors import NotFound
from serving.paging.hydration import accounts_in, hydrate
from serving.paging.items import VisiblePost, present
from serving.paging.pages import DEFAULT_LIMIT, Candidates, Page, fill
from serving.reads.declaration import Cursor, Limit, Read

_KIND = Parameter.POSITIONAL_OR_KEYWORD
_PAGING = [
    Parameter("limit", _KIND, default=DEFAULT_LIMIT, annotation=Limit),
    Parameter("cursor", _KIND, default=None, annotation=Cursor),
]

# Given the request, the path's id if it has one, and the query's parameters.
_Answer = Callable[[Reading, tuple[str, ...], dict[str, Any]], Struct]


def plugin_reads() -> Iterator[Read[..., Any]]:
    return (_read_of(plugin, route) for plugin in plugins() for route in plugin.routes)


def _read_of(plugin: Plugin, route: Route) -> Read[..., Any]:
    declared = signature(route.run, eval_str=True)
    given = 1 + (route.id_name is not None) + 2 * route.is_timeline
    own = list(declared.parameters.values())[given:]
    result: type[Struct]
    if route.is_timeline:
        result, answer, own = Page, _paging(route), [*own, *_PAGING]
    else:
        result, answer = _adding_freshness(plugin, route, declared.return_annotation)

    def run(context: ReadContext, *ids: str, **query: Any) -> Struct:
        if route.id_name == "viewer_id":
            ids = (context.reader_id(),)
        _require_visible(context, route.id_name, *ids)
        return answer(Reading(context, plugin.name), ids, query)

    leading = ["context"] if route.id_name in (None, "viewer_id") else ["context", "path_id"]
    parameters = [Parameter(name, Parameter.POSITIONAL_ONLY) for name in leading]
    parameters += [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in own]
    run.__signature__ = Signature(parameters, return_annotation=result)  # type: ignore[attr-defined]
    run.__name__, run.__doc__ = route.run.__name__, route.run.__doc__
    return Read(
        run,
        route.path,
        route=f"x.{plugin.name}",
        needs=(*AUTHORITIES, plugin.name) if plugin.own_projection else AUTHORITIES,
        viewer="path" if route.id_name == "viewer_id" else "query",
        # A thread, and no precedence over timelines: nothing is known of what its code costs.
        request_class="discovery",
        metrics=("freshness",),
        operation=f"x_{plugin.name}_{route.run.__name__}",
    )


def _require_visible(context: ReadContext, id_name: str | None, path_id: str = "") -> None:
    viewer = context.viewer
    if id_name == "post_id":
        viewer.required_row(path_id)
    elif id_name == "account_id":
        viewer.load_accounts([path_id])
        if (view := viewer.accounts[path_id]).is_barred or not view.is_open:
            raise NotFound("this viewer may not see that account")


def _adding_freshness(plugin: Plugin, route: Route, result: Any) -> tuple[type[Struct], _Answer]:
    if not (isinstance(result, type) and issubclass(result, Struct)):
        raise FeedloomError(f"annotate {route.path} as returning a msgspec Struct")
    name = plugin.name.title().replace("_", "") + result.__name__
    fresh = defstruct(name, [("freshness", Freshness)], bases=(result,), kw_only=True)

    def answer(read: Reading, ids: tuple[str, ...], query: dict[str, Any]) -> Struct:
        fields = asdict(route.run(read, *ids, **query))
        return fresh(**fields, freshness=read.context.freshness())

    return fresh, answer


def _paging(route: Route) -> _Answer:
    def answer(read: Reading, ids: tuple[str, ...], query: dict[str, Any]) -> Page:
        context, limit, cursor = read.context, query.pop("limit"), query.pop("cursor")
        cursors = context.cursors(route.path, *ids, sorted(query.items()))

        def source(after: Place, count: int) -> Candidates[Place]:
            offered = set(route.run(read, *ids, after, count, **query))
            places = nsmallest(count, (place for place in offered if place > after))
            return Candidates(places, places[-1] if len(offered) >= count and places else None)

        def admit(places: Sequence[Place]) -> list[VisiblePost | None]:
            found, viewer = hydrate(context, places), context.viewer
            viewer.load_accounts(accounts_in(found))
            rows = [found.posts.get(place.post_id) for place in places]
            return [VisiblePost(row) if row and viewer.is_shown(row) else None for row in rows]

        after = cursors.read(cursor, Place) if cursor else TOP
        filled = fill(context, source, admit, after, limit)
        items = present(context, filled.shown)
        return Page(items, filled.next_cursor(cursors), context.freshness())

    return answer
