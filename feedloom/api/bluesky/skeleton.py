"""A feed's page as Bluesky takes it: the URIs of its posts, which Bluesky's own servers fill in."""

import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec import Struct, json

from connectors.atproto.settings import BlueskySettings
from connectors.atproto.syntax import GENERATOR, POST, RecordUri, is_record_key, record_in
from connectors.bluesky.repost_records import repost_uris
from feedloom.api.bluesky.errors import UnknownFeed
from feedloom.api.bluesky.languages import accepted_languages, chooses_languages, is_readable
from flows.posts.rendering import PostRow
from serving.context import ReadContext
from serving.errors import NotFound, Unavailable
from serving.feeds.loading import Feed, load_feed, may_read
from serving.feeds.timeline import FeedChanged, feed_page
from serving.listings.feeds import feeds_after
from serving.paging.hydration import shown_posts

MAX_DESCRIBED_FEEDS = 1_000
# Each has the budget of a whole page, `reads.max_candidates`.
_MAX_TRIES = 4


class Pin(Struct, tag_field="$type", tag="app.bsky.feed.defs#skeletonReasonPin"):
    pass


class Repost(Struct, tag_field="$type", tag="app.bsky.feed.defs#skeletonReasonRepost"):
    repost: str


class SkeletonPost(Struct, omit_defaults=True):
    post: str
    reason: Pin | Repost | None = None


class Skeleton(Struct, omit_defaults=True):
    feed: list[SkeletonPost]
    cursor: str | None = None


class _Item(Struct):
    post_id: str
    reposted_by: str | None = None
    pinned: bool = False


_decode_item = json.Decoder(_Item).decode


def public_feed(context: ReadContext, feed_id: str) -> Feed:
    try:
        return load_feed(context, feed_id, only_public=True)
    except NotFound:
        raise UnknownFeed from None


def _is_sent(languages: frozenset[str], row: PostRow) -> bool:
    return bool(record_in(POST, row.post_id)) and (
        not languages or is_readable(row.post, languages)
    )


def _page(
    context: ReadContext, feed: Feed, languages: frozenset[str], limit: int, cursor: str | None
) -> tuple[list[_Item], str | None]:
    page = feed_page(context, feed, limit, cursor, keeps=partial(_is_sent, languages))
    items = map(_decode_item, page.items)  # `keeps` is not asked of pinned posts.
    return [item for item in items if record_in(POST, item.post_id)], page.next_cursor


@dataclass(frozen=True)
class Generator:
    settings: BlueskySettings
    # The importer's, which may not exist.
    record_index: Path

    def feed_id_in(self, uri: str) -> str:
        """Anyone can publish a record that points here, so only the publisher's count."""
        record = record_in(GENERATOR, uri)
        if record is None or record.did != self.settings.publisher:
            raise UnknownFeed
        return record.key

    def describe(self, context: ReadContext) -> dict[str, object]:
        records, _ = feeds_after(context, [(None, True)], "", MAX_DESCRIBED_FEEDS)
        context.viewer.load_accounts(filter(None, (each.owner_id for each in records.values())))
        feeds = [
            {"uri": str(self.settings.feed_uri(feed_id))}
            for feed_id, record in records.items()
            if is_record_key(feed_id) and may_read(context, record, only_public=True)
        ]
        return {"did": self.settings.service_did, "feeds": feeds}

    def skeleton(
        self, context: ReadContext, feed_id: str, accepted: str, limit: int, cursor: str | None
    ) -> Skeleton:
        """Its cursor has the languages that the first page chose, the feed's own, and a post."""
        feed = public_feed(context, feed_id)
        if cursor:
            place, _, last = cursor.partition("|")
            settled, _, after = place.rpartition(":")
            try:
                return self._after(context, feed, accepted_languages(settled), limit, after, last)
            except FeedChanged:
                pass  # A reader can do nothing with that error, so they start again.
        if not chooses_languages(feed.document) and (languages := accepted_languages(accepted)):
            items, following = _page(context, feed, languages, limit, None)
            # Better the feed in any language than an empty one.
            if any(not item.pinned for item in items) or len(items) == limit:
                return self._skeleton(items, languages, following)
        return self._after(context, feed, frozenset(), limit, None)

    def _after(
        self,
        context: ReadContext,
        feed: Feed,
        languages: frozenset[str],
        limit: int,
        cursor: str | None,
        last_given: str = "",
    ) -> Skeleton:
        """Bluesky takes an empty page, or the same cursor again, for the feed's end."""
        following = cursor
        stop_at = context.deadline - context.settings.reads.deadline_seconds / 2
        for _ in range(_MAX_TRIES):
            items, following = _page(context, feed, languages, limit, following)
            if items or following is None or time.monotonic() > stop_at:
                break
        if following is not None and following == cursor:
            raise Unavailable("the feed's sources did not answer")
        if following is not None and not items:
            items = [_Item(self._filler(context, last_given))]
        return self._skeleton(items, languages, following)

    def _filler(self, context: ReadContext, last_given: str) -> str:
        """Bluesky's app passes over a post that it has shown, and goes on from the cursor.

        One that does not exist gets the cursor past the app view, but the app then stops.
        """
        if record_in(POST, last_given) and shown_posts(context, [last_given]):
            return last_given
        return str(RecordUri(self.settings.service_did, POST, "more"))

    def _skeleton(
        self, items: list[_Item], languages: frozenset[str], following: str | None
    ) -> Skeleton:
        reposts = [(item.reposted_by, item.post_id) for item in items if item.reposted_by]
        uris = repost_uris(self.record_index, reposts)

        def reason(item: _Item) -> Pin | Repost | None:
            uri = uris.get((item.reposted_by or "", item.post_id))
            return Pin() if item.pinned else Repost(uri) if uri else None

        cursor = following and f"{','.join(sorted(languages))}:{following}|{items[-1].post_id}"
        return Skeleton([SkeletonPost(item.post_id, reason(item)) for item in items], cursor)
