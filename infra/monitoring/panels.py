"""The kinds of panel that the dashboard has, as Grafana's JSON."""

from collections.abc import Mapping
from typing import Any

Panel = dict[str, Any]
# By value: the word and the colour that stand for it.
States = Mapping[int, tuple[str, str]]

SOURCE = {"type": "prometheus", "uid": "${source}"}
# Grafana would give a line that stays at zero an axis up to 100, which as a share is 10,000%.
_LEAST_TOP = {"percentunit": 0.02, "s": 0.01}


def _panel(
    kind: str, title: str, about: str, lines: Mapping[str, str], fields: Panel, **target: bool
) -> Panel:
    """`lines` has a query for each legend."""
    targets = [
        {"refId": chr(ord("A") + number), "expr": query, "legendFormat": legend, **target}
        for number, (legend, query) in enumerate(lines.items())
    ]
    return {
        "type": kind,
        "title": title,
        "description": about,
        "datasource": SOURCE,
        "fieldConfig": {"defaults": fields},
        "targets": targets,
    }


def _mappings(states: States) -> list[Panel]:
    options = {value: {"text": word, "color": colour} for value, (word, colour) in states.items()}
    return [{"type": "value", "options": options}]


def _fixed(colour: str) -> Panel:
    return {"mode": "fixed", "fixedColor": colour}


def chart(
    title: str, unit: str, about: str, lines: Mapping[str, str], if_empty: str = "Unknown"
) -> Panel:
    custom = {"axisSoftMax": _LEAST_TOP.get(unit, 1)}
    fields = {"unit": unit, "min": 0, "noValue": if_empty, "custom": custom}
    options = {"tooltip": {"mode": "multi", "sort": "desc"}}
    return _panel("timeseries", title, about, lines, fields) | {"options": options}


def tile(title: str, about: str, query: str, states: States, otherwise: str = "text") -> Panel:
    """Of this moment only, so that it never shows the last word of a server that has gone."""
    unknown = {"match": "null", "result": {"text": "Unknown", "color": "text"}}
    mappings = [*_mappings(states), {"type": "special", "options": unknown}]
    fields = {"mappings": mappings, "color": _fixed(otherwise)}
    return _panel("stat", title, about, {title: query}, fields, instant=True)


def timeline(
    title: str, about: str, lines: Mapping[str, str], states: States, if_empty: str = "Unknown"
) -> Panel:
    fields = {"mappings": _mappings(states), "color": _fixed("text"), "noValue": if_empty}
    options = {"legend": {"showLegend": True}, "showValue": "auto"}
    return _panel("state-timeline", title, about, lines, fields) | {"options": options}
