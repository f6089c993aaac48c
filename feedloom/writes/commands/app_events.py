"""Sends an application's own event, under the rules of the plug-in that declares its type."""

from uuid import uuid4

from pydantic import BaseModel, ValidationError

from feedloom.plugins.installed import event_types
from feedloom.plugins.plugin import EventType
from feedloom.writes.command import Command
from feedloom.writes.commands.bodies import Body
from feedloom.writes.unit_of_work import Result, UnitOfWork
from flows.state.post_rules import Post
from schemas.events import APP_EVENTS, AppEvent, Id, check_app_type
from schemas.json_objects import JsonObject
from schemas.validation import Problem
from serving.access.callers import Caller
from serving.errors import BadRequest, Forbidden, NotFound, Unprocessable, refusal

_MAX_REPORTED_ERRORS = 10


class NewAppEvent(Body):
    subject_id: Id
    data: JsonObject | None = None


def send_app_event(actor_id: str, name: str, body: NewAppEvent, caller: Caller) -> Command:
    try:
        type = check_app_type(f"{APP_EVENTS}.{name}")
    except ValueError as error:
        raise BadRequest(f"name: {error}") from None
    declared = event_types().get(type)
    if declared is None and caller.subject is not None:
        raise Forbidden(f"no plug-in declares {type}, so only a key may send it")
    # Only its projections know which event replaces which, so each is a fact of its own.
    event_id = uuid4().hex
    fact = APP_EVENTS, actor_id, event_id

    def decide(work: UnitOfWork) -> Result:
        if declared is not None:
            work.is_final = True  # No state could make bad data good.
            data = _parsed(declared, body.data)
            work.is_final = False
        work.require_active()
        if declared is not None:
            _check(declared, data, *_visible_subject(work, declared, body.subject_id))
        at = work.time_after()
        event = AppEvent(at=at, event_id=event_id, type=type, actor_id=actor_id, **vars(body))
        work.emit(event, {fact: event})
        return Result(201, at=at)

    target = f"{declared.about}:{body.subject_id}" if declared and declared.about else None
    return Command(actor_id, decide, target=target, reads=(fact,))


def _parsed(declared: EventType, data: str | None) -> BaseModel:
    try:
        return declared.parse(data)
    except ValidationError as error:
        problems = [
            Problem(".".join(map(str, ("data", *bad["loc"])))[:100], bad["msg"])
            for bad in error.errors()[:_MAX_REPORTED_ERRORS]
        ]
    raise refusal(problems, "nothing was written")


def _visible_subject(work: UnitOfWork, declared: EventType, subject_id: str) -> list[Post]:
    """What the type's `check` is given besides the data."""
    state = work.state
    if declared.about == "post":
        state.posts.with_changes(subject_id)  # A check may read any of its fields.
        if (post := state.posts.visible(work.actor_id, subject_id)) is None:
            raise NotFound("there is no such post, or this account may not see it")
        return [post]
    if declared.about == "account":
        is_active = state.accounts.get(subject_id).status == "active"
        is_taken_down = (
            subject_id in state.sources.taken_down.accounts and subject_id != work.actor_id
        )
        if not is_active or is_taken_down or state.edges.is_blocked(work.actor_id, subject_id):
            raise NotFound("this account may not see that one")
        state.sources.require_answers()
    return []


def _check(declared: EventType, data: BaseModel, *post: Post) -> None:
    try:
        if declared.check is not None:
            declared.check(data, *post)
    except ValueError as error:
        raise Unprocessable(f"nothing was written; {error}") from None
