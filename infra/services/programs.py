"""Finds the programs that the servers need, and installs missing ones from Debian's packages."""

import os
import shutil
from pathlib import Path

from infra.services.server import ServiceError, run

_PACKAGES = {
    "ip": "iproute2",
    "java": "default-jre-headless",
    "mvn": "maven",
    "promtool": "prometheus",
    "redis-server": "redis-server",
    "postgres": "postgresql",
}


def _search(program: str) -> str | None:
    postgres = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    places = [os.environ.get("PATH", ""), "/usr/bin", "/usr/sbin", *map(str, postgres)]
    return shutil.which(program, path=os.pathsep.join(places))


def find(program: str) -> str:
    if path := _search(program):
        return path
    raise ServiceError(
        f"{program} is not installed: install it (the Debian package is {_PACKAGES[program]}),"
        " or run `python -m infra.services install` as root"
    )


def install(program: str) -> str:
    if not _search(program) and os.geteuid() == 0 and shutil.which("apt-get"):
        apt = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "--quiet", "--yes"]
        run([*apt, "update"])
        run([*apt, "install", "--no-install-recommends", _PACKAGES[program]])
    return find(program)
