import pytest

from tests.limits import rig


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    with rig.capped_server(tmp_path_factory.mktemp("limits")) as server:
        yield server


@pytest.fixture
def server(shared_server):
    """Whatever a test sends, the same processes must go on taking events and answering."""
    yield shared_server
    rig.assert_unharmed(shared_server)
