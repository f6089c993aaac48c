"""Asks to follow a protected account."""

from msgspec import msgpack

from connectors.canonical.store import Put
from feedloom.webhook.follow_requests import request_entries
from feedloom.writes.unit_of_work import Result, UnitOfWork
from flows.state.edges import is_present, stamp_time
from schemas import times
from serving.errors import Forbidden
from serving.reads.follow_requests import is_waiting, note_of_request

_REQUEST_LIFETIME = 30 * times.DAY


def needs_approval(work: UnitOfWork, target: str) -> bool:
    state, account = work.state, work.state.accounts.get(target)
    is_refused = work.caller.subject is not None and (
        account.status != "active"
        or target in state.sources.taken_down.accounts
        or state.edges.is_blocked(work.actor_id, target)
    )
    state.sources.require_answers()
    if is_refused:
        raise Forbidden("that account cannot be followed")
    if account.protected:  # An unseen event may have opened it, and nobody would approve then.
        state.sources.require_projections()
    return account.protected


def ask_to_follow(work: UnitOfWork, target: str, reposts: bool | None) -> Result:
    request = ("request", target, work.actor_id)
    stamp = work.state.edges.stamp("follow", work.actor_id, target)
    if is_present(stamp):
        return Result(at=stamp_time(stamp))
    is_new = not is_waiting(work.state.facts.value(request, int), stamp)
    options = "request.reposts", target, work.actor_id
    if reposts is not None or (is_new and work.state.facts[options]):
        work.put(options, reposts, work.time_after() + _REQUEST_LIFETIME)
    if is_new:
        at = work.time_after(stamp_time(stamp))
        work.put(request, at, at + _REQUEST_LIFETIME)
        note_asked(work, target, at)
        _tell_streams(work, target)
        documents = work.state.sources.context().routing.cluster.documents
        work.change.payloads += request_entries(documents, work.actor_id, target, at)
    return Result(202)


def forget_request(work: UnitOfWork, target: str) -> None:
    work.put(("request", target, work.actor_id), None)
    _tell_streams(work, target)


def _tell_streams(work: UnitOfWork, target: str) -> None:
    now = times.now()
    work.change.puts[note_of_request(target, now)] = Put(msgpack.encode(None), 0, now)


def note_asked(work: UnitOfWork, target: str, at: int) -> None:
    """Under the follower, whom it tells of the follow once that is made, even by a raw event."""
    work.put(("asked", work.actor_id, target), at, at + _REQUEST_LIFETIME)


def forget_asked(work: UnitOfWork, target: str) -> None:
    if work.state.facts[asked := ("asked", work.actor_id, target)]:
        work.put(asked, None)
