from contextlib import closing

import pytest

from connectors.atproto import identity
from tests.feedloom.bluesky.rig import Site


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(identity, "RESOLVE_SECONDS", 60)
        with closing(Site(tmp_path_factory.mktemp("generator"))) as deployment:
            yield deployment


@pytest.fixture
def configure(site):
    """Changes one section of its settings, for one test."""
    usual = site.server.settings

    def change(section, **values):
        changed = getattr(usual, section).model_copy(update=values)
        site.server.configure(usual.model_copy(update={section: changed}))

    yield change
    site.server.configure(usual)
