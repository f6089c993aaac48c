import pytest

from tests.support.deployment import TIMELINES
from tests.support.streams import Live


@pytest.fixture
def serve(deploy):
    """Gives a deployment, and its server of streams.

    `counters` catches up first, as a stream waits for counts only briefly.
    """
    started = []

    def make(settings=None, projections=("counters", *TIMELINES), **options):
        started.append(Live(deploy(settings, projections=projections, **options)))
        return started[-1].deployment, started[-1]

    yield make
    for live in started:
        live.close()
