from contextlib import closing

import pytest

from tests.support.atproto import Directory


@pytest.fixture
def directory():
    with closing(Directory()) as stand_in:
        yield stand_in
        stand_in.is_answering.set()
