from itertools import count

import pytest

from connectors.shard_store import ShardStore, StoreTuning
from flows.places import TOP
from flows.search import PROJECTION
from flows.search.language.parser import parse
from flows.search.language.query import filter_values
from flows.search.settings import SearchSettings
from flows.shard import Delivery
from flows.state.checkpoint import ShardIdentity


class OneShard:
    """A search shard on real RocksDB, driven as the dataflow drives it."""

    def __init__(self, path, **settings):
        self._path = path
        self._settings = {"query_seconds": 5} | settings
        self._offsets = count(1)
        self._open()

    def _open(self):
        identity = ShardIdentity("search", PROJECTION.version, 1, 0, 1, "log")
        store = ShardStore(self._path, StoreTuning(families=PROJECTION.families))
        self.shard = PROJECTION.shard_class(store, identity, SearchSettings(**self._settings))

    def reopen(self, **settings):
        self.shard.store.close()
        self._settings |= settings
        self._open()

    def apply(self, events):
        analyses = PROJECTION.analyse(events)
        arrivals = [event.at for event in events]
        self.shard.accept([Delivery(0, {}, {0: next(self._offsets)}, events, arrivals, analyses)])

    def settle(self):
        self.shard.maintain()
        while self.shard.merge_step():
            pass

    def pages(self, text, size):
        accounts = {name: [name] for name in filter_values(parse(text), "from", "to")}
        start = TOP
        while start is not None:
            found = self.shard.latest(text, accounts, start, size, self._settings["query_seconds"])
            assert found.resume is None or found.resume > start
            start = found.resume
            yield found

    def find(self, text, size=200):
        return [place.post_id for found in self.pages(text, size) for place in found.places]


@pytest.fixture
def open_shard(tmp_path):
    opened = []

    def open_one(**settings):
        opened.append(OneShard(tmp_path / str(len(opened)), **settings))
        return opened[-1]

    yield open_one
    for each in opened:
        each.shard.store.close()
