"""The stream of a feed."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from connectors.log import covers
from flows.graph.feeds import FeedRecord
from serving.context import ReadContext
from serving.errors import NotFound
from serving.feeds.loading import NO_SUCH_FEED, feed_of, load_feed, may_read
from serving.feeds.selection import Selection
from serving.feeds.sources import either, open_feed
from serving.feeds.timeline import FEED_TIMELINE, FeedChanged, FeedCursors, require_admission
from serving.listings.feeds import records_of
from serving.live.changes import account_key, feed_key, list_key
from serving.live.subjects.subject import Interests, Judged, Verdict
from serving.live.subjects.timelines import (
    Opened,
    TimelineSubject,
    keys_of_viewer,
    prefetch,
    routes_of,
    seen_in,
)
from serving.paging.hydration import shown_posts
from serving.paging.seen import NEVER, Checkpoint, Mark
from serving.timelines.sources import hashes_of


class FeedPosts(TimelineSubject):
    read = replace(FEED_TIMELINE, route="feed_stream", metrics=())

    def __init__(self, feed_id: str) -> None:
        self._feed_id = feed_id
        self.scope = ("feed", feed_id, "stream")

    def seen_by_page(self, context: ReadContext, newer_cursor: str) -> Checkpoint | None:
        feed = load_feed(context, self._feed_id)
        try:
            return seen_in(FeedCursors(context, feed), newer_cursor, feed.version)
        except FeedChanged:
            return None

    def open(self, context: ReadContext, is_first_page: bool) -> Opened:
        feed = load_feed(context, self._feed_id)
        require_admission(context, feed.document)
        timeline = open_feed(selection := Selection(context, document := feed.document))
        lists = [document.list_of(entry) for entry in document.include if entry.list]
        owners = filter(None, [document.owner_id, *(owner_id for owner_id, _ in lists)])
        keys = keys_of_viewer(context.viewer.account_id).union(
            [feed_key(self._feed_id)], map(account_key, owners), (list_key(*each) for each in lists)
        )
        interests = Interests(keys, either(timeline.source_hashes, hashes_of(document.account_ids)))
        if (found := selection.generous_matcher()) is not None:
            query, matcher = found
            interests = replace(interests, query=query, matcher=matcher)
        pinned = shown_posts(context, document.pinned) if document.pinned else []
        return Opened(timeline, interests, feed.version, [row.post_id for row in pinned])

    @classmethod
    def load_batch(
        cls, shared: ReadContext, wanted: Mapping[ReadContext, Collection[str]]
    ) -> dict[str, FeedRecord]:
        """Each feed's record, once any of its streams has asked."""
        prefetch(shared, wanted)
        return {}

    def judge(
        self, context: ReadContext, items: Collection[str], batch: dict[str, FeedRecord]
    ) -> Judged:
        if (feed_id := self._feed_id) not in batch:
            batch |= records_of(context, [feed_id])
        if not may_read(context, batch[feed_id]):
            raise NotFound(NO_SUCH_FEED)
        document = feed_of(feed_id, batch[feed_id]).document
        timeline = open_feed(Selection(context, document))
        judged = routes_of(timeline, items, counts_likes=document.min_likes > 0).judged(context)
        if pinned := set(document.pinned).intersection(items):
            for row in shown_posts(context, pinned):  # Only a page gives these, so none is new.
                mark = Mark(self.key_of(row.post_id), NEVER)
                judged.verdicts[row.post_id] = Verdict([account_key(row.author_id)], mark)
        if document.min_likes:
            routing = context.routing
            judged.is_provisional = not covers(routing.of("counters").applied, routing.wanted)
        return judged
