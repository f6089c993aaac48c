"""Decides what one command writes, and writes nothing."""

from dataclasses import dataclass
from hashlib import sha256
from typing import Literal

from msgspec import Struct

from connectors.canonical.store import Change, Subject
from connectors.canonical.subjects import CORE_ACCOUNT_KINDS
from feedloom.writes.command import Command, Submission
from feedloom.writes.purge_marks import PURGING
from feedloom.writes.service import WriteService
from feedloom.writes.state import CommandState
from feedloom.writes.unit_of_work import Result, UnitOfWork
from schemas import times
from serving.errors import Forbidden, NotFound, Taken, Unprocessable

Outcome = Literal["changed", "unchanged", "replayed", "busy"]

_REFUSALS = (Forbidden, NotFound, Taken, Unprocessable)


class _IdempotencyRecord(Struct, array_like=True):
    request: bytes
    result: Result
    suppressions: list[bytes]


@dataclass
class Decision:
    result: Result
    # It is committed only if it has puts.
    change: Change
    suppressions: list[bytes]
    outcome: Outcome


def actor_of(service: WriteService, command: Command, state: CommandState) -> str:
    if isinstance(command.actor_id, str):
        return command.actor_id
    try:
        return command.actor_id(state)
    except _REFUSALS as refusal:
        if isinstance(refusal, NotFound) and service.region and command.post_id is not None:
            service.region.require_made_here(command.post_id)
        state.sources.require_projections()
        raise


def first_reads(submission: Submission) -> list[Subject]:
    """No fact may be read before these: the `actor` fact's revision guards all the actor's."""
    own = [(kind, submission.actor_id) for kind in ("actor", PURGING, *CORE_ACCOUNT_KINDS)]
    return [*own, *submission.command.reads, *filter(None, [submission.key_subject])]


def decide(service: WriteService, submission: Submission, state: CommandState) -> Decision:
    command, actor_id, key_subject = submission.command, submission.actor_id, submission.key_subject
    state.sources.is_being_purged = state.facts[PURGING, actor_id] is not None
    if (
        key_subject
        and (first := state.facts.value(key_subject, _IdempotencyRecord))
        and (fact := state.facts[key_subject])
    ):
        if first.request != sha256(submission.request).digest():
            raise Unprocessable("this Idempotency-Key was used for another request")
        nothing = Change(actor_id, outbox_row=fact.outbox_row)
        return Decision(first.result, nothing, first.suppressions, "replayed")

    work = UnitOfWork(state, service.backend.codec, submission.caller, actor_id)
    result = _on_current_state(command, work)
    suppressions, change = list(map(work.encode, work.suppressions)), work.change
    if command.asked_by is not None:  # The actor's last row would tell when it acts.
        read = filter(None, (state.facts[subject] for subject in command.reads))
        change.outbox_row = max((stored.outbox_row for stored in read), default=0)
    outcome: Outcome = "changed" if change.puts else "unchanged"
    if key_subject is not None:
        expires_at = times.now() + round(service.settings.idempotency_hours * times.HOUR)
        record = _IdempotencyRecord(sha256(submission.request).digest(), result, suppressions)
        work.put(key_subject, record, expires_at)
    if service.region is not None and submission.grant is not None:
        service.region.add_replication(change, submission.grant, suppressions)
    return Decision(result, change, suppressions, outcome)


def _on_current_state(command: Command, work: UnitOfWork) -> Result:
    """Only state that is known to be current may refuse a command, or leave it unwritten."""
    try:
        result = command.decide(work)
    except _REFUSALS:
        if not work.is_final:
            work.state.sources.require_projections()
        raise
    if not (work.is_final or work.change.puts):
        work.state.sources.require_projections()
    return result
