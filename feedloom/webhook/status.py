"""The state of the webhook, from its checkpoint."""

from collections.abc import Iterator

from msgspec import Struct

from connectors.log import distance
from feedloom.webhook.checkpoint import active_checkpoint
from flows.control.cluster_state import ClusterState
from schemas import times

# A sender reports every 2 s, and another takes its place after 10.
_SILENT_SECONDS = 30
_OLD_SECONDS = 120


class WebhookStatus(Struct):
    # Some server's sender has lately reported.
    up: bool
    # Events of any type that it has yet to deal with.
    lag_events: int
    # The age of the oldest of those, or of `waiting`.
    lag_seconds: float
    # Notifications that are being sent, or will be tried again.
    waiting: int
    # These three count from when it was turned on.
    delivered: int
    failed_requests: int
    dropped: int
    last_error: str | None
    last_error_at: str | None


def webhook_status(cluster: ClusterState, log_id: str) -> WebhookStatus | None:
    if (saved := active_checkpoint(cluster.documents)) is None or saved.log_id != log_id:
        return None
    waiting = [act.appended_at for act in saved.unsent if act.recipient]
    waited_seconds = (cluster.now - min(waiting, default=cluster.now)) / times.SECOND
    return WebhookStatus(
        up=cluster.now - saved.reported_at < _SILENT_SECONDS * times.SECOND,
        lag_events=distance(saved.offsets, cluster.head),
        lag_seconds=max(cluster.seconds_behind(saved.offsets), waited_seconds),
        waiting=len(waiting),
        delivered=saved.delivered,
        failed_requests=saved.failed,
        dropped=saved.dropped,
        last_error=saved.last_error,
        last_error_at=times.format_time(saved.last_error_at) if saved.last_error_at else None,
    )


def webhook_problems(webhook: WebhookStatus | None) -> Iterator[str]:
    if webhook is not None and not webhook.up:
        yield "no server sends the webhook"
    elif webhook is not None and webhook.lag_seconds > _OLD_SECONDS:
        behind = f"the webhook is {webhook.lag_seconds:.0f} s behind"
        yield ": ".join(filter(None, [behind, webhook.last_error]))
