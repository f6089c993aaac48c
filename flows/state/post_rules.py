"""Which of a post's publishes, edits and deletes win, whatever order they came in."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from msgspec import Struct, msgpack
from msgspec.structs import replace

from connectors.shard_store import ShardStore, Writes
from flows.state.keys import id_part
from flows.state.rows import rows_by_id
from schemas.events import (
    EDIT_FIELDS,
    EDITABLE_FIELDS,
    POST_FIELDS,
    Audience,
    Event,
    PostDeleted,
    PostEdited,
    PostPublished,
)
from schemas.fields import with_fields

RESTRICTIVENESS = {name: rank for rank, name in enumerate(POST_FIELDS["audience"].choices)}
_FIXED_FIELDS = [field for name, field in POST_FIELDS.items() if name not in EDITABLE_FIELDS]
_CHANGES = (PostEdited, PostDeleted)
_ERASED = {name: field.erased for name, field in POST_FIELDS.items() if not field.is_kept_by_purge}


@with_fields((name, field.plain_type, field.default) for name, field in POST_FIELDS.items())
class Post(Struct, array_like=True, frozen=True, gc=False):
    post_id: str
    author_id: str
    at: int
    text: str
    audience: Audience
    lang: str | None
    reply_to: str | None
    reply_to_author_id: str | None
    quote_of: str | None
    mentions: tuple[str, ...]
    links: tuple[str, ...]
    media: tuple[str, ...]
    deleted: bool = False
    # The time of the edit that gave it its text.
    edited_at: int | None = None
    # What `quote_of` was, while the quote is detached.
    detached_quote: str | None = None
    data: str | None = None
    content_warning: str | None = None
    labels: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    langs: tuple[str, ...] = ()
    alt_texts: tuple[str, ...] = ()


@with_fields(
    (name, tuple[int, field.plain_type] | None, None)  # type: ignore[name-defined]
    for name, field in EDIT_FIELDS.items()
)
class Changes(Struct, array_like=True, gc=False):
    """One claimed author's delete of a post, and the time and value of each field's last edit."""

    text: tuple[int, str] | None = None
    audience: tuple[int, Audience] | None = None
    deleted: bool = False
    quote_detached: tuple[int, bool] | None = None
    withdrawn: tuple[int, bool] | None = None

    def take(self, event: PostEdited | PostDeleted, names: Iterable[str] = EDIT_FIELDS) -> None:
        if isinstance(event, PostDeleted):
            self.deleted = True
            return
        for name in names:
            if (value := getattr(event, name)) is not None:
                held = getattr(self, name)
                if held is None or EDIT_FIELDS[name].wins((event.at, value), held):
                    setattr(self, name, (event.at, value))

    @property
    def edits(self) -> dict[str, tuple[int, Any]]:
        return {name: edit for name in EDITABLE_FIELDS if (edit := getattr(self, name))}

    def applied_to(self, post: Post) -> Post:
        values = {name: value for name, (at, value) in self.edits.items() if at >= post.at}
        if self.text is not None and "text" in values:
            values["edited_at"] = self.text[0]
        if (detached := self.quote_detached) is not None:
            quoted = post.quote_of or post.detached_quote
            values["quote_of"] = None if detached[1] else quoted
            values["detached_quote"] = quoted if detached[1] else None
        if self.withdrawn is not None:
            values["deleted"] = self.withdrawn[1]
        if self.deleted:
            values |= _DELETED
        return replace(post, **values)


_UNCHANGED = {"deleted": False, "edited_at": None, "detached_quote": None}
_LAST_NAMES = Post.__struct_fields__[Post.__struct_fields__.index("data") :]
_DELETED = {"deleted": True} | {
    name: _ERASED[name] for name in ("text", *_LAST_NAMES) if name in _ERASED
}


def _compile_publishing(fixed: Mapping[str, object]) -> Callable[[PostPublished], Post]:
    """Projections call it for every post, and a loop over the fields takes twice as long."""
    values = (repr(fixed[n]) if n in fixed else f"event.{n}" for n in Post.__struct_fields__)
    publish: Callable[[PostPublished], Post] = eval(f"lambda event: Post({', '.join(values)})")
    return publish


published = _compile_publishing(_UNCHANGED)
_published_without_text = _compile_publishing(_UNCHANGED | _ERASED)


def winning_publish(one: Post, other: Post) -> Post:
    """The earlier wins. At one time the greater author does, then the greater values."""
    if one.at != other.at:
        return one if one.at < other.at else other
    if one.author_id != other.author_id:
        return one if one.author_id > other.author_id else other
    # One publish gives all the fixed fields: a mix could name a parent's wrong author.
    winner = max(one, other, key=_fixed_precedence)
    editable = {
        name: max(getattr(one, name), getattr(other, name), key=field.precedence)
        for name, field in EDITABLE_FIELDS.items()
    }
    return replace(winner, **editable)


def _fixed_precedence(post: Post) -> list[tuple[Any, ...]]:
    post = replace(post, quote_of=post.detached_quote) if post.detached_quote else post
    return [field.precedence(getattr(post, field.name)) for field in _FIXED_FIELDS]


decode_post = msgpack.Decoder(Post).decode
decode_changes = msgpack.Decoder(Changes).decode
_encode = msgpack.Encoder().encode


class PostTable:
    """The current state of posts, under the keys `P` and `C` of a shard that is placed by post.

    A post that has changes but no publish yet has an empty `P` row. So a post with no row has no
    changes either, and a new post costs one read. Without `keeps_text` it stores only the fields
    that a purge would keep.
    """

    def __init__(self, store: ShardStore, *, keeps_text: bool = True) -> None:
        self._store = store
        self._keeps_text = keeps_text

    def get_many(self, post_ids: list[str]) -> dict[str, Post]:
        return rows_by_id(self._store, b"P", post_ids, decode_post)

    def stored(self, post_ids: list[str]) -> list[bytes | None]:
        """For `decode_post`. Empty or None for one that was never published."""
        return self._store.get_many([b"P" + post_id.encode() for post_id in post_ids])

    def changes(self, post_id: str, author_id: str) -> Changes:
        stored = self._store.get(_changes_key(post_id, author_id))
        return decode_changes(stored) if stored else Changes()

    def apply(self, events: Iterable[Event], writes: Writes) -> list[tuple[Post | None, Post]]:
        """Takes the post events among these. Gives each changed post, before and after."""
        offered: dict[str, Post] = {}
        edits: list[PostEdited | PostDeleted] = []
        publish = published if self._keeps_text else _published_without_text
        for event in events:
            if isinstance(event, PostPublished):
                post, rival = publish(event), offered.get(event.post_id)
                offered[event.post_id] = post if rival is None else winning_publish(rival, post)
            elif isinstance(event, _CHANGES):
                edits.append(event)
        edited = dict.fromkeys([edit.post_id for edit in edits])
        post_ids = offered | edited
        keys = [b"P" + post_id.encode() for post_id in post_ids]
        changes = self._merge_edits(edits, writes)
        changed: list[tuple[Post | None, Post]] = []
        for post_id, key, stored in zip(post_ids, keys, self._store.get_many(keys), strict=True):
            before, after = decode_post(stored) if stored else None, offered.get(post_id)
            if stored is not None or post_id in edited:
                after = self._merge(before, after, changes)
            if after is None:
                writes.put(key, b"")
            elif before is None or after != before:
                writes.put(key, _encode(after))
                changed.append((before, after))
        return changed

    def _merge(
        self, stored: Post | None, offered: Post | None, changes: dict[bytes, Changes]
    ) -> Post | None:
        post = winning_publish(stored, offered) if stored and offered else stored or offered
        if post is None:
            return None
        key = _changes_key(post.post_id, post.author_id)
        if key in changes:
            return changes[key].applied_to(post)
        earlier = self._store.get(key)
        return decode_changes(earlier).applied_to(post) if earlier else post

    def _merge_edits(
        self, edits: list[PostEdited | PostDeleted], writes: Writes
    ) -> dict[bytes, Changes]:
        keys = [_changes_key(edit.post_id, edit.author_id) for edit in edits]
        changes = {
            key: decode_changes(stored) if stored else Changes()
            for key, stored in zip(keys, self._store.get_many(keys), strict=True)
        }
        for key, edit in zip(keys, edits, strict=True):
            changes[key].take(edit)
            for name in () if self._keeps_text else _ERASED.keys() & EDITABLE_FIELDS:
                setattr(changes[key], name, None)
        for key, own in changes.items():
            writes.put(key, _encode(own))
        return changes


def _changes_key(post_id: str, author_id: str) -> bytes:
    return b"C" + id_part(post_id) + author_id.encode()
