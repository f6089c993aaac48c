"""PostgreSQL that trusts its own network, with the superuser `feedloom`."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from infra.services import programs
from infra.services.server import Server, run

_USER = "feedloom"


def _program(name: str) -> str:
    return str(Path(programs.find("postgres")).resolve().with_name(name))


def _account() -> pwd.struct_passwd:
    try:
        return pwd.getpwnam("postgres")
    except KeyError:
        return pwd.getpwnam("nobody")


def _without_root() -> list[str]:
    """A command prefix, as PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return []
    account = _account()
    return ["setpriv", f"--reuid={account.pw_uid}", f"--regid={account.pw_gid}", "--clear-groups"]


class Postgres(Server):
    name = "postgres"
    fixed_port = 15432
    _stop_signal = signal.SIGINT  # SIGTERM would wait for every client to leave.

    @property
    def url(self) -> str:
        return f"postgresql://{_USER}@{self.address}/postgres"

    @classmethod
    def install(cls) -> None:
        programs.install("postgres")

    def _prepare(self) -> list[str]:
        data = self._data_directory()
        if not (data / "PG_VERSION").exists():
            options = [f"--username={_USER}", "--auth=trust", "--encoding=UTF8", "--locale=C"]
            run([*_without_root(), _program("initdb"), *options, "--no-sync", data])
            (data / "pg_hba.conf").write_text("host all all samenet trust\n")
        listening = ["-h", self.host, "-p", str(self.port), "-k", ""]
        return [*_without_root(), _program("postgres"), "-D", str(data), *listening]

    def _data_directory(self) -> Path:
        data = self.directory / "data"
        if data.exists():
            return data.resolve()
        data.unlink(missing_ok=True)
        if subprocess.run([*_without_root(), "test", "-x", self.directory]).returncode:
            # Opening up a parent such as /root is not ours to do, so the data lives elsewhere.
            data.symlink_to(tempfile.mkdtemp(prefix="feedloom-postgres-", dir="/tmp"))
        else:
            data.mkdir(mode=0o700)
        if os.geteuid() == 0:
            shutil.chown(data, _account().pw_uid, _account().pw_gid)
        return data.resolve()

    def _probe(self) -> list[str]:
        return [_program("pg_isready"), "--timeout=2", f"--dbname={self.url}"]
