"""Feeds on real Kafka and Redis, with no canonical store."""

from random import Random

import pytest

from tests.cluster.rig import free_addresses
from tests.model.feeds import FeedsModel, assert_equals_feeds_model, history_with_feeds
from tests.model.scenarios import shuffled_with_repeats
from tests.model.test_feeds import PROJECTIONS
from tests.support.deployment import event

pytestmark = [pytest.mark.cluster, pytest.mark.long, pytest.mark.timeout(600)]


def test_two_processes_give_the_models_feeds_after_one_is_killed(make_cluster):
    cluster = make_cluster({"safety.max_lag_seconds": 600}, projections=PROJECTIONS)
    cluster.start_workers(free_addresses(2))
    writes, reads, rng = cluster.serve("a"), cluster.serve("b"), Random(1)
    events = shuffled_with_repeats(rng, history_with_feeds(rng))
    cluster.caught_up(reads)
    writes.send(events[:500])
    cluster.workers["main-1"].kill()
    writes.send(events[500:])
    cluster.start("main-1")
    cluster.caught_up(writes)
    cluster.caught_up(reads)
    assert assert_equals_feeds_model(reads, FeedsModel(events), rng) > 30

    cluster.client.run("pause", "graph")
    about = {"actor_id": "owner", "feed_id": "new", "document": {"include": [{"query": "#cats"}]}}
    for second, status in enumerate((200, 404)):
        writes.send([event("feed.updated", second, **about, public=status == 200)])
        assert reads.http.get("/v1/feeds/new/timeline?viewer=bo").status_code == status
