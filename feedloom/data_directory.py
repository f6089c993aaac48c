"""What lies where in a data directory, and the backend made from it."""

import os
import secrets
import tomllib
from contextlib import closing
from pathlib import Path
from typing import Any

from connectors.embedded.control import EmbeddedControl
from connectors.embedded.dead_letters import EmbeddedDeadLetters
from connectors.embedded.log import EmbeddedLog
from connectors.locks import FileLock
from feedloom.settings import Settings
from flows.runtime.backend import Backend
from schemas.codec import Codec
from schemas.errors import FeedloomError

FORMAT_VERSION = 1


class DataDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.state = path / "state"
        try:
            path.mkdir(parents=True, exist_ok=True)
            with closing(FileLock(path / "locks" / "identity")) as lock, lock:
                identity = self._identity()
        except OSError as error:
            cause = "it is not a directory" if path.is_file() else error.strerror
            raise FeedloomError(f"cannot use {path} as the data directory: {cause}") from None
        if identity["format_version"] > FORMAT_VERSION:
            raise FeedloomError(
                f"{path} has format {identity['format_version']}, but this release reads up to"
                f" {FORMAT_VERSION}: upgrade Feedloom"
            )
        self.secret = bytes.fromhex(identity["secret"])

    def _identity(self) -> dict[str, Any]:
        path = self.path / "identity.toml"
        if not path.exists():
            draft = path.with_suffix(".new")
            draft.touch(mode=0o600)
            with draft.open("w") as file:
                file.write(f'format_version = {FORMAT_VERSION}\nsecret = "{secrets.token_hex()}"\n')
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        try:
            return tomllib.loads(path.read_text())
        except ValueError as error:
            raise FeedloomError(f"{path} is damaged: {error}") from None

    def claim(self, name: str) -> FileLock:
        """Held by the `up` or `run` that looks after a projection, across its worker's restarts."""
        return FileLock(self.path / "locks" / f"{name}.claim")

    def tenancy(self, name: str) -> FileLock:
        """Held by the process that has a projection's shards open."""
        return FileLock(self.path / "locks" / f"{name}.open")


def open_backend(settings: Settings) -> Backend:
    directory = DataDirectory(settings.data)
    return Backend(
        EmbeddedLog(directory.path / "log.sqlite", settings.log.partitions),
        EmbeddedControl(directory.path),
        EmbeddedDeadLetters(directory.path / "dead-letters.sqlite"),
        Codec(),
        directory.secret,
    )
