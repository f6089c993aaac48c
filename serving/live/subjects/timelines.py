"""Streams of timelines, through the sources and filters of their pages."""

from abc import abstractmethod
from array import array
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from flows.places import TOP, Place
from flows.posts.shard import Hydrated
from flows.registry import AUTHORITIES
from flows.sampling import Sample
from serving.context import ReadContext
from serving.errors import BadRequest, Unavailable
from serving.live.changes import Key, account_key, likes_key, viewer_key
from serving.live.subjects.subject import MAX_SCANNED, Interests, Judged, Scanned, Subject, Verdict
from serving.paging.counts import share_counts
from serving.paging.hydration import accounts_in, hydrate
from serving.paging.items import VisiblePost, present
from serving.paging.pages import DEFAULT_LIMIT, Candidates, fill
from serving.paging.seen import Checkpoint, Mark, Seen
from serving.pipelines.filters import Facts, is_sampled
from serving.pipelines.timeline import Timeline, admit, load_facts
from serving.timelines.page import read_cursor, timeline_page
from serving.timelines.refresh import CursorState, SeenPosts, Span, hash_of, unseen_by
from serving.tokens import Cursors
from serving.visibility.account_loading import AccountLoader

FIRST_BATCH = 32
_WATCHED_ANCESTORS = 16


@dataclass(slots=True)
class Opened:
    timeline: Timeline
    interests: Interests
    version: bytes = b""
    # Those that the viewer is shown.
    pinned: Collection[str] = ()


@dataclass(slots=True)
class Routes:
    verdicts: dict[str, Verdict]
    shown: dict[str, VisiblePost]

    def render(self, context: ReadContext, wanted: list[str]) -> Sequence[bytes]:
        return list(map(bytes, present(context, [self.shown[post_id] for post_id in wanted])))

    def judged(self, context: ReadContext) -> Judged:
        return Judged(self.verdicts, partial(self.render, context))


class TimelineSubject(Subject):
    judge_needs = AUTHORITIES

    @abstractmethod
    def open(self, context: ReadContext, is_first_page: bool) -> Opened: ...

    def key_of(self, item: str) -> int:
        return hash_of(item)

    def removal_of(self, item: str) -> object:
        return {"post_id": item}

    def seen_by_first_page(self, context: ReadContext) -> Checkpoint:
        opened, cursors = self.open(context, True), context.cursors()
        timeline = opened.timeline
        page = timeline_page(timeline, timeline.places, cursors, CursorState(), DEFAULT_LIMIT)
        return seen_in(cursors, page.newer_cursor, opened.version)

    def scan(self, context: ReadContext, floor: int | None) -> Scanned:
        opened = self.open(context, floor is None)
        timeline, proposed = opened.timeline, list[Place]()

        def source(after: Place, limit: int) -> Candidates[Place]:
            found = timeline.places(after, limit)
            proposed.extend(found.places)
            return found

        scanned = Scanned(opened.interests, opened.version, pinned=opened.pinned)
        if floor is None:
            cursors = context.cursors()
            page = timeline_page(timeline, source, cursors, CursorState(), 1)
            had, _ = _read_newer(cursors, page.newer_cursor)
            floor, marks = had.floor, _marks_in(had)
            scanned.seen = Seen(floor, floor, marks, 0, opened.version)
        else:
            recent_places = unseen_by(SeenPosts(floor - 1), source)
            judge = partial(admit, timeline, ())
            filled = fill(context, recent_places, judge, TOP, MAX_SCANNED, None, FIRST_BATCH)
            scanned.shown = {each.row.post_id: _mark_of(each) for each in reversed(filled.shown)}
            marks = list(scanned.shown.values())
            if filled.resume_after is not None:
                scanned.cut_at = filled.resume_after.at
            if (own := context.viewer.own) is not None:
                scanned.unapplied = own.post_ids
        shown = {mark.key for mark in marks}
        recent = (place.post_id for place in proposed if place.at > floor)
        scanned.watched = [post_id for post_id in recent if hash_of(post_id) not in shown]
        # Without `home` the same posts come from `author`.
        if lacking := set(context.freshness().degraded) - {"home"}:
            raise Unavailable(f"{', '.join(sorted(lacking))} did not answer in full")
        return scanned


def prefetch(shared: ReadContext, wanted: Mapping[ReadContext, Collection[str]]) -> Hydrated:
    """What is loaded with no viewer goes to the server's cache, where each viewer finds it."""
    found = hydrate(shared, _at_any_time(set[str]().union(*wanted.values())), with_links=True)
    AccountLoader.load_viewers([context.viewer.loader for context in wanted])
    shared.viewer.load_accounts(accounts_in(found))
    share_counts(shared, wanted)
    return found


def seen_in(cursors: Cursors, newer_cursor: str, version: bytes = b"") -> Checkpoint:
    had, span = _read_newer(cursors, newer_cursor)
    marks = _marks_in(had)
    given = sum(mark.at >= span.since for mark in marks) + len(older := array("I", span.older))
    keys = older + array("I", [mark.key for mark in marks])
    floor, newest = min(span.since, had.floor), marks[-1].at if marks else had.floor
    return Checkpoint(floor, had.floor, keys.tobytes(), b"", newest, given, version)


def _read_newer(cursors: Cursors, newer_cursor: str) -> tuple[SeenPosts, Span]:
    state = read_cursor(cursors, newer_cursor)
    if state.had is None or state.has is not None:
        raise BadRequest("a stream starts from a page's newer_cursor, and this is a next_cursor")
    return state.had, state.span or Span(state.had.floor, b"")


def _marks_in(had: SeenPosts) -> list[Mark]:
    """Oldest first."""
    marks = (Mark(key, had.floor + height) for key, height in had.marks.items())
    return sorted(marks, key=lambda mark: mark.at)


def _at_any_time(post_ids: Collection[str]) -> list[Place]:
    """So late that all of a post's reposts are loaded with it."""
    return [Place(TOP.rank, post_id) for post_id in post_ids]


def routes_of(
    timeline: Timeline,
    post_ids: Collection[str],
    sample: Sample | None = None,
    *,
    counts_likes: bool = False,
) -> Routes:
    """Each post stands at one of the places that it could have, or at none."""
    facts = load_facts(timeline, _at_any_time(post_ids))
    places = [Place(-row.at, post_id) for post_id, row in facts.posts.items()]
    places += [Place(-at, post_id) for post_id, each in facts.reposts.items() for at, _ in each]
    routes = {
        route.row.post_id: route
        for route in timeline.judge(facts, places)[0]
        if route is not None and is_sampled(sample, route)
    }
    verdicts = {}
    for post_id in post_ids:
        keys = _keys_of(timeline, facts, post_id)
        if counts_likes:
            keys.append(likes_key(post_id))
        route = routes.get(post_id)
        verdicts[post_id] = Verdict(keys, _mark_of(route) if route else None)
    return Routes(verdicts, routes)


def _mark_of(route: VisiblePost) -> Mark:
    return Mark(hash_of(route.row.post_id), route.at)


def _keys_of(timeline: Timeline, facts: Facts, post_id: str) -> list[Key]:
    if (row := facts.posts.get(post_id)) is None:
        return []
    keys = [account_key(row.author_id)]
    keys += [account_key(actor_id) for _, actor_id in facts.reposts.get(post_id, ())]
    if row.reply_to is not None:
        keys.append(row.reply_to)
        if (target := facts.targets.get(post_id)) is not None:
            keys.append(account_key(target))
        if timeline.reply_targets is not None:
            keys += timeline.reply_targets.above(post_id, _WATCHED_ANCESTORS)
    return keys


def keys_of_viewer(viewer_id: str | None) -> frozenset[Key]:
    return frozenset(() if viewer_id is None else (viewer_key(viewer_id), account_key(viewer_id)))
