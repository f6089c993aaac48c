"""Sources, filters and scorers from other packages, by entry point. A setting must name each one.

feedloom.sources    a `serving.pipelines.pipeline.Source`
feedloom.filters    a function of the request and a post, true to keep it
feedloom.scorers    a `serving.for_you.scoring.Scorer`; its name is a ranking version
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from importlib.metadata import EntryPoints, entry_points
from typing import Any, Literal

from flows.places import Place
from schemas.errors import FeedloomError
from schemas.events import check_id
from schemas.validation import did_you_mean
from serving.errors import Unavailable
from serving.for_you.request import ForYou
from serving.paging.pages import Candidates
from serving.pipelines.pipeline import Source

MAX_PLACES = 200


@cache
def _installed(kind: str) -> EntryPoints:
    return entry_points(group=f"feedloom.{kind}")


def load(
    kind: Literal["sources", "filters", "scorers"], name: str, others: Iterable[str] = ()
) -> Any:
    """`others` are the names that need no package, for the message if it is not found."""
    if name not in _installed(kind).names:
        choices = [*others, *sorted(_installed(kind).names)]
        advice = f"choose from {', '.join(choices)}, or install" if choices else "install"
        raise FeedloomError(
            f"{name!r} is unknown{did_you_mean(name, choices)}:"
            f" {advice} a package that has it in feedloom.{kind}"
        )
    try:
        return _installed(kind)[name].load()
    except Exception as error:
        raise FeedloomError(f"cannot load {name!r} of feedloom.{kind}: {error}") from error


def load_source(name: str) -> Source[ForYou]:
    """Whatever it raises or wrongly gives comes under its failure policy."""
    if not isinstance(source := load("sources", name), Source):
        raise FeedloomError(f"{name!r} of feedloom.sources is not a Source")

    def fetch(request: ForYou, after: Place, limit: int) -> Candidates[Place]:
        try:
            places = source.fetch(request, after, limit).places[:MAX_PLACES]
            return Candidates([Place(0, check_id(place.post_id)) for place in places], None)
        except Exception as error:
            raise Unavailable(f"the source {name} failed: {error!r}") from error

    return replace(source, fetch=fetch)
