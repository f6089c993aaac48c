"""Every projection: a folder and a line here, or another package's entry point."""

from importlib.metadata import entry_points
from typing import Any

from flows import author, counters, engagements, graph, home, notifications, posts, search, trends
from flows.item_fields import FieldQuery, item_fields_of
from flows.projection import Projection
from schemas.errors import FeedloomError

PROJECTIONS: dict[str, Projection] = {
    projection.name: projection
    for projection in (
        posts.PROJECTION,
        graph.PROJECTION,
        author.PROJECTION,
        home.PROJECTION,
        search.PROJECTION,
        trends.PROJECTION,
        counters.PROJECTION,
        notifications.PROJECTION,
        engagements.PROJECTION,
    )
}
# The group of entry points that give a `feedloom.plugins.Plugin`. Only its projection counts here.
GROUP = "feedloom.plugins"
PLUGINS: list[Any] = []
# By its name on items: a field's projection, and its query.
ITEM_FIELDS: dict[str, tuple[str, FieldQuery]] = {}


def add_projection(projection: Projection) -> None:
    if (name := projection.name) in PROJECTIONS:
        raise FeedloomError(f"a package adds a second projection called {name}")
    PROJECTIONS[name] = projection
    for method in item_fields_of(projection.shard_class):
        if (first := ITEM_FIELDS.setdefault(method.__name__, (name, method))[0]) != name:
            raise FeedloomError(f"{first} and {name} both add the field {method.__name__} to items")


def add_plugin(plugin: Any) -> None:
    if not hasattr(plugin, "own_projection"):
        raise FeedloomError("it is not a feedloom.plugins.Plugin")
    if any(other.name == plugin.name for other in PLUGINS):
        raise FeedloomError(f"a package adds a second plug-in called {plugin.name}")
    PLUGINS.append(plugin)
    if plugin.own_projection is not None:
        add_projection(plugin.own_projection)


# What a viewer may see is decided from these, so no content is served without them.
AUTHORITIES = ("posts", "graph")


def number_of(name: str) -> int:
    """It decides a projection's ports, so a new projection goes at the end."""
    return list(PROJECTIONS).index(name) if name in PROJECTIONS else len(PROJECTIONS)


# Every process must find one order, as it decides the ports.
for _group, _add in (("feedloom.projections", add_projection), (GROUP, add_plugin)):
    for _entry in sorted(entry_points(group=_group), key=lambda entry: entry.name):
        try:
            _add(_entry.load())
        except Exception as error:
            raise FeedloomError(f"cannot load {_entry.value} of {_group}: {error}") from error
