"""Makes, changes and deletes lists, and adds and removes their members."""

from functools import partial
from typing import Any

from pydantic import StrictBool

from connectors.canonical.store import Subject
from connectors.canonical.subjects import LIST_KINDS
from feedloom.writes.command import Command
from feedloom.writes.commands.bodies import Body
from feedloom.writes.commands.edges import if_unchanged
from feedloom.writes.unit_of_work import Result, UnitOfWork
from flows.state.edges import stamp_time
from schemas.events import Event, ListChange, ListDeleted, ListUpdated, Phrase


class ListChanges(Body):
    """A field that is left out keeps its value. A new list is private."""

    name: Phrase | None = None
    public: StrictBool | None = None


def _facts_of(owner_id: str, list_id: str) -> tuple[Subject, ...]:
    return tuple((kind, owner_id, list_id) for kind in LIST_KINDS)


def update_list(owner_id: str, list_id: str, body: ListChanges) -> Command:
    def decide(work: UnitOfWork) -> Result:
        record = work.state.edges.list_record(owner_id, list_id)
        given = body.model_dump(exclude_none=True)
        if given != {"public": False}:  # Whatever its status, an account may keep others away.
            work.require_active()
        if not given:
            work.state.sources.require_projections()
            if record.is_declared:
                return Result(at=record.changed_at)
            given = {"public": False}
        at = work.time_after(record.changed_at)
        update = partial(ListUpdated, at=at, actor_id=owner_id, list_id=list_id)
        facts: dict[Subject, Event] = {
            (f"list.{name}", owner_id, list_id): update(**{name: value})
            for name, value in given.items()
        }
        work.emit(update(**given), facts)
        return Result(at=at)

    return Command(owner_id, decide, reads=_facts_of(owner_id, list_id))


def delete_list(owner_id: str, list_id: str) -> Command:
    def decide(work: UnitOfWork) -> Result:
        at = work.time_after(work.state.edges.list_record(owner_id, list_id).changed_at)
        event = ListDeleted(at=at, actor_id=owner_id, list_id=list_id)
        work.emit(event, {("list.deleted", owner_id, list_id): event})
        return Result(at=at)

    return Command(owner_id, decide, reads=_facts_of(owner_id, list_id))


def set_member(owner_id: str, list_id: str, target: str, is_wanted: bool) -> Command:
    member = ("member", owner_id, list_id, target)

    def decide(work: UnitOfWork) -> Result:
        stamp = work.state.edges.member_stamp(owner_id, list_id, target)
        if (result := if_unchanged(work, member, stamp, is_wanted)) is not None:
            return result
        if is_wanted:
            work.require_active()
        name: Any = "list.member_added" if is_wanted else "list.member_removed"
        at = work.time_after(stamp_time(stamp))
        event = ListChange(type=name, at=at, actor_id=owner_id, list_id=list_id, target_id=target)
        work.emit(event, {member: event})
        return Result(at=at)

    return Command(owner_id, decide, reads=(member, *_facts_of(owner_id, list_id)))
