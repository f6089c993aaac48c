"""Answers of the GraphQL API of Twitter's site, as scrapers save them. They wrap v1.1 tweets."""

import html
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import msgspec

from connectors.files.content import Content
from connectors.files.errors import fail_if_flag_needed
from connectors.files.format import Format
from connectors.files.mapping.deduplication import without_repeats
from connectors.files.twitter import v1
from connectors.files.twitter.common import PASS_AUDIENCE, protected_or_given
from connectors.files.twitter.v1_objects import Tweet
from connectors.read_summary import Outcomes, Rejected, Skipped
from schemas.events import Event

Fields = dict[str, Any]
_NARROWER_THAN_FOLLOWERS = (
    "trusted_friends_info_result",
    "exclusivityInfo",
    "exclusive_tweet_info",
)


def _object_at(value: Any, *path: str) -> Fields:
    for step in path:
        value = value.get(step) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def _tweets_in(answer: Any) -> Iterator[Fields]:
    """The outermost ones. Each kind of page keeps them at a path of its own."""
    pending = [answer]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += reversed(value)
        elif "full_text" in _object_at(value, "legacy") and "rest_id" in value:
            yield value
        elif isinstance(value, dict):
            pending += reversed(value.values())


def _is_restricted(tweet: Fields) -> bool:
    is_marked = any(map(tweet.get, _NARROWER_THAN_FOLLOWERS))
    return is_marked or tweet["legacy"].get("limited_actions") == "limit_trusted_friends_tweet"


def _author(tweet: Fields, audience: str | None) -> Fields:
    """Newer answers have moved these fields out of `legacy`."""
    user = _object_at(tweet, "core", "user_results", "result")
    fields = {"id_str": tweet["legacy"].get("user_id_str")}
    for part in ("legacy", "core", "profile_bio", "privacy"):
        fields |= _object_at(user, part)
    if avatar := _object_at(user, "avatar").get("image_url"):
        fields["profile_image_url_https"] = avatar
    return fields | {"protected": protected_or_given(fields.get("protected"), audience)}


def _as_v1(tweet: Fields, audience: str | None) -> Fields:
    if _is_restricted(tweet):
        raise Skipped("tweets for a Circle or for subscribers")
    edits = _object_at(tweet, "edit_control")
    fields: Fields = tweet["legacy"] | {
        "user": _author(tweet, audience),
        "edit_history": edits.get("edit_control_initial") or edits,
    }
    note = _object_at(tweet, "note_tweet", "note_tweet_results", "result")
    if isinstance(text := note.get("text"), str):  # Unlike a short text, it is not escaped.
        fields |= {"full_text": html.escape(text, quote=False), "entities": note.get("entity_set")}
    if "retweeted_status_result" in fields:
        if not (original := next(_tweets_in(fields["retweeted_status_result"]), None)):
            raise Skipped("reposts that do not name their original")
        fields["retweeted_status"] = _as_v1(original, audience)
    quoted = next(_tweets_in(tweet.get("quoted_status_result")), None)
    if quoted and not _is_restricted(quoted):
        fields["quoted_status"] = _as_v1(quoted, audience)
    return fields


def _events(content: Content, tweet: Fields) -> Iterator[Event]:
    try:
        converted = msgspec.convert(_as_v1(tweet, content.options.audience), Tweet)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)[:200]) from None
    yield from v1.tweet_events(content, converted)


def _parse(content: Content, record: bytes) -> Iterable[Event | Rejected]:
    if not (tweets := list(_tweets_in(msgspec.json.decode(record)))):
        content.summary.skip("answers with no tweets")
    return list(content.summary.rows_in("tweets", tweets, partial(_events, content)))


def _read(content: Content) -> Outcomes:
    outcomes = content.outcomes(partial(_parse, content), "an answer of Twitter's site")
    return without_repeats(fail_if_flag_needed(PASS_AUDIENCE, outcomes))


def _is_answer(fields: Fields) -> bool:
    """A timeline's last page has no tweets, nor has a page of accounts."""
    is_page = list(fields) == ["data"] and "'TimelineAddEntries'" in repr(fields)
    return is_page or any(_tweets_in(fields))


FORMAT = Format("twitter", _read, recognises_object=_is_answer)
