"""Finds in a log which posts and accounts are deleted, and which value of each field wins."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from connectors.log import RecordBatch
from feedloom.storage.log_access import decoded
from flows.graph.feeds import record_of
from flows.state.future_times import ALLOWED_SKEW
from schemas.codec import Codec, event_id
from schemas.events import (
    ACCOUNT_FIELDS,
    EDITABLE_FIELDS,
    POST_FIELDS,
    AccountUpdated,
    Event,
    FeedEvent,
    ListDeleted,
    ListUpdated,
    PostDeleted,
    PostEdited,
    PostPublished,
)

# A post's id and its claimed author.
PostKey = tuple[str, str]
# A field's name, and then a `PostKey`, an account's id, "list" with a list's owner and id, or the
# rest of a `document_key`.
FieldKey = tuple[str, ...]
# An event that sets fields.
Setting = PostPublished | PostEdited | AccountUpdated | ListUpdated

_OF_POSTS = [name for name in EDITABLE_FIELDS if not POST_FIELDS[name].is_kept_by_purge]
_OF_ACCOUNTS = [name for name, field in ACCOUNT_FIELDS.items() if not field.is_kept_by_purge]


def _name_key(event: ListUpdated | ListDeleted) -> FieldKey:
    return "name", "list", event.actor_id, event.list_id


def document_key(event: FeedEvent) -> FieldKey:
    """Shaped as a list's, with no owner: any account's event replaces a feed."""
    return "document", "feed", "", event.feed_id


def erasable_values(event: Setting) -> dict[FieldKey, Any]:
    """Those that it sets and a later event may replace."""
    if isinstance(event, AccountUpdated):
        keys: list[FieldKey] = [(name, event.account_id) for name in _OF_ACCOUNTS]
    elif isinstance(event, ListUpdated):
        keys = [_name_key(event)]
    else:
        keys = [(name, event.post_id, event.author_id) for name in _OF_POSTS]
    return {key: value for key in keys if (value := getattr(event, key[0])) is not None}


@dataclass
class Targets:
    """What a purge erases, by id."""

    posts: set[PostKey] = field(default_factory=set)
    # With the time of each one's deletion.
    accounts: dict[str, int] = field(default_factory=dict)
    # With the time of the winning edit or update. Earlier values go.
    edits: dict[FieldKey, int] = field(default_factory=dict)


class DeletionScan:
    def __init__(self, codec: Codec) -> None:
        self.codec = codec
        self.deleted_posts: set[PostKey] = set()
        # The time and value of each field's winning edit or update.
        self.winners: dict[FieldKey, tuple[int, Any]] = {}
        self.unreadable: set[bytes] = set()
        # The time of each account's status, and whether that is `deleted`.
        self._statuses: dict[str, tuple[int, bool]] = {}
        # By the future time that it claims and then by content, each event's first arrival.
        self._arrivals: dict[int, dict[str, int]] = {}

    def read(self, batches: Iterable[RecordBatch]) -> None:
        """Give it the log in order, in one call or several."""
        for batch in batches:
            for arrived, value in zip(batch.appended_at, batch.values, strict=True):
                if (event := decoded(self.codec, value)) is None:
                    self.unreadable.add(value)
                    continue
                if event.at > arrived + ALLOWED_SKEW:
                    self._arrivals.setdefault(event.at, {}).setdefault(_content(event), arrived)
                self._note(event)

    def _note(self, event: Event) -> None:
        if isinstance(event, PostDeleted):
            self.deleted_posts.add((event.post_id, event.author_id))
        elif isinstance(event, PostEdited | AccountUpdated | ListUpdated):
            for key, value in erasable_values(event).items():
                self._offer(key, self.time_of(event), value)
        elif isinstance(event, ListDeleted):  # It beats a name of its own time, and no later one.
            self._offer(_name_key(event), self.time_of(event) + 1, "")
        elif isinstance(event, FeedEvent):
            self._offer(document_key(event), self.time_of(event), record_of(replace(event, at=0)))
        if isinstance(event, AccountUpdated) and event.status is not None:
            account, status = event.account_id, (self.time_of(event), event.status == "deleted")
            self._statuses[account] = max(status, self._statuses.get(account, status))

    def _offer(self, key: FieldKey, at: int, value: Any) -> None:
        self.winners[key] = max((at, value), self.winners.get(key, (at, value)))

    def time_of(self, event: Event) -> int:
        """The time that projections give it."""
        arrivals = self._arrivals.get(event.at)
        return arrivals.get(_content(event), event.at) if arrivals else event.at

    def deleted_accounts(self) -> dict[str, int]:
        return {account: at for account, (at, is_deleted) in self._statuses.items() if is_deleted}

    def targets(self) -> Targets:
        edits = {
            key: at for key, (at, _) in self.winners.items() if key[1:] not in self.deleted_posts
        }
        return Targets(set(self.deleted_posts), self.deleted_accounts(), edits)


def _content(event: Event) -> str:
    return event_id(replace(event, event_id=None))
