"""Legal holds, denied terms, and what is withheld where: one fact, which every change audits."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct, msgpack
from msgspec.structs import replace

from connectors.canonical.sql import CanonicalUnavailable
from connectors.canonical.store import (
    AuditRecord,
    CanonicalStore,
    Change,
    Conflict,
    Fact,
    Put,
    Subject,
)
from connectors.greenlets import in_thread
from connectors.siblings import Number, Siblings
from schemas.errors import FeedloomError
from serving.errors import Unavailable, Unprocessable

MAX_ENTRIES = 10_000
MAX_REASON_CHARACTERS = 1_000
_SUBJECT: Subject = ("policy",)
# In place of a country: a takedown, for readers who have none too.
EVERYWHERE = "*"
_KEPT_SECONDS = 0.7
_TRIES = 20


def _iso_code(country: str) -> str:
    """People write UK, where a look-up of a reader's address gives GB."""
    return "GB" if country == "UK" else country


class Withheld(NamedTuple):
    """In one country."""

    posts: frozenset[str] = frozenset()
    accounts: frozenset[str] = frozenset()


class Policy(Struct, frozen=True, dict=True):
    version: int = 0
    # Each hold's reason, by its name.
    holds: dict[str, str] = {}
    # Countries, by id.
    withheld_posts: dict[str, list[str]] = {}
    withheld_accounts: dict[str, list[str]] = {}
    # Each one's reason, if it was given one.
    denied_terms: dict[str, str | None] = {}

    @cached_property
    def by_country(self) -> dict[str, Withheld]:
        def ids(table: dict[str, list[str]], country: str) -> frozenset[str]:
            wanted = {country, EVERYWHERE}
            return frozenset(
                id for id, countries in table.items() if wanted & set(map(_iso_code, countries))
            )

        posts, accounts = self.withheld_posts, self.withheld_accounts
        codes = set(map(_iso_code, {EVERYWHERE}.union(*posts.values(), *accounts.values())))
        return {code: Withheld(ids(posts, code), ids(accounts, code)) for code in codes}


def _decoded(fact: Fact | None) -> Policy:
    return Policy() if fact is None else msgpack.decode(fact.value, type=Policy)


def read_policy(store: CanonicalStore) -> Policy:
    return _decoded(store.facts([_SUBJECT]).get(_SUBJECT))


def change_policy(
    store: CanonicalStore, edit: Callable[[Policy], Policy], why: AuditRecord
) -> Policy:
    for _ in range(_TRIES):
        if (new := edit(old := read_policy(store))) == old:
            return old
        withheld = len(new.withheld_posts) + len(new.withheld_accounts)
        if len(new.holds) + withheld + len(new.denied_terms) > MAX_ENTRIES:
            raise Unprocessable(f"the policy is limited to {MAX_ENTRIES:,} entries")
        new = replace(new, version=old.version + 1)
        audited = replace(why, details=why.details | {"version": new.version})
        puts = {_SUBJECT: Put(msgpack.encode(new), old.version)}
        with suppress(Conflict):
            store.commit(Change(why.caller, puts, audited=audited))
            return new
    raise Unavailable("the policy keeps changing; nothing was written")


def refuse_under_hold(store: CanonicalStore | None, what: str) -> None:
    if store is not None and (holds := read_policy(store).holds):
        names = ", ".join(map(repr, list(holds)[:5]))
        raise FeedloomError(
            f"{what} would destroy data under legal hold ({names}): release each with"
            " DELETE /v1/admin/holds/NAME first"
        )


class KnownPolicy:
    """A server's copy. While the store is down the last one is used; with none, reads fail."""

    def __init__(self, store: CanonicalStore | None, siblings: Siblings) -> None:
        self._store = store
        self._siblings = siblings
        self._lock = threading.Lock()
        self.latest: Policy | None = None if store else Policy()
        self._read_at = -_KEPT_SECONDS

    def take(self, policy: Policy) -> None:
        """From now on, none of this server's processes reads under an earlier one."""
        with self._lock:
            if self.latest is None or policy.version > self.latest.version:
                self.latest = policy
            if policy.version > self._siblings.own(Number.POLICY_VERSION):
                self._siblings.set_own(Number.POLICY_VERSION, policy.version)

    def refresh(self) -> None:
        """Asks the store, unless it just has. Another server may have changed the policy."""
        if self._store is None:
            return
        # A local store is asked only once it has changed, so no such time may be passed over.
        if not self._store.sql.is_remote or time.monotonic() > self._read_at + _KEPT_SECONDS:
            self._ask(self._store)

    def _ask(self, store: CanonicalStore) -> None:
        began_at, fact = time.monotonic(), store.facts([_SUBJECT]).get(_SUBJECT)
        if self.latest is None or (fact is not None and fact.revision != self.latest.version):
            self.take(_decoded(fact))
        self._read_at = began_at

    def current(self) -> Policy:
        """With every change that any server has acknowledged, unless the store is down."""
        if self._store is not None:
            with suppress(CanonicalUnavailable):
                in_thread(self._ask, self._store)
        assert self.latest is not None  # A read does not begin without one.
        return self.latest

    def withheld_in(self, country: str | None) -> Withheld:
        newest = max(self._siblings.cells(Number.POLICY_VERSION))
        if self._store is not None and (self.latest is None or self.latest.version < newest):
            self.take(in_thread(read_policy, self._store))
        assert self.latest is not None
        by_country = self.latest.by_country
        return by_country.get(_iso_code(country or EVERYWHERE)) or by_country[EVERYWHERE]
