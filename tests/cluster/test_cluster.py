import signal
from random import Random

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions
from confluent_kafka.admin import NewPartitions

from infra.services import Redis
from tests.cluster.rig import free_addresses
from tests.cluster.writer import Writer
from tests.model.feeds import FeedsModel, assert_equals_feeds_model, feed_events
from tests.model.scenarios import (
    ACCOUNTS,
    assert_equals_model,
    random_history,
    shuffled_with_repeats,
)
from tests.model.timelines import Model
from tests.plugins.services import private
from tests.support.deployment import TIMELINES, edge, event, follow, ids, ndjson, post
from tests.support.logs import admin_of, done
from tests.support.processes import wait_until

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(600)]


def test_three_processes_and_two_servers_give_the_models_answers(make_cluster, kafka):
    cramped = {"home.inbox_size": 3, "home.buffer_refs": 20, "graph.shards": 5, "author.shards": 2}
    cluster = make_cluster(cramped, projections=(*TIMELINES, "search", "counters"))
    cluster.start_workers(free_addresses(3))
    servers, admin = [cluster.serve("a"), cluster.serve("b")], admin_of(kafka)
    rng, model = Random(3), Model()
    events = shuffled_with_repeats(rng, random_history(rng, 600))
    for stage, mode in enumerate(["adaptive", "push", "pull", "push"]):
        cluster.client.run("settings", "set", "home.mode", mode)
        if stage == 2:
            done(admin.create_partitions([NewPartitions(cluster.topic, 7)]))
        for start in range(stage * 200, (stage + 1) * 200, 50):
            rng.choice(servers).send(events[start : start + 50])
        for each in events[stage * 200 : (stage + 1) * 200]:
            model.add(each)
        cluster.caught_up(server := servers[stage % 2])
        post_ids = [f"p{number}" for number in rng.sample(range(150), 8)]
        assert_equals_model(server, model, ACCOUNTS, rng, post_ids)

    servers[0].send(feeds := feed_events(rng))
    cluster.caught_up(servers[0])
    cluster.caught_up(servers[1])
    with_feeds = FeedsModel(events[:800] + feeds)
    assert assert_equals_feeds_model(servers[1], with_feeds, rng, viewers=1) > 10

    position = servers[0].send(
        [post("n1", "new", 1, "a #cluster"), post("n2", "new", 2, "#cluster")]
    )
    page = servers[1].get("/v1/search", q="#cluster", limit=1, min_position=position)
    rest = servers[0].get("/v1/search", q="#cluster", limit=1, cursor=page["next_cursor"])
    assert ids(page["items"] + rest["items"]) == ["n2", "n1"]
    assert ids(cluster.client.json("posts", "new")["items"]) == ["n2", "n1"]

    head = {int(k): v for k, v in servers[0].get("/v1/status")["log"]["offsets"].items()}

    def mirrored():
        group = ConsumerGroupTopicPartitions(f"{cluster.topic}.home")
        [found] = done(admin.list_consumer_group_offsets([group]))
        return {it.partition: it.offset for it in found.topic_partitions}

    wait_until(lambda: mirrored().items() >= head.items(), "Kafka's own tools to show no lag")
    cluster.client.run("pause", "author")
    assert cluster.states(servers[0])[TIMELINES.index("author")][0] == "paused"


def test_going_from_two_processes_to_three_and_back_loses_nothing(make_cluster):
    cluster = make_cluster({f"{name}.shards": 6 for name in TIMELINES})
    addresses, server, rng = free_addresses(3), cluster.serve(), Random(0)
    writer = Writer([server])
    for count in (2, 3, 2):
        with writer.flowing():
            cluster.stop()
            cluster.start_workers(addresses[:count])
            cluster.caught_up(server)
        cluster.caught_up(server)
        workers = server.get("/v1/status")["projections"]["home"]["replicas"]["main"]["workers"]
        assert [len(it["shards"]) for it in workers] == [6 // count] * count
        assert_equals_model(server, writer.model, writer.traffic.account_ids[:8], rng, limit=50)


def test_a_standby_serves_while_the_main_replica_dies_and_refills(make_cluster):
    cluster, (*main, standby) = make_cluster(), free_addresses(3)
    cluster.start_workers(main)
    server, rng = cluster.serve(), Random(0)
    cluster.caught_up(server)
    cluster.start_workers([standby], replica="standby")
    writer = Writer([server])
    cluster.caught_up(server, "standby")
    cluster.caught_up(server)

    cluster.workers["main-1"].kill()
    cluster.wipe("main-1")
    readers = writer.traffic.account_ids[:4]
    assert_equals_model(server, writer.model, readers, rng, limit=50)
    cluster.start("main-1")
    for number in range(10_000):
        position = server.send([post(f"during-{number}", "solo", number)])
        page = server.get("/v1/users/solo/home", limit=1, min_position=position)
        assert (ids(page["items"]), page["freshness"]["degraded"]) == ([f"during-{number}"], [])
        if set(cluster.states(server)) == {("running", 0)}:
            break
    cluster.stop("standby-0")
    assert_equals_model(server, writer.model, readers, rng, limit=50)


def test_a_second_host_in_a_workers_place_is_refused(make_cluster):
    cluster = make_cluster(projections=("graph",))
    cluster.start_workers(free_addresses(1))
    server = cluster.serve()
    wait_until(lambda: cluster.states(server) == [("running", 0)])
    refusal = cluster.node("impostor").run("run", "graph", "--once", status=2).stderr
    assert "another process is worker 0 of graph" in refusal
    assert cluster.states(server) == [("running", 0)]


def test_nothing_hidden_shows_with_redis_down_or_emptied(make_cluster):
    with private(Redis) as redis:
        cluster = make_cluster({"safety.max_lag_seconds": 600}, redis=redis)
        cluster.start_workers(free_addresses(1))
        writes, reads = cluster.serve("a"), cluster.serve("b")
        authors = ["deletes", "blocks", "suspended", "stays"]
        writes.send([it for name in authors for it in (follow("bo", name), post(name, name, 1))])
        cluster.caught_up(reads)
        cluster.client.run("settings", "set", "reads.max_candidates", 77)
        for name in ("posts", "graph"):
            cluster.client.run("pause", name)

        reads.process.send_signal(signal.SIGSTOP)  # So it never sees these in the channel.
        writes.send(
            [
                event("post.deleted", 2, post_id="deletes", author_id="deletes"),
                edge("block.created", "blocks", "bo", 2),
                event("account.updated", 2, account_id="suspended", status="suspended"),
            ]
        )
        redis.kill()
        reads.process.send_signal(signal.SIGCONT)
        assert ids(reads.home("bo")) == ["stays"]
        assert "Redis is unavailable" in reads.get("/v1/status")["warnings"][0]
        refused = writes.http.post(
            "/v1/events", json=event("post.deleted", 3, post_id="stays", author_id="stays")
        )
        assert refused.status_code == 503
        writes.send([post("harmless", "other", 3)])

        redis.start()
        newcomer = cluster.serve("c")
        wait_until(lambda: newcomer.http.get("/readyz").status_code == 200)
        for server in (reads, writes, newcomer):
            assert ids(server.home("bo")) == ["stays"]
        assert [state for state, _ in cluster.states(newcomer)][:2] == ["paused", "paused"]
        listed = cluster.node("fresh").json("settings", "list")["reads.max_candidates"]
        assert listed == {"value": 77, "from": "shared"}


def test_run_once_on_two_processes_ends_when_both_have_caught_up(make_cluster):
    cluster = make_cluster(projections=("posts",))
    addresses = ";".join(free_addresses(2))
    events = ndjson(post(str(n), f"user{n}") for n in range(40))
    cluster.client.run("ingest", "-", input=events.decode())
    arguments = ("run", "posts", "--once", "--addresses", addresses, "--process-id")
    runs = [cluster.node(f"once-{n}").start(*arguments, n) for n in range(2)]
    assert [it.wait() for it in runs] == [0, 0], [it.log for it in runs]
    posts = cluster.client.json("status")["projections"]["posts"]
    assert (posts["state"], posts["lag_events"], posts["shards"]) == ("stopped", 0, 2)
    assert posts["stats"]["posts"] == 40
