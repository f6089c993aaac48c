"""What one command will write, in one commit."""

from dataclasses import dataclass

from msgspec import Struct, msgpack

from connectors.canonical.store import AuditRecord, Change, Put, Subject
from feedloom.writes.state import CommandState
from flows.state.future_times import ALLOWED_SKEW
from schemas import times
from schemas.codec import Codec
from schemas.events import Event
from schemas.validation import InvalidEvent
from serving.access.callers import Caller
from serving.canonical_reader import Actor
from serving.errors import TooLarge, Unavailable
from serving.visibility.suppressions import subject_of

_RECENT_POSTS = 32


class Result(Struct, array_like=True, frozen=True):
    status: int = 200
    post_id: str | None = None
    # The time of the resulting state.
    at: int | None = None


@dataclass
class UnitOfWork:
    state: CommandState
    codec: Codec
    caller: Caller
    actor_id: str

    def __post_init__(self) -> None:
        subject = ("actor", self.actor_id)
        last = self.state.facts[subject]
        self._actor = self.state.facts.value(subject, Actor) or Actor()
        self._now = max(times.now(), self._actor.at + 1)
        self.change = Change(self.actor_id, outbox_row=last.outbox_row if last else 0)
        # Events that must hide something as soon as they are acknowledged.
        self.suppressions: list[Event] = []
        # Nothing that a lagging projection has yet to learn could change the outcome.
        self.is_final = False

    def time_after(self, *state_times: int) -> int:
        return max([self._now, *(at + 1 for at in state_times)])

    def require_active(self) -> None:
        self.state.accounts.require_active(self.actor_id, self.caller)

    def put(self, subject: Subject, value: object, expires_at: int | None = None) -> None:
        """None removes the fact."""
        self._put(subject, None if value is None else msgpack.encode(value), expires_at)

    def _put(self, subject: Subject, value: bytes | None, expires_at: int | None = None) -> None:
        fact = self.state.facts[subject]
        self.change.puts[subject] = Put(value, fact.revision if fact else 0, expires_at)

    def encode(self, event: Event) -> bytes:
        try:
            return self.codec.encode(event)
        except InvalidEvent as error:
            raise TooLarge(str(error)) from None

    def emit(self, event: Event, facts: dict[Subject, Event], post_id: str | None = None) -> None:
        """`facts` are the parts of it that later events replace one by one."""
        if event.at > times.now() + ALLOWED_SKEW:  # Flows would date it earlier, and it would lose.
            raise Unavailable(
                "nothing was written: this server's clock is over 5 minutes behind the time of"
                " the account's last command"
            )
        self.state.sources.require_to_win(event)
        self.change.messages.append(message := self.encode(event))
        for subject, part in facts.items():
            self._put(subject, message if part is event else self.encode(part))
        recent = self._actor.post_ids
        if post_id is not None:
            recent = (*(other for other in recent if other != post_id), post_id)[-_RECENT_POSTS:]
        self.put(("actor", self.actor_id), Actor(self._now, recent))
        self.add_suppression(event)

    def add_suppression(self, event: Event | None) -> None:
        """For a repeat too: the first try may have been killed just after its commit."""
        if event is not None and subject_of(event) is not None:
            self.suppressions.append(event)

    def audit(self, action: str, **details: object) -> None:
        self.change.audited = AuditRecord(self.caller.name, action, details)
