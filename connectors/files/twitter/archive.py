"""The `.js` files of the archive that Twitter gives an account."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import msgspec

from connectors.files.content import Content
from connectors.files.format import Format, Outcomes, UnknownFormat
from connectors.files.moments import Clock
from connectors.files.options import Options
from connectors.files.repeats import without_repeats
from connectors.files.twitter.common import handle_seen, tweet_time, twitter_id
from connectors.files.twitter.v1 import post_events
from connectors.files.twitter.v1_objects import Tweet
from connectors.tally import Tally
from schemas.events import Event
from schemas.times import EARLIEST
from schemas.validation import make

_PREAMBLE = re.compile(rb"window\.YTD\.(\w{1,80})\.part\d+\s*=\s*")
_ACCOUNT_ID = re.compile(rb'"accountId"\s*:\s*"(\d{1,30})"')
_USERNAME = re.compile(rb'"username"\s*:\s*"(\w{1,50})"')

# Nobody rewrites an archive, so no flag bears on its times.
_CLOCK = Clock(Options(), Tally(), needs_zone=True)

Entry = dict[str, Any]


def _tweet(owner: str, entry: Entry) -> Iterator[Event]:
    # A retweet does not name its original here, so it stays the "RT @..." post that it looks like.
    tweet = msgspec.convert(entry, Tweet)
    return post_events(tweet, owner, tweet_time(tweet.created_at, _CLOCK), is_protected=False)


def _deleted_tweet(owner: str, entry: Entry) -> Iterator[Event]:
    post_id = twitter_id(entry.get("id_str") or entry.get("id"), "id_str")
    yield make("post.deleted", EARLIEST, post_id=post_id, author_id=owner)


def _edge(type: str, owner: str, entry: Entry) -> Iterator[Event]:
    yield make(type, EARLIEST, actor_id=owner, target_id=_account_id(entry))


def _follower(owner: str, entry: Entry) -> Iterator[Event]:
    yield make("follow.created", EARLIEST, actor_id=_account_id(entry), target_id=owner)


def _like(owner: str, entry: Entry) -> Iterator[Event]:
    post_id = twitter_id(entry.get("tweetId"), "tweetId")
    yield make("like.created", EARLIEST, actor_id=owner, post_id=post_id)


def _account(_: str, entry: Entry) -> Iterator[Event]:
    return handle_seen(_account_id(entry), entry.get("username"), _time(entry, "createdAt"))


def _protection(owner: str, entry: Entry) -> Iterator[Event]:
    is_protected = entry.get("action") != "Unprotect"
    yield make(
        "account.updated", _time(entry, "protectedAt"), account_id=owner, protected=is_protected
    )


def _account_id(entry: Entry) -> str:
    return twitter_id(entry.get("accountId"), "accountId")


def _time(entry: Entry, name: str) -> int:
    return tweet_time(entry[name], _CLOCK) if name in entry else EARLIEST


_PARTS: dict[str, Callable[[str, Entry], Iterator[Event]]] = {
    "tweet": _tweet,
    "tweets": _tweet,
    "deleted_tweets": _deleted_tweet,
    "following": partial(_edge, "follow.created"),
    "follower": _follower,
    "block": partial(_edge, "block.created"),
    "mute": partial(_edge, "mute.created"),
    "like": _like,
    "account": _account,
    "protected_history": _protection,
}


def _read(content: Content) -> Outcomes:
    found = content.skip_to_array(_PREAMBLE)
    part = found[1].decode() if found else "unnamed"
    if part not in _PARTS:
        raise UnknownFormat(f"it is the {part} part of a Twitter archive, which holds no events")
    convert, owner = _PARTS[part], "" if part == "account" else _owner(content)

    def parse(record: bytes) -> list[Event]:
        if record == b";":
            return []
        try:
            entry = msgspec.json.decode(record, type=Entry)
            # Each is wrapped in an object of one field, except in the oldest archives.
            if len(entry) == 1 and isinstance(inner := next(iter(entry.values())), dict):
                entry = inner
            return content.tally.row(convert(owner, entry))
        except (msgspec.DecodeError, RecursionError) as error:
            raise ValueError(f"not an entry of {part}.js: {error}"[:200]) from None

    return without_repeats(content.outcomes(parse))


def _owner(content: Content) -> str:
    given, account = content.options.account, content.source.read_beside("account.js")
    account_id, username = _ACCOUNT_ID.search(account), _USERNAME.search(account)
    if account_id and (
        given is None or (username and username[1].decode().lower() == given.lower())
    ):
        return account_id[1].decode()
    owner = content.options.owner("the account's numeric id, or put account.js beside it")
    if not owner.isdigit():
        content.tally.warn(
            f"other Twitter files know an account by its numeric id, so will not match {owner!r}"
        )
    return owner


FORMAT = Format(
    "twitter", _read, recognises_text=lambda content: content.opening.startswith(b"window.YTD.")
)
