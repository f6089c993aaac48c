"""The shapes of DIDs, host names and records' URIs."""

import re
from typing import NamedTuple

POST, REPOST = "app.bsky.feed.post", "app.bsky.feed.repost"
GENERATOR = "app.bsky.feed.generator"

_DID = re.compile(r"(?=.{,2048}\Z)did:[a-z]+:[\w.:%-]*[\w.-]", re.ASCII)
_RECORD_KEY = re.compile(r"(?!\.\.?\Z)[\w.:~-]{1,512}", re.ASCII)
_LABEL = r"[a-zA-Z0-9](?:[a-zA-Z0-9-]{,61}[a-zA-Z0-9])?"
# The last label starts with a letter, so no IP address is one.
_HOSTNAME = re.compile(rf"(?=.{{,253}}\Z)(?:{_LABEL}\.)+(?=[a-zA-Z]){_LABEL}")


def is_did(text: str) -> bool:
    return _DID.fullmatch(text) is not None


def is_record_key(text: str) -> bool:
    return _RECORD_KEY.fullmatch(text) is not None


def is_hostname(text: str) -> bool:
    return _HOSTNAME.fullmatch(text) is not None


class RecordUri(NamedTuple):
    did: str
    collection: str
    key: str

    def __str__(self) -> str:
        return f"at://{self.did}/{self.collection}/{self.key}"


def record_in(collection: str, uri: str) -> RecordUri | None:
    """None unless it names a record of that collection, and its account by DID."""
    match uri.split("/", 4):
        case ["at:", "", did, named, key] if named == collection:
            return RecordUri(did, collection, key) if is_did(did) and is_record_key(key) else None
    return None
