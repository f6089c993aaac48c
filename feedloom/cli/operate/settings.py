"""`settings list|set|unset|history`."""

from typing import Annotated, Any

from msgspec import json
from typer import Argument, Typer

from feedloom.cli.deployment import open_deployment
from feedloom.cli.options import Data, Json
from feedloom.configuration import load_settings
from feedloom.settings import all_fields
from feedloom.shared_settings import SHARED, SHARED_SECTIONS, Shared, apply_shared, with_shared
from feedloom.terminal import print_json, print_result, print_rows, printable
from schemas import times
from schemas.errors import FeedloomError
from schemas.validation import did_you_mean
from serving.for_you.ranking import check_settings

app = Typer(help="Show settings, and change the shared ones.", no_args_is_help=True)

Name = Annotated[str, Argument(metavar="NAME", help="A setting, such as home.mode.")]


@app.command("list")
def list_settings(data: Data = None, as_json: Json = False) -> None:
    """Show each setting as a process started here would have it. Secrets are masked."""
    with open_deployment(data) as (own, backend):
        settings = with_shared(own, backend.control.documents())
    values, rows = settings.model_dump(mode="json"), {}
    for dotted, _ in all_fields():
        section, _, name = dotted.partition(".")
        if name:
            is_here = name in getattr(own, section).model_fields_set
            is_shared = name in getattr(settings, section).model_fields_set
            source = "here" if is_here else "shared" if is_shared else "default"
            rows[dotted] = {"value": values[section][name], "from": source}
    if as_json:
        print_json(rows)
    else:
        cells = ((name, _as_typed(row["value"]), row["from"]) for name, row in rows.items())
        print_rows(("setting", "value", "from"), cells)


@app.command("set")
def set_setting(
    name: Name,
    value: Annotated[str, Argument(metavar="VALUE", help="Its value. A list or a table is JSON.")],
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Share a setting. Servers take it at once, and a projection's workers restart for theirs."""
    section, key = _shareable(name)
    checked = load_settings({"data": data, name: value}).model_dump(mode="json")[section][key]
    _change(name, checked, data, as_json)


@app.command()
def unset(name: Name, data: Data = None, as_json: Json = False) -> None:
    """Take back a shared setting."""
    _shareable(name)
    _change(name, None, data, as_json)


@app.command()
def history(data: Data = None, as_json: Json = False) -> None:
    """Show the last 100 changes to the shared settings."""
    with open_deployment(data) as (_, backend):
        changes = (SHARED.read(backend.control.documents()) or Shared()).changes
    rows = [
        (change.version, times.format_time(change.at), change.name, change.value)
        for change in changes
    ]
    headings = ("version", "at", "setting", "value")
    if as_json:
        print_json([dict(zip(headings, row, strict=True)) for row in rows])
    else:
        print_rows(headings, ((*row[:-1], _as_typed(row[-1])) for row in rows))


def _as_typed(value: Any) -> str:
    """As `set` takes it."""
    if value is None:
        return "unset"
    return value if isinstance(value, str) else json.encode(value).decode()


def _shareable(name: str) -> tuple[str, str]:
    known = dict(all_fields())
    if name not in known:
        raise FeedloomError(f"there is no setting {name}{did_you_mean(name, known)}")
    section, _, key = name.partition(".")
    if section not in SHARED_SECTIONS:
        raise FeedloomError(
            f"{name} belongs to each process: only {', '.join(SHARED_SECTIONS)} can be shared"
        )
    return section, key


def _change(name: str, value: Any, data: Data, as_json: bool) -> None:
    with open_deployment(data, audit="settings") as (own, backend):

        def changed(present: Shared | None) -> Shared:
            after = (present or Shared()).after(name, value, times.now())
            if name.startswith("for_you."):
                check_settings(apply_shared(own, after).for_you)
            return after

        shared = SHARED.change(backend.control, changed)
    version = shared.version if shared else 0
    outcome = "is no longer shared" if value is None else f"is now {_as_typed(value)}"
    text = printable(f"{name} {outcome} (version {version} of the shared settings).")
    print_result(as_json, {"version": version, "setting": name, "value": value}, text)
