"""What a stream follows, as two reads: a *scan* proposes items, and `judge` decides on them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from msgspec import Struct

from flows.search.language.matching import Matcher
from serving.context import ReadContext
from serving.live.changes import Key
from serving.paging.seen import MAX_MARKS, Checkpoint, Mark, Seen
from serving.reads.declaration import Read

# A post's id, or a notification's group.
Item = Any
# A client that lacks more than this gets `gap`.
MAX_MISSED = 500
MAX_SCANNED = MAX_MARKS + MAX_MISSED


@dataclass(frozen=True, slots=True)
class Interests:
    """Which changes may bring a stream something."""

    # A change of one of these may change anything.
    keys: frozenset[Key] = frozenset()
    # Of the accounts whose posts and reposts may belong, eight bytes each.
    hashes: bytes = b""
    # The account whose notifications belong.
    recipient: str | None = None
    # Streams with equal queries share one try of `matcher` for each post.
    query: Hashable = None
    matcher: Matcher | None = field(default=None, compare=False)


class Verdict(Struct, gc=False):
    # What it depends on, beside the stream's interests.
    keys: Collection[Key]
    # The rest is set only if the page would show it.
    mark: Mark | None = None
    # One that was sent is sent again if this changes.
    state: Hashable = None


@dataclass(slots=True)
class Judged:
    verdicts: dict[Item, Verdict]
    # Gives the JSON of some that are shown.
    render: Callable[[list[Item]], Sequence[bytes]]
    # A projection that decides too is behind, so they are to be judged again.
    is_provisional: bool = False


@dataclass(slots=True)
class Scanned:
    interests: Interests
    # Of a feed.
    version: bytes = b""
    # Oldest first.
    shown: dict[Item, Mark] = field(default_factory=dict)
    # Set if it could not look as far as the floor: it may lack items up to this time.
    cut_at: int | None = None
    # Those that a later event may reveal or change, and that it would not name.
    watched: Collection[Item] = ()
    # What a first page shows beside those: a feed's pinned posts, and the viewer's own that
    # projections lack.
    pinned: Collection[Item] = ()
    unapplied: Collection[Item] = ()
    # From a scan with no floor: all that a client passes over that starts now.
    seen: Seen | None = None


class Subject(ABC):
    # Its page's, which says what it needs and costs.
    read: ClassVar[Read[..., Any]]
    # What `judge` needs, which may be less.
    judge_needs: ClassVar[tuple[str, ...]]
    # With the viewer, what its ids are bound to.
    scope: tuple[str, ...]

    @abstractmethod
    def seen_by_page(self, context: ReadContext, newer_cursor: str) -> Checkpoint | None:
        """None if that page is of no use any more."""

    @abstractmethod
    def seen_by_first_page(self, context: ReadContext) -> Checkpoint:
        """What a client has that reads it now."""

    @abstractmethod
    def scan(self, context: ReadContext, floor: int | None) -> Scanned:
        """The items from that time on."""

    @abstractmethod
    def key_of(self, item: Item) -> int:
        """That of its mark."""

    @abstractmethod
    def removal_of(self, item: Item) -> object:
        """The `data` of its `remove`."""

    @classmethod
    def load_batch(cls, shared: ReadContext, wanted: Mapping[ReadContext, Collection[Item]]) -> Any:
        """Loads at once what `judge` will need for many viewers, and gives what those share."""
        return None

    @abstractmethod
    def judge(self, context: ReadContext, items: Collection[Item], batch: Any) -> Judged: ...
