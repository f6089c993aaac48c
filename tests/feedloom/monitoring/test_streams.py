"""The status counts the streams of every server."""

from feedloom.api.operations import stream_counts
from feedloom.monitoring.reports.streams import StreamReporter
from schemas import times
from serving.live.subjects.subject import MAX_MISSED
from tests.support.deployment import follow, post
from tests.support.processes import wait_until
from tests.support.streams import Live

STREAM = "/v1/users/bo/home/stream"


def streams(deployment):
    return tuple(deployment.get("/v1/status")["streams"].values())


def test_open_streams_and_gaps_of_two_servers_add_up(deploy, cli, keep, monkeypatch):
    monkeypatch.setattr(stream_counts, "REPORT_SECONDS", 0.05)
    deployment = deploy({"streams.max_per_server": 2})
    cli.data = deployment.settings.data
    deployment.apply([follow("bo", "ada")])
    other, live = keep(StreamReporter(deployment.backend.control)), keep(Live(deployment))
    other.report(open_streams=10, gaps=0, max_streams=20)
    cursor = deployment.get("/v1/users/bo/home")["newer_cursor"]
    live.listen("/v1/users/cy/home/stream")
    wait_until(lambda: streams(deployment) == (11, 0, 0))
    deployment.apply([post(str(n), "ada", n) for n in range(1, MAX_MISSED + 2)])
    assert next(live.listen(STREAM, cursor=cursor)).name == "gap"
    wait_until(lambda: streams(deployment) == (12, 1, 1))
    shown = cli.run("status").stdout
    assert "streams: 12 open, 1 gap in the last 5 minutes" in shown and "refuses more" in shown
    other.close()
    assert streams(deployment) == (2, 1, 1)


def test_old_gaps_and_a_silent_servers_streams_are_not_counted(deploy, monkeypatch):
    deployment, start = deploy(projections=()), times.now()
    reporter = StreamReporter(deployment.backend.control)

    def at(second, *counts):
        monkeypatch.setattr(times, "now", lambda: start + second * times.SECOND)
        if counts:
            reporter.report(*counts, max_streams=9)
        return streams(deployment)[:2]

    assert at(0, 1, 3) == at(20, 1, 3) == at(49) == (1, 3)
    assert at(50) == (0, 0)
    assert at(290, 1, 4) == (1, 4)
    assert at(310, 0, 4) == (0, 1)
    assert at(600, 0, 4) == (0, 0)
