"""The schedule, on a simulated clock, against endpoints that fail in different ways."""

import random
from collections import deque
from itertools import pairwise

import pytest

from feedloom.webhook.backlog import MAX_PAUSE_SECONDS, MAX_REQUESTS, MAX_WAITING, Backlog, Fresh
from feedloom.webhook.checkpoint import Act
from flows.notifications.groups import Group

STEP_SECONDS = 0.25


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    monkeypatch.setattr("feedloom.webhook.backlog.random", random.Random(0))


class Run:
    """Each request takes one step. `accepts` is given the recipient and the time."""

    def __init__(self, recipients, accepts, seconds, asked_seconds=0):
        self.backlog = backlog = Backlog()
        self.delivered, self.tried_at, self.most_unsent = {}, [], 0
        backlog.fresh = deque(
            Fresh(Act(Group("like", "1", True), str(number), 0, 0, recipient), 0, number)
            for number, recipient in enumerate(recipients)
        )
        for now in (step * STEP_SECONDS for step in range(round(seconds / STEP_SECONDS))):
            started = list(backlog.due(now))
            assert len(started) <= MAX_REQUESTS
            for act in started:
                self.tried_at.append(now)
                if accepts(act.recipient, now):
                    assert act.actor_id not in self.delivered
                    self.delivered[act.actor_id] = now
                    backlog.settle(act, now, is_delivered=True)
                else:
                    backlog.fail(act, now, asked_seconds)
            if started:
                self.most_unsent = max(self.most_unsent, len(backlog.unsent()))


def accounts(count):
    return [f"account{number}" for number in range(count)]


@pytest.mark.parametrize("recipients", [accounts(3_000), ["ada"] * 3_000], ids=["many", "one"])
def test_an_outage_loses_nothing(recipients):
    run = Run(recipients, lambda _, now: now > 900, 1_100)
    assert (len(run.delivered), run.backlog.dropped) == (3_000, 0)
    assert run.most_unsent < MAX_WAITING + 100


def test_an_endpoint_that_is_down_is_only_probed_and_soon_found_again():
    run = Run(accounts(3_000), lambda _, now: now > 3_600, 3_700)
    assert sum(at <= 3_600 for at in run.tried_at) < MAX_REQUESTS + 100
    assert min(run.delivered.values()) <= 3_600 + MAX_PAUSE_SECONDS


def test_an_endpoint_that_fails_at_random_loses_nothing():
    rng = random.Random(0)
    run = Run(accounts(5_000), lambda *_: rng.random() < 0.5, 600)
    assert (len(run.delivered), run.backlog.dropped) == (5_000, 0)


@pytest.mark.parametrize(
    "refused", [["bad"] * 2_500, [f"bad{number}" for number in range(2_500)]], ids=["one", "many"]
)
def test_messages_that_are_always_refused_make_way_for_the_others(refused):
    recipients = [*refused, *accounts(10_000)]
    random.Random(0).shuffle(recipients)
    run = Run(recipients, lambda recipient, _: not recipient.startswith("bad"), 900)
    assert len(run.delivered) == 10_000
    assert run.backlog.dropped + len(run.backlog.unsent()) == 2_500
    assert run.most_unsent < 1.2 * MAX_WAITING


def test_pauses_grow_to_a_bound_and_retry_after_is_honoured():
    times = Run(["ada"], lambda *_: False, 600).tried_at
    pauses = [later - earlier for earlier, later in pairwise(times)]
    assert pauses[:6] == sorted(pauses[:6]) and pauses[0] <= 1
    assert all(MAX_PAUSE_SECONDS / 2 < pause <= MAX_PAUSE_SECONDS for pause in pauses[6:])
    assert Run(["ada"], lambda *_: False, 250, asked_seconds=100).tried_at == [0, 100, 200]
