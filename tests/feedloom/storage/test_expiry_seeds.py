"""A scheduled round starts `home` and `counters` from the follows of their last generations."""

import shutil
from random import Random
from unittest.mock import patch

import pytest

from feedloom.data_directory import state_of
from feedloom.rebuild import stages
from feedloom.storage.expiry import rounds
from flows.control.plans import plan_of
from flows.maintenance.expiry_progress import awaited_projections
from flows.shard import Shard
from schemas import times
from schemas.times import SECOND
from tests.feedloom.storage.rig import flip_a_byte, found_in
from tests.feedloom.storage.test_expiry import ON, at_horizon, send_at
from tests.model.test_social import history
from tests.support.deployment import START, edge, event, follow, ids, post
from tests.support.processes import wait_until
from tests.support.verifying import differences

SEEDED = ["home", "counters"]
ALL = ["posts", "graph", "author", "notifications", *SEEDED]


def scheduled_round(deployment, second, meanwhile=lambda name: None):
    """As `up` takes it. Gives the types of the events that each new generation applied."""
    settings, backend, applied = deployment.settings, deployment.backend, {}
    apply = Shard._apply_appended

    def noting(shard, events, *rest):
        applied[shard.identity.projection] += [each.type for each in events]
        apply(shard, events, *rest)

    def begun(name):
        rounds.renew_projections(backend, [name])
        return plan_of(name).read(backend.documents()).rebuild

    with at_horizon(START + round(second * SECOND)):
        rounds.take_step(settings, backend)
        for name in awaited_projections(backend.documents()):
            rebuild = wait_until(lambda name=name: begun(name), f"a rebuild of {name}")
            meanwhile(name)
            old, applied[name] = deployment.workers[name].generation.number, []
            deployment.stop(name)
            stages.cut_over(backend.control, name, rebuild, 0)
            stages.retire_previous(backend.control, name, old)
            deployment.start(name)
            state_of(settings, name).remove(old)
            with patch.object(Shard, "_apply_appended", noting):
                deployment.catch_up(name)
        rounds.take_step(settings, backend)
    return applied


def test_seeded_generations_equal_a_build_from_the_log(deploy):
    rng = Random(3)
    deployment = deploy(ON, projections=ALL, shards=2)
    events = sorted(history(rng), key=lambda each: each["at"])
    size = len(events) // 4
    for number in range(4):
        part = events[number * size : (number + 1) * size]
        send_at(deployment, number * 15, part + rng.sample(events[: number * size], number * 20))
        if number:
            scheduled_round(deployment, number * 15 - 5)
    assert all(deployment.workers[name].generation.seed for name in SEEDED)
    assert [found for name in ALL for found in differences(deployment, name)] == []


def with_archived_follows(deploy, settings=None):
    deployment = deploy(ON | (settings or {}), projections=ALL)
    follows = [follow("bo", "ada"), follow("cy", "ada"), follow("di", "ada")]
    suspended = event("account.updated", account_id="di", status="suspended")
    send_at(deployment, 0, [*follows, suspended, post("first", "ada")])
    send_at(deployment, 150, [post("olden", "ada", 150), follow("ed", "ada", 150)])
    scheduled_round(deployment, 100)
    send_at(deployment, 300, [post("young", "ada", 300), follow("fay", "ada", 300)])
    return deployment


def assert_whole(deployment):
    assert deployment.get("/v1/users/ada")["followers"] == 4
    assert ids(deployment.home("bo")) == ["young"]
    assert [found for name in ALL for found in differences(deployment, name)] == []


def test_a_round_applies_no_archived_follow_and_leaves_no_expired_post(deploy):
    deployment = with_archived_follows(deploy)
    applied = scheduled_round(deployment, 200)
    counts = {name: applied[name].count("follow.created") for name in (*SEEDED, "notifications")}
    assert counts == {"home": 2, "counters": 2, "notifications": 1}
    assert_whole(deployment)
    assert found_in(deployment.settings.data / "state", ["olden", "young"]) == ["young"]
    [notice] = deployment.get("/v1/users/ada/notifications")["items"]
    assert [actor["account_id"] for actor in notice["actors"]] == ["fay"]
    send_at(deployment, 400, [edge("follow.removed", "bo", "ada", 400), follow("bo", "ada")])
    assert deployment.get("/v1/users/ada")["followers"] == 3 and not deployment.home("bo")


def test_seeds_hold_across_partitions_and_shards(deploy, either_log):
    deployment, followers = deploy(either_log | ON, projections=ALL, shards=2), []
    for number in range(3):
        followers += (new := [f"reader{number}{each}" for each in range(8)])
        deployment.apply([follow(each, "ada") for each in new])
        before = times.now() + SECOND // 100
        wait_until(lambda at=before: times.now() > at + SECOND // 100, "Kafka's clock")
        latest = deployment.write("ada")
        deployment.catch_up()
        applied = scheduled_round(deployment, (before - START) / SECOND)
    assert [applied[name].count("follow.created") for name in SEEDED] == [8, 8]
    assert deployment.get("/v1/users/ada")["followers"] == 24
    assert all(ids(deployment.home(each)) == [latest] for each in followers)
    assert [found for name in SEEDED for found in differences(deployment, name)] == []


def test_a_replay_does_not_use_up_an_authors_quota(deploy):
    room_for_one_post = {"home.author_mib_per_minute": 30 / 2**20, "home.replication": 1}
    deployment = with_archived_follows(deploy, room_for_one_post)
    send_at(deployment, 500, [post(f"p{second}", "ada", second) for second in (400, 500)])
    scheduled_round(deployment, 200)
    stats = deployment.stats("home")
    assert (stats["jobs_admitted"], stats["jobs_declined"]) == (3, 0)


def corrupt(seed):
    for table in seed.glob("*.sst"):
        flip_a_byte(table, 20)


@pytest.mark.parametrize("harm", [shutil.rmtree, corrupt])
def test_without_a_sound_seed_a_shard_is_built_from_the_log(deploy, harm):
    deployment = with_archived_follows(deploy)

    def spoil(name):
        for seed in (deployment.settings.data / "state" / name).glob("*/*-for-*"):
            shutil.copytree(seed, copy := seed.with_name("copy"))  # Its files are the live one's.
            shutil.rmtree(seed)
            harm(copy.rename(seed))

    applied = scheduled_round(deployment, 200, spoil)
    assert [applied[name].count("follow.created") for name in SEEDED] == [5, 5]
    assert_whole(deployment)
