"""`outbox.json` of a Mastodon archive: ActivityPub activities."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from connectors.files.content import Content
from connectors.files.format import Format, Outcomes, UnknownFormat
from connectors.files.mastodon.text import to_plain
from connectors.files.repeats import without_repeats
from connectors.tally import Rejected, Skipped
from schemas.events import Event
from schemas.times import EARLIEST, parse_time
from schemas.validation import make

_OPENING = re.compile(rb'\{\s*"@context"')
# The file is one object, which may be far too large to hold.
_PREAMBLE = re.compile(rb'"orderedItems"\s*:\s*(?=\[\s*[{\]])')
_ACTOR = re.compile(r"https?://([^/]+)/(?:users/|@)([^/]+)(/.*)?")
_ADDRESS = re.compile(r"@?([^@\s]+)(?:@([^@\s]+))?")
_PUBLIC = {"https://www.w3.org/ns/activitystreams#Public", "as:Public", "Public"}


class Tag(Struct):
    type: str = ""
    href: str = ""
    name: str | None = None


class Attachment(Struct):
    url: Any = None


class Activity(Struct, rename="camel"):
    """Also the note that one creates."""

    id: str = ""
    type: str = ""
    actor: str = ""
    published: str | None = None
    updated: str | None = None
    to: list[str] | str = ""
    cc: list[str] | str = ""
    object: "Activity | str | None" = None
    content: str | None = None
    content_map: dict[str, Any] | None = None
    summary: str | None = None
    in_reply_to: str | None = None
    quote: str | None = None
    tag: list[Tag] | Tag | None = None
    attachment: list[Attachment] | Attachment | None = None
    ordered_items: "list[Activity | str] | None" = None


def _recognises(content: Content) -> bool:
    return bool(_OPENING.match(content.opening) and content.skip_to_array(_PREAMBLE))


def _is_activity(fields: dict[str, Any]) -> bool:
    match fields:
        case {"orderedItems": list()} | {"type": "Create" | "Announce", "actor": _, "object": _}:
            return True
    return False


def _read(content: Content) -> Outcomes:
    first = next(content.sample_objects(), {})
    if any(isinstance(it, str) for it in first.get("orderedItems", ())[:1]):
        raise UnknownFormat("it is a collection of links, such as likes.json, not an outbox")
    return without_repeats(content.outcomes(_Outbox(content).parse))


def _many(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _audience(activity: Activity) -> str | None:
    to, cc = _many(activity.to), _many(activity.cc)
    if _PUBLIC.intersection(to):
        return "public"
    if _PUBLIC.intersection(cc):
        return "unlisted"
    return "followers" if any(it.endswith("/followers") for it in to) else None


def _address_in(uri: str) -> str | None:
    """Of an account, or of the author of a post."""
    return f"{found[2]}@{found[1]}" if (found := _ACTOR.fullmatch(uri)) else None


class _Outbox:
    def __init__(self, content: Content) -> None:
        self._tally = content.tally
        self._owner = content.options.account
        with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
            actor = msgspec.json.decode(content.source.read_beside("actor.json"))
            host = urlsplit(actor["id"]).netloc
            self._owner = f"{actor['preferredUsername']}@{host}"

    def parse(self, record: bytes) -> Iterable[Event | Rejected]:
        if record.startswith((b"}", b'"')):  # What follows the array.
            return ()
        try:
            activity = msgspec.json.decode(record, type=Activity)
        except (msgspec.DecodeError, RecursionError) as error:
            raise ValueError(f"not an ActivityPub activity: {error}"[:200]) from None
        if activity.ordered_items is None:
            return self._tally.row(self._events(activity))
        return self._tally.rows_in("orderedItems", activity.ordered_items, self._events)

    def _events(self, activity: Activity | str) -> Iterator[Event]:
        if isinstance(activity, str) or activity.type not in ("Create", "Announce"):
            raise Skipped("other activities")
        # Newer servers put a number in the URI, not a name.
        author = _address_in(activity.actor) or self._owner or activity.actor
        note = activity.object
        if not note:
            raise ValueError("object: required")
        if activity.type == "Announce":
            yield self._boost(activity, note, author)
        elif isinstance(note, str):
            raise ValueError("object: only a link to the post, not the post")
        else:
            yield from self._post(activity, note, author)

    def _boost(self, activity: Activity, note: Activity | str, author: str) -> Event:
        # A private post is given whole when its own author boosts it. Any other would be seen.
        if _audience(activity) in (None, "followers") and isinstance(note, str):
            raise Skipped("boosts for followers only")
        post_id = note if isinstance(note, str) else note.id
        return make("repost.created", _time(activity), actor_id=author, post_id=post_id)

    def _post(self, activity: Activity, note: Activity, author: str) -> Iterator[Event]:
        if (audience := _audience(note if note.to else activity)) is None:
            raise Skipped("direct posts")
        at = _time(note if note.published else activity)
        text, links = to_plain(note.content or "", note.summary, has_quote=bool(note.quote))
        mentions = {it.href: _mentioned(it) for it in _many(note.tag) if it.type == "Mention"}
        accounts = {activity.actor: author} | {uri: it[0] for uri, it in mentions.items()}
        parent = note.in_reply_to or ""
        target = next((it for uri, it in accounts.items() if parent.startswith(f"{uri}/")), None)
        post = {"post_id": note.id, "author_id": author, "text": text}
        yield make(
            "post.published",
            at,
            **post,
            lang=next(iter(note.content_map or ()), None),
            audience=audience,
            reply_to=parent or None,
            reply_to_author_id=target or _address_in(parent),
            quote_of=note.quote,
            mentions=[address for address, _ in mentions.values()],
            links=links,
            media=[it.url for it in _many(note.attachment) if isinstance(it.url, str)],
        )
        if note.updated:
            yield make("post.edited", parse_time(note.updated), **post)
        if "@" in author:
            yield make("account.updated", at, account_id=author, handle=author.partition("@")[0])
        for address, handle in mentions.values():
            if handle:
                yield make("account.updated", EARLIEST, account_id=address, handle=handle)


def _mentioned(tag: Tag) -> tuple[str, str | None]:
    """Its id and handle. On the author's own server, a name comes with no host."""
    if not (tag.name and tag.name.startswith("@") and (found := _ADDRESS.fullmatch(tag.name))):
        return _address_in(tag.href) or tag.href, None
    return f"{found[1]}@{found[2] or urlsplit(tag.href).netloc}", tag.name[1:]


def _time(activity: Activity) -> int:
    if activity.published is None:
        raise ValueError("published: required")
    return parse_time(activity.published)


FORMAT = Format("mastodon", _read, recognises_text=_recognises, recognises_object=_is_activity)
