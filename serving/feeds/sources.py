"""A feed as a timeline: the merged places of search, the author index and the viewer's inbox."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from flows.places import TOP, Place
from flows.search.hits import past
from flows.search.shard import SearchShard
from serving.feeds.selection import Selection
from serving.freshness.coverage import Coverage
from serving.paging.pages import Candidates
from serving.pipelines.timeline import Timeline
from serving.reads.search.matches import Search
from serving.timelines.home import home_timeline
from serving.timelines.refresh import Source
from serving.timelines.sources import AuthorIndex, HomeSource, hashes_of
from serving.visibility.reply_targets import ReplyTargets


def open_feed(selection: Selection) -> Timeline:
    """It leaves out the pinned posts."""
    context, document, members = selection.context, selection.document, selection.members
    coverage = Coverage(len(members | document.account_ids) + selection.has_home)
    index, hashes = AuthorIndex(context, coverage), hashes_of(members)
    sources: list[Source] = []
    if selection.has_home:
        of_home = AuthorIndex(context, coverage, actors=index.actors)
        home = home_timeline(of_home, HomeSource(of_home, context.reader_id()))
        selection.home_reposters, selection.sample = home.reposter_hashes, of_home.sample
        selection.is_lossy |= of_home.sample is not None
        hashes = either(hashes, home.source_hashes) if hashes else home.source_hashes
        sources.append(home.places)
    if members:
        sources.append(partial(index.pull, members))
    if authors := document.account_ids - members:
        written = AuthorIndex(context, coverage, with_reposts=False, actors=index.actors)
        sources.append(partial(written.pull, authors))
    if document.search_text is not None:
        sources.append(partial(_matches, Search(context, document.search_text)))
    return Timeline(
        context,
        coverage,
        partial(_merged, sources),
        index.actors,
        sources=lambda _: frozenset(),  # Each entry has its own, which `judge` knows.
        source_hashes=hashes,
        reply_targets=ReplyTargets(context.shards("posts")) if hashes else None,
        judge=selection.shown_by_place,
        needs_text=selection.needs_text,
    )


def either(some: bytes, others: bytes) -> bytes:
    return np.union1d(np.frombuffer(some, "<u8"), np.frombuffer(others, "<u8")).tobytes()


def _matches(search: Search, after: Place, limit: int) -> Candidates[Place]:
    start = after if after == TOP else past(after)
    found = search.ask(SearchShard.latest, start=start, count=limit)
    is_cut_short, places = found.is_partial or search.is_scatter_spent(), found.places
    if found.resume is None:
        return Candidates(places, None)
    if (found.is_partial or not places) and found.resume != start:
        # It was not looked at. Offering it lets the next call go on past all that was.
        places = [*places, found.resume]
    return Candidates(places, places[-1] if places else after, is_cut_short)


def _merged(sources: Sequence[Source], after: Place, limit: int) -> Candidates[Place]:
    """As far as every source has looked."""
    parts = [source(after, limit) for source in sources]
    if len(parts) == 1:
        return parts[0]
    end = min((part.resume_after for part in parts if part.resume_after), default=None)
    places = sorted({each for part in parts for each in part.places if end is None or each <= end})
    if len(places) > limit:
        places, end = places[:limit], places[limit - 1]
    return Candidates(places, end, any(part.is_cut_short for part in parts))
