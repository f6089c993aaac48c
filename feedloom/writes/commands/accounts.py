"""An account's profile, status and protection, and how far it has read its notifications."""

from functools import partial
from typing import Self

from pydantic import Field, StrictBool, model_validator

from connectors.canonical.store import Subject
from connectors.canonical.subjects import UPDATE_KINDS
from feedloom.writes.command import Command
from feedloom.writes.commands.bodies import Body, accepting
from feedloom.writes.commands.fields.handles import claim_handle, reclaim_handle
from feedloom.writes.commands.fields.uploads import attach_avatar
from feedloom.writes.unit_of_work import Result, UnitOfWork
from flows.graph.accounts import fold_handle
from flows.state.future_times import ALLOWED_SKEW
from schemas import times
from schemas.events import ACCOUNT_FIELDS, AccountStatus, AccountUpdated, Event, Id, Names, any_of
from serving.canonical_reader import LastRead
from serving.errors import Forbidden, Unprocessable
from serving.visibility.suppressions import PROFILE_CONTENT


@accepting(ACCOUNT_FIELDS)
class AccountChanges(Body):
    handle: Id | None = None
    status: AccountStatus | None = None
    protected: StrictBool | None = None
    labels: Names | None = Field(
        None, description="For keys alone.", exclude_if=lambda value: value is None
    )

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if not self.model_dump(exclude_none=True):
            raise ValueError(f"give {any_of(ACCOUNT_FIELDS)}")
        if self.handle is not None and not fold_handle(self.handle).strip():
            raise ValueError("a handle must not be blank")
        return self


def update_account(account_id: str, body: AccountChanges) -> Command:
    def decide(work: UnitOfWork) -> Result:
        state, account = work.state, work.state.accounts.whole(account_id)
        if work.caller.subject is not None:
            if body.status not in (None, "deleted"):
                work.is_final = True
                raise Forbidden("a token may set its account's status only to deleted")
            if body.labels is not None:
                work.is_final = True
                raise Forbidden("only a key may set an account's labels")
            # Whatever its status, it may take things away.
            shows_more = any(getattr(body, name) for name in ("handle", *PROFILE_CONTENT))
            if shows_more or body.protected is False:
                work.require_active()
        wanted = body.model_dump(exclude_none=True)
        new = {
            name: value
            for name, value in wanted.items()
            if state.sources.may_be_stale or value != getattr(account, name)
        }
        for name in wanted.keys() - new.keys():
            work.add_suppression(state.facts.event((UPDATE_KINDS[name], account_id)))
        if not new:
            return Result()
        if "handle" in new:
            claim_handle(work, new["handle"])
        elif new.get("status", "deleted") != "deleted" and (handle := reclaim_handle(work)):
            new["handle"] = handle  # Whoever took a handle last has it.
        if "avatar" in new:
            attach_avatar(work, new["avatar"])
        if "status" in new:
            work.audit("account.status", account_id=account_id, status=new["status"])
        at = work.time_after(*(getattr(account, f"{name}_at") for name in new))
        updated = partial(AccountUpdated, at=at, account_id=account_id)
        facts: dict[Subject, Event] = {
            (UPDATE_KINDS[name], account_id): updated(**{name: new[name]}) for name in new
        }
        work.emit(updated(**new), facts)
        return Result(at=at)

    return Command(account_id, decide)


class ReadMark(Body):
    until: str | None = Field(
        None, max_length=64, description="The `at` of the newest one that was seen; else now."
    )


def mark_read(account_id: str, body: ReadMark) -> Command:
    """The mark never moves back, or further ahead than an event can be."""
    subject, until = ("read", account_id), times.now()
    try:
        if body.until is not None:
            until = min(times.parse_time(body.until), until + ALLOWED_SKEW)
    except ValueError as error:
        raise Unprocessable(f"until: {error}") from None

    def decide(work: UnitOfWork) -> Result:
        work.is_final, old = True, work.state.facts.last_read(account_id)
        # Even if `until` stays, or what came late could never be read.
        work.put(subject, mark := LastRead(max(until, old.until), times.now()))
        return Result(at=mark.until)

    return Command(account_id, decide, reads=(subject,))
