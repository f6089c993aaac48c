import pytest


@pytest.fixture
def site(deploy, cli):
    """A deployment, on whose data directory `cli` then works."""
    deployment = deploy()
    cli.settings["data"] = deployment.settings.data
    return deployment
