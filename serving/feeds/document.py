"""A feed's document, and all that makes one valid."""

from functools import cached_property
from typing import Annotated, Any, Literal, Self

from msgspec import json
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    StrictInt,
    StrictStr,
    model_validator,
)

from flows.search.language.parser import QueryError, parse
from flows.search.language.query import may_scan
from schemas.events import NO_OWNER, Id, Name, Note
from schemas.fields import AtMost
from schemas.limits import MAX_DATA_BYTES
from schemas.validation import Problem, did_you_mean

MAX_SOURCES = 16
MAX_LISTS = 4
MAX_ACCOUNTS = 300
MAX_PINNED = 10

Order = Literal["latest", "top", "for_you"]

_KINDS = ("query", "accounts", "list", "home")
_OF_ANSWERS = ("feed_id", "updated_at", "freshness")


def _check_query(text: str) -> str:
    try:
        parse(text)
    except QueryError as error:
        raise ValueError(str(error)) from None
    return text


QueryText = Annotated[StrictStr, AfterValidator(_check_query)]


class _Part(BaseModel):
    """Unknown fields are refused: a misspelt `where` would otherwise let everything in."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Include(_Part):
    """One of `query`, `accounts`, `list` and `home`."""

    query: QueryText | None = Field(None, description="What a search for it finds.")
    accounts: Annotated[tuple[Id, ...], AtMost(MAX_ACCOUNTS)] | None = Field(
        None, description="What these accounts wrote, replies included."
    )
    list: Id | None = Field(None, description="That list's timeline.")
    owner: Id | None = Field(None, description="The list's owner, if that is not the feed's.")
    home: StrictBool | None = Field(None, description="The viewer's own home.")

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_fields(cls, given: Any) -> Any:
        for name in given if isinstance(given, dict) else ():
            if name not in cls.model_fields:
                hint = did_you_mean(str(name), cls.model_fields)
                raise ValueError(f"unknown field {str(name)[:60]!r}{hint}")
        return given

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if len(given := [kind for kind in _KINDS if getattr(self, kind) is not None]) > 1:
            raise ValueError(f"{' and '.join(given)} each need an entry of their own")
        if not given:
            raise ValueError("an entry needs one of query, accounts, list and home")
        if self.accounts == () or self.home is False:
            raise ValueError(f"this {given[0]} brings no post: leave the entry out")
        if self.owner is not None and self.list is None:
            raise ValueError("only a list has an owner")
        return self


class FeedDocument(_Part):
    """What a feed is called, whose it is, and which posts it has."""

    title: Name | None = None
    description: Note | None = None
    owner_id: Id | None = Field(
        None, description="By default a token's subject. A key that names none makes no owner."
    )
    public: StrictBool = Field(False, description="Whether others than its owner may read it.")
    include: Annotated[tuple[Include, ...], AtMost(MAX_SOURCES)]
    where: QueryText | None = Field(None, description="A query that every post must match.")
    min_likes: StrictInt = Field(0, ge=0, le=1_000_000_000)
    order: Order = "latest"
    pinned: Annotated[tuple[Id, ...], AtMost(MAX_PINNED)] = Field(
        (), description="Posts that come first."
    )

    @model_validator(mode="before")
    @classmethod
    def _without_absent_fields(cls, given: Any) -> Any:
        """So that an answer, or a form with blanks, can be sent back as it is."""
        if not isinstance(given, dict):
            return given
        return {
            name: value
            for name, value in given.items()
            if name not in _OF_ANSWERS and value is not None and (name, value) != ("where", "")
        }

    @model_validator(mode="after")
    def _check_cost(self) -> Self:
        """Its queries run as one search, and so cost no more than a search may."""
        if not self.include:
            raise ValueError("include: a feed needs at least one entry")
        if len(self.account_ids) > MAX_ACCOUNTS:
            raise ValueError(f"include: limited to {MAX_ACCOUNTS} accounts; put more in a list")
        if sum(entry.list is not None for entry in self.include) > MAX_LISTS:
            raise ValueError(f"include: limited to {MAX_LISTS} lists")
        try:
            if self.search_text is not None:
                parse(self.search_text)
        except QueryError as error:
            raise ValueError(
                f"include: its queries and `where` run as one, and {error.cause}"
            ) from None
        if len(self.stored.encode()) > MAX_DATA_BYTES:
            raise ValueError(f"a feed is limited to {MAX_DATA_BYTES // 1024} KiB of JSON")
        return self

    @cached_property
    def stored(self) -> str:
        """As its event has it. The event's own fields have the rest."""
        fields = self.model_dump(exclude={"owner_id", "public"}, exclude_defaults=True)
        return json.encode(fields).decode()

    @cached_property
    def search_text(self) -> str | None:
        """One query for all that its queries bring and `where` keeps."""
        if not (queries := [entry.query for entry in self.include if entry.query]):
            return None
        # `OR` binds loosest, so the queries need no brackets of their own.
        wanted = " OR ".join(queries)
        return wanted if self.where is None else f"( {wanted} ) ( {self.where} )"

    @cached_property
    def account_ids(self) -> frozenset[str]:
        return frozenset(each for entry in self.include for each in entry.accounts or ())

    @cached_property
    def has_home(self) -> bool:
        return any(entry.home for entry in self.include)

    @cached_property
    def is_costly(self) -> bool:
        """As the same search would be."""
        text = self.search_text
        return self.order == "top" or (text is not None and may_scan(parse(text)))

    def list_of(self, entry: Include) -> tuple[str, str]:
        """The owner and id of the entry's list."""
        assert entry.list is not None
        return entry.owner or self.owner_id or NO_OWNER, entry.list

    def owned_by(self, owner_id: str | None) -> Self:
        return self.model_copy(update={"owner_id": None if owner_id == NO_OWNER else owner_id})

    def ownerless_lists(self) -> list[Problem]:
        """Ask once its owner is settled."""
        return [
            Problem(f"include.{number}.owner", "required, as the feed has no owner_id")
            for number, entry in enumerate(self.include)
            if entry.list is not None and (entry.owner or self.owner_id) is None
        ]
