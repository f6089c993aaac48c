import itertools

import pytest

from tests.flows.trends.rig import Rig


@pytest.fixture
def new_rig(tmp_path):
    rigs, numbers = [], itertools.count()

    def make(**settings):
        rigs.append(Rig(tmp_path / str(next(numbers)), **settings))
        return rigs[-1]

    yield make
    for rig in rigs:
        rig.close()
