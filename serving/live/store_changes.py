"""What changes streams and is not on the log: the policy, and requests to follow."""

import asyncio
from collections.abc import Collection
from contextlib import suppress

from connectors.canonical.sql import CanonicalUnavailable
from connectors.canonical.store import CanonicalStore, Subject
from flows.notifications.groups import Group
from schemas import times
from serving.access.policy import Policy
from serving.live.changes import Changes, Key, account_key, followers_key
from serving.reads.follow_requests import REQUEST_NOTES, note_of_request
from serving.service import Service

# For clocks that differ, and for a command that commits late.
_MARGIN = 10 * times.SECOND


class StoreChanges:
    """One poll for the whole process. It asks a local store only once that has changed."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._policy = service.policy.latest or Policy()
        self._version: int | None = None
        self._notes: set[Subject] = set()
        self._polled_at = times.now()

    async def poll(self, recipients: Collection[Key]) -> Changes:
        changes, store = Changes(self._withheld_anew()), self._service.backend.canonical
        if store is None or not recipients:
            self._polled_at = times.now()
        elif (version := store.sql.version()) is None or version != self._version:
            with suppress(CanonicalUnavailable):
                asked = await asyncio.to_thread(self._new_notes, store)
                self._version = version
                for account_id in map(str, recipients) if asked else ():
                    if note_of_request(account_id, 0)[-1] in asked:
                        changes.keys.add(followers_key(account_id))
                        changes.groups.add(Group("follow_request", account_id, False))
        return changes

    def _withheld_anew(self) -> set[Key]:
        """The server's reads keep its copy of the policy current."""
        old, new = self._policy, self._service.policy.latest
        if new is None or new is old:
            return set()
        self._policy = new
        accounts = _differing(old.withheld_accounts, new.withheld_accounts)
        return {*_differing(old.withheld_posts, new.withheld_posts), *map(account_key, accounts)}

    def _new_notes(self, store: CanonicalStore) -> set[str]:
        now, start = times.now(), note_of_request("", self._polled_at - _MARGIN)
        notes = {subject for subject, _ in store.scan(REQUEST_NOTES, start)}
        new, self._notes, self._polled_at = notes - self._notes, notes, now
        return {subject[-1] for subject in new}


def _differing(old: dict[str, list[str]], new: dict[str, list[str]]) -> list[str]:
    return [each for each in old.keys() | new.keys() if old.get(each) != new.get(each)]
