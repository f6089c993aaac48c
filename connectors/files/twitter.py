"""Tweets from version 1.1 of Twitter's API: one a line, in an array, or in search responses."""

import html
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from connectors.files.content import Content
from connectors.files.format import Format, Outcomes, Rejected
from connectors.files.repeats import without_repeats
from connectors.files.twitter_objects import (
    Deletion,
    Entities,
    Message,
    Tweet,
    User,
    tweet_time,
    twitter_id,
)
from schemas.events import Event
from schemas.times import EARLIEST
from schemas.validation import InvalidEvent, check_size, validate

_DECODER = msgspec.json.Decoder(Message)
# Only whole entities: `html.unescape` alone would also rewrite the "&copy" in "?a=1&copy=2".
_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|apos|nbsp|#\d{1,7}|#[xX][0-9a-fA-F]{1,6});")


def _is_message(fields: dict[str, Any]) -> bool:
    match fields:
        case {"created_at": _, "user": {"id_str": _} | {"screen_name": _}}:
            return "text" in fields or "full_text" in fields
        case {"statuses": [{"user": dict()}, *_]} | {"statuses": [], "search_metadata": _}:
            return True
        case {"delete": {"status": dict()}}:
            return True
    return False


def _read(content: Content) -> Outcomes:
    return without_repeats(content.outcomes(_parse))


def _parse(record: bytes) -> Iterator[Event | Rejected]:
    try:
        message = _DECODER.decode(record)
        if message.delete:
            yield from _deletion(message.delete)
        elif message.statuses is not None:
            yield from _search_response(message.statuses)
        elif message.limit is None:  # That is a stream's count of the tweets that it left out.
            yield from list(_events(message))  # All of a tweet, or none of it.
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"not a v1.1 tweet: {error}"[:200]) from None


def _search_response(tweets: list[Tweet]) -> Iterator[Event | Rejected]:
    for index, tweet in enumerate(tweets):
        try:
            yield from list(_events(tweet))
        except (InvalidEvent, ValueError) as error:
            yield Rejected(f"statuses[{index}]: {error}")


def _events(tweet: Tweet, seen_at: int | None = None) -> Iterator[Event]:
    """`seen_at` is the time of the tweet that embeds this one, when its author had this handle."""
    at = tweet_time(tweet.created_at)
    seen_at = at if seen_at is None else seen_at
    if tweet.user is None:
        raise ValueError("user: required")
    author_id = twitter_id(tweet.user.id_str or tweet.user.id, "user.id_str")
    yield from _handle(author_id, tweet.user.screen_name, seen_at)
    if original := tweet.retweeted_status:
        yield from _embedded(original, "retweeted_status", seen_at)
        post_id = twitter_id(original.id_str or original.id, "retweeted_status.id_str")
        yield validate(
            {"type": "repost.created", "at": at, "actor_id": author_id, "post_id": post_id}
        )
        return
    if tweet.quoted_status:
        yield from _embedded(tweet.quoted_status, "quoted_status", seen_at)
    yield from _post(tweet, tweet.user, author_id, at)


def _embedded(tweet: Tweet, field: str, seen_at: int) -> Iterator[Event]:
    try:
        yield from _events(tweet, seen_at)
    except (InvalidEvent, ValueError) as error:
        raise ValueError(f"{field}: {error}"[:300]) from None


def _post(tweet: Tweet, author: User, author_id: str, at: int) -> Iterator[Event]:
    body = tweet.extended_tweet or tweet
    text = body.text if body.full_text is None else body.full_text
    if text is None:
        raise ValueError("text: required")
    entities = body.entities or Entities()
    media = (body.extended_entities or entities).media
    mentions = {
        twitter_id(each.id_str or each.id, "user_mentions.id_str"): each.screen_name
        for each in entities.user_mentions or ()
        if each.id_str or each.id
    }
    quoted = tweet.quoted_status
    references = {
        "reply_to": tweet.in_reply_to_status_id_str or tweet.in_reply_to_status_id,
        "reply_to_author_id": tweet.in_reply_to_user_id_str or tweet.in_reply_to_user_id,
        "quote_of": tweet.quoted_status_id_str or tweet.quoted_status_id,
    }
    if quoted:
        references["quote_of"] = quoted.id_str or quoted.id
    if not references["reply_to"]:  # Twitter names a user for any tweet that opens with @name.
        del references["reply_to_author_id"]
    fields = {
        "type": "post.published",
        # Of two publishes the earlier stands, so a whole copy from any file beats a shortened one.
        "at": at + 1 if tweet.truncated and body.full_text is None else at,
        "post_id": twitter_id(tweet.id_str or tweet.id, "id_str"),
        "author_id": author_id,
        "text": _ENTITY.sub(lambda found: html.unescape(found[0]), text),
        "lang": None if tweet.lang == "und" else tweet.lang,
        "audience": "followers" if author.protected else "public",
        "mentions": list(mentions),
        "links": _present(each.expanded_url or each.url for each in entities.urls or ()),
        "media": _present(each.media_url_https or each.media_url for each in media or ()),
        **{name: twitter_id(value, name) for name, value in references.items() if value},
    }
    check_size(len(msgspec.json.encode(fields)))
    yield validate(fields)
    for account_id, handle in mentions.items():
        # A mention may keep an old handle, so it yields to any tweet by the account itself.
        yield from _handle(account_id, handle, EARLIEST)


def _present(urls: Iterator[str | None]) -> list[str]:
    return [url for url in dict.fromkeys(urls) if url]


def _handle(account_id: str, handle: str | None, at: int) -> Iterator[Event]:
    if handle:
        yield validate(
            {"type": "account.updated", "at": at, "account_id": account_id, "handle": handle}
        )


def _deletion(notice: Deletion) -> Iterator[Event]:
    status = notice.status
    yield validate(
        {
            "type": "post.deleted",
            # A delete is final whatever its time, and old notices have none.
            "at": EARLIEST if notice.timestamp_ms is None else int(notice.timestamp_ms) * 1_000,
            "post_id": twitter_id(status.id_str or status.id, "delete.status.id_str"),
            "author_id": twitter_id(status.user_id_str or status.user_id, "delete.status.user_id"),
        }
    )


FORMAT = Format("twitter", "Twitter API v1.1 tweets as JSON", _read, recognises_object=_is_message)
