"""Where a timeline's candidates come from: an inbox, the author index, or both."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from flows.author.shard import AuthorShard
from flows.graph.shard import GraphShard
from flows.home.settings import HomeSettings
from flows.home.shard import HomeShard, InboxSlice
from flows.places import Burst, Place
from flows.query.client import Pending
from flows.sampling import Sample
from flows.state.keys import id_hashes, shard_of
from serving.context import ReadContext
from serving.freshness.coverage import Coverage, Fallback, is_inbox_late
from serving.paging.pages import Candidates
from serving.pipelines.timeline import Timeline


@dataclass
class AuthorIndex:
    """Pulls places for one read, and notes who is behind each."""

    context: ReadContext
    coverage: Coverage
    with_reposts: bool = True
    sample: Sample | None = None
    actors: dict[Place, str] = field(default_factory=dict)

    def pull(
        self, account_ids: Collection[str], after: Place, limit: int, pushed: Sequence[Place] = ()
    ) -> Candidates[Place]:
        """The accounts' next places, merged with those that an inbox gave."""
        coverage, shards = self.coverage, self.context.shards("author")
        if not account_ids:
            coverage.from_inbox += len(pushed)
            return Candidates(pushed, pushed[-1] if len(pushed) == limit else None)
        gathered = shards.ask_each(
            AuthorShard.merge, account_ids, after, limit, self.with_reposts, self.sample
        )
        places, from_inbox = pushed, len(pushed)
        if gathered.answers:
            pulled = {
                place: actor_id for part in gathered.answers.values() for place, actor_id in part
            }
            self.actors |= pulled
            places = sorted(dict.fromkeys(pushed) | pulled)[:limit]
            from_inbox = len(set(pushed).intersection(places))
        coverage.from_inbox += from_inbox
        coverage.from_pull += len(places) - from_inbox
        coverage.pulled_sources = max(coverage.pulled_sources, len(account_ids))
        if gathered.missing:
            self.context.degrade("author")
            return Candidates(places, places[-1] if places else after, is_cut_short=True)
        return Candidates(places, places[-1] if len(places) == limit else None)


class HomeSource:
    """A reader's inbox, and from `author` what that lacks."""

    def __init__(self, index: AuthorIndex, reader_id: str) -> None:
        self._index = index
        self._context = context = index.context
        self._following: list[str] | None = None
        self._coverage = index.coverage
        self._reader_id = reader_id
        self._asked: dict[tuple[Place, int, Sample | None], Pending[InboxSlice] | None] = {}
        if context.settings.of("home", HomeSettings).mode == "pull":
            self._coverage.fallback = "pull_mode"
        elif is_inbox_late(context.routing, context.settings.reads):
            self._do_without_inbox("home_lagging")

    def ask_ahead(self, after: Place, limit: int, burst: Burst | None) -> None:
        """Before the reader's sample is known. Few readers have one."""
        self._asked[after, limit, None] = self._ask(after, limit, burst)

    def __call__(self, after: Place, limit: int) -> Candidates[Place]:
        asked, self._asked = self._asked, {}
        reply = asked.pop((after, limit, self._index.sample), None)
        for unwanted in asked.values():
            self._receive(unwanted)
        inbox = self._receive(reply or self._ask(after, limit, None))
        if inbox.uncovered is None and self._coverage.fallback is None:
            self._coverage.fallback = "past_inbox"
        self._index.actors.update(zip(inbox.places, inbox.actor_ids, strict=True))
        account_ids = self._everyone() if inbox.uncovered is None else inbox.uncovered
        return self._index.pull(account_ids, after, max(limit, len(inbox.places)), inbox.places)

    def _ask(self, after: Place, limit: int, burst: Burst | None) -> Pending[InboxSlice] | None:
        if self._coverage.fallback is not None:
            return None
        home, arguments = self._context.shards("home"), (after, limit, self._index.sample, burst)
        shard = shard_of(self._reader_id, home.shard_count)
        return home.send(HomeShard.inbox, {shard: (self._reader_id, *arguments)})

    def _receive(self, reply: Pending[InboxSlice] | None) -> InboxSlice:
        if reply is not None:
            for inbox in reply.gathered().answers.values():
                return inbox
            self._do_without_inbox("home_unavailable")
        return InboxSlice([], None)

    def _do_without_inbox(self, cause: Fallback) -> None:
        self._coverage.fallback = cause
        self._context.degrade("home")

    # No `cached_property`: Python 3.11's would hold a lock while the event loop's reads wait.
    def _everyone(self) -> list[str]:
        if self._following is None:
            graph, reader_id = self._context.shards("graph"), self._reader_id
            self._following = graph.ask(reader_id, GraphShard.following, reader_id)
        return [self._reader_id, *self._following]


def places_and_own_writes(timeline: Timeline, after: Place, limit: int) -> Candidates[Place]:
    found, viewer = timeline.places(after, limit), timeline.context.viewer
    if viewer.own is None or timeline.looked_at not in (None, viewer.account_id):
        return found
    end = found.resume_after
    among = (
        place for place in viewer.own.places() if after < place and (end is None or place <= end)
    )
    return Candidates(sorted({*found.places, *among}), end, found.is_cut_short)


def hashes_of(account_ids: Iterable[str]) -> bytes:
    """For `Timeline.source_hashes`."""
    return np.sort(np.fromiter(id_hashes(account_ids), "<u8")).tobytes()


def no_places(after: Place, limit: int) -> Candidates[Place]:
    return Candidates([], None)
