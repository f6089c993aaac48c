"""Finds links in text by twitter-text's rules, with or without a scheme."""

import re
from collections.abc import Iterator
from importlib.resources import files

_LISTED = files(__package__).joinpath("top_level_domains.txt").read_text("utf-8")
_TOP_LEVEL = frozenset(_LISTED.partition("\n")[2].split())

LATIN_ACCENTED = r"\xc0-\xd6\xd8-\xf6\xf8-\u024f\u0300-\u036f\u1e00-\u1eff"
_LATIN = rf"A-Za-z0-9{LATIN_ACCENTED}"
_ANY_SCRIPT = r"A-Za-z0-9\xc0-\u1fff\u2070-\u2fff\u3005-\ufeff"


def _labels(letters: str) -> str:
    return rf"(?:[{letters}][{letters}_-]{{0,62}}+(?<![_-])\.){{1,32}}"


# Up to the host's last dot. With no scheme only Latin names count, so that a link can stand in
# the middle of unspaced text.
_START = re.compile(
    rf"(?<![A-Za-z0-9@＠$#＃])(?:(?i:https?)://({_labels(_ANY_SCRIPT)})"
    rf"|(?<![{LATIN_ACCENTED}_./-]){_labels(_LATIN)})"
)
_OTHER_SCRIPTS = sorted(
    (domain for domain in _TOP_LEVEL if not domain.isascii()), key=len, reverse=True
)
_LAST_LABEL = re.compile(
    rf"(?:((?i:xn)--[A-Za-z0-9-]++|{'|'.join(_OTHER_SCRIPTS)})|[A-Za-z]{{2,24}}+)(?![{_LATIN}@+-])"
)
_PORT = r"(?::[0-9]{1,5})?"
_PATH_END = rf"{_LATIN}\u0400-\u04ff=_#/+\-"
_PATH = rf"{_PATH_END}!*';:,.$%\[\]~|&@\u2013"
_BRACKETED = rf"\((?:[{_PATH}]|\([{_PATH}]++\))++\)"
_QUERY = r"(?:\?[A-Za-z0-9!?*'@();:&=+$/%#\[\]_.,~|-]*[A-Za-z0-9_&=#/-])?"
_TAIL = re.compile(
    rf"{_PORT}(?:/(?:(?:[{_PATH}]|{_BRACKETED})*(?:[{_PATH_END}]|{_BRACKETED}))?)?{_QUERY}"
)
# Twitter's shortener has only letters and digits in its paths, so punctuation after one is prose.
_SHORTENED = re.compile(rf"https?://t\.co/[A-Za-z0-9]++{_QUERY}")
SHORT_LINK_HOST = "t.co"
# A usual one, whose group is its folded form. Each is new, so no memo spares it the full rules.
SHORT_LINK = re.compile(r"https?://(t\.co/[A-Za-z0-9]{1,32})")


def find_links(chunk: str) -> Iterator[tuple[int, int]]:
    """Where each link starts and ends."""
    position = 0
    while start := _SHORTENED.match(chunk, position) or _START.search(chunk, position):
        end = start.end() if start.re is _SHORTENED else _link_end(chunk, start)
        if end is not None:
            yield start.start(), end
        position = end or start.end()
        if chunk.find(".", position) < 0:
            return


def _link_end(chunk: str, start: re.Match[str]) -> int | None:
    if shortened := _SHORTENED.match(chunk, start.start()):
        return shortened.end()
    host_end = _host_end(chunk, start)
    tail = None if host_end is None else _TAIL.match(chunk, host_end)
    return tail.end() if tail else None


def _host_end(chunk: str, start: re.Match[str]) -> int | None:
    """After the last label that is a top-level domain."""
    has_scheme = start[1] is not None
    labels = (start[1] or start[0]).split(".")[:-1]
    position = start.end()
    # After a scheme, a private or newer top-level domain makes a link too.
    last = _LAST_LABEL.match(chunk, position) if has_scheme else None
    is_host = last and _can_be_registered(labels[-1]) and not chunk.startswith("_", last.end())
    whole_end = last.end() if last and is_host else None
    # With nothing of a link after it, its last label may be the next sentence's first word.
    if whole_end and chunk.startswith(("/", "?", ":"), whole_end) and start[0].isascii():
        return whole_end
    for name in reversed(labels):
        last = _LAST_LABEL.match(chunk, position)
        if last and (last[1] or last[0].lower() in _TOP_LEVEL) and _can_be_registered(name):
            return last.end()
        position -= len(name) + 1
    return whole_end


def _can_be_registered(name: str) -> bool:
    return "_" not in name and (name.isascii() or not name.startswith("xn--"))
