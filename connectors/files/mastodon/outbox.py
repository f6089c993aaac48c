"""An archive of Mastodon or Pleroma: its activities and its actor."""

import html
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec

from connectors.files.content import Content
from connectors.files.errors import UnknownFormat, fail_if_flag_needed
from connectors.files.format import Format
from connectors.files.mapping.deduplication import without_repeats
from connectors.files.mapping.fields import extras, narrowing, profile
from connectors.files.mapping.html_text import plain_bio, to_plain
from connectors.files.mastodon.link_lists import holds_links, read_links
from connectors.files.mastodon.outbox_objects import Activity, Actor, Tag
from connectors.files.mastodon.owner import ACTOR_URI, CONVERSATION, Owner, read_actor
from connectors.files.mastodon.privacy import narrowed, protection
from connectors.files.mastodon.servers import PASS_DOMAIN, canonical_address, host_of
from connectors.read_summary import Outcomes, Rejected, Skipped
from schemas.events import Event
from schemas.times import EARLIEST, SECOND, parse_time
from schemas.validation import edit_to, make

_OPENING = re.compile(rb'\{\s*"(?:@context|orderedItems)"')
# The file is one object, which may be far too large to hold. Some have an empty list first.
_PREAMBLE = re.compile(rb'(?:"orderedItems"\s*:\s*\[\s*\]\s*,\s*)?"orderedItems"\s*:\s*(?=\[\s*\S)')
_STATUS_ID = re.compile(r"/statuses/(\d{17,19})\b")
_ADDRESS = re.compile(r"@?([^@\s]+)(?:@([^@\s]+))?")
_PUBLIC = {"https://www.w3.org/ns/activitystreams#Public", "as:Public", "Public"}
_OPEN = ("public", "unlisted")


def _recognises(content: Content) -> bool:
    return bool(_OPENING.match(content.opening) and content.skip_to_array(_PREAMBLE))


def _is_activity(fields: dict[str, Any]) -> bool:
    match fields:
        case {"orderedItems": list()} | {"type": "Create" | "Announce", "actor": _, "object": _}:
            return True
        case {"@context": _, "preferredUsername": _}:
            return True
    return False


def _read(content: Content) -> Outcomes:
    if holds_links(content):
        return read_links(content)
    first = next(content.sample_objects(), {})
    if any(isinstance(item, str) for item in first.get("orderedItems", ())[:1]):
        raise UnknownFormat("it is a collection of links, not an outbox")
    outbox = _Outbox(content)
    parse = outbox.parse_actor if "preferredUsername" in first else outbox.parse
    outcomes = content.outcomes(parse, "an ActivityPub activity")
    return without_repeats(fail_if_flag_needed(PASS_DOMAIN, outcomes))


def _many(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _audience(activity: Activity, actor: str) -> str | None:
    to, cc = _many(activity.to), _many(activity.cc)
    if _PUBLIC.intersection(to):
        return "public"
    if _PUBLIC.intersection(cc):
        return "unlisted"
    # A post to the followers of someone else, or of a group, is not for the author's.
    return "followers" if f"{actor}/followers" in to else None


class _Outbox:
    def __init__(self, content: Content) -> None:
        self._summary = content.summary
        self._actor = read_actor(content)
        self._owner = Owner(content, self._actor)
        self._servers = self._owner.servers
        self._given_audience = content.options.audience
        # For an actor's URI that has no name, the address of a page of theirs that has.
        self._pages: dict[str, str] = {}
        # A pipe's next activity may be long in coming.
        for _, record in islice(content.sample(), None if content.source.size else 1):
            with suppress(ValueError, RecursionError):
                if isinstance(record, bytes):
                    self._learn(msgspec.json.decode(record, type=Activity))

    def _learn(self, activity: Activity) -> None:
        note = activity.object
        if activity.type == "Create" and isinstance(note, Activity):
            if not note.in_reply_to and (found := CONVERSATION.match(str(note.conversation))):
                self._owner.learn_domain(activity.actor, found[1])
            if ACTOR_URI.fullmatch(str(note.url)) and not ACTOR_URI.fullmatch(activity.actor):
                self._pages[activity.actor] = note.url

    def _author(self, uri: str) -> str:
        return self._owner.address(self._pages.get(uri, uri))

    def parse_actor(self, record: bytes) -> list[Event]:
        actor = msgspec.json.decode(record, type=Actor)
        address = self._servers.address(actor.preferred_username, host_of(actor.id))
        # In an archive, it is a file's name.
        icon = str(actor.icon.get("url")) if isinstance(actor.icon, dict) else ""
        about = actor.name, plain_bio(actor.summary), icon if icon.startswith("http") else None
        return self._summary.row(profile(address, EARLIEST, actor.preferred_username, *about))

    def _address_in(self, uri: str) -> str | None:
        """Of an account, or of the author of a post. That of another server may be a guess."""
        if not (found := ACTOR_URI.fullmatch(uri)):
            return None
        return self._servers.known_address(found[2], host_of(uri)) or f"{found[2]}@{found[1]}"

    def _mentioned(self, tag: Tag) -> tuple[str, str | None]:
        """Its id and handle. On the author's own server, a name comes with no host."""
        if not (tag.name and tag.name.startswith("@") and (found := _ADDRESS.fullmatch(tag.name))):
            return self._address_in(tag.href) or tag.href, None
        if found[2]:
            return canonical_address(tag.name[1:]), tag.name[1:]
        host = host_of(tag.href)
        return self._servers.known_address(found[1], host) or f"{found[1]}@{host}", found[1]

    def parse(self, record: bytes) -> Iterable[Event | Rejected]:
        if record.startswith((b"}", b'"', b"null", b"[]")):  # No activity, or what follows them.
            return ()
        activity = msgspec.json.decode(record, type=Activity)
        if activity.ordered_items is None:
            return self._summary.row(self._events(activity))
        return self._summary.rows_in("orderedItems", activity.ordered_items, self._events)

    def _events(self, activity: Activity | str) -> Iterator[Event]:
        if isinstance(activity, str) or activity.type not in ("Create", "Announce"):
            raise Skipped("other activities")
        author = self._author(activity.actor)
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
        is_private = isinstance(note, Activity) and _audience(note, activity.actor) not in _OPEN
        if _audience(activity, activity.actor) not in _OPEN and not is_private:
            raise Skipped("boosts for followers only")
        post_id = note if isinstance(note, str) else note.id
        return make("repost.created", _time(activity), actor_id=author, post_id=post_id)

    def _post(self, activity: Activity, note: Activity, author: str) -> Iterator[Event]:
        if (audience := _audience(note if note.to else activity, activity.actor)) is None:
            raise Skipped("direct posts")
        if note.local_only:
            raise Skipped("local-only posts")
        at = _time(note if note.published else activity)
        quote_of = note.quote or note.quote_url
        text, links = to_plain(note.content or "", has_quote=bool(quote_of))
        mentions = {
            tag.href: self._mentioned(tag) for tag in _many(note.tag) if tag.type == "Mention"
        }
        accounts = {activity.actor: author} | {uri: mention[0] for uri, mention in mentions.items()}
        parent = note.in_reply_to or ""
        targets = (account for uri, account in accounts.items() if parent.startswith(f"{uri}/"))
        media = [(file.url, file.name) for file in _many(note.attachment) if type(file.url) is str]
        is_in_doubt = audience == "public" and not (self._actor.id or self._given_audience)
        if is_in_doubt:
            self._summary.warn(
                "no actor.json says whether the account let its posts be searched, so they are"
                " unlisted; put that file beside it, or pass --audience public if it did"
            )
        is_locked = self._actor.manually_approves_followers
        if is_locked is None and audience == "followers" and self._given_audience != "public":
            is_locked = True
            self._summary.warn(
                "no actor.json says whether the account is locked, so it is taken to be;"
                " if anyone could follow it, pass --audience public"
            )
        yield from protection(self._summary, author, audience, at, is_locked=is_locked)
        post = make(
            "post.published",
            # Of two publishes the earlier stands, so an import that knows replaces this one.
            at + is_in_doubt,
            post_id=note.id,
            author_id=author,
            text=text,
            lang=next(iter(note.content_map or ()), None),
            audience=narrowed(
                audience, is_indexable=False if is_in_doubt else self._actor.indexable
            ),
            reply_to=parent or None,
            reply_to_author_id=next(targets, None) or self._address_in(parent),
            quote_of=quote_of,
            mentions=[address for address, _ in mentions.values()],
            links=links,
            **extras(media, note.sensitive, html.unescape(note.summary or "")),
        )
        yield post
        if not is_in_doubt:
            yield from narrowing(post)
        if note.updated:
            yield edit_to(post, parse_time(note.updated))
        if "@" in author:
            yield make("account.updated", at, account_id=author, handle=author.partition("@")[0])
        for address, handle in mentions.values():
            if handle:
                yield make("account.updated", EARLIEST, account_id=address, handle=handle)


def _time(activity: Activity) -> int:
    if activity.published is None:
        raise ValueError("published: required")
    at, found = parse_time(activity.published), _STATUS_ID.search(activity.id)
    # It is in whole seconds, in which a thread has no order. Mastodon's ids have the millisecond.
    in_id = (int(found[1]) >> 16) * 1_000 if found else at
    return in_id if 0 <= in_id - at < SECOND and not at % SECOND else at


FORMAT = Format("mastodon", _read, recognises_text=_recognises, recognises_object=_is_activity)
