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
