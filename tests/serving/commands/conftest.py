import pytest

from tests.serving.helpers import SEARCH

PROJECTIONS = (*SEARCH, "author", "home")


@pytest.fixture
def api(deploy, store):
    """Its projections move only when told to, so a command does not wait for them."""
    return deploy(store | {"commands.settle_seconds": 0}, projections=PROJECTIONS)
