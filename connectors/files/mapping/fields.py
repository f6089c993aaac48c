"""What goes with a post or an account. One that is too long is cut, so as not to cost the post."""

from collections.abc import Iterable
from typing import Any

from schemas.events import AccountUpdated, Event, PostPublished, check_id
from schemas.limits import (
    MAX_MEDIA,
    MAX_NAME_CHARACTERS,
    MAX_NOTE_CHARACTERS,
)
from schemas.times import SECOND
from schemas.validation import make


def profile(
    account_id: str,
    at: int,
    handle: str | None = None,
    name: str | None = None,
    bio: str | None = None,
    avatar: str | None = None,
) -> tuple[Event, ...]:
    """An update with those that are given, if any is."""
    if avatar and len(avatar) > MAX_NOTE_CHARACTERS:
        avatar = None
    if not (handle or name or bio or avatar):
        return ()
    # Nearly every post brings one, and these few checks cost much less than `make`.
    f"{name}{bio}{avatar}".encode()  # Raises on half a surrogate pair.
    update = AccountUpdated(
        at=at,
        account_id=check_id(account_id),
        handle=check_id(handle) if handle else None,
        display_name=name[:MAX_NAME_CHARACTERS] if name else None,
        bio=bio[:MAX_NOTE_CHARACTERS] if bio else None,
        avatar=avatar or None,
    )
    return (update,)


def narrowing(post: Event) -> tuple[Event, ...]:
    """An earlier import may have dated it to the second, and of two publishes that one stands."""
    if isinstance(post, PostPublished) and post.audience != "public" and post.at % SECOND:
        ids = {"post_id": post.post_id, "author_id": post.author_id}
        return (make("post.edited", post.at, **ids, audience=post.audience),)
    return ()


def extras(
    media: Iterable[tuple[str | None, str | None]],
    is_sensitive: bool | None,
    warning: str | None = None,
) -> dict[str, Any]:
    """A post's fields for its media, each an address with an alt text, and for its warnings."""
    fields: dict[str, Any] = {}
    if described := {url: (alt or "")[:MAX_NOTE_CHARACTERS] for url, alt in media if url}:
        fields["media"] = list(described)
        if any(described.values()) and len(described) <= MAX_MEDIA:
            fields["alt_texts"] = list(described.values())
    if is_sensitive:
        fields["labels"] = ["sensitive"]
    if warning:
        fields["content_warning"] = warning[:MAX_NOTE_CHARACTERS]
    return fields
