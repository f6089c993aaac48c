"""0.1.0 counted inactive accounts, and did not keep when an act was first made."""

import threading

from msgspec import msgpack

from feedloom.data_directory import DataDirectory
from feedloom.rebuild.coordinator import advance_rebuild
from flows.registry import PROJECTIONS
from flows.runtime.worker import Worker
from tests.releases.test_owners import RELEASE, open_data
from tests.support.api import update
from tests.support.deployment import edge, event, follow, post
from tests.support.processes import wait_until
from tests.support.rebuilding import plan
from tests.support.verifying import differences


def upgrade(api, name):
    """As a supervisor does by itself."""

    def advance():
        advance_rebuild(api.settings, api.backend, name, ())
        return plan(api.backend, name)

    new, state = advance().rebuild.generation, DataDirectory(api.settings.data).state
    with Worker(PROJECTIONS[name], api.settings.projection(name), api.backend, state, new) as built:
        built.run(threading.Event(), once=True)
        wait_until(lambda: advance().live == new, f"the rebuild of {name}")
    api.restart()
    api.catch_up()
    assert differences(api, name) == []


def test_its_events_give_the_new_counts_and_notifications_once_rebuilt(tmp_path, keep):
    api = open_data(RELEASE.unpack(tmp_path / "data"), keep)
    api.apply([edge("follow.removed", "bob", "ann", 40), follow("bob", "ann", 50)])
    upgrade(api, "notifications")
    groups = api.traverse("/v1/users/ann/notifications")
    assert [it["unread"] for it in groups if it["kind"] == "follow"] == [False]

    def counts():
        return api.get("/v1/users/ann")["followers"], api.post("edited")["counts"]["quotes"]

    api.apply([update("bob", status="suspended")])
    assert counts() == (1, 1) and differences(api, "counters") == []
    upgrade(api, "counters")
    assert counts() == (0, 0)


def test_its_shards_keep_their_layout_so_that_it_can_be_gone_back_to(tmp_path, keep):
    api = open_data(RELEASE.unpack(tmp_path / "data"), keep)
    api.apply([post("new", "ann", 60), event("like.created", 61, actor_id="bob", post_id="new")])

    def rows(name, prefix):
        shards = api.workers[name].shards.values()
        return [row for shard in shards for _, row in shard.store.scan(prefix)]

    assert [msgpack.decode(row) for row in rows("counters", b"Nnew")] == [[1, 0, 0, 0]]
    assert [msgpack.decode(row) for row in rows("counters", b"V\x00\x03new")] == [[1]]
    for prefix in (b"Gp\x00\x03new", b"El\x00\x03new", b"Mp\x00\x03new", b"Wnew"):
        assert len(rows("notifications", prefix)) == 1


def test_its_accounts_can_be_searched_at_once(tmp_path, keep):
    api = open_data(RELEASE.unpack(tmp_path / "data"), keep)
    assert "ann" in [it["account_id"] for it in api.traverse("/v1/search/accounts", q="an")]
