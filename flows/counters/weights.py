"""Which rows count: those of accounts that are neither suspended nor deleted.

S account           its status, and the time of that. Every shard has every account's
Q table, account    its rows in that table are being recounted (see `Recounts`)
"""

from functools import partial

from msgspec import msgpack

from connectors.shard_store import ShardStore, Writes
from flows.state.keys import id_part
from flows.state.recounts import Recount, Recounts
from flows.state.rows import ids_under, rows_by_id
from schemas.events import ACCOUNT_FIELDS, AccountStatus, AccountUpdated

# The tables whose keys start with an account, and whose rows count only while it is active.
ACTS, RESPONSES, FOLLOWS_BY, FOLLOWS_OF = TABLES = b"A", b"R", b"G", b"F"

# The account and the key of each row whose weight changes, and by how much.
Reweighed = list[tuple[str, bytes, int]]

_STEP_ROWS = 1_024
# Few accounts ever get a status. Up to this many, the others' are not looked for.
_MAX_LISTED = 50_000
_LEFT_OUT = Recount(False, False)
_decode_status = msgpack.Decoder(tuple[int, AccountStatus]).decode


def rows_of(table: bytes, account_id: str) -> bytes:
    return table + id_part(account_id)


class Exceptions(dict[str, Recount[bool]]):
    """Of some accounts, those whose rows in a table may not all count."""

    def weight(self, account_id: str, row: bytes) -> int:
        return account_id not in self or self[account_id].value_at(row)


class Weights:
    """A transaction calls `step` first, which recounts committed rows, and then changes rows."""

    def __init__(self, store: ShardStore) -> None:
        self._store = store
        self._recounts: dict[bytes, Recounts[bool]] = {
            table: Recounts(store, b"Q" + table, bool, partial(rows_of, table), _STEP_ROWS)
            for table in TABLES
        }
        # By table, the recounts that the open transaction has changed.
        self._moved: dict[bytes, dict[str, Recount[bool]]] = {}
        # The accounts in `S`. Past `_MAX_LISTED` it grows no more, and is not used.
        self._listed = set(ids_under(store, b"S", _MAX_LISTED + 1))

    @property
    def under_way(self) -> int:
        return sum(recounts.count for recounts in self._recounts.values())

    def step(
        self, updates: list[AccountUpdated], writes: Writes, *, resumes: bool
    ) -> dict[bytes, Reweighed]:
        """Starts on those updates, and with `resumes` goes on with earlier ones. By table."""
        changes, reweighed = self._merge_statuses(updates, writes), {}
        for table, recounts in self._recounts.items():
            step = recounts.step(changes, writes, resumes=resumes)
            earlier = {account: Recount(*change) for account, change in changes.items()}
            earlier |= recounts.stored(step.moved)
            self._moved[table] = step.moved
            reweighed[table] = [
                (account, row, gain)
                for account, row in step.rows
                if (gain := step.moved[account].value_at(row) - earlier[account].value_at(row))
            ]
        return reweighed

    def exceptions(self, table: bytes, account_ids: set[str]) -> Exceptions:
        if len(self._listed) <= _MAX_LISTED:
            account_ids = account_ids & self._listed
        statuses = rows_by_id(self._store, b"S", account_ids, _decode_status)
        left_out = {key: _LEFT_OUT for key, (_, status) in statuses.items() if status != "active"}
        return Exceptions(left_out | self._recounts[table].stored(statuses) | self._moved[table])

    def _merge_statuses(
        self, updates: list[AccountUpdated], writes: Writes
    ) -> dict[str, tuple[bool, bool]]:
        """Whether each account was active and whether it is, where those differ."""
        account_ids = {update.account_id for update in updates}
        before = rows_by_id(self._store, b"S", account_ids, _decode_status)
        after: dict[str, tuple[int, AccountStatus]] = {}
        for update in updates:
            if update.status is not None:
                offer, account_id = (update.at, update.status), update.account_id
                held = after.get(account_id) or before.get(account_id)
                if held is None or ACCOUNT_FIELDS["status"].wins(offer, held):
                    after[account_id] = offer
        changes = {}
        for account_id, (at, status) in after.items():
            writes.put(b"S" + account_id.encode(), msgpack.encode((at, status)))
            if len(self._listed) <= _MAX_LISTED:
                self._listed.add(account_id)
            was_active = account_id not in before or before[account_id][1] == "active"
            if was_active != (status == "active"):
                changes[account_id] = was_active, not was_active
        return changes
