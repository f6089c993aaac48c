"""How far the webhook has come, and who sends it. Both are one document in the control plane."""

from hashlib import blake2b

from msgspec import Struct, msgpack
from msgspec.structs import replace

from connectors.log import Offsets
from flows.backend import Backend
from flows.control.documents import ControlDocument, Documents
from flows.notifications.groups import STORED_KINDS, Group
from schemas import times

FORMAT_VERSION = 1


class Act(Struct, array_like=True, frozen=True, gc=False):
    """One account's part in a notification. It holds only ids: the rest is read as it is sent."""

    group: Group
    actor_id: str
    at: int
    appended_at: int
    # Empty until the posts that it names are known.
    recipient: str = ""
    failures: int = 0
    # Those of them before which other messages had gone through, and how many had by the last.
    refusals: int = 0
    others_delivered: int = 0

    @property
    def id(self) -> str:
        """An account can ask to follow many times, but its like of a post is only ever one."""
        group = self.group
        detail = self.at if group.kind in STORED_KINDS else group.post_id
        parts = group.kind, self.recipient, self.actor_id, detail
        return f"msg_{blake2b(msgpack.encode(parts), digest_size=16).hexdigest()}"


class Checkpoint(Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    log_id: str
    # When it was turned on, or the log was replaced.
    since: int
    # What lies before these is done with, or in `unsent`.
    offsets: Offsets
    unsent: tuple[Act, ...] = ()
    # Empty once a sender has stopped cleanly.
    sender: str = ""
    reported_at: int
    # A server has started without a webhook. A sender that is still running takes this back.
    is_off: bool = False
    delivered: int = 0
    failed: int = 0
    dropped: int = 0
    last_error: str | None = None
    last_error_at: int | None = None


CHECKPOINT = ControlDocument("webhook", Checkpoint)


def active_checkpoint(documents: Documents) -> Checkpoint | None:
    found = CHECKPOINT.read(documents)
    return None if found is None or found.is_off else found


def to_resume(stored: Checkpoint | None, backend: Backend) -> Checkpoint:
    """After a restore, or a time without a webhook, it begins again at the log's end."""
    log = backend.log
    if stored is not None and stored.log_id == log.log_id and not stored.is_off:
        return stored
    now = times.now()
    return Checkpoint(log_id=log.log_id, since=now, offsets=log.head(), reported_at=now)


def turn_on(backend: Backend) -> None:
    def start(stored: Checkpoint | None) -> Checkpoint:
        resumed = to_resume(stored, backend)
        # After a clean stop, the status gives the new sender its usual time to report.
        return resumed if resumed.sender else replace(resumed, reported_at=times.now())

    CHECKPOINT.change(backend.control, start)


def turn_off(backend: Backend) -> None:
    if active_checkpoint(backend.documents()):
        CHECKPOINT.change(
            backend.control, lambda stored: stored and replace(stored, is_off=True, unsent=())
        )
