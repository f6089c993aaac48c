"""What a shard commits with every change: who it is, and how much of the log it holds."""

from pathlib import Path

from msgspec import Struct, field, msgpack
from msgspec.structs import replace

from connectors.log import Offsets
from connectors.truncation import Epochs
from schemas.errors import FeedloomError, refuse_later_format

FORMAT_VERSION = 1
# Projections start their own keys with a letter.
RUNTIME_PREFIX = b"\x00"
CHECKPOINT_KEY = RUNTIME_PREFIX + b"checkpoint"


class ShardIdentity(Struct, frozen=True):
    projection: str
    version: int
    generation: int
    number: int
    count: int
    log_id: str


class Checkpoint(Struct):
    identity: ShardIdentity
    offsets: Offsets = field(default_factory=dict)
    counters: dict[str, int] = field(default_factory=dict)
    # Only on Kafka. A partition without one takes its leader's when the shard is opened.
    epochs: Epochs = field(default_factory=dict)
    # Up to here, it has had the events that never expire from its seed.
    seeded_to: Offsets = field(default_factory=dict)
    format_version: int = FORMAT_VERSION


class _AnyCheckpoint(Struct):
    format_version: int


def reassigned(
    stored: bytes | None, identity: ShardIdentity, log_id: str, path: Path
) -> Checkpoint:
    """A copy's checkpoint, made from that log, as the checkpoint of a new generation."""
    if stored is None:
        return Checkpoint(identity)
    generation = msgpack.decode(stored)["identity"]["generation"]
    found = open_checkpoint(stored, replace(identity, generation=generation, log_id=log_id), path)
    return replace(found, identity=identity)


def open_checkpoint(stored: bytes | None, expected: ShardIdentity, path: Path) -> Checkpoint:
    """The stored checkpoint if it is the expected shard's. Other state is refused, never wiped."""
    if stored is None:
        return Checkpoint(expected)
    format_version = msgpack.decode(stored, type=_AnyCheckpoint).format_version
    refuse_later_format(path, format_version, FORMAT_VERSION)
    checkpoint = msgpack.decode(stored, type=Checkpoint)
    found = checkpoint.identity
    if found.log_id != expected.log_id:
        raise FeedloomError(
            f"{path} was built from log {found.log_id}, not this one ({expected.log_id}):"
            f" point Feedloom at that log, or move {path.parent.parent} away to start again"
        )
    if found.version != expected.version:
        raise FeedloomError(
            f"{path} holds version {found.version} of {found.projection},"
            f" where the plan names version {expected.version}"
        )
    if found != expected:
        raise FeedloomError(f"{path} holds {found}, where {expected} belongs")
    return checkpoint
