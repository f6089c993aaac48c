"""The parts of Twitter's v1.1 objects that are read. Any of them may be absent or null."""

import re
from datetime import datetime

from msgspec import Struct

from schemas.times import from_datetime, parse_time

_Id = str | int | float | None  # Floats get as far as `twitter_id`, which explains them.
_TWITTER_TIME = re.compile(r"\w{3} (\w{3}) (\d\d) (\d\d:\d\d:\d\d) ([+-]\d{4}) (\d{4})")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


class _Identified(Struct):
    id: _Id = None
    id_str: _Id = None


class User(_Identified):
    screen_name: str | None = None
    protected: bool | None = None


class Link(Struct):
    url: str | None = None
    expanded_url: str | None = None


class Media(Struct):
    media_url: str | None = None
    media_url_https: str | None = None


class Entities(Struct):
    user_mentions: list[User] | None = None
    urls: list[Link] | None = None
    media: list[Media] | None = None


class Body(_Identified):
    text: str | None = None
    full_text: str | None = None
    entities: Entities | None = None
    extended_entities: Entities | None = None


class Tweet(Body):
    created_at: str | None = None
    user: User | None = None
    lang: str | None = None
    truncated: bool | None = None
    extended_tweet: Body | None = None
    in_reply_to_status_id: _Id = None
    in_reply_to_status_id_str: _Id = None
    in_reply_to_user_id: _Id = None
    in_reply_to_user_id_str: _Id = None
    quoted_status_id: _Id = None
    quoted_status_id_str: _Id = None
    quoted_status: "Tweet | None" = None
    retweeted_status: "Tweet | None" = None


class DeletedStatus(_Identified):
    user_id: _Id = None
    user_id_str: _Id = None


class Deletion(Struct):
    status: DeletedStatus
    timestamp_ms: str | int | None = None


class Message(Tweet):
    """A tweet, unless it is a search response or one of a stream's notices."""

    statuses: list[Tweet] | None = None
    delete: Deletion | None = None
    limit: dict[str, object] | None = None


def twitter_id(value: _Id, field: str) -> str:
    if value is None:
        raise ValueError(f"{field}: required")
    text = str(value)
    if not (text.isascii() and text.isdigit()):
        raise ValueError(
            f"{field}: {text[:40]!r} is not a Twitter id, which is all digits; "
            "if a program rounded it, export the ids again as text"
        )
    return text


def tweet_time(text: str | None) -> int:
    if text is None:
        raise ValueError("created_at: required")
    try:
        if not (found := _TWITTER_TIME.fullmatch(text)):
            return parse_time(text)  # As tools that load and save tweets rewrite it.
        month, day, clock, zone, year = found.groups()
        moment = datetime.fromisoformat(f"{year}-{_MONTHS.index(month) + 1:02}-{day}T{clock}{zone}")
        return from_datetime(moment)
    except ValueError:
        raise ValueError(
            f"created_at: {text[:40]!r} is not a time with a zone, "
            "such as 'Wed Jan 07 11:06:08 +0000 2015'"
        ) from None
