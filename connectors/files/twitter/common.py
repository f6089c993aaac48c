"""What Twitter's formats share."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import lru_cache

from connectors.files.mapping.fields import profile
from connectors.files.timestamps import TimeParser
from schemas.events import Event
from schemas.times import DAY, EARLIEST, SECOND, from_datetime
from schemas.validation import make

Id = str | int | float | None  # Floats get as far as `twitter_id`, which explains them.
PASS_AUDIENCE = "pass --audience public, or --audience followers"
_TWITTER_TIME = re.compile(r"\w{3} (\w{3}) (\d\d) (\d\d:\d\d:\d\d) ([+-]\d{4}) (\d{4})")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
# Only whole entities: `html.unescape` alone would also rewrite the "&copy" in "?a=1&copy=2".
_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|apos|nbsp|#\d{1,7}|#[xX][0-9a-fA-F]{1,6});")
# Ids have held their time since late in 2010, and earlier ones are all far smaller.
_ID_EPOCH_MS, _TIMED_IDS = 1_288_834_974_657, range(10**12, 2**63)
# Zones differ by quarters of an hour.
_ZONE_STEP = 15 * 60 * SECOND


def unescaped(text: str) -> str:
    return _ENTITY.sub(lambda found: html.unescape(found[0]), text) if "&" in text else text


def time_in_id(tweet_id: str) -> int | None:
    if 12 < len(tweet_id) < 20 and tweet_id.isdecimal() and (number := int(tweet_id)) in _TIMED_IDS:
        return ((number >> 22) + _ID_EPOCH_MS) * 1_000
    return None


def to_the_millisecond(at: int, tweet_id: str) -> int:
    """Twitter writes whole seconds, in which a thread has no order. The id has the rest."""
    exact = time_in_id(tweet_id)
    if exact and not at % SECOND and abs(exact - at) < DAY and (exact - at) % _ZONE_STEP < SECOND:
        return at + exact % SECOND
    return at


@lru_cache(maxsize=4_096)
def mentioned(account_id: str, handle: str | None) -> tuple[Event, ...]:
    """A mention may keep an old handle, so it yields to any tweet by the account itself."""
    return profile(account_id, EARLIEST, handle)


def protected_or_given(protected: bool | None, audience: str | None) -> bool:
    """For an author whose tweets may have been fetched by a follower."""
    if protected is None and audience is None:
        raise ValueError(f"it does not say whether the author is protected: {PASS_AUDIENCE}")
    return audience == "followers" if protected is None else protected


def protection(account_id: str, at: int) -> Event:
    """A post for followers is not enough: anyone may follow an account that is not protected."""
    return make("account.updated", at, account_id=account_id, protected=True)


def versions(tweet_id: str, history: Sequence[Id]) -> list[str]:
    """Each edit of a tweet has an id of its own. Gives them all, oldest first."""
    if not history:
        return [tweet_id]
    ids = {tweet_id, *(twitter_id(version, "edit history") for version in history)}
    return sorted(ids, key=lambda version: (len(version), version))


def deletes(post_ids: Iterable[str], author_id: str) -> Iterator[Event]:
    for post_id in post_ids:
        yield make("post.deleted", EARLIEST, post_id=post_id, author_id=author_id)


def twitter_id(value: Id, field: str) -> str:
    if value is None:
        raise ValueError(f"{field}: required")
    text = str(value)
    if not (text.isascii() and text.isdigit()):
        raise ValueError(
            f"{field}: {text[:40]!r} is not a Twitter id, which is all digits; "
            "if a program rounded it, export the ids again as text"
        )
    return text


@lru_cache(maxsize=1_024)  # Each retweet repeats its original's.
def _twitter_time(month: str, day: str, time: str, zone: str, year: str) -> int:
    text = f"{year}-{_MONTHS.index(month) + 1:02}-{day}T{time}{zone}"
    return from_datetime(datetime.fromisoformat(text))


def tweet_time(value: object, time_parser: TimeParser) -> int:
    if value is None:
        raise ValueError("created_at: required")
    try:
        if not (found := _TWITTER_TIME.fullmatch(str(value))):
            return time_parser.read(value)  # As tools that load and save tweets rewrite it.
        return _twitter_time(*found.groups())
    except ValueError as error:
        raise ValueError(f"created_at: {error}") from None
