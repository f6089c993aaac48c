"""A request to follow is no event, so its command leaves word of it in the canonical store."""

from msgspec import msgpack

from connectors.canonical.replication_queues import WEBHOOK_QUEUE
from connectors.canonical.store import CanonicalStore
from feedloom.webhook.checkpoint import FORMAT_VERSION, Act, active_checkpoint
from flows.control.documents import Documents
from flows.notifications.groups import Group
from schemas.errors import refuse_later_format


def request_entries(
    documents: Documents, follower_id: str, target: str, at: int
) -> list[tuple[str, bytes]]:
    """For the command's own transaction. There are none while the webhook is off."""
    if active_checkpoint(documents) is None:
        return []
    return [(WEBHOOK_QUEUE, msgpack.encode((FORMAT_VERSION, follower_id, target, at)))]


def queued_requests(store: CanonicalStore) -> dict[int, Act]:
    """The oldest, by row."""
    acts = {}
    for row, packed in store.replication_queues.waiting(WEBHOOK_QUEUE).items():
        version, *fields = msgpack.decode(packed)
        refuse_later_format("a follow request for the webhook", version, FORMAT_VERSION)
        follower_id, target, at = fields
        acts[row] = Act(Group("follow_request", target, False), follower_id, at, at, target)
    return acts
