import os
from unittest.mock import patch

import pytest

from tests.deployment import Deployment
from tests.serving.helpers import EVERYTHING


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One deployment of every projection for a whole module."""
    outside = {it: value for it, value in os.environ.items() if not it.startswith("FEEDLOOM_")}
    with patch.dict(os.environ, outside, clear=True):
        deployment = Deployment(tmp_path_factory.mktemp("data"), projections=EVERYTHING)
    yield deployment
    deployment.close()
