"""Sources, filters and scorers from other packages, by entry point. A setting must name each one.

feedloom.sources    a `serving.pipelines.pipeline.Source`
feedloom.filters    a function of the request and a post, true to keep it
feedloom.scorers    a `serving.for_you.scoring.Scorer`; its name is a ranking version
"""

from functools import cache
from importlib.metadata import EntryPoints, entry_points
from typing import Any, Literal

from schemas.errors import FeedloomError


@cache
def _installed(kind: str) -> EntryPoints:
    return entry_points(group=f"feedloom.{kind}")


def load(kind: Literal["sources", "filters", "scorers"], name: str) -> Any:
    if name not in _installed(kind).names:
        raise FeedloomError(f"for_you names {name!r}, but no package has it in feedloom.{kind}")
    try:
        return _installed(kind)[name].load()
    except Exception as error:
        raise FeedloomError(f"cannot load {name!r} of feedloom.{kind}: {error}") from error
