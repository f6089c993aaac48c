from contextlib import ExitStack, closing

import pytest

from tests.feedloom.webhook.rig import Receiver, Sender

NEEDED = ("posts", "graph", "counters", "notifications")


@pytest.fixture
def receiver():
    with closing(Receiver()) as listening:
        yield listening


@pytest.fixture
def site(deploy, receiver, monkeypatch):
    """Makes a running deployment, whose `sender()` starts one that is quick to try again."""
    monkeypatch.setattr("feedloom.webhook.sender.TICK_SECONDS", 0.02)
    monkeypatch.setattr("feedloom.webhook.backlog.FIRST_PAUSE_SECONDS", 0.02)
    monkeypatch.setattr("feedloom.webhook.backlog.MAX_PAUSE_SECONDS", 0.1)
    # Or a busy machine leaves some messages without their counts and `viewer`.
    monkeypatch.setattr("serving.paging.counts._TIMEOUT_SECONDS", 60)
    with ExitStack() as senders:

        def make(settings=None, shards=1):
            settings = receiver.settings | (settings or {})
            deployment = deploy(settings, projections=NEEDED, shards=shards).keep_running()
            deployment.sender = lambda: senders.enter_context(closing(Sender(deployment)))
            return deployment

        yield make
