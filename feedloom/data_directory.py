"""The layout of a data directory, and the backend made from it."""

import os
import secrets
import tomllib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

from connectors.canonical.sqlite import SqliteSql
from connectors.canonical.store import CanonicalStore
from connectors.control import Control, ControlUnavailable
from connectors.dead_letters import DeadLetters
from connectors.embedded.control import EmbeddedControl
from connectors.embedded.dead_letters import EmbeddedDeadLetters
from connectors.embedded.log import EmbeddedLog
from connectors.embedded.scratch import spill_into
from connectors.filesystem.locks import FileLock
from connectors.filesystem.private_files import make_private_directory
from connectors.filesystem.scratch import remove_abandoned_scratch
from connectors.log import EventLog, LogUnavailable, Origin
from connectors.quotas import Allowances
from connectors.siblings import Siblings
from connectors.storage.archived_log import ArchivedLog
from connectors.storage.location import open_objects
from connectors.storage.snapshots import Snapshots
from feedloom.settings import FILE_NAME, Settings
from feedloom.store_record import WrongStore, missing_store, record_at_opening, require_kind
from flows.backend import Backend
from flows.control.disk_space import DiskSpace
from flows.control.first_write import FirstWrite
from flows.registry import PROJECTIONS
from flows.runtime.state_directory import StateDirectory
from schemas.codec import Codec
from schemas.errors import FeedloomError, refuse_later_format

if TYPE_CHECKING:
    from connectors.registry.schemas import SchemaRegistry

FORMAT_VERSION = 2
IDENTITY, LOG, DEAD_LETTERS = "identity.toml", "log.sqlite", "dead-letters.sqlite"
CANONICAL, BLUESKY = "canonical.sqlite", "bluesky.sqlite"
LOCKS, UNFINISHED_RESTORE = "locks", "unfinished-restore"
_CONTROL = "control.sqlite"
OWN_ENTRIES = ("*.sqlite*", "*.lock", "*.msgpack", FILE_NAME, "state", "storage", "scratch")


@contextmanager
def explaining_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = "it is not a directory" if path.is_file() else error.strerror
        raise FeedloomError(f"cannot use {path} as the data directory: {cause}") from None


class DataDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.state = path / "state"
        with explaining_errors(path):
            make_private_directory(path, OWN_ENTRIES)
            with self._identity_lock():
                if (path / UNFINISHED_RESTORE).exists():
                    raise FeedloomError(
                        f"a restore into {path} has not finished: run `feedloom restore` again,"
                        " or use another directory"
                    )
                identity = self._identity()
        self._format_version: int = identity["format_version"]
        refuse_later_format(path, self._format_version, FORMAT_VERSION)
        self.secret = bytes.fromhex(identity["secret"])
        self.node_id = sha256(self.secret).hexdigest()[:16]

    @contextmanager
    def _identity_lock(self) -> Iterator[None]:
        with closing(FileLock(self.path / LOCKS / "identity")) as lock, lock:
            yield

    def _write_identity(self, secret: bytes) -> None:
        temporary = (self.path / IDENTITY).with_suffix(".new")
        temporary.touch(mode=0o600)
        with temporary.open("w") as file:
            file.write(f'format_version = {FORMAT_VERSION}\nsecret = "{secret.hex()}"\n')
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(self.path / IDENTITY)

    def _identity(self) -> dict[str, Any]:
        if not (path := self.path / IDENTITY).exists():
            self._write_identity(secrets.token_bytes())
        try:
            return tomllib.loads(path.read_text())
        except ValueError as error:
            raise FeedloomError(f"{path} is damaged: {error}") from None

    def raise_format(self) -> None:
        """From then on, earlier releases refuse the directory."""
        if self._format_version < FORMAT_VERSION:
            with explaining_errors(self.path), self._identity_lock():
                self._write_identity(self.secret)
            self._format_version = FORMAT_VERSION

    def remove_abandoned_scratch(self) -> None:
        """What killed commands left here, and killed workers beside their shards."""
        remove_abandoned_scratch(self.path, *self.state.glob("*/generation-*"))

    def supervisor_lock(self, name: str) -> FileLock:
        """Held by the `up` or `run` that supervises a projection, across its worker's restarts."""
        return FileLock(self.path / LOCKS / f"{name}.claim")

    def generation_lock(self, name: str, generation: int) -> FileLock:
        """Held by the process that has a generation's shards open."""
        return FileLock(self.path / LOCKS / f"{name}.{generation}.open")


def state_of(settings: Settings, name: str) -> StateDirectory:
    directory = DataDirectory(settings.data)
    return StateDirectory(directory.state, PROJECTIONS[name], settings.projection(name))


def open_canonical(settings: Settings) -> CanonicalStore | None:
    if settings.postgres.url is None:
        is_one_host = settings.redis.url is None
        return CanonicalStore(SqliteSql(settings.data / CANONICAL)) if is_one_host else None
    try:
        from connectors.canonical.postgres import PostgresSql
    except ImportError:
        raise FeedloomError("postgres.url needs `pip install 'feedloom[postgres]'`") from None
    return CanonicalStore(PostgresSql(settings.postgres))


def open_registry(settings: Settings) -> "SchemaRegistry":
    from connectors.registry.schemas import SchemaRegistry  # Slow to import.

    return SchemaRegistry(settings.schema_registry, settings.kafka.topic)


def _recorded_canonical(settings: Settings, control: Control) -> CanonicalStore | None:
    """Raises `WrongStore` if the settings lead to another kind than the deployment has."""
    path = settings.data / CANONICAL
    if _has_local_store(settings):
        require_kind(control.documents(), "sqlite")
        if not path.exists():
            raise missing_store(path)
    else:
        require_kind(control.documents(), "none" if settings.postgres.url is None else "postgres")
    return open_canonical(settings)


def _has_local_store(settings: Settings) -> bool:
    return settings.postgres.url is None and settings.redis.url is None


def open_backend(
    settings: Settings, *, needs_store: bool = True, siblings: Siblings | None = None
) -> Backend:
    """A process whose result does not depend on the canonical store may go without it."""
    directory, secret = DataDirectory(settings.data), settings.cluster.secret
    if _has_local_store(settings) and not (directory.path / _CONTROL).exists():
        # First of all, so that a directory in use without one must have its store elsewhere.
        SqliteSql(directory.path / CANONICAL).close()
    spill_into(directory.path)
    directory.remove_abandoned_scratch()
    registry = open_registry(settings) if settings.schema_registry.url else None
    objects = open_objects(settings.storage, directory.path)
    origin = Origin(settings.region.name) if settings.region.name else None
    siblings = siblings or Siblings()
    log: EventLog
    dead_letters: DeadLetters
    control: Control
    allowances: Allowances
    with ExitStack() as opened:
        if settings.kafka.bootstrap_servers is None:
            log = EmbeddedLog(directory.path / LOG, settings.log.partitions, origin)
            opened.callback(log.close)
            dead_letters = EmbeddedDeadLetters(directory.path / DEAD_LETTERS)
        else:
            from connectors.kafka.dead_letters import KafkaDeadLetters  # Slow to import.
            from connectors.kafka.log import KafkaLog

            log = KafkaLog(settings.kafka, origin)
            opened.callback(log.close)
            dead_letters = KafkaDeadLetters(settings.kafka)
        opened.callback(dead_letters.close)
        if settings.redis.url is None:
            control, allowances = EmbeddedControl(directory.path), siblings.allowances
        else:
            from connectors.redis.control import RedisControl  # Slow to import.
            from connectors.redis.quotas import RedisAllowances

            control = RedisControl(settings.redis, log.log_id, directory.node_id, directory.path)
            allowances = RedisAllowances(control.link, siblings.allowances)
        opened.callback(control.close)
        try:
            canonical = _recorded_canonical(settings, control)
        except WrongStore:
            if needs_store:
                raise
            canonical = None
        opened.pop_all()
    node = None if settings.redis.url is None else directory.node_id
    backend = Backend(
        ArchivedLog(log, objects),
        control,
        dead_letters,
        Codec(registry=registry),
        directory.secret if secret is None else secret.get_secret_value().encode(),
        Snapshots(objects),
        DiskSpace(directory.path, settings.storage.min_free_bytes, control, node),
        FirstWrite(control, directory.raise_format),
        allowances,
        siblings,
        canonical,
        is_remote=settings.kafka.bootstrap_servers is not None,
    )
    with suppress(ControlUnavailable, LogUnavailable):  # Servers record it too, once they can.
        record_at_opening(backend)
    return backend
