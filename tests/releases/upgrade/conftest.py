import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks import baseline


@pytest.fixture(scope="session")
def earlier():
    """The command of 0.1.0: from the environment that BASELINE names, or else installed once."""
    given = os.environ.get("BASELINE")
    release = baseline.release(SimpleNamespace(baseline=given and Path(given), say=print))
    return [str(release.python), "-P", "-m", "feedloom"]
