"""Plays real scrapes to the rules, each for as long as a test says that its state lasts.

So an alert that waits half an hour is tested in a moment.
"""

import re
from itertools import groupby
from typing import NamedTuple

from tests.infra.monitoring.promtool import RULES, evaluate
from tests.support.metrics import keyed, samples
from tests.support.processes import wait_until

_READ_BY_RULES = {name for rule in RULES for name in re.findall(r"feedloom_\w+", rule["expr"])}
_BOUNDS = {bound for rule in RULES for bound in re.findall(r'le="(.*?)"', rule["expr"])}
# Those that the tests call. The many others would add nothing but time.
_ROUTES = {"post", "publish", "admin"}
_FIRING = 'ALERTS{alertstate="firing"}'
# A longer replay has a sample a minute, which costs a fraction of one every 10 s.
_SHORT_SECONDS = 720


def _series(name, **labels):
    pairs = ", ".join(f'{key}="{value}"' for key, value in sorted(labels.items()) if value)
    return f"{name}{{{pairs}}}"


def alert(name, job="feedloom", **labels):
    return _series("", alertname=f"Feedloom{name}", job=job, **labels)


def unwell(found):
    """The verdicts in a scrape that are not `ok`, by projection."""
    verdicts = (key[1:] for key, value in found.items() if key[0] == "verdict" and value)
    return {projection: verdict for projection, verdict in verdicts if verdict != "ok"}


def look(api, when=lambda found: True, *, job="feedloom", instance="a", **verdicts):
    """The first scrape with these verdicts, and `ok` for the rest, of which `when` holds."""

    def scraped():
        found = keyed(everything := samples(api))
        return unwell(found) == verdicts and when(found) and everything

    target = {"job": job, "instance": instance}
    return {_series("up", **target): 1} | {
        _series(sample.name, **target, **sample.labels): sample.value
        for sample in wait_until(scraped, f"a scrape with {verdicts or 'all well'}")
        if sample.name in _READ_BY_RULES
        and sample.labels.get("route", "post") in _ROUTES
        and sample.labels.get("le", "0.5") in _BOUNDS
    }


def no_answer(job="feedloom", instance="a"):
    """What Prometheus records of a scrape that fails."""
    return {_series("up", job=job, instance=instance): 0}


def change(before, after, prefix):
    """In the series whose names begin so."""
    chosen = (series for series in after if series.startswith(f"feedloom_{prefix}"))
    return {series: after[series] - before[series] for series in chosen}


class _Scene(NamedTuple):
    scrape: dict
    seconds: int
    # What each series gains in a minute.
    gains: dict
    firing: tuple | None


class Replay:
    def __init__(self):
        self._scenes = []

    def hold(self, scrape, minutes, *firing, gains=()):
        """At its end, exactly those alerts must fire. Each minute adds `gains` once more."""
        self._scenes.append(_Scene(scrape, round(minutes * 60), dict(gains), firing))

    def pass_through(self, scrape, minutes):
        """What fires at its end is not checked."""
        self._scenes.append(_Scene(scrape, round(minutes * 60), {}, None))

    def _values(self, series, step):
        values, gained = [], 0
        for scene in self._scenes:
            assert scene.seconds % step == 0
            for _ in range(scene.seconds // step):
                is_there = series in scene.scrape
                values.append(repr(scene.scrape[series] + gained) if is_there else "stale")
                gained += scene.gains.get(series, 0) * step / 60
        runs = ((value, len(list(run))) for value, run in groupby(values))
        return " ".join(
            f"stale _x{count - 1}"
            if value == "stale" and count > 1
            else f"{value}x{count - 1}"
            if count > 1
            else value
            for value, count in runs
        )

    def check(self, directory):
        """No alert may fire before the first scene that names it."""
        whole = sum(scene.seconds for scene in self._scenes)
        step = 10 if whole <= _SHORT_SECONDS else 60

        def expect(query, at, firing):
            return {
                "expr": f"group without (alertstate, severity) ({query})",
                "eval_time": f"{at}s",
                "exp_samples": [{"labels": labels, "value": 1} for labels in set(firing)],
            }

        checks, so_far, end = [], [], -step
        for scene in self._scenes:
            end += scene.seconds
            if scene.firing is not None:
                so_far += scene.firing
                checks.append(expect(_FIRING, end, scene.firing))
                checks.append(expect(f"last_over_time({_FIRING}[1d])", end, so_far))
        inputs = [
            {"series": series, "values": self._values(series, step)}
            for series in {series for scene in self._scenes for series in scene.scrape}
        ]
        test = {"interval": f"{step}s", "input_series": inputs, "promql_expr_test": checks}
        evaluate([test], step, directory)
