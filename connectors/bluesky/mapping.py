"""Jetstream's messages as events. Their order and repeats change nothing."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

import msgspec

from connectors.bluesky import records
from connectors.bluesky.edges import Edges, version_of
from connectors.bluesky.messages import Account, Commit, Message
from connectors.bluesky.posts import Posts, published, switched
from connectors.bluesky.record_index import Key, RecordIndex
from connectors.bluesky.selection import KINDS, LIST, PROFILE, Selection
from connectors.bluesky.syncs import Syncs, Void
from connectors.read_summary import ReadSummary, Skipped
from schemas.events import Event, check_id
from schemas.limits import MAX_NAME_CHARACTERS, MAX_NOTE_CHARACTERS
from schemas.validation import edit_to, make

RecordT = TypeVar("RecordT", bound=msgspec.Struct)


class Mapper:
    def __init__(self, record_index: RecordIndex, selection: Selection) -> None:
        self._index = record_index
        self._selection = selection
        self._edges, self._posts = Edges(record_index), Posts(record_index)

    def events(self, message: Message, summary: ReadSummary) -> Iterator[Event]:
        """Hand each on before asking for the next: a sync or a list's delete has any number."""
        self._index.begin_message()
        syncs = Syncs(self._index, check_id(message.did))
        if not (left_out := self._selection.leaves_out(message)):
            yield from self._swept(message, syncs)
        yield from summary.row(self._own_events(message, syncs, left_out))

    def _swept(self, message: Message, syncs: Syncs) -> Iterator[Event]:
        """What the message does to the account's other records."""
        did, commit, seen_at = message.did, message.commit, message.seen_at
        if message.kind == "sync":
            kinds = [kind for name, kind in KINDS.items() if self._selection.has(name)]
            yield from self._voided(did, syncs.add(seen_at, kinds))
        elif commit and commit.collection in KINDS and commit.collection != PROFILE:
            yield from self._voided(did, syncs.note_act(seen_at))
            if commit.collection == LIST and commit.operation == "delete":
                yield from self._edges.list_deleted(did, check_id(_uri(did, commit)), seen_at)

    def _own_events(self, message: Message, syncs: Syncs, left_out: str | None) -> Iterator[Event]:
        did, seen_at = message.did, message.seen_at
        if left_out:
            raise Skipped(left_out)
        if message.commit:
            yield from self._commit(message.commit, did, seen_at, syncs)
        elif message.account:
            status = _status(message.account)
            if status == "deleted":
                self._index.forget(did)
            yield make("account.updated", seen_at, account_id=did, status=status)
        elif message.identity:
            if message.identity.handle in (None, "handle.invalid"):
                raise Skipped("identity events with no handle")
            yield make("account.updated", seen_at, account_id=did, handle=message.identity.handle)
        elif message.kind != "sync":
            raise Skipped(f"{message.kind} events")

    def _commit(self, commit: Commit, did: str, seen_at: int, syncs: Syncs) -> Iterator[Event]:
        if commit.operation not in ("create", "update", "delete") or not commit.rkey:
            raise ValueError("a commit needs a record key, and to create, update or delete")
        is_delete, kind = commit.operation == "delete", KINDS.get(commit.collection)
        if kind is None or (kind == "list" and not is_delete):
            raise Skipped(commit.collection)
        uri = check_id(_uri(did, commit))
        if kind == "profile":
            if commit.rkey != "self":
                raise Skipped("profiles that are not `self`")
            profile = records.Profile() if is_delete else _record(commit, records.Profile)
            yield _profile(profile, did, seen_at)
            return
        key, void_until = (did, kind, commit.rkey), syncs.void_until(kind)
        if is_delete:
            yield from self._deleted(key, seen_at)
        elif kind == "post":
            post = published(_record(commit, records.Post), uri, did, seen_at)
            yield from self._posts.written(key, post, seen_at, void_until)
            if commit.operation == "update":
                yield edit_to(post, seen_at, tags=post.tags, langs=post.langs)
        elif kind == "postgate":
            gate = _record(commit, records.Postgate)
            yield from self._posts.gate_written(key, gate, seen_at, void_until)
        else:
            version = version_of(did, kind, _record(commit, records.Edge), seen_at)
            yield from self._edges.written(key, version.deleted(void_until))

    def _deleted(self, key: Key, at: int) -> Iterator[Event]:
        match key[1]:
            case "post":
                return self._posts.deleted(key, at)
            case "postgate":
                return self._posts.gate_deleted(key, at)
            case "list":  # Its members were swept.
                return iter(())
        return self._edges.deleted(key, at)

    def _voided(self, did: str, voids: Iterable[Void]) -> Iterator[Event]:
        for kind, until in voids:
            if kind == "profile":
                yield _profile(records.Profile(), did, until)
            for rkey, known in self._index.of_kind(did, kind):
                if known.is_live and known.seen_at <= until:
                    if kind == "post":  # A delete would be final.
                        yield switched((did, kind, rkey), until, withdrawn=True)
                    else:
                        yield from self._deleted((did, kind, rkey), until)


def _uri(did: str, commit: Commit) -> str:
    return f"at://{did}/{commit.collection}/{commit.rkey}"


def _status(account: Account) -> str:
    if account.active:
        return "active"
    return "deleted" if account.status == "deleted" else "suspended"


def _profile(profile: records.Profile, did: str, at: int) -> Event:
    """An avatar is a blob with no address, so only its absence is taken."""
    return make(
        "account.updated",
        at,
        account_id=did,
        display_name=records.text_of(profile.display_name, MAX_NAME_CHARACTERS),
        bio=records.text_of(profile.description, MAX_NOTE_CHARACTERS),
        avatar=None if profile.avatar else "",
        labels=records.self_labels(profile.labels),
    )


def _record(commit: Commit, kind: type[RecordT]) -> RecordT:
    try:
        return msgspec.json.decode(commit.record, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"not a valid {commit.collection}: {error}"[:200]) from None
