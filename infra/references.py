"""Writes the dashboard, and the docs that restate the code: `python -m infra.references`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from feedloom.cli import app
from feedloom.settings import all_fields
from feedloom.shared_settings import SHARED_SECTIONS
from flows.registry import PROJECTIONS
from flows.shard import ProjectionSettings
from infra.monitoring.dashboard import dashboard
from serving.metrics import Metric

DOCS = Path(__file__).parents[1] / "docs"
_NOTICE = "<!-- Written from the code by `./dev docs`. -->"

_SETTINGS_INTRO = """# Settings

Feedloom runs with none set, and most users need only these twenty:

| to | set |
|---|---|
| [serve other hosts](#server) | `server.host`, `server.port`, `auth.api_key` |
| [let end users call it](#auth) | `auth.jwt_key`, `auth.jwt_algorithm`, `quotas.user_per_minute` |
| [keep backups](#storage) | `storage.location`, `storage.snapshot_every_seconds` |
| [bound the log](#storage) | `storage.retention_seconds` |
| [run a cluster](#kafka) | `kafka.bootstrap_servers`, `redis.url`, `cluster.secret` |
| [take commands on a cluster](#postgres) | `postgres.url` |
| [use TLS or SASL for Kafka](#kafka) | `kafka.options` |
| [give a projection more room](#every-projection) | `NAME.shards`, `NAME.cache_mib` |
| [choose how much lag stops reads](#safety) | `safety.max_lag_seconds` |
| [keep terms out of trends](#trends) | `trends.denied_terms` |
| [collect logs and traces](#monitoring) | `monitoring.log_format`, `monitoring.traces_url` |

## Where to set them

A setting comes from the first of these that has it:

1. a flag, such as `--port`;
2. a variable, `FEEDLOOM_<SECTION>__<NAME>`, such as `FEEDLOOM_HOME__MODE=push`;
3. `feedloom.toml` in the working directory, then in the data directory;
4. the [shared settings](#shared-settings).

```toml
[home]
mode = "push"
shards = 4
```

A mistyped name is refused with the nearest right one. A variable gives a list as JSON or as items
between commas, and a table as JSON. `FEEDLOOM_DEBUG=1` adds tracebacks to errors.

## Shared settings

`feedloom settings set home.mode pull` changes a setting for every process, while they run. Servers
use the new value within a second, and a projection's workers restart if the setting is theirs.
`settings list` shows where each value comes from, and `settings history` shows the changes.

Only a projection's section and these can be shared:
{shared}.
"""

_EVERY_PROJECTION = """## Every projection

Each of {names}
has these in its own section, as in `posts.shards`."""

_SETTINGS_HEAD = ["", "| name | default | meaning |", "|---|---|---|"]

_COMMANDS_INTRO = """# Command line

The exit status is 0 when done, 1 when done with rejects or differences, 2 when the command could
not run, and 130 after Ctrl-C. Results go to standard output, and all else to standard error.

Every command takes `--data DIR` (else `FEEDLOOM_DATA`, else `./feedloom-data`), and those that
print take `--json`. All work beside a running `up`, except `run` and a second `up`. Without `up`, a
read first catches up the projections that it needs.
"""


_METRICS_INTRO = """# Metrics

`GET /metrics` gives these in Prometheus's text format, with the usual `process_*` ones.
The [runbook](../operate/runbook.md#objectives) has the objectives and alerts made from them.

Each server counts only its own requests, so `sum` those over servers. Every server reports the
same log, projections and shards, so take the `max` of those.

A `route` is `publish` (events and commands), `home`, `for_you`, `list`, `notifications`, `account`,
`user_posts`, `post`, `search`, `trends`, `handle`, `feed`, `listing`, `suggestions`, `export`,
`trace`, `media`, `upload` or `admin`. The opening of a stream is `home_stream`,
`notifications_stream` or `feed_stream`. The feed generator has `skeleton` and `interactions`, and a
plug-in `x.NAME`.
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


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _setting_row(name: str, field: FieldInfo) -> str:
    return f"| `{name}` | {_default(field)} | {_cell(field.description)} |"


def settings_page() -> str:
    common = [_setting_row(*named) for named in ProjectionSettings.model_fields.items()]
    rows: dict[str, list[str]] = {}
    for dotted, field in all_fields():
        section, _, name = dotted.partition(".")
        row = _setting_row(name, field)
        if name and not (section in PROJECTIONS and row in common):
            rows.setdefault(section, []).append(row)
    tables = {f"## {section}": rows[section] for section in rows if section not in PROJECTIONS}
    tables[_EVERY_PROJECTION.format(names=_quoted(PROJECTIONS))] = common
    tables |= {f"## {section}": rows[section] for section in rows if section in PROJECTIONS}
    shared = _quoted(section for section in SHARED_SECTIONS if section not in PROJECTIONS)
    lines = [_SETTINGS_INTRO.format(shared=shared).rstrip()]
    for heading, table in tables.items():
        lines += ["", heading, *_SETTINGS_HEAD, *table]
    return "\n".join(lines)


def _commands(group: Any, words: str) -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _commands(command, f"{words} {name}")
        elif not command.hidden:
            yield f"{words} {name}", command


def commands() -> dict[str, Any]:
    """Each command by its words, such as `feedloom log tail`."""
    return dict(_commands(typer.main.get_command(app), "feedloom"))


def _option(parameter: Any) -> str:
    """As it is typed: its spellings, then its choices or the name of its value."""
    kind = parameter.type_descriptor.annotation
    choices = get_args(kind) if get_origin(kind) is Literal else ()
    value = "|".join(choices) or parameter.metavar or ("" if parameter.is_flag else "VALUE")
    return f"{', '.join(parameter.opts)} {value}".rstrip()


def commands_page() -> str:
    lines = [_COMMANDS_INTRO.rstrip()]
    for words, command in commands().items():
        rows = []
        for parameter in command.params:
            is_option = parameter.param_type_name == "option"
            name = _option(parameter) if is_option else parameter.metavar or parameter.name.upper()
            words += "" if is_option else f" {name}"
            if parameter.opts[0] not in ("--data", "--json") and (is_option or parameter.help):
                default = f" Default: `{parameter.default}`." if parameter.default else ""
                required = " Required." if is_option and parameter.required else ""
                rows.append(f"| `{_cell(name)}` | {_cell(parameter.help)}{default}{required} |")
        lines += ["", f"## `{words}`", "", command.help]
        lines += ["", "| | |", "|---|---|", *rows] if rows else []
    return "\n".join(lines)


def metrics_page() -> str:
    rows = []
    for metric in Metric:
        labels = ", ".join(metric.value.labels)
        rows.append(
            f"| `{metric.full_name}` | {metric.value.kind} | {labels} | {metric.value.help} |"
        )
    return _METRICS_INTRO + "\n".join(rows)


def pages() -> dict[Path, str]:
    written = {
        "reference/settings.md": settings_page(),
        "reference/commands.md": commands_page(),
        "reference/metrics.md": metrics_page(),
    }
    docs = {DOCS / name: f"{_NOTICE}\n{text}\n" for name, text in written.items()}
    return docs | {Path(__file__).parent / "monitoring" / "dashboard.json": dashboard()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
