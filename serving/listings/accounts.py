"""Accounts as listings give them."""

from msgspec import Struct
from msgspec.structs import astuple

from schemas.times import format_time
from serving.context import Freshness, ReadContext
from serving.paging.items import Author, author_of


class DatedAccount(Author, kw_only=True):
    # Of the block, mute, like, repost or joining that puts it in the listing.
    at: str


class DatedAccounts(Struct):
    items: list[DatedAccount]
    next_cursor: str | None
    freshness: Freshness


def dated_account(context: ReadContext, account_id: str, at: int) -> DatedAccount:
    """The viewer must have loaded the account."""
    return DatedAccount(*astuple(author_of(context, account_id)), at=format_time(at))
