"""The three sources of one command's state, and how far what it has read can be trusted."""

from collections.abc import Callable
from typing import TypeVar

from connectors.canonical.store import Subject
from feedloom.publishing.dated_ahead import may_be_overridden
from feedloom.writes.group_reads import GroupReads
from feedloom.writes.unapplied import NotCurrent
from flows.query.client import ShardUnavailable
from flows.registry import AUTHORITIES
from schemas.events import (
    Event,
)
from serving.access.policy import Withheld
from serving.context import ReadContext

T = TypeVar("T")


class Sources:
    def __init__(self, reads: GroupReads) -> None:
        self.reads = reads
        self._service = reads.service
        self.context = reads.context
        self.facts = reads.facts
        # Why `posts` or `graph` could not be asked.
        self._shard_error: str | None = None
        # By projection, why some acknowledged events of its kinds may be unknown.
        self.gaps: dict[str, str] = {}
        self.has_raw_changes = False
        # What the actor seems to have done may be gone from the log. See `purge_marks`.
        self.is_being_purged = False
        # The posts that were looked for.
        self.post_ids: set[str] = set()

    @property
    def may_be_stale(self) -> bool:
        """What was read so far may be out of date, so a seeming repeat must be written anyway.

        An unapplied raw event counts too: if it repeats one that was dated in the future, only
        projections know its time.
        """
        is_incomplete = bool(self.gaps) or self._shard_error is not None
        return is_incomplete or self.has_raw_changes or self.is_being_purged

    @property
    def taken_down(self) -> Withheld:
        return self._service.reads.policy.withheld_in(None)

    def require_projections(self) -> None:
        """For a decision that must rest on every acknowledged event of `posts` and `graph`."""
        if self._shard_error is None:
            for projection in AUTHORITIES:
                self.unapplied(projection, ())
        self.require_answers()
        for projection in self.gaps.keys() & AUTHORITIES:
            raise unchecked(self.gaps[projection])
        if (region := self._service.region) is not None:
            # Found or not, or the answer would tell of a hidden post.
            for name in filter(None, map(region.awaited_for, self.post_ids)):
                raise unchecked(f"the post may be on its way from region {name}")

    def require_to_win(self, event: Event) -> None:
        """Writing anyway is no use where an unknown event may be dated later."""
        cause = self._shard_error or next(iter(self.gaps.values()), None)
        if cause is not None and may_be_overridden(self.facts, event):
            raise unchecked(f"recent events are dated ahead, and {cause}")

    def require_answers(self) -> None:
        """Enough to let a write pass: the safety channel has what would forbid it."""
        if self._shard_error is not None:
            raise unchecked(self._shard_error)

    def ask(self, viewer_id: str | None, ask: Callable[[ReadContext], T], otherwise: T) -> T:
        try:
            return ask(self.context(viewer_id))
        except ShardUnavailable as error:
            self._shard_error = str(error)
            return otherwise

    def query(
        self, projection: str, owner_id: str, method: Callable[..., T], *args: object, otherwise: T
    ) -> T:
        """`ask` for one query of one shard, which goes with those of the group's others."""
        return self.ask(
            None, lambda _: self.reads.ask(projection, owner_id, method, *args), otherwise
        )

    def unapplied(self, projection: str, subject: Subject) -> list[Event]:
        """What the projection may lack about a subject of `unapplied.subjects_of`, if known."""
        if projection not in self.gaps:
            applied = self.context().routing.of(projection).applied
            try:
                head = self.reads.head()
                return self._service.unapplied.events(projection, subject, applied, head)
            except NotCurrent as gap:
                self.gaps[projection] = str(gap)
        return []

    def stored(self, kinds: tuple[str, ...], subject_id: str) -> list[Event]:
        self.facts.fetch(*(subjects := [(kind, subject_id) for kind in kinds]))
        return list(filter(None, map(self.facts.event, subjects)))


def unchecked(cause: str) -> NotCurrent:
    return NotCurrent(f"nothing was written, as this cannot be checked: {cause}")
