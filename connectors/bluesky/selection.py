"""Which collections and accounts of the network are wanted."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from connectors.atproto.syntax import POST, REPOST, is_did
from connectors.bluesky.messages import Message
from schemas.errors import FeedloomError
from schemas.validation import did_you_mean

LIKE = "app.bsky.feed.like"
FOLLOW, BLOCK = "app.bsky.graph.follow", "app.bsky.graph.block"
LIST, LIST_ITEM = "app.bsky.graph.list", "app.bsky.graph.listitem"
LIST_BLOCK = "app.bsky.graph.listblock"
POSTGATE, PROFILE = "app.bsky.feed.postgate", "app.bsky.actor.profile"
# Those that are read, each with its kind in the record index.
KINDS = {
    POST: "post",
    POSTGATE: "postgate",
    PROFILE: "profile",
    LIKE: "like",
    REPOST: "repost",
    FOLLOW: "follow",
    BLOCK: "block",
    LIST_BLOCK: "list_block",
    LIST: "list",
    LIST_ITEM: "member",
}
# A collection is not read without those that limit what it shows.
_BRINGS = {
    POST: (POSTGATE,),
    BLOCK: (LIST_BLOCK, LIST, LIST_ITEM),
    LIST_BLOCK: (LIST, LIST_ITEM),
}
_SHORT_NAMES = {
    "post": (POST,),
    "like": (LIKE,),
    "repost": (REPOST,),
    "follow": (FOLLOW,),
    "block": (BLOCK,),
    "profile": (PROFILE,),
    "list": (LIST, LIST_ITEM),
}
_COLLECTION = re.compile(r"(?:[A-Za-z0-9-]+\.){2,}(?:[A-Za-z0-9]+|\*)")
# Jetstream's own limits.
_MAX_COLLECTIONS, _MAX_ACCOUNTS = 100, 10_000


@dataclass(frozen=True)
class Selection:
    """Empty means all."""

    collections: tuple[str, ...] = ()
    accounts: frozenset[str] = frozenset()

    @cached_property
    def wanted(self) -> tuple[str, ...]:
        """`collections`, and those that they bring. Any account's profile may hide it."""
        brought = {PROFILE} if self.collections else set()
        for name, more in _BRINGS.items():
            if _matches(name, self.collections):
                brought.update(more)
        lacking = (name for name in sorted(brought) if not _matches(name, self.collections))
        return (*self.collections, *lacking)

    def has(self, collection: str) -> bool:
        return not self.collections or _matches(collection, self.wanted)

    def leaves_out(self, message: Message) -> str | None:
        if self.accounts and message.did not in self.accounts:
            return "other accounts"
        if message.commit and not self.has(message.commit.collection):
            return message.commit.collection
        return None


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(
        name.startswith(pattern[:-1]) if pattern.endswith("*") else name == pattern
        for pattern in patterns
    )


def select(collections: Iterable[str] = (), accounts: Iterable[str] = ()) -> Selection:
    """Each value may be several, between commas."""
    names = sorted({name for given in _split(collections) for name in _collections(given)})
    dids = frozenset(_split(accounts))
    for did in dids:
        if not is_did(did):
            raise FeedloomError(
                f"--account {did[:80]!r} is not a DID, such as did:plc:...: Jetstream knows"
                " accounts by DID, not by handle"
            )
    selection = Selection(tuple(names), dids)
    if len(selection.wanted) > _MAX_COLLECTIONS or len(dids) > _MAX_ACCOUNTS:
        raise FeedloomError(
            f"Jetstream takes at most {_MAX_COLLECTIONS} collections and {_MAX_ACCOUNTS:,}"
            " accounts, counting the collections that yours bring"
        )
    return selection


def _split(values: Iterable[str]) -> list[str]:
    return [part.strip() for value in values for part in value.split(",") if part.strip()]


def _collections(name: str) -> tuple[str, ...]:
    if _COLLECTION.fullmatch(name):
        return (name,)
    if found := _SHORT_NAMES.get(name.lower().removesuffix("s")):
        return found
    raise FeedloomError(
        f"--collections: {name[:80]!r} is not a collection{did_you_mean(name, _SHORT_NAMES)}:"
        f" give {', '.join(_SHORT_NAMES)}, or a name such as {POST} or app.bsky.graph.*"
    )
