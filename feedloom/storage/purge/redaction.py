"""What stays of the events of a deleted post or account.

Only the types named here do, with their ids and the fields that are marked `KeptByPurge`. So a
type or a field that is added later is erased by default.
"""

from typing import Any

from schemas.events import KEY_FIELDS, AccountUpdated, Event, FeedDeleted, FeedUpdated
from schemas.fields import fields_of

_KEPT_TYPES = {
    "post.published",
    "account.updated",
    # Removals stay, so that a repeat of what they undid changes nothing.
    "post.deleted",
    "list.member_removed",
    # Not those of bookmarks and filters, which would tell what only the account knew.
    "list.deleted",
    "feed.deleted",
    *(f"{edge}.removed" for edge in ("repost", "like", "follow", "block", "mute", "list_block")),
}


def redacted(event: Event) -> Event | None:
    if isinstance(event, FeedUpdated):  # Or an earlier owner's feed of that id would come back.
        return FeedDeleted(at=event.at, actor_id=event.actor_id, feed_id=event.feed_id)
    if event.type not in _KEPT_TYPES:
        return None
    ids = {
        name: getattr(event, name) for name in ("type", "at", *KEY_FIELDS) if name in vars(event)
    }
    rest: dict[str, Any] = {
        name: getattr(event, name) if field.is_kept_by_purge else field.erased
        for name, field in fields_of(type(event)).items()
        if name not in ids
    }
    if isinstance(event, AccountUpdated) and all(value is None for value in rest.values()):
        return None
    return type(event)(**ids, **rest)
