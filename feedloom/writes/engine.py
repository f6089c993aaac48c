"""Runs commands in groups, which share their reads and one commit. That is the acknowledgement.

A group waits for none of its commands. One that would have to wait (for its actor, for projections
or for another region), or that loses a race, leaves the group and is then run alone.
"""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from math import inf
from weakref import WeakValueDictionary

from connectors.canonical.sql import CanonicalUnavailable
from connectors.canonical.store import Conflict
from connectors.log import covers
from feedloom.publishing.publisher import Publisher
from feedloom.writes.command import Answer, Submission
from feedloom.writes.decision import Decision, actor_of, decide, first_reads
from feedloom.writes.group_reads import GroupReads, Unread
from feedloom.writes.service import WriteService
from feedloom.writes.state import CommandState
from feedloom.writes.unapplied import NotCurrent
from flows.control.cluster_state import ClusterState
from flows.registry import AUTHORITIES
from serving.canonical_reader import store_of
from serving.errors import Busy, Unavailable
from serving.metrics import Metric
from serving.tokens import write_outbox_position

_TRIES = 20
_POLL_SECONDS = 0.01
# After this long something is slow, and the commands that are still undecided leave their group.
_GROUP_SECONDS = 1


class _MustRunAlone(Exception):
    pass


def must_run_alone(submission: Submission) -> bool:
    return isinstance(submission.outcome, _MustRunAlone | Conflict | NotCurrent)


class _InProgress:
    """The actors of the commands that this process is running."""

    def __init__(self) -> None:
        # Only to spare retries: the store's own check is what keeps an actor's commands in order.
        self._actor_locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._lock = threading.Lock()

    def lock_of(self, actor_id: str) -> threading.Lock:
        with self._lock:
            return self._actor_locks.setdefault(actor_id, threading.Lock())


class Engine:
    """Its methods set each submission's `outcome`. What they raise is the outcome of them all."""

    def __init__(self, service: WriteService) -> None:
        self._service = service
        self._in_progress = _InProgress()

    def run_group(self, submissions: Sequence[Submission]) -> None:
        _Group(self._service, self._in_progress, submissions, is_alone=False).run()

    def run_alone(self, submission: Submission) -> None:
        """For one that has left its group."""
        has_waited = False
        for _ in range(_TRIES):
            if isinstance(submission.outcome, NotCurrent):
                if has_waited:
                    return
                self._wait_for_projections()
                has_waited = True
            _Group(self._service, self._in_progress, [submission], is_alone=True).run()
            if not must_run_alone(submission):
                return
        raise Unavailable("the account's other commands kept getting ahead; nothing was written")

    def _wait_for_projections(self) -> None:
        give_up_at = time.monotonic() + self._service.settings.settle_seconds
        head = self._service.reads.state_source.head()
        while time.monotonic() < give_up_at and any(
            progress.state == "running" and not covers(progress.applied, head)
            for progress in map(ClusterState(self._service.reads.state_source).of, AUTHORITIES)
        ):
            time.sleep(_POLL_SECONDS)


class _Group:
    """One attempt at some commands. Each step drops those that it fails, with their outcome."""

    def __init__(
        self,
        service: WriteService,
        in_progress: _InProgress,
        submissions: Sequence[Submission],
        *,
        is_alone: bool,
    ) -> None:
        self._service = service
        self._in_progress = in_progress
        self._members = list(submissions)
        self._is_alone = is_alone
        self._leave_at = inf if is_alone else time.monotonic() + _GROUP_SECONDS
        self._publisher = Publisher(service.backend, service.reads.settings.safety)
        self._held = ExitStack()
        self._decisions: dict[Submission, Decision] = {}

    def run(self) -> None:
        self._require_capacity()
        self._each(self._prepare)
        self._each_on(GroupReads(self._service), self._find_actor)
        with self._held:
            self._each(self._admit)
            reads = GroupReads(self._service, [member.actor_id for member in self._members])
            if not self._is_alone:  # It may be for a slow shard, which this one need not ask.
                reads.look_ahead([hint for each in self._members if (hint := each.command.hint)])
            for member in self._members:
                reads.facts.want(*first_reads(member))
            reads.fetch()
            self._each_on(reads, self._decide)
            self._leave_at = inf  # From here on, something may have been written.
            self._commit()
            self._suppress()
        if (region := self._service.region) is not None and self._members:
            hides = any(self._decisions[member].suppressions for member in self._members)
            region.dispatch(has_suppressions=hides)
        self._each(self._answer)

    def _each(self, step: Callable[[Submission], None], reads: GroupReads | None = None) -> None:
        waiting, self._members = self._members, []
        while waiting:
            members, waiting = waiting, []
            for member in members:
                try:
                    if time.monotonic() > self._leave_at:
                        raise _MustRunAlone
                    step(member)
                    self._members.append(member)
                except Unread:
                    waiting.append(member)
                except Exception as error:
                    member.outcome = error
            if waiting and reads is not None:
                reads.fetch()

    def _each_on(self, reads: GroupReads, step: Callable[[Submission, CommandState], None]) -> None:
        states = {member: CommandState(reads) for member in self._members}
        self._each(lambda member: step(member, states[member]), reads)

    def _fail(self, members: Sequence[Submission], error: Exception) -> None:
        for member in members:
            member.outcome = error
            self._members.remove(member)

    def _require_capacity(self) -> None:
        if (shortage := self._service.backend.disk_space.shortage()) is not None:
            raise Unavailable(f"nothing was written: {shortage}")
        if self._service.reads.outbox.backlog.rows >= self._service.settings.max_outbox_events:
            raise Unavailable(
                "the outbox is full (commands.max_outbox_events); nothing was written"
            )

    def _prepare(self, member: Submission) -> None:
        if not member.is_made:
            member.command, member.is_made = member.make(), True
        if member.caller.subject is not None:  # First, as even a refusal costs time.
            self._charge(member, member.caller.subject)

    def _charge(self, member: Submission, account_id: str) -> None:
        if not member.is_charged:
            command = member.command
            self._service.reads.charge(member.caller, command.cost, account_id, command.target)
            member.is_charged = True

    def _find_actor(self, member: Submission, state: CommandState) -> None:
        member.actor_id = actor_of(self._service, member.command, state)

    def _admit(self, member: Submission) -> None:
        member.caller.require_to_be(member.asker_id)
        region = self._service.region
        member.grant = None if region is None else region.authority.grant(member.actor_id)
        self._charge(member, member.asker_id)
        key, siblings = member.key_subject, self._service.backend.siblings
        if key is not None and not self._held.enter_context(siblings.claim(repr(key))):
            self._service.reads.metrics.count(Metric.COMMANDS, "busy")
            raise Busy("a request with this Idempotency-Key is still running")
        lock = self._in_progress.lock_of(member.actor_id)
        if not lock.acquire(blocking=self._is_alone):
            raise _MustRunAlone
        self._held.callback(lock.release)

    def _decide(self, member: Submission, state: CommandState) -> None:
        decision = decide(self._service, member, state)
        if decision.suppressions:
            if self._service.region is not None and not self._is_alone:
                raise _MustRunAlone  # Its answer waits for the other regions.
            decisions = decision, *self._decisions.values()
            self._publisher.require_safety_capacity(
                sum(len(each.suppressions) for each in decisions)
            )
        self._decisions[member] = decision

    def _commit(self) -> None:
        writers = [member for member in self._members if self._decisions[member].change.puts]
        if not writers:
            return
        changes = [self._decisions[member].change for member in writers]
        self._service.backend.first_write.announce()
        try:
            rows = store_of(self._service.backend).commit_group(changes)
        except CanonicalUnavailable as error:
            advice = "it may have been written, so repeat it with its Idempotency-Key"
            self._fail(writers, Unavailable(f"{advice}: {error}"))
            return
        for member, change, row in zip(writers, changes, rows, strict=True):
            if row is None:
                self._fail([member], Conflict())
            else:
                change.outbox_row = row
        self._service.relay.wake()

    def _suppress(self) -> None:
        hiders = [member for member in self._members if self._decisions[member].suppressions]
        messages = [
            (message, decision.change.outbox_row)
            for decision in map(self._decisions.__getitem__, hiders)
            for message in decision.suppressions
        ]
        try:
            self._publisher.suppress_from_outbox(messages)
        except Unavailable as error:
            self._fail(hiders, error)

    def _answer(self, member: Submission) -> None:
        service, decision = self._service, self._decisions[member]
        service.reads.metrics.count(Metric.COMMANDS, decision.outcome)
        store_id = store_of(service.backend).store_id
        position = write_outbox_position(store_id, decision.change.outbox_row)
        if service.region is not None and member.grant is not None:
            service.region.authority.confirm({member.grant})
            position = service.region.positions.wrap(position)
        member.outcome = Answer(decision.result, position)
