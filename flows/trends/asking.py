"""Questions put to every shard, and their answers merged. Only aggregates are added up."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

import numpy as np

from flows.trends import sketch
from flows.trends.candidates import Sample
from flows.trends.shard import Overview, Sighting, TrendsShard
from flows.trends.sketch import Floats
from flows.trends.tally import Tally, unite
from flows.trends.terms import ALL_TRAFFIC
from flows.trends.windows import Window

K = TypeVar("K")
P = ParamSpec("P")
R = TypeVar("R")

# Of some post ids, those that may be shown.
Visible = Callable[[Collection[str]], Collection[str]]


class AskShards(Protocol):
    def __call__(
        self, method: Callable[Concatenate[Any, P], R], /, *args: P.args, **kwargs: P.kwargs
    ) -> list[R]: ...


def overview(ask: AskShards) -> Overview:
    """The latest time of any shard, and the history that all of them still have."""
    parts = ask(TrendsShard.overview)
    latest = max((it.latest for it in parts if it.latest is not None), default=None)
    horizons = {span: max(it.horizons[span] for it in parts) for span in parts[0].horizons}
    return Overview(latest, horizons)


def summed(parts: Iterable[dict[K, int]]) -> Counter[K]:
    return sum(map(Counter, parts), Counter())


def measure(ask: AskShards, window: Window, terms: Iterable[int]) -> tuple[Tally, Floats]:
    """The tally of the terms and of all traffic, and a row of their counts for each baseline."""
    wanted = sorted({*terms, ALL_TRAFFIC})
    parts = ask(TrendsShard.measure, window, wanted)
    cells = np.add.reduce([np.frombuffer(part.baseline_cells) for part in parts])
    baselines = cells.reshape(-1, sketch.DEPTH, len(wanted)).min(axis=1)
    return unite([Tally.decode(part.tally) for part in parts]), baselines


def sightings(
    ask: AskShards, window: Window, wanted: Iterable[tuple[int, Sample, int]], visible: Visible
) -> dict[int, list[Sighting]]:
    """For each term, one visible post from each of the first so many authors of its sample."""
    witnesses = [
        (term, author, part)
        for term, it, count in wanted
        for author, part in zip(it.authors[:count].tolist(), it.parts[:count].tolist(), strict=True)
    ]
    found = sorted(it for part in ask(TrendsShard.sightings, window, witnesses) for it in part)
    allowed = visible({it.post_id for it in found})
    by_term: defaultdict[int, dict[int, Sighting]] = defaultdict(dict)
    for sighting in found:
        if sighting.post_id in allowed:
            by_term[sighting.term].setdefault(sighting.author, sighting)
    return {term: list(by_author.values()) for term, by_author in by_term.items()}


def commonest_spelling(seen: list[Sighting]) -> str:
    return Counter(it.spelling for it in seen).most_common(1)[0][0]
