"""Questions put to every shard, and their answers merged. Only aggregates are added up."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cache
from typing import Any, Concatenate, NamedTuple, ParamSpec, Protocol, TypeVar

import numpy as np
from msgspec.structs import replace

from flows.state.keys import id_hash
from flows.state.post_rules import Post
from flows.trends import sketch
from flows.trends.counting.heavy_hitters import HeavyHitters, unite
from flows.trends.links import spelled_links
from flows.trends.proper_names import is_written_as_name
from flows.trends.ranking.candidates import Measured, Sample
from flows.trends.shard import Overview, Sighting, TrendsShard
from flows.trends.terms import ALL_TRAFFIC, counted_text, is_link, spelled_terms
from flows.trends.windows import Window

K = TypeVar("K")
P = ParamSpec("P")
R = TypeVar("R")

# Of some sightings, those that may be shown, each with its post as it is now.
Visible = Callable[[Collection[Sighting]], Mapping[Sighting, Post]]


class Witnesses(NamedTuple):
    """Of one term, with each author once."""

    kept: list[Sighting]
    # Authors whose use is counted, but is hidden or edited away by now.
    lost: int

    @property
    def kept_share(self) -> float:
        return len(self.kept) / (len(self.kept) + self.lost) if self.lost else 1


class AskShards(Protocol):
    def __call__(
        self, method: Callable[Concatenate[Any, P], R], /, *args: P.args, **kwargs: P.kwargs
    ) -> list[R]: ...


def overview(ask: AskShards) -> Overview:
    """The latest time of any shard, and the history that all of them still have."""
    parts = ask(TrendsShard.overview)
    latest = max((part.latest for part in parts if part.latest is not None), default=None)
    horizons = {span: max(part.horizons[span] for part in parts) for span in parts[0].horizons}
    return Overview(latest, horizons)


def summed(parts: Iterable[dict[K, int]]) -> Counter[K]:
    return sum(map(Counter, parts), Counter())


def measure(ask: AskShards, window: Window, terms: Iterable[int]) -> Measured:
    """The terms, and all traffic."""
    wanted = sorted({*terms, ALL_TRAFFIC})
    parts = ask(TrendsShard.measure, window, wanted)
    cells = np.add.reduce([np.frombuffer(part.baseline_cells) for part in parts])
    baselines = cells.reshape(-1, sketch.DEPTH, len(wanted)).min(axis=1)
    hitters = unite([HeavyHitters.decode(part.hitters) for part in parts])
    return Measured(hitters, baselines, any(part.is_crowded for part in parts))


def all_authors(ask: AskShards, window: Window) -> int:
    """The accounts that posted or reposted in the window."""
    traffic = measure(ask, replace(window, baselines=[]), ()).hitters
    return round(float(traffic.distinct_authors()[0]))


def sightings(
    ask: AskShards,
    window: Window,
    wanted: Iterable[tuple[int, Sample, int]],
    visible: Visible | None,
) -> dict[int, Witnesses]:
    """For each term, a post from each of the first so many authors of its sample."""
    witnesses = [
        (term, author, part)
        for term, sample, count in wanted
        for author, part in zip(
            sample.authors[:count].tolist(), sample.parts[:count].tolist(), strict=True
        )
    ]
    parts = ask(TrendsShard.sightings, window, witnesses)
    return confirmed(sorted(sighting for part in parts for sighting in part), visible)


def confirmed(found: list[Sighting], visible: Visible | None) -> dict[int, Witnesses]:
    """By term, as the posts are now. Without `visible` the shards are taken at their word."""
    current = found if visible is None else _respelled(found, visible(found))
    kept: defaultdict[int, dict[int, Sighting]] = defaultdict(dict)
    for sighting in current:
        kept[sighting.term].setdefault(sighting.author, sighting)
    sighted = Counter(term for term, _ in {(each.term, each.author) for each in found})
    return {
        term: Witnesses(list(kept[term].values()), authors - len(kept[term]))
        for term, authors in sighted.items()
    }


def _respelled(found: list[Sighting], posts: Mapping[Sighting, Post]) -> Iterator[Sighting]:
    """Those whose post may be shown and still has the term."""
    terms_of = cache(spelled_terms)
    for sighting in found:
        if (post := posts.get(sighting)) is None:
            continue
        if is_link(sighting.term):
            if link := spelled_links(post).get(sighting.term):
                yield replace(sighting, spelling=link)
        elif id_hash(text := counted_text(post)) == sighting.text_hash:
            yield sighting
        elif spelling := terms_of(text).get(sighting.term):
            yield replace(sighting, spelling=spelling, is_name=is_written_as_name(spelling, text))


def commonest_spelling(seen: list[Sighting]) -> str:
    return Counter(sighting.spelling for sighting in seen).most_common(1)[0][0]
