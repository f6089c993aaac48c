"""Works out from a table's header what its rows are, and which column holds each field."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import cached_property
from itertools import chain
from typing import Any

from connectors.files import column_names
from connectors.files.column_names import plain
from connectors.files.errors import UnreadableFile
from connectors.files.options import Options
from connectors.files.tables import privacy
from connectors.files.tables.cells import is_absent, truth_of
from connectors.files.twitter.common import PASS_AUDIENCE
from schemas.events import EVENT_CLASSES, KEY_FIELDS
from schemas.validation import did_you_mean

_OWNERS = ("author_id", "actor_id")
_SINGLE_IDS = ("reply_to", "reply_to_author_id", "quote_of", "repost_of", "share_of")
_STATES = ("status", "state")
_OF_AUDIENCE = re.compile(
    r"(?:is)?(?:draft|hidden|direct|dm|visible)|scope|recipient(?:id)?|channelurl"
)
# An account's own export, from Twitter before 2019 or Reddit. It marks no post as private.
_OWN_EXPORTS = ({"retweetedstatususerid", "expandedurls"}, {"permalink", "ip", "subreddit"})
_MASTODON_LINK = re.compile(r"https://[^/]+/(?:@[^/]+|users/[^/]+/statuses)/\d+")
# As a list of handles is. A spreadsheet's formula or an object may hold one.
_NO_NUMBER = re.compile(r"(?!x?\d|[={]).+")
_ESCAPE = re.compile(r"&(?:amp|lt|gt);")
_UNESCAPED = re.compile(r"[<>]|&(?!#?\w+;)")
_ENOUGH_ESCAPED_ROWS = 3


class Columns:
    def __init__(
        self, header: Sequence[str], sample: list[Sequence[Any]], options: Options
    ) -> None:
        self.header = header
        self._plain = [plain(name) for name in header]
        self._sample = sample
        self._options = options
        self._mapped = {
            field: self._mapped_to(field, column) for field, column in options.columns.items()
        }

    def _listed(self) -> str:
        return ", ".join(self.header)[:400]

    def _mapped_to(self, field: str, column: str) -> int | None:
        if not column:
            return None
        if column in self.header:
            return self.header.index(column)
        if plain(column) and plain(column) in self._plain:
            return self._plain.index(plain(column))
        if column.isdecimal() and len(column) < 10 and 0 < int(column) <= len(self.header):
            return int(column) - 1
        raise UnreadableFile(
            f"--map {field}: there is no column {column[:80]!r}{did_you_mean(column, self.header)}."
            f" Its columns are {self._listed()}"
        )

    def _has(self, field: str, candidates: Iterable[str]) -> bool:
        return self._mapped.get(field) is not None or not set(self._plain).isdisjoint(candidates)

    def _values(self, index: int) -> list[str]:
        return [str(row[index]) for row in self._sample if row[index] not in (None, "")]

    def type_column(self) -> int | None:
        """Where each row names its own type. Many a `type` column is about something else."""
        if "type" in self._mapped:
            return self._mapped.get("type")
        for index in (at for at, name in enumerate(self._plain) if name in column_names.TYPE):
            values = [value.lower() for value in self._values(index)]
            known = [value for value in values if column_names.type_named(value)]
            is_of_posts = self._has("text", column_names.TEXT)
            if any("." in value for value in known) or (known and not is_of_posts):
                return index
        return None

    @cached_property
    def _is_mixed(self) -> bool:
        """Then its `status` is the accounts'."""
        return self.type_column() is not None and "accountid" in self._plain

    @cached_property
    def _is_of_events(self) -> bool:
        """Its rows have Feedloom's own types, and so its columns Feedloom's meanings."""
        index = self.type_column()
        return index is not None and any(value in EVENT_CLASSES for value in self._values(index))

    @cached_property
    def is_own_export(self) -> bool:
        return any(names.issubset(self._plain) for names in _OWN_EXPORTS)

    def service(self) -> str | None:
        """Twitter, Reddit or Mastodon, if the posts seem to be theirs."""
        if self._has("", ("subreddit", "selftext", "commsnum")):
            return "reddit"
        if self._is_of_events:
            return None
        if any("tweet" in name for name in self._plain):
            return "twitter"
        links = (at for at, name in enumerate(self._plain) if name in ("url", "uri"))
        if self._has("", ("reblogscount", "mediaattachments")) or any(
            self._is_mostly(_MASTODON_LINK, index) for index in links
        ):
            return "mastodon"
        return None

    def is_escaped(self, fields: dict[str, int]) -> bool:
        """Whether its text has `&amp;` for `&`, as that of all those services does."""
        if self.service():
            return True
        texts = self._values(fields["text"]) if "text" in fields and not self._is_of_events else []
        escaped = sum(1 for text in texts if _ESCAPE.search(text))
        return escaped >= _ENOUGH_ESCAPED_ROWS and not any(map(_UNESCAPED.search, texts))

    def _is_mostly(self, pattern: re.Pattern[str], index: int) -> bool:
        values = [value for value in self._values(index) if not is_absent(value)]
        return sum(1 for value in values if pattern.fullmatch(value)) > len(values) / 2

    def only_type(self) -> str:
        if self._options.type:
            return self._options.type
        if self._has("text", column_names.TEXT):
            return "post.published"
        # Alone, a name such as `following` or `blocked` may be an account's count or flag.
        has = self._has
        kinds = [
            kind
            for kind, (actors, targets) in column_names.ROLES.items()
            if (has("", actors) and has("", targets))
            or has("", (name for name in actors + targets if name.endswith("id")))
        ]
        if len(kinds) == 1:
            return f"{kinds[0]}.created"
        if has("list_id", ["listid"]):
            return "list.member_added"
        known = set(chain(*column_names.usual_names("account.updated").values()))
        if known.issuperset(self._plain) and has("handle", column_names.HANDLE):
            return "account.updated"
        hint = ". For pairs of follower and followee, --format edges" * (len(self.header) == 2)
        raise UnreadableFile(
            f"its columns ({self._listed()}) do not say what its rows are: pass --type, such as"
            f" post, follow, block, like or account, and if need be --map field=column{hint}"
        )

    def fields_of(self, type: str) -> dict[str, int]:
        usual = column_names.usual_names(type)
        actors = column_names.ROLES.get(type.partition(".")[0], ((), ()))[0]
        if "target_id" in usual and self._has("", actors):  # As in `user_id, follower_id`.
            usual["target_id"] += column_names.USER
        if "approved" in usual and self._is_mixed:
            usual["approved"] = tuple(name for name in usual["approved"] if name not in _STATES)
        if "data" in usual and self._is_of_events:
            usual["data"] = ("data",)
        is_of_tweets = type == "post.published" and self.service() == "twitter"
        if type == "post.published" and self.service() == "reddit":
            usual["links"] += ("url",)
        elif is_of_tweets and self._has("", column_names.HANDLE):
            usual["display_name"] += ("name",)
            usual["bio"] += ("description",) * self._has("", ["followerscount"])
            usual["avatar"] += ("profileimageurl",)
        found = {name: at for name, at in self._mapped.items() if at is not None and name in usual}
        for field in (name for name in usual if name not in self._mapped):
            taken = () if field == "handle" else found.values()
            free = [at for at in range(len(self.header)) if at not in taken]
            if field == "post_id" and type == "post.published":
                free += [at for at in taken if at == found.get("author_id") and self._is_unique(at)]
            if field == "reply_to" and is_of_tweets and self._are_numbers(found.get("post_id")):
                free = [at for at in free if not self._is_mostly(_NO_NUMBER, at)]
            for name in usual[field]:
                matches = [at for at in free if self._plain[at] == name and self._fits(field, at)]
                # `author_id` goes before `author.id`, and `id` before a database's own `_id`.
                own = [at for at in matches if not re.search(r"^_|\.", self.header[at])]
                if len(matches := own or matches) > 1:
                    raise UnreadableFile(
                        f"columns {matches[0] + 1} and {matches[1] + 1} are both called"
                        f" {self.header[matches[0]]!r}: pass --map {field}=NUMBER"
                    )
                if matches:
                    found[field] = matches[0]
                    break
        is_day_alone = "at" in found and not any(
            ":" in value or value.isdigit() for value in self._values(found["at"])
        )
        if "time_of_day" not in self._mapped and not is_day_alone:
            found.pop("time_of_day", None)
        self._require(type, usual, found)
        return found

    def privacy_columns_of(self, type: str, fields: dict[str, int]) -> list[privacy.PrivacyColumn]:
        off = {field for field, index in self._mapped.items() if index is None}
        unread = [
            (index, name)
            for index, name in enumerate(self.header)
            if index not in fields.values()
            and not (self._is_mixed and plain(name) in _STATES)
            and not ("public" in off and plain(name).endswith("public"))
        ]
        return [
            (index, test, effect)
            for index, test, effect in privacy.privacy_columns(type, unread)
            if privacy.FIELD_OF[effect] not in off
        ]

    def _are_numbers(self, index: int | None) -> bool:
        return index is not None and all(map(str.isdigit, self._values(index)))

    def _is_unique(self, index: int) -> bool:
        return len(set(self._values(index))) == len(self._sample)

    def _fits(self, field: str, index: int) -> bool:
        """Some scrapers' `reply_to` is a list of accounts, and their `user` a whole profile."""
        if field in _SINGLE_IDS:
            return not any(value[0] == "[" for value in self._values(index))
        if field in ("is_repost", "sensitive"):
            # One stray row must not turn every retweet into a post.
            truths = [truth_of(cell) for cell in self._values(index) if not is_absent(cell)]
            return truths.count(None) <= len(truths) / 2
        is_single = field in (*KEY_FIELDS, "handle", "title", "display_name", "bio", "avatar")
        return not (
            is_single and any(value.startswith(("{'", '{"')) for value in self._values(index))
        )

    def _require(self, type: str, usual: column_names.Names, found: dict[str, int]) -> None:
        required = [name for name in (*KEY_FIELDS, "phrase") if name in usual]
        if type == "post.published":  # Its id can be made.
            required = ["author_id", "at"] + ["text"] * ("title" not in found)
        required += ["at"] * (type == "post.edited")
        given = {*found, *(_OWNERS if self._options.account else ())}
        advice = []
        if missing := [field for field in required if field not in given]:
            flags = " ".join(f"--map {field}=COLUMN" for field in missing)
            account = ", or --account if one account made them all" * (missing[0] in _OWNERS)
            advice.append(
                f"none of its columns ({self._listed()}) is known to hold the"
                f" {' or '.join(missing)} of a {type}: pass {flags}{account}"
            )
        if self.is_own_export and self._options.audience is None:
            advice.append(f"it does not say who could see its posts: {PASS_AUDIENCE}")
        if advice:
            raise UnreadableFile(". Also, ".join(advice))
        # To ignore a misspelt audience would publish private posts.
        if "audience" in usual and "audience" not in found | self._mapped:
            for index, column in enumerate(self.header):
                if index not in found.values() and self._may_limit_audience(index):
                    raise UnreadableFile(
                        f"its column {column[:80]!r} may say who can see a post: pass --map"
                        " audience=COLUMN, or --map audience= if they are all public"
                    )

    def _may_limit_audience(self, index: int) -> bool:
        name = self._plain[index]
        if name == "to":  # Private messages.
            return "from" in self._plain
        if name in _STATES:
            return not self._is_mixed and any(
                value.lower() in privacy.UNSEEN_STATES for value in self._values(index)
            )
        return bool(
            _OF_AUDIENCE.fullmatch(name) or get_close_matches(name, column_names.AUDIENCE, 1, 0.8)
        )
