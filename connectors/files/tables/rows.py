"""One row of a table as events."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from hashlib import blake2b
from typing import Any

from connectors.files.mapping.fields import profile
from connectors.files.mapping.html_text import to_plain
from connectors.files.tables import cells
from connectors.files.tables.privacy import Effect, PrivacyColumn
from connectors.files.timestamps import TimeParser
from connectors.files.twitter import common as twitter
from connectors.read_summary import Skipped
from schemas.events import (
    ACCOUNT_FIELDS,
    APP_EVENTS,
    EVENT_CLASSES,
    KEY_FIELDS,
    POST_SWITCHES,
    Event,
    schema_name,
)
from schemas.times import DAY, EARLIEST, parse_time
from schemas.validation import make

TIME_FIELDS = ("at", "edited_at", "deleted", "suspended")
_REFERENCES = {"reply_to", "reply_to_author_id", "quote_of", "repost_of", "share_of"}
_IDS = {*KEY_FIELDS, "event_id", *_REFERENCES}
# A row that ends before one of these may have been cut off, and may be private.
_TRUTHS = {"approved", "pending", "protected", "public", "reposts", *POST_SWITCHES}
_NEVER_LEFT_OUT = (*KEY_FIELDS, "at", "audience", "protected", "public")
# rtweet guards ids from spreadsheets with an x, and Reddit names a parent with its kind.
_ID_PREFIXES = {"twitter": re.compile(r"^x(?=\d+$)"), "reddit": re.compile(r"^t[13]_")}
_TWEET_LINK = re.compile(r"https?://(?:\w+\.)?(?:twitter|x)\.com/[\w/]+/status/(\d+)")
_PROFILE = ("handle", "display_name", "bio", "avatar")
_NO_OWN_WORDS = re.compile(r"RT @|(?:转发微博|轉發微博|Repost)?$")
# What programs with no null write for one.
_NO_ID = ("0", "-1")
_AUDIENCES = {
    **dict.fromkeys(("public", "everyone"), "public"),
    **dict.fromkeys(("unlisted", "home"), "unlisted"),
    **dict.fromkeys(("followers", "followers_only", "followers-only", "private"), "followers"),
}
_APPROVALS = {
    **dict.fromkeys(("accepted", "approved", "active", "following"), True),
    **dict.fromkeys(("pending", "requested", "rejected", "declined"), False),
}
_STATUSES = {"banned": "suspended", "deactivated": "suspended"}


class RowReader:
    def __init__(
        self,
        type: str,
        columns: dict[str, int],
        privacy_columns: list[PrivacyColumn],
        time_parser: TimeParser,
        account: str | None,
        service: str | None,
        is_escaped: bool,
    ) -> None:
        self._service = service
        self._is_escaped = is_escaped
        self._type = type
        self._columns = columns
        self._privacy_columns = privacy_columns
        self._time_parser = time_parser
        needed = [columns[field] for field in _NEVER_LEFT_OUT if field in columns]
        self._last_needed = max(needed, default=0)
        owner = "author_id" if type.startswith("post.") else "actor_id"
        has_owner = owner in columns or type == "account.updated"
        self._given = {} if has_owner else {owner: account}
        self._own_fields = EVENT_CLASSES[schema_name(type)].__dataclass_fields__.keys() - {"at"}

    def events(self, row: Sequence[Any]) -> Iterator[Event]:
        if type(row[self._last_needed]) is cells.LeftOut:
            count = list(map(type, row)).index(cells.LeftOut)
            raise ValueError(cells.wrong_width(count, len(row)))
        values = self._values(row)
        if self._type == "post.published":
            self._complete_post(values)
        for index, hides, effect in self._privacy_columns:
            if hides(row[index]):
                _hide(values, effect)
        at = values.get("at", EARLIEST)
        fields = {name: value for name, value in values.items() if name in self._own_fields}
        if self._type == "post.published":
            yield from _post(at, fields, values)
        elif self._type == "account.updated":
            yield from _account(at, fields, values)
        elif schema_name(self._type) == APP_EVENTS:
            if "deleted" in values:
                raise Skipped("deleted rows of an application's own events")
            yield make(fields.pop("type", self._type).lower(), at, **fields)
        elif self._type == "list.updated":
            yield make(self._type, at, **fields)
            if "deleted" in values:
                ids = {name: fields[name] for name in ("actor_id", "list_id")}
                yield make("list.deleted", max(at, values["deleted"]), **ids)
        elif values.get("pending") or not values.get("approved", True):
            raise Skipped("follows that are not approved")
        else:
            yield make(self._type, at, **fields)
            if "deleted" in values:
                removal = self._type.replace("created", "removed").replace("added", "removed")
                ids = {name: fields[name] for name in KEY_FIELDS if name in fields}
                yield make(removal, max(at, values["deleted"]), **ids)

    def _complete_post(self, values: dict[str, Any]) -> None:
        text, at, service = values.get("text", ""), values["at"], self._service
        if title := values.get("title"):
            # Collections of Reddit's posts and comments give each comment this title.
            if cells.is_absent(text):
                text = title
            elif not (text.startswith(title) or (title == "Comment" and service == "reddit")):
                text = f"{title}\n\n{text}"
        post_id = values.get("post_id", "")
        in_id = twitter.time_in_id(tweet_id := post_id.removeprefix("x"))
        if is_tweet := in_id is not None and abs(in_id - at) < 2 * DAY:
            values["at"] = twitter.to_the_millisecond(at, tweet_id)
        if service == "reddit" or (is_tweet and tweet_id != post_id):
            unprefixed = partial(
                _ID_PREFIXES["reddit" if service == "reddit" else "twitter"].sub, ""
            )
            values |= {name: unprefixed(values[name]) for name in _IDS & values.keys()}
            values["mentions"] = list(map(unprefixed, values.get("mentions", ())))
        if "mentions" in values and not values["author_id"].startswith("@"):
            values["mentions"] = [name.removeprefix("@") for name in values["mentions"]]
        if not post_id:
            identity = repr((values["author_id"], at, twitter.unescaped(text))).encode()
            values["post_id"] = blake2b(identity, digest_size=12).hexdigest()
        if service == "mastodon" and text.startswith(("<p>", "<p ")):
            text, links = to_plain(text)
            values.setdefault("links", links)
        elif is_tweet or self._is_escaped:
            text = twitter.unescaped(text)
        values["text"] = text
        if "share_of" in values and "repost_of" not in values:
            is_repost = _NO_OWN_WORDS.match(text) and (text or not values.get("media"))
            values.setdefault("repost_of" if is_repost else "quote_of", values["share_of"])
        is_unmarked = values.get("is_repost") and not text.startswith("RT @")
        if is_unmarked and values.keys().isdisjoint(("repost_of", "share_of")):
            raise Skipped("reposts that do not name their original")
        if values.get("sensitive"):
            values["labels"] = [*values.get("labels", ()), "sensitive"]

    def _time(self, cell: Any, row: Sequence[Any]) -> int:
        if "time_of_day" in self._columns:
            cell = f"{cell} {row[self._columns['time_of_day']] or ''}"
        in_id = None
        if self._type == "post.published" and "post_id" in self._columns:
            in_id = twitter.time_in_id(str(row[self._columns["post_id"]]).removeprefix("x"))
        try:
            return self._time_parser.read(cell, in_id)
        except ValueError:
            # Twint names its zone in any language, but a tweet's id holds its time too.
            with suppress(ValueError):
                day = parse_time(f"{str(cell)[:10]}T12:00:00Z")
                if in_id and abs(in_id - day) < 2 * DAY:
                    return in_id
            raise

    def _values(self, row: Sequence[Any]) -> dict[str, Any]:
        values: dict[str, Any] = dict(self._given)
        for field, index in self._columns.items():
            cell = row[index]
            try:
                if field == "text" and (cell or self._type == "post.published"):
                    values[field] = cell if type(cell) is str else cells.as_text(cell)
                elif field in KEY_FIELDS and type(cell) is str and cell.isdigit():  # The usual.
                    values[field] = cell
                elif not cells.is_absent(cell):
                    if (value := self._value(field, cell, row)) is not None:
                        values[field] = value
                elif field in KEY_FIELDS or (field == "at" and self._type.startswith("post.")):
                    raise ValueError(f"{cell!r} stands for a missing value" if cell else "required")
                elif field == "approved":
                    values[field] = False
            except cells.RuinedId as error:
                raise cells.RuinedId(
                    f"{field}: {error}: export the ids again as text, or pass --map {field}=COLUMN"
                    " if another column has them"
                    + ", or --map post_id= to have ids made"
                    * (field == "post_id")
                ) from None
            except ValueError as error:
                raise ValueError(f"{field}: {error}") from None
        return values

    def _value(self, field: str, cell: Any, row: Sequence[Any]) -> Any:
        if field in _IDS:
            if field in _REFERENCES and (whole := cells.as_object(cell)) is not None:
                cell = whole.get("id_str") or whole.get("id") or "0"
            id = cells.as_id(cell)
            if field == "quote_of" and (link := _TWEET_LINK.match(id)):
                return link[1]
            return None if field not in KEY_FIELDS and id in _NO_ID else id
        if field == "at":
            return self._time(cell, row)
        if field in TIME_FIELDS and str(cell).startswith(cells.NO_TIME):
            return None
        if field == "edited_at" and cells.truth_of(cell) is not None:
            return None
        if field in ("deleted", "suspended") and (truth := cells.truth_of(cell)) is not None:
            return EARLIEST if truth else None
        if field in TIME_FIELDS:
            return self._time_parser.read(cell)
        if field in ("mentions", "links", "media"):
            return cells.as_list(cell, of_links=field != "mentions")
        if field in ("labels", "tags", "langs", "alt_texts"):
            return cells.as_texts(cell, has_words=field != "alt_texts")
        if field in ("data", "document"):
            return cell
        text = cells.as_text(cell)
        match field:
            case "audience":
                if text.lower() in ("direct", "specified"):
                    raise Skipped("direct posts")
                return _AUDIENCES.get(text.lower(), text)
            case "approved" if text.lower() in _APPROVALS:
                return _APPROVALS[text.lower()]
            case _ if field in _TRUTHS:
                return cells.as_truth(cell)
            case "is_repost" | "sensitive":
                return cells.truth_of(cell)
            case "status":
                return _STATUSES.get(text.lower(), text.lower())
            case "handle":
                return text.removeprefix("@")
            case "lang" if text == "und":
                return None
        return text


def _hide(values: dict[str, Any], effect: Effect) -> None:
    match effect:
        case Effect.UNLISTED if values.get("audience", "public") == "public":
            values["audience"] = "unlisted"
        case Effect.PRIVATE:
            values["protected"] = True
        case Effect.PROTECTED_AUTHOR:
            values["protected"] = values["protected_author"] = True
        case Effect.UNPUBLISHED:
            raise Skipped("drafts, and hidden or direct posts")
        case Effect.DELETED:
            values.setdefault("deleted", EARLIEST)
        case Effect.UNAPPROVED:
            values["approved"] = False


def _post(at: int, fields: dict[str, Any], values: dict[str, Any]) -> Iterator[Event]:
    author_id = fields["author_id"]
    post = {"post_id": fields["post_id"], "author_id": author_id}
    if values.get("protected") or not values.get("public", True):
        fields["audience"] = "followers"
    if "protected_author" in values:
        yield make("account.updated", at, account_id=author_id, protected=True)
    if "repost_of" in values:
        if fields.get("audience") == "followers":
            raise Skipped("reposts for followers only")
        repost = {"actor_id": author_id, "post_id": values["repost_of"]}
        yield make("repost.created", at, **repost)
        if "deleted" in values:
            yield make("repost.removed", max(at, values["deleted"]), **repost)
    else:
        if "reply_to" not in fields:
            fields.pop("reply_to_author_id", None)
        # The delete goes first, so that the post is never shown.
        if "deleted" in values:
            yield make("post.deleted", max(at, values["deleted"]), **post)
        yield make("post.published", at, **fields)
        if "edited_at" in values:
            changes = {"text": fields["text"], "audience": fields.get("audience")}
            yield make("post.edited", max(at, values["edited_at"]), **post, **changes)
    if not values.keys().isdisjoint(_PROFILE):
        yield from profile(author_id, at, *map(values.get, _PROFILE))


def _account(at: int, fields: dict[str, Any], values: dict[str, Any]) -> Iterator[Event]:
    ends = [end for end in ("suspended", "deleted") if end in values]
    if fields.keys() & ACCOUNT_FIELDS:
        yield make("account.updated", at, **fields)
    elif not ends:
        raise Skipped("accounts with no handle, status or protection")
    if ends:
        ended_at = max(at, *(values[end] for end in ends))
        yield make("account.updated", ended_at, account_id=fields["account_id"], status=ends[-1])
