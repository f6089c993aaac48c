"""Writes the dashboard, and the docs that restate the code: `python -m infra.references`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer
from pydantic.fields import FieldInfo

from feedloom.cli import app
from feedloom.configuration import all_fields
from infra.monitoring.dashboard import dashboard
from serving.monitoring.metrics import Metric

DOCS = Path(__file__).parents[1] / "docs"
_NOTICE = "<!-- Written from the code by `./dev docs`. -->"

_SETTINGS_INTRO = """# Settings

A setting comes from the first of these that has it:

1. a flag, such as `--port`;
2. a variable, `FEEDLOOM_<SECTION>__<NAME>`, such as `FEEDLOOM_HOME__MODE=push`;
3. `feedloom.toml` in the working directory, then in the data directory;
4. the shared settings, which `feedloom settings set` changes while everything runs.

```toml
[home]
mode = "push"
shards = 4
```

A mistyped name is refused with the nearest right one. A variable gives a list as JSON or as items
between commas, and a table as JSON. `FEEDLOOM_DEBUG=1` adds tracebacks to errors.
"""

_COMMANDS_INTRO = """# Commands

The exit status is 0 when done, 1 when done with rejects or differences, 2 when the command could
not run, and 130 after Ctrl-C. Results go to standard output, and all else to standard error.

Every command takes `--data DIR` (else `FEEDLOOM_DATA`, else `./feedloom-data`), and those that
print take `--json`. All work beside a running `up`, except `run` and a second `up`. Without `up`, a
read first catches up the projections that it needs.
"""


_METRICS_INTRO = """# Metrics

`GET /metrics` gives these in Prometheus's text format, with the usual `process_*` ones.
[Monitoring](monitoring.md) has the objectives, alerts and dashboard that are made from them.

Figures of requests are each server's own: add them up. Those of the log, projections and shards
are the same from every server: take their `max`. A `route` is `publish` (events and commands),
`home`, `for_you`, `list`, `notifications`, `account`, `user_posts`, `post`, `search`, `trends`,
`handle`, `media`, `upload` or `admin`.
No label holds a user's id or text.

| name | type | labels | meaning |
|---|---|---|---|
"""


def _cell(text: object) -> str:
    return str(text or "").replace("|", "\\|").replace("\n", " ")


def _default(field: FieldInfo) -> str:
    value = field.get_default(call_default_factory=True)
    if value is None or (isinstance(value, dict | list | tuple | frozenset) and not value):
        return "none"
    return f"`{str(value).lower() if isinstance(value, bool) else value}`"


def settings_page() -> str:
    lines, last_section = [_SETTINGS_INTRO.rstrip()], None
    for dotted, field in all_fields():
        section, _, name = dotted.partition(".")
        if not name:
            continue
        if section != last_section:
            lines += ["", f"## {section}", "", "| name | default | meaning |", "|---|---|---|"]
            last_section = section
        lines.append(f"| `{name}` | {_default(field)} | {_cell(field.description)} |")
    return "\n".join(lines)


def _commands(group: Any, words: str) -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _commands(command, f"{words} {name}")
        elif not command.hidden:
            yield f"{words} {name}", command


def commands_page() -> str:
    lines = [_COMMANDS_INTRO.rstrip()]
    for words, command in _commands(typer.main.get_command(app), "feedloom"):
        rows = []
        for parameter in command.params:
            is_option = parameter.param_type_name == "option"
            name = parameter.opts[0] if is_option else parameter.metavar or parameter.name.upper()
            words += "" if is_option else f" {name}"
            if name not in ("--data", "--json") and parameter.help:
                default = f" Default: `{parameter.default}`." if parameter.default else ""
                rows.append(f"| `{name}` | {_cell(parameter.help)}{default} |")
        lines += ["", f"## `{words}`", "", command.help]
        lines += ["", "| | |", "|---|---|", *rows] if rows else []
    return "\n".join(lines)


def metrics_page() -> str:
    rows = (
        f"| `{it.full_name}` | {it.value.kind} | {', '.join(it.value.labels)} | {it.value.help} |"
        for it in Metric
    )
    return _METRICS_INTRO + "\n".join(rows)


def pages() -> dict[Path, str]:
    written = {
        "settings.md": settings_page(),
        "commands.md": commands_page(),
        "metrics.md": metrics_page(),
    }
    docs = {DOCS / name: f"{_NOTICE}\n{text}\n" for name, text in written.items()}
    return docs | {Path(__file__).parent / "monitoring" / "dashboard.json": dashboard()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
