"""Terms that are kept out of trends, by the policy or by `trends.denied_terms`."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from connectors.canonical.store import AuditRecord, CanonicalStore
from flows.trends.ranking.denials import deniable_term
from serving.access.policy import MAX_REASON_CHARACTERS, Policy, change_policy
from serving.errors import Taken, Unprocessable


class Denial(Struct):
    term: str
    source: Literal["policy", "settings"]
    reason: str | None


class Denials(Struct):
    items: list[Denial]


def list_denials(policy: Policy, in_settings: Sequence[str]) -> Denials:
    items = [Denial(term, "policy", reason) for term, reason in policy.denied_terms.items()]
    items += [Denial(term, "settings", None) for term in in_settings]
    return Denials(sorted(items, key=lambda denial: (denial.term.casefold(), denial.source)))


def _checked(spelling: str) -> int:
    if (term := deniable_term(spelling.strip())) is None:
        raise Unprocessable(
            f"{spelling[:40]!r} cannot trend: give a hashtag, a cashtag, a link, or one or two"
            " words that are no stop words"
        )
    return term


def _others(policy: Policy, term: int) -> dict[str, str | None]:
    denied = policy.denied_terms
    return {spelling: denied[spelling] for spelling in denied if deniable_term(spelling) != term}


def deny(store: CanonicalStore, spelling: str, reason: str | None, caller: str) -> Policy:
    """It replaces a denial of the same term in any spelling."""
    term, spelling = _checked(spelling), " ".join(spelling.split())
    if len(reason or "") > MAX_REASON_CHARACTERS:
        raise Unprocessable(f"a reason is limited to {MAX_REASON_CHARACTERS:,} characters")
    return change_policy(
        store,
        lambda policy: replace(policy, denied_terms=_others(policy, term) | {spelling: reason}),
        AuditRecord(caller, "trends.deny", {"term": spelling, "reason": reason}),
    )


def allow(store: CanonicalStore, spelling: str, in_settings: Sequence[str], caller: str) -> Policy:
    if (term := _checked(spelling)) in map(deniable_term, in_settings):
        raise Taken(f"nothing was written: first take {spelling!r} out of trends.denied_terms")
    return change_policy(
        store,
        lambda policy: replace(policy, denied_terms=_others(policy, term)),
        AuditRecord(caller, "trends.allow", {"term": spelling}),
    )
