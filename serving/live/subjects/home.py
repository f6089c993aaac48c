"""The stream of a home. One post may reach thousands at once, so readers who are alike share."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from flows.places import TOP
from flows.posts.rendering import PostRow
from flows.registry import ITEM_FIELDS
from serving.context import ReadContext
from serving.freshness.coverage import Coverage
from serving.live.subjects.subject import Interests, Judged
from serving.live.subjects.timelines import (
    FIRST_BATCH,
    Opened,
    Routes,
    TimelineSubject,
    keys_of_viewer,
    prefetch,
    routes_of,
    seen_in,
)
from serving.paging.seen import Checkpoint
from serving.pipelines.timeline import Timeline
from serving.timelines.home import HOME, home_timeline, open_home
from serving.timelines.refresh import CursorState, burst_for
from serving.timelines.sources import AuthorIndex, no_places
from serving.visibility.reply_targets import ReplyTargets


@dataclass
class _Batch:
    # By post, all the accounts whose standing with a reader may matter. Absent if that is unknown.
    named: dict[str, set[str]]
    quoted: dict[str, PostRow]
    # Both by `likeness`.
    routes: dict[Hashable, Routes] = field(default_factory=dict)
    rendered: dict[Hashable, Sequence[bytes]] = field(default_factory=dict)

    def likeness(self, timeline: Timeline, post_ids: Collection[str]) -> Hashable:
        """Equal for readers to whom the same rules show the same. None for one like no other."""
        if timeline.reposter_hashes is not None or not all(map(self.named.__contains__, post_ids)):
            return None
        context, named = (
            timeline.context,
            frozenset[str]().union(*map(self.named.__getitem__, post_ids)),
        )
        if timeline.reader_id in named:
            return None
        context.viewer.prefetched |= self.quoted
        context.viewer.load_accounts(named)
        if (accounts := context.viewer.accounts).filters is not None:
            return None
        standing = named & accounts.followed, named & accounts.unbarred, named & accounts.unhidden
        return frozenset(post_ids), context.country, *standing

    def render(
        self, context: ReadContext, likeness: Hashable, wanted: list[str]
    ) -> Sequence[bytes]:
        """A reader's own likes, fields and addresses of images are theirs alone."""
        is_plain = bool(context.counts) and not ITEM_FIELDS and not any(context.act_stamps.values())
        key = likeness, *wanted
        if is_plain and (rendered := self.rendered.get(key)) is not None:
            return rendered
        rendered = self.routes[likeness].render(context, wanted)
        if is_plain and not context.has_signed_urls:
            self.rendered[key] = rendered
        return rendered


class Home(TimelineSubject):
    read = replace(HOME, route="home_stream", metrics=())
    scope = ("home", "stream")

    def seen_by_page(self, context: ReadContext, newer_cursor: str) -> Checkpoint:
        return seen_in(context.cursors("home"), newer_cursor)

    def open(self, context: ReadContext, is_first_page: bool) -> Opened:
        if is_first_page:
            timeline, _ = open_home(context, TOP, 1, burst_for(context, CursorState()))
        else:
            timeline, _ = open_home(context, TOP, FIRST_BATCH)
        keys = keys_of_viewer(context.reader_id())
        return Opened(timeline, Interests(keys, timeline.source_hashes))

    @classmethod
    def load_batch(
        cls, shared: ReadContext, wanted: Mapping[ReadContext, Collection[str]]
    ) -> _Batch:
        found = prefetch(shared, wanted)
        rows = found.posts.values()
        quoted = shared.viewer.posts(filter(None, (row.quote_of for row in rows)))
        (reply_targets := ReplyTargets(shared.shards("posts"))).learn(found.links)
        targets, named = reply_targets.of(row for row in rows if row.reply_to is not None), {}
        for row in rows:
            if row.reposts is not None and (row.quote_of is None or row.quote_of in quoted):
                accounts = {row.author_id, *(actor_id for _, actor_id in row.reposts)}
                if row.quote_of is not None:
                    accounts.add(quoted[row.quote_of].author_id)
                named[row.post_id] = accounts.union(filter(None, [targets.get(row.post_id)]))
        return _Batch(named, shared.viewer.prefetched)

    def judge(self, context: ReadContext, items: Collection[str], batch: _Batch) -> Judged:
        timeline = home_timeline(index := AuthorIndex(context, Coverage(1)), no_places)
        if index.sample is not None or (likeness := batch.likeness(timeline, items)) is None:
            return routes_of(timeline, items, index.sample).judged(context)
        if (routes := batch.routes.get(likeness)) is None:
            routes = batch.routes[likeness] = routes_of(timeline, items)
        return Judged(routes.verdicts, partial(batch.render, context, likeness))
