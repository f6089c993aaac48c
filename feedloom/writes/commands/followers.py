"""Approves, declines and removes followers."""

from feedloom.writes.command import Command
from feedloom.writes.commands.edges import already_set, write_edge
from feedloom.writes.commands.follow_requests import forget_asked, forget_request, note_asked
from feedloom.writes.unit_of_work import Result, UnitOfWork
from flows.state.edges import is_present
from serving.errors import Forbidden, NotFound
from serving.reads.follow_requests import is_waiting

_NOT_ASKED = "that account has not asked to follow"


def _require_eligible(work: UnitOfWork, account_id: str) -> None:
    state, follower_id = work.state, work.actor_id
    status = state.accounts.get(follower_id).status
    is_blocked = state.edges.is_blocked(follower_id, account_id)
    state.sources.require_answers()
    if status == "active" and not is_blocked:
        return
    if work.caller.subject is not None:  # An end user may not learn of a hidden request.
        raise NotFound(_NOT_ASKED)
    raise Forbidden(
        "one of the two blocks the other" if is_blocked else f"the follower is {status}"
    )


def answer_follower(account_id: str, follower_id: str, is_approved: bool) -> Command:
    """Declining also removes a present follower. A key approves with or without a request."""
    request = ("request", account_id, follower_id)

    def decide(work: UnitOfWork) -> Result:
        if follower_id == account_id:
            work.is_final = True
            return Result()
        if is_approved:
            _require_eligible(work, account_id)
        if (asked_at := work.state.facts.value(request, int)) is not None:
            forget_request(work, account_id)
        if not is_approved:
            forget_asked(work, account_id)
        if (result := already_set(work, "follow", account_id, is_approved)) is not None:
            return result
        reposts = None
        if is_approved:
            work.state.accounts.require_active(account_id, work.caller)
            stamp = work.state.edges.stamp("follow", follower_id, account_id)
            was_asked = is_present(stamp) or is_waiting(asked_at, stamp)
            if work.caller.subject is not None and not was_asked:
                raise NotFound(_NOT_ASKED)
            if is_waiting(asked_at, stamp):
                note_asked(work, account_id, work.time_after())
                reposts = work.state.facts.value(("request.reposts", *request[1:]), bool)
        return write_edge(work, "follow", account_id, is_approved, reposts)

    reads = (request, *((kind, follower_id, account_id) for kind in ("follow", "asked")))
    return Command(follower_id, decide, reads=reads, asked_by=account_id)
