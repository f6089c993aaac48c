"""The mentions and links of a post that a command writes, which its text may supply."""

from typing import Any

from feedloom.writes.unit_of_work import UnitOfWork
from flows.text.entities import links_in, names_in
from schemas.limits import MAX_ID_BYTES, MAX_MENTIONS_OR_LINKS, MAX_TEXT_CHARACTERS
from serving.errors import Unprocessable


def _named_accounts(work: UnitOfWork, text: str, *, by_id: bool = False) -> list[str]:
    """A name is a handle. Between two accounts that have none, or with `by_id`, it may be an id."""
    state, names = work.state, names_in(text)[:MAX_MENTIONS_OR_LINKS]
    names = [readings for readings in names if len(readings[-1].encode()) <= MAX_ID_BYTES]
    if not names:
        return []
    holders = state.accounts.holders_of({name for readings in names for name in readings})
    by_id = by_id or state.accounts.get(work.actor_id).handle is None
    named = {}
    for readings in names:
        if (holder := next(filter(None, map(holders.get, readings)), None)) is not None:
            named[holder] = True
        elif by_id:
            named.setdefault(readings[-1], False)
    accounts = state.accounts.get_many(named)
    state.sources.require_answers()
    return [
        account_id
        for account_id, is_holder in named.items()
        if accounts[account_id].status == "active"
        and account_id not in state.sources.taken_down.accounts
        and (is_holder or accounts[account_id].handle is None)
    ]


def check_mentions(work: UnitOfWork, text: str, mentions: tuple[str, ...]) -> None:
    """Or an end user could notify anyone, with nothing in the post to show for it."""
    if mentions and work.caller.subject is not None:
        for account_id in set(mentions).difference(_named_accounts(work, text, by_id=True)):
            raise Unprocessable(f"mentions: the text does not name {account_id[:80]!r} with an @")


def from_text(work: UnitOfWork, text: str, given: set[str]) -> dict[str, Any]:
    """The mentions and the links, unless they are among the given fields."""
    found: dict[str, Any] = {}
    if "mentions" not in given:
        found["mentions"] = tuple(_named_accounts(work, text))
    if "links" not in given:
        links = (link for link in links_in(text) if len(link) <= MAX_TEXT_CHARACTERS)
        found["links"] = tuple(links)[:MAX_MENTIONS_OR_LINKS]
    return found
