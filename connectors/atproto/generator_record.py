"""The record by which Bluesky knows a feed: its name and picture, and the service that has it."""

from pathlib import Path
from typing import NamedTuple

import regex

from schemas.errors import FeedloomError

# The lexicon's limits, in graphemes. In bytes they are ten times as many.
_MAX_GRAPHEMES = {"name": 24, "description": 300}
_MAX_AVATAR_BYTES = 1_000_000
_SIGNATURES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg"}


class Avatar(NamedTuple):
    content: bytes
    media_type: str


def check_length(what: str, text: str) -> str:
    most = _MAX_GRAPHEMES[what]
    if len(regex.findall(r"\X", text)) > most or len(text.encode()) > 10 * most:
        raise FeedloomError(
            f"Bluesky limits a feed's {what} to {most} characters: give a shorter --{what}"
        )
    return text


def read_avatar(path: Path) -> Avatar:
    with path.open("rb") as file:
        content = file.read(_MAX_AVATAR_BYTES + 1)
    for signature, media_type in _SIGNATURES.items():
        if content.startswith(signature) and len(content) <= _MAX_AVATAR_BYTES:
            return Avatar(content, media_type)
    raise FeedloomError(
        f"{path}: an avatar is a PNG or JPEG of at most {_MAX_AVATAR_BYTES:,} bytes"
    )
