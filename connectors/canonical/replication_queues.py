"""Queues for other regions and the webhook, written in a command's own transaction.

They are the table `shipments`, where `lane` is the queue and `parcel` the payload.
As in the outbox, a row leaves once it has been delivered, and no cursor can pass over one.
"""

from collections.abc import Callable, Sequence

from connectors.canonical.queue_head import QueueHead
from connectors.canonical.sql import Sql

WEBHOOK_QUEUE = "webhook"
_HEAD = QueueHead("shipments", "parcel", max_rows=2_000, max_bytes=4 * 1024 * 1024)


class ReplicationQueues:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    def oldest_at(self, queue: str) -> int | None:
        sql = "SELECT added_at FROM shipments WHERE lane = ? ORDER BY id LIMIT 1"
        return next((added_at for (added_at,) in self._sql.select(sql, (queue,))), None)

    def waiting(self, queue: str) -> dict[int, bytes]:
        """The oldest, by number."""
        return dict(_HEAD.select(self._sql, "id, parcel", "lane = ?", queue))

    def remove(self, numbers: Sequence[int]) -> None:
        with self._sql.transaction(b"\0shipped", is_durable=False) as transaction:
            marks = ", ".join("?" * len(numbers))
            transaction.execute(f"DELETE FROM shipments WHERE id IN ({marks})", numbers)

    def revise(self, revise: Callable[[bytes], bytes]) -> None:
        """Rewrites every payload that waits for a region."""
        after, later = 0, f"lane != '{WEBHOOK_QUEUE}' AND id > ?"
        while rows := _HEAD.select(self._sql, "id, parcel", later, after):
            changes = [(new, number) for number, old in rows if (new := revise(old)) != old]
            with self._sql.transaction(b"\0shipped", is_durable=True) as transaction:
                for change in changes:
                    transaction.execute("UPDATE shipments SET parcel = ? WHERE id = ?", change)
            after = rows[-1][0]

    def drop_before(self, at: int) -> None:
        """Only ever a bounded batch from the table's start, so that it costs no scan."""
        oldest = self._sql.select("SELECT id, added_at FROM shipments ORDER BY id LIMIT 10000")
        if numbers := [number for number, added_at in oldest if added_at < at]:
            self.remove(numbers)
