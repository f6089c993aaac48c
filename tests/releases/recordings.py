"""What `record` leaves in each release's folder, and how answers are compared with it."""

import json
import math
import tarfile
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent
# These tell how a page was made, and when, rather than what it holds.
_PASSING = {"freshness", "coverage", "ranking", "newer_cursor"}


@dataclass(frozen=True)
class Release:
    name: str

    def path(self, file):
        return FOLDER / self.name / file

    def json(self, file):
        return json.loads(self.path(file).read_text())

    def answers(self):
        return dict(map(json.loads, self.path("answers.jsonl").read_text().splitlines()))

    def unpack(self, data):
        with tarfile.open(self.path("data.tar.xz")) as archive:
            # Python before 3.11.4 has no filters, and later ones warn unless given one.
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(data)
        return data


def for_releases(releases):
    return pytest.mark.parametrize("release", releases, ids=lambda release: release.name)


RELEASES = [Release(folder.name) for folder in sorted(FOLDER.glob("[0-9]*"))]
every_release = for_releases(RELEASES)


def answer(api, address):
    response = api.http.get(address)
    if response.is_error:
        return {"status": response.status_code}
    if response.headers["content-type"] != "application/json":
        return {"sha256": sha256(response.content).hexdigest()}
    body = {name: it for name, it in response.json().items() if name not in _PASSING}
    return body | {"next_cursor": bool(body["next_cursor"])} if "next_cursor" in body else body


def differences(old, new, where=""):
    """Fields may be added."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name, it in old.items():
            if name in new:
                yield from differences(it, new[name], f"{where}.{name}")
            else:
                yield f"{where}.{name} is gone"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for number, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{where}[{number}]")
    elif not (math.isclose(old, new) if type(old) is type(new) is float else old == new):
        yield f"{where} was {old!r:.200} and is {new!r:.200}"
