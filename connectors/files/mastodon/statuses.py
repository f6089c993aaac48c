"""Statuses from Mastodon's API."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from connectors.files.content import Content
from connectors.files.errors import fail_if_flag_needed
from connectors.files.format import Format
from connectors.files.mapping.deduplication import without_repeats
from connectors.files.mapping.fields import extras, profile
from connectors.files.mapping.html_text import plain_bio, to_plain
from connectors.files.mastodon.privacy import narrowed, protection
from connectors.files.mastodon.servers import PASS_DOMAIN, Servers, canonical_address, host_of
from connectors.read_summary import Outcomes, ReadSummary, Skipped
from schemas.events import Event
from schemas.times import EARLIEST, parse_time
from schemas.validation import edit_to, make

_AUDIENCES = {"public": "public", "unlisted": "unlisted", "private": "followers"}


class Account(Struct):
    id: str | int
    acct: str
    url: str = ""
    # The whole address, from Pleroma and its forks.
    fqn: str | None = None
    display_name: str | None = None
    note: str | None = None
    avatar: str | None = None
    locked: bool | None = None
    indexable: bool | None = None
    # The older choice, against search engines.
    noindex: bool | None = None

    def address(self, servers: Servers) -> str:
        if "@" in self.acct or not (host := host_of(self.url)):
            return canonical_address(self.acct)
        if self.fqn and "@" in self.fqn:
            servers.learn(host, self.fqn.partition("@")[2])
        return servers.address(self.acct, host)

    @property
    def is_indexable(self) -> bool:
        return not self.noindex if self.indexable is None else self.indexable


class Attachment(Struct):
    url: str | None = None
    description: str | None = None


class Quote(Struct):
    state: str = "accepted"
    quoted_status: "Status | None" = None
    quoted_status_id: str | int | None = None


class Status(Struct):
    id: str | int
    created_at: str
    account: Account
    visibility: str
    content: str | None = None
    spoiler_text: str | None = None
    sensitive: bool | None = None
    language: str | None = None
    edited_at: str | None = None
    in_reply_to_id: str | int | None = None
    in_reply_to_account_id: str | int | None = None
    mentions: list[Account] | None = None
    media_attachments: list[Attachment] | None = None
    reblog: "Status | None" = None
    quote: Quote | None = None
    # From Hometown, glitch-soc and GoToSocial: it must not leave its server.
    local_only: bool | None = None


def _is_status(fields: dict[str, Any]) -> bool:
    return isinstance(fields.get("account"), dict) and "content" in fields


def _read(content: Content) -> Outcomes:
    summary, servers = content.summary, Servers(content.options)

    def parse(record: bytes) -> list[Event]:
        return summary.row(_events(summary, servers, msgspec.json.decode(record, type=Status)))

    outcomes = content.outcomes(parse, "a Mastodon status")
    return without_repeats(fail_if_flag_needed(PASS_DOMAIN, outcomes))


def _events(summary: ReadSummary, servers: Servers, status: Status) -> Iterator[Event]:
    if (audience := _AUDIENCES.get(status.visibility)) is None:
        raise Skipped(f"{status.visibility} posts")
    if status.local_only:
        raise Skipped("local-only posts")
    at, author = parse_time(status.created_at), status.account
    author_id = author.address(servers)
    about = author.display_name, plain_bio(author.note), author.avatar
    yield from profile(author_id, at, author.acct, *about)
    if original := status.reblog:
        # A repost has no audience of its own, so anyone could see this one.
        if audience == "followers" and original.visibility != "private":
            raise Skipped("boosts for followers only")
        yield from _embedded(summary, servers, original)
        yield make("repost.created", at, actor_id=author_id, post_id=original.id)
        return
    quote = status.quote if status.quote and status.quote.state == "accepted" else Quote()
    quote_of = quote.quoted_status.id if quote.quoted_status else quote.quoted_status_id
    if quote.quoted_status:
        yield from _embedded(summary, servers, quote.quoted_status)
    text, links = to_plain(status.content or "", has_quote=bool(quote_of))
    mentions = status.mentions or []
    addresses = {str(account.id): account.address(servers) for account in (author, *mentions)}
    media = [(file.url, file.description) for file in status.media_attachments or ()]
    yield from protection(summary, author_id, audience, at, is_locked=author.locked)
    post = make(
        "post.published",
        at,
        post_id=status.id,
        author_id=author_id,
        text=text,
        lang=status.language,
        audience=narrowed(audience, is_indexable=author.is_indexable),
        reply_to=status.in_reply_to_id,
        reply_to_author_id=addresses.get(str(status.in_reply_to_account_id)),
        quote_of=quote_of,
        mentions=[mention.address(servers) for mention in mentions],
        links=links,
        **extras(media, status.sensitive, status.spoiler_text),
    )
    yield post
    if status.edited_at:
        yield edit_to(post, parse_time(status.edited_at))
    for mention in mentions:
        address = mention.address(servers)
        yield make("account.updated", EARLIEST, account_id=address, handle=mention.acct)


def _embedded(summary: ReadSummary, servers: Servers, status: Status) -> Iterator[Event]:
    if status.visibility in _AUDIENCES and not status.local_only:
        summary.embedded += 1
        yield from _events(summary, servers, status)


FORMAT = Format("mastodon", _read, recognises_object=_is_status)
