"""What relays report, in status and metrics."""

import pytest

from feedloom.monitoring.reports.relays import MAX_RELAYS, RelayReport, record_report
from schemas import times
from tests.support.metrics import samples

WELL = {"waiting_rows": 3, "age_seconds": 0.5, "set_aside_rows": 0, "trouble": None}


def problems(api):
    return [problem for problem in api.get("/v1/status")["problems"] if "of app" in problem]


def gauges(api):
    return {
        sample.name.removeprefix("feedloom_relay_"): sample.value
        for sample in samples(api)
        if sample.labels == {"relay": "app"}
    }


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"trouble": "no table"}, "the relay of app is down: no table"),
        ({"age_seconds": 40}, "rows have waited 40 s in the outbox of app"),
        ({"set_aside_rows": 2}, "the outbox of app has rows set aside: see their `error`"),
    ],
)
def test_a_report_shows_until_the_next(deploy, change, problem):
    api, report = deploy(), WELL | change
    api.command("PUT", "events/relays/app", report)
    assert problems(api) == [problem]
    is_up = report.pop("trouble") is None
    assert gauges(api) == report | {"up": is_up}
    api.command("PUT", "events/relays/app", WELL)
    assert problems(api) == []


def test_a_silent_relay_is_down_until_it_is_forgotten(deploy):
    api, long_ago = deploy(), times.now() - 60 * times.SECOND
    record_report(api.backend.control, "app", RelayReport(**WELL, reported_at=long_ago))
    [problem] = problems(api)
    assert "no report for" in problem and gauges(api)["up"] == 0
    assert api.command("DELETE", "events/relays/app") == {"names": []}
    assert problems(api) == [] and gauges(api) == {}


def test_the_number_of_relays_is_bounded(deploy):
    api = deploy()
    for number in range(MAX_RELAYS):
        api.command("PUT", f"events/relays/{number}", WELL)
    assert "--forget" in api.command("PUT", "events/relays/more", WELL, 422)["detail"]
    assert len(api.command("PUT", "events/relays/0", WELL)["names"]) == MAX_RELAYS
