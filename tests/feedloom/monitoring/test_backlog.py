"""The status counts a command from its acknowledgement, however seldom the store is polled."""

from contextlib import closing

from feedloom.monitoring.monitor import Monitor
from serving.freshness.outbox_watch import OutboxWatch


def test_a_command_that_waits_for_the_relay_is_in_the_next_observation(deploy, store, monkeypatch):
    monkeypatch.setattr("serving.freshness.outbox_watch.repeat", lambda *_: None)
    monkeypatch.setattr("feedloom.monitoring.monitor.TIMEOUT_SECONDS", 60)
    api = deploy(store, projections=())
    with closing(OutboxWatch(api.backend)) as outbox:
        outbox.start()
        monitor = Monitor(api.backend, api.settings.monitoring, outbox=outbox)
        assert monitor.observe().cluster.outbox.rows == 0
        api.write("ada")
        assert monitor.observe().cluster.outbox.rows == 1
