"""The home timeline."""

from bisect import bisect_left
from collections.abc import Callable
from functools import partial

import numpy as np

from flows.home.settings import HomeSettings
from flows.places import Burst, Place
from flows.registry import AUTHORITIES
from flows.sampling import sample_for
from flows.state.keys import id_hash
from serving.context import ReadContext
from serving.freshness.coverage import Coverage
from serving.metrics import Metric
from serving.paging.pages import DEFAULT_LIMIT, Candidates, first_batch_for
from serving.paging.post_loading import HASH_BYTES, PostLoader
from serving.pipelines.timeline import Timeline
from serving.reads.declaration import Cursor, Limit, Read
from serving.timelines.page import TimelinePage, read_cursor, timeline_page
from serving.timelines.refresh import burst_for
from serving.timelines.sources import AuthorIndex, HomeSource, places_and_own_writes
from serving.visibility.accounts import home_sources
from serving.visibility.reply_targets import ReplyTargets


def home_timeline(
    index: AuthorIndex, places: Callable[[Place, int], Candidates[Place]]
) -> Timeline:
    """Asks whose posts belong in the viewer's home, and sets `index.sample` if it is lossy."""
    context, reader_id = index.context, index.context.reader_id()
    edges = context.viewer.loader.load_viewer()
    hashes, without_reposts = edges.hashes, edges.without_reposts
    index.coverage.sources += (follows := len(hashes) // HASH_BYTES)
    limit = context.settings.of("home", HomeSettings).reasonable_follows
    index.sample = sample_for(reader_id, follows, limit)
    hashes, targets = _with_hash(hashes, reader_id), ReplyTargets(context.shards("posts"))
    timeline = Timeline(
        context, index.coverage, places, index.actors, home_sources, hashes, targets, reader_id
    )
    if without_reposts:
        sources, left_out = np.frombuffer(hashes, "<u8"), np.frombuffer(without_reposts, "<u8")
        timeline.reposter_hashes = np.setdiff1d(sources, left_out).tobytes()
    return timeline


def _with_hash(sorted_hashes: bytes, account_id: str) -> bytes:
    cut = bisect_left(memoryview(sorted_hashes).cast("Q"), own := id_hash(account_id)) * HASH_BYTES
    return sorted_hashes[:cut] + own.to_bytes(HASH_BYTES, "little") + sorted_hashes[cut:]


def open_home(
    context: ReadContext, after: Place, limit: int, burst: Burst | None = None
) -> tuple[Timeline, bool]:
    """The viewer's home and whether it is lossy. The inbox and the follows take one round."""
    index = AuthorIndex(context, Coverage(1))
    source = HomeSource(index, context.reader_id())
    source.ask_ahead(after, first_batch_for(context, limit), burst)
    (changes := PostLoader(context)).ask_for_changes()
    timeline = home_timeline(index, source)
    changes.take()
    return timeline, index.sample is not None


def home(context: ReadContext, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None) -> TimelinePage:
    """Posts and reposts of the reader and those they follow, newest first."""
    state = read_cursor(cursors := context.cursors("home"), cursor)
    timeline, is_lossy = open_home(context, state.after, limit, burst_for(context, state))
    source = partial(places_and_own_writes, timeline)
    result = timeline_page(timeline, source, cursors, state, limit)
    result.lossy = is_lossy
    if timeline.coverage.fallback is not None:
        context.metrics.count(Metric.TIMELINE_FALLBACKS, timeline.coverage.fallback)
    return result


HOME = Read(
    home,
    "/users/{id}/home",
    route="home",
    needs=(*AUTHORITIES, "author", "home"),
    viewer="path",
    metrics=("freshness", "coverage"),
)
