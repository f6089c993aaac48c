"""Gives an account a handle that cannot be mistaken for another's."""

from unicodedata import normalize

import regex

from feedloom.writes.unit_of_work import UnitOfWork
from flows.graph.accounts import fold_handle
from flows.graph.accounts.skeletons import INVISIBLE, skeletons
from schemas import times
from serving.canonical_reader import skeleton_subject
from serving.errors import Taken, Unprocessable

# Nothing says how a private or unassigned character looks.
_REFUSED = regex.compile(rf"{INVISIBLE.pattern}|[\p{{Co}}\p{{Cn}}]")


def _check_characters(handle: str) -> None:
    for character in handle:
        if _REFUSED.search(character + normalize("NFKC", character)):
            raise Unprocessable(
                "handle: it must have no spaces and no control, invisible or unassigned"
                f" characters, and has U+{ord(character):04X}"
            )


def _is_released(work: UnitOfWork, account_id: str) -> bool:
    """It was deleted long enough ago for its handle to be free."""
    account, days = work.state.accounts.get(account_id), work.state.settings.handle_hold_days
    return account.status == "deleted" and account.status_at + days * times.DAY <= times.now()


def claim_handle(work: UnitOfWork, handle: str) -> None:
    """An account may keep what it has, even if a raw event gave it what a command would not."""
    state, folded = work.state, fold_handle(handle)
    own = state.accounts.get(work.actor_id).handle
    if handle != own:
        _check_characters(handle)
    wanted = skeletons(handle)
    if own is not None and fold_handle(own) == folded and not _is_released(work, work.actor_id):
        wanted -= skeletons(own)

    def is_rival(other: str | None) -> bool:
        return other is not None and other != work.actor_id and not _is_released(work, other)

    if is_rival(state.accounts.holder_of(handle)):
        raise Taken("another account has that handle")
    if any(map(is_rival, state.accounts.lookalikes(wanted))):
        raise Taken("another account has a handle that looks like that one")
    state.sources.require_projections()
    # Of two commands that race for lookalikes, the store refuses the second.
    for subject in (("holder", folded), *map(skeleton_subject, wanted)):
        work.put(subject, work.actor_id)


def reclaim_handle(work: UnitOfWork) -> str | None:
    """The released handle of an account that returns, which it must take anew."""
    handle = work.state.accounts.get(work.actor_id).handle
    if handle is None or not _is_released(work, work.actor_id):
        return None
    try:
        claim_handle(work, handle)
    except Taken as taken:
        raise Taken(f"give a new handle: since this account was deleted, {taken}") from None
    return handle
