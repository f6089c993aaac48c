"""The reads that a group of commands shares.

A command that needs something which has not been read raises `Unread`, and is run again after
`fetch`. So the group makes one query for what all of its commands lack, however many they are.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext, suppress
from typing import Any, TypeVar

from connectors.canonical.store import Subject
from connectors.log import Offsets
from feedloom.writes.service import WriteService
from feedloom.writes.unapplied import NotCurrent
from flows.backend import Backend
from flows.graph.accounts import Account
from flows.query.client import Pending, ShardUnavailable
from flows.registry import AUTHORITIES
from flows.state.keys import shard_of
from serving.canonical_reader import CanonicalReader
from serving.context import ReadContext

T = TypeVar("T")

# A projection, and a method of its shards.
_Query = tuple[str, Callable[..., Any]]
# The id that chooses the shard, and the arguments.
_Call = tuple[str, tuple[object, ...]]
_Sent = tuple[_Query, list[_Call], Pending[Any]]
# Says ahead what a command will read. It changes no outcome: whatever it missed is still read.
Hint = Callable[["GroupReads"], None]

# A like can do without `counters`, so a slow one must leave time for `posts` and `graph`.
_OPTIONAL_SECONDS = 0.5


class Unread(Exception):
    """It has been noted for the next `GroupReads.fetch`."""


class _GroupFacts(CanonicalReader):
    def __init__(self, backend: Backend) -> None:
        super().__init__(backend)
        self._wanted: set[Subject] = set()

    def want(self, *subjects: Subject) -> None:
        """Notes them for the next query, and goes on."""
        self._wanted.update(subjects)

    def fetch(self, *subjects: Subject) -> None:
        for subject in subjects:
            if subject not in self._known:
                self.want(*subjects)
                raise Unread

    def fetch_wanted(self) -> None:
        wanted, self._wanted = self._wanted, set()
        super().fetch(*wanted)


class GroupReads:
    """Make it after the group's last command has arrived, so that nothing in it is older."""

    def __init__(self, service: WriteService, actor_ids: Collection[str] = ()) -> None:
        self.service = service
        self.facts = _GroupFacts(service.backend)
        self._unloaded_actor_ids = actor_ids
        self._contexts: dict[str | None, ReadContext] = {}
        self._head: Offsets | NotCurrent | None = None
        self._wanted: defaultdict[_Query, set[_Call]] = defaultdict(set)
        self._answers: dict[tuple[Callable[..., Any], _Call], Any] = {}

    def context(self, viewer_id: str | None = None) -> ReadContext:
        if viewer_id not in self._contexts:
            self._contexts[viewer_id] = self.service.reads.lenient_context(viewer_id)
        return self._contexts[viewer_id]

    def head(self) -> Offsets:
        if self._head is None:
            try:
                self._head = self.service.unapplied.head()
            except NotCurrent as gap:
                self._head = gap
        if isinstance(self._head, NotCurrent):
            raise self._head
        return self._head

    def account_as_readers_see(self, account_id: str) -> Account:
        """The first call loads every actor's, as most commands ask for that."""
        viewer = self.context().viewer
        actor_ids, self._unloaded_actor_ids = self._unloaded_actor_ids, ()
        if actor_ids:
            with suppress(ShardUnavailable):  # This account's own shard may still answer.
                viewer.load_accounts(actor_ids)
        viewer.load_accounts([account_id])
        return viewer.accounts[account_id].account

    def want(
        self, projection: str, owner_id: str, method: Callable[..., Any], *args: object
    ) -> None:
        """Notes a query of the shard that holds an id for the next `fetch`, and goes on."""
        if (method, call := (owner_id, args)) not in self._answers:
            self._wanted[projection, method].add(call)

    def ask(self, projection: str, owner_id: str, method: Callable[..., T], *args: object) -> T:
        """The answer of the shard that holds an id. It is shared, so it must not be changed."""
        if (key := (method, (owner_id, args))) not in self._answers:
            self.want(projection, owner_id, method, *args)
            raise Unread
        answer: T | ShardUnavailable = self._answers[key]
        if isinstance(answer, ShardUnavailable):
            raise answer
        return answer

    def look_ahead(self, hints: Sequence[Hint]) -> None:
        """Has the next `fetch` bring what they want. Each may `ask` once. No fact is read yet."""
        if waiting := [hint for hint in hints if not self._try_hint(hint)]:
            self._take_answers(self._send_wanted())
            for hint in waiting:
                self._try_hint(hint)

    def _try_hint(self, hint: Hint) -> bool:
        try:
            hint(self)
        except (Unread, ShardUnavailable):
            return False
        return True

    def fetch(self) -> None:
        """The shards work while the store does."""
        sent = self._send_wanted()
        try:
            self.facts.fetch_wanted()
        finally:
            self._take_answers(sent)

    def _send_wanted(self) -> list[_Sent]:
        wanted = [(query, list(calls)) for query, calls in self._wanted.items()]
        self._wanted.clear()
        return [(query, calls, self._send(*query, calls)) for query, calls in wanted]

    def _take_answers(self, sent: list[_Sent]) -> None:
        for (projection, method), calls, pending in sent:
            gathered = pending.gathered()
            for number, answer in gathered.answers.items():
                self._answers[method, calls[number]] = answer
            for number, cause in gathered.missing.items():
                error = ShardUnavailable(f"a shard of {projection} is unavailable: {cause}")
                self._answers[method, calls[number]] = error

    def _send(self, projection: str, method: Callable[..., T], calls: list[_Call]) -> Pending[T]:
        context = self.context()
        with nullcontext() if projection in AUTHORITIES else context.within(_OPTIONAL_SECONDS):
            client = context.optional_shards(projection)
            shards = [shard_of(owner_id, client.shard_count) for owner_id, _ in calls]
            numbered = {number: args for number, (_, args) in enumerate(calls)}
            return client.send(method, numbered, shards.__getitem__)

    def complete(self, act: Callable[[], T]) -> T:
        """Runs it until it has all that it reads."""
        while True:
            with suppress(Unread):
                return act()
            self.fetch()
