"""Every projection. A new one is a folder and a line here."""

from flows import author, graph, home, posts, search, trends
from flows.projection import Projection

PROJECTIONS: dict[str, Projection] = {
    projection.name: projection
    for projection in (
        posts.PROJECTION,
        graph.PROJECTION,
        author.PROJECTION,
        home.PROJECTION,
        search.PROJECTION,
        trends.PROJECTION,
    )
}

# What a viewer may see is decided from these, so no content is served without them.
AUTHORITIES = ("posts", "graph")


def number_of(name: str) -> int:
    """It decides a projection's ports, so a new projection goes at the end."""
    return list(PROJECTIONS).index(name) if name in PROJECTIONS else len(PROJECTIONS)
