"""Verdicts from made-up reports, on a clock that the test moves."""

from types import SimpleNamespace

import pytest
from msgspec import msgpack

from connectors.control import Document, ShardProgress
from feedloom.monitoring.lag import by_partition, by_shard
from feedloom.monitoring.settings import MonitoringSettings
from feedloom.monitoring.verdicts import ReplicaTracker
from flows.control.cluster_state import ClusterState
from flows.control.plans import Generation, Plan, Rebuild
from schemas.times import SECOND, now
from tests.support.reports import report

START = now()


def progress_at(second, head, reports, arrivals=None, rebuild=None):
    """`arrivals` gives the second at which each partition's unapplied events came: 0 by default."""
    plan = Document(1, msgpack.encode(Plan(Generation(1, 1, 1), rebuild)))
    vantage = SimpleNamespace(
        documents=lambda: {"plan/posts": plan},
        reports=lambda: reports,
        head=lambda: head,
        appended_at=lambda partition, _: START + int((arrivals or {}).get(partition, 0) * SECOND),
    )
    snapshot = ClusterState(vantage)
    snapshot.now = START + second * SECOND
    return snapshot.of("posts", rebuild and rebuild.generation.number)


@pytest.fixture
def assess():
    track = ReplicaTracker(MonitoringSettings())

    def assess(second, head, applied, arrivals=None, rebuild=None, **changes):
        reports = [report(applied, **{"reported_at": START + second * SECOND} | changes)]
        return track.assess(progress_at(second, head, reports, arrivals, rebuild))

    return assess


def test_an_idle_worker_is_ok_however_old_its_last_event(assess):
    assert [assess(it, {0: 5}, {0: 5}).verdict for it in (0, 10, 9_999)] == ["ok"] * 3


def test_the_first_event_after_a_long_rest_is_no_stall(assess):
    assess(0, {0: 5}, {0: 5})
    assert assess(100, {0: 6}, {0: 5}, {0: 99.9}).verdict == "ok"


def test_one_that_moves_is_catching_up_and_says_for_how_long(assess):
    assert assess(10, {0: 1_000}, {}).is_in_doubt
    found = assess(20, {0: 1_100}, {0: 300})
    assert (found.verdict, found.is_in_doubt) == ("catching up", False)
    assert (found.events_per_second, found.seconds_left) == (30, 40)
    assert assess(30, {0: 9_000}, {0: 400}).seconds_left is None  # It falls further behind.


def test_one_that_stands_still_is_stalled_until_it_moves(assess):
    verdicts = [assess(it, {0: 9}, {0: 1}).verdict for it in (0, 4, 5)]
    assert verdicts == ["ok", "catching up", "stalled"]
    assert assess(6, {0: 9}, {0: 2}).verdict == "catching up"


def test_one_that_writes_out_its_inboxes_is_stalled_only_when_that_stops_too(assess):
    verdicts = [
        assess(second, {0: 9}, {}, shards={0: ShardProgress({0: 1}, {}, steps)}).verdict
        for second, steps in ((4, 0), (8, 1), (12, 2), (16, 2), (17, 2))
    ]
    assert verdicts == ["catching up"] * 4 + ["stalled"]


def test_one_stuck_partition_is_a_stall_only_if_the_worker_has_no_other_backlog(assess):
    head = {0: 9, 1: 100}
    assess(0, head, {1: 1})
    assert assess(6, head, {1: 50}).verdict == "catching up"
    assert assess(7, head, {1: 90}, {1: 6.9}).verdict == "catching up"
    assert assess(12, head, {1: 99}, {1: 11.9}).verdict == "stalled"


def test_a_partition_whose_turn_comes_last_in_a_backlog_is_no_stall(assess):
    head = dict.fromkeys(range(4), 9)
    done = [dict.fromkeys(range(count), 9) for count in range(4)]
    assert "stalled" not in [assess(4 * len(it), head, it).verdict for it in done]
    assert assess(17, head, done[-1]).verdict == "stalled"


def test_a_pause_is_not_held_against_it_afterwards(assess):
    assert [assess(it, {0: 9}, {}, state="paused").verdict for it in (0, 60)] == ["paused"] * 2
    assert assess(61, {0: 9}, {}).verdict == "catching up"


def test_waiting_for_peers_becomes_a_stall_even_with_no_lag(assess):
    verdicts = [assess(it, {}, {}, state="joining").verdict for it in (0, 5)]
    assert verdicts == ["catching up", "stalled"]


@pytest.mark.parametrize(
    "changes", [{"state": "failed"}, {"state": "stopped"}, {"reported_at": START}]
)
def test_a_worker_that_ended_or_fell_silent_is_stopped_within_five_seconds(assess, changes):
    assert assess(4, {}, {}, **changes).verdict == "stopped"


def test_a_rebuild_that_rests_to_keep_to_its_rate_is_no_stall(assess):
    slow = {"rebuild": Rebuild(Generation(2, 1, 1), START, events_per_second=10), "generation": 2}
    found = [assess(second, {0: 900}, {0: 300}, **slow) for second in (2, 36, 37)]
    assert [each.verdict for each in found] == ["catching up", "catching up", "stalled"]
    assert not found[0].is_in_doubt


def test_a_new_generation_has_a_minute_to_meet_its_peers_but_none_to_fail(assess):
    new = {"rebuild": Rebuild(Generation(2, 1, 1), START), "generation": 2}
    assert assess(0, {}, {}, state="failed", **new).verdict == "stopped"
    verdicts = [
        assess(second, {}, {}, state="joining", **new).verdict for second in (1, 59, 60, 65)
    ]
    assert verdicts == ["starting", "starting", "catching up", "stalled"]


def test_lag_is_told_apart_by_shard_and_by_partition():
    applied = [{0: 10, 1: 4}, {0: 7, 1: 4}, {0: 10, 1: 1}]
    reports = [report(it, worker=number, workers=3) for number, it in enumerate(applied)]
    progress = progress_at(10, {0: 10, 1: 4}, reports, {0: 8, 1: 3})
    shards, partitions = (
        {number: (it.lag_events, it.lag_seconds) for number, it in by(progress).items()}
        for by in (by_shard, by_partition)
    )
    assert shards == {0: (0, 0), 1: (3, 2), 2: (3, 7)}
    assert partitions == {0: (3, 2), 1: (3, 7)}
