"""What the other parts of an archive say about its tweets, such as who could see them."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import count, product
from pathlib import PurePath
from typing import Any, TypeVar

import msgspec

from connectors.files.content import Content
from connectors.files.errors import UnreadableFile
from connectors.files.options import Options
from connectors.files.streams.archives import ARCHIVE_ERRORS
from connectors.files.streams.chunks import RawFile
from connectors.files.timestamps import TimeParser
from connectors.files.twitter.common import PASS_AUDIENCE, tweet_time, twitter_id
from connectors.read_summary import ReadSummary, Rejected
from schemas.times import EARLIEST, parse_time

T = TypeVar("T")
Entry = dict[str, Any]

PREAMBLE = re.compile(rb"window\.YTD\.(\w{1,80})\.part\d+\s*=\s*")
# Nobody rewrites an archive, so no flag bears on its times.
CLOCK = TimeParser(Options(), ReadSummary(), needs_zone=True)
# From the first trial of Circles until they were closed.
CIRCLE_TIMES = range(parse_time("2022-05-01T00:00:00Z"), parse_time("2023-11-16T00:00:00Z"))
PASS_NO_CIRCLE = (
    "tweets from May 2022 to November 2023 may have been for a Circle: put the archive's"
    " twitter-circle-tweet.js beside it, or pass --no-circle if none was"
)


def decode_entry(record: bytes) -> Entry:
    entry = msgspec.json.decode(record, type=Entry)
    # Each is wrapped in an object of one field, except in the oldest archives.
    if len(entry) == 1 and isinstance(inner := next(iter(entry.values())), dict):
        return inner
    return entry


def entry_time(entry: Entry, name: str) -> int:
    return tweet_time(entry[name], CLOCK) if name in entry else EARLIEST


def tweet_id(entry: Entry) -> str:
    return twitter_id(entry.get("id_str") or entry.get("id") or entry.get("tweet_id"), "id_str")


def protection_change(entry: Entry) -> tuple[int, bool]:
    """Its time, and whether the account was protected from then on."""
    return entry_time(entry, "protectedAt"), entry.get("action") != "Unprotect"


def protected_since(content: Content, more_advice: str) -> int | None:
    """None for a public account. The history covers six months, so an empty one says nothing."""
    audience = content.options.audience
    latest = max(entries_beside(content, "protected_history", protection_change), default=None)
    if latest is None and audience is None:
        raise UnreadableFile(
            "no protected-history.js beside it says whether the account is protected:"
            f" {PASS_AUDIENCE}{more_advice}"
        )
    at, is_protected = latest or (EARLIEST, False)
    return at if is_protected or audience == "followers" else None


def circle_tweets(content: Content) -> set[str] | None:
    """In `tweets.js` they look like any other. None if nothing says which they are."""
    found: list[str] = []
    ids = set(entries_beside(content, "twitter_circle_tweet", tweet_id, found.append))
    return ids if found or content.options.no_circle else None


def entries_beside(
    content: Content,
    part_name: str,
    convert: Callable[[Entry], T],
    on_file: Callable[[str], object] = str,
) -> Iterator[T]:
    """Every entry of a part. To pass over a damaged one could publish what it hides."""
    if (open_beside := content.source.open_beside) is None:
        return
    # Parts that were compressed one by one have the same ending.
    endings = {".js", ".js" + PurePath(content.source.name).name.partition(".js")[2]}
    for stem, ending in product({part_name, part_name.replace("_", "-")}, endings):
        for number in count():
            name = f"{stem}-part{number}{ending}" if number else stem + ending
            with ExitStack() as stack:
                try:
                    try:
                        file = stack.enter_context(open_beside(name))
                    except (FileNotFoundError, KeyError):
                        break
                    on_file(name)
                    part = Content(RawFile(file).chunks(), content.source, content.options, stack)
                    yield from map(convert, _entries(part))
                except (OSError, UnreadableFile, msgspec.DecodeError, *ARCHIVE_ERRORS) as error:
                    raise UnreadableFile(
                        f"{name} bears on it, and cannot be read: {error}"[:300]
                    ) from None


def _entries(part: Content) -> Iterator[Entry]:
    if not part.skip_to_array(PREAMBLE):
        raise ValueError("it does not start with window.YTD")
    for _, record in part.records():
        if isinstance(record, Rejected):
            raise ValueError(record.reason)
        yield decode_entry(record.decode(errors="replace").encode())
