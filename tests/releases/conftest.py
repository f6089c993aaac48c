import time

import pytest

from feedloom.shared_settings import with_shared
from flows.registry import PROJECTIONS
from schemas import times
from tests.support.deployment import Deployment


@pytest.fixture
def facts(release):
    return release.json("facts.json")


@pytest.fixture
def data(release, tmp_path):
    return release.unpack(tmp_path / "data")


@pytest.fixture
def open_data(facts, keep, monkeypatch):
    """An hour after the recording, whatever today is, so that nothing has expired."""
    shift = facts["at"] + 3_600 * times.SECOND - times.now()
    monkeypatch.setattr(times, "now", lambda: time.time_ns() // 1_000 + shift)
    # On a busy machine a whole test process can stand still for longer than a page would wait.
    monkeypatch.setattr("serving.paging.counts._TIMEOUT_SECONDS", 60)

    def open_with(data, settings=None):
        api = keep(Deployment(data, facts["settings"] | (settings or {}), tuple(PROJECTIONS)))
        api.server.configure(with_shared(api.settings, api.backend.documents()))
        return api

    return open_with
