"""Gathers settings: flags, then `FEEDLOOM_<SECTION>__<NAME>` variables, then `feedloom.toml`.

The file is read from the working directory, then from the data directory.
"""

import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from feedloom.cluster_settings import bytewax_variables
from feedloom.settings import ALL_SETTINGS, DEFAULT_DATA, Settings
from schemas.errors import FeedloomError
from schemas.validation import did_you_mean

FILE_NAME = "feedloom.toml"
_PREFIX = "FEEDLOOM_"


class _Given(NamedTuple):
    value: Any
    # Where it was set, so that an error can say where to correct it.
    origin: str


def all_fields() -> Iterator[tuple[str, FieldInfo]]:
    """Each setting under its dotted name."""
    for section, field in ALL_SETTINGS.model_fields.items():
        if isinstance(field.default, BaseModel):
            for name, inner in type(field.default).model_fields.items():
                yield f"{section}.{name}", inner
        else:
            yield section, field


def load_settings(flags: Mapping[str, Any] | None = None) -> Settings:
    """`flags` is by dotted name, such as `server.port`. A value of None is a flag not given."""
    given = _from_file(Path(FILE_NAME))
    given |= {name: _Given(*it) for name, it in bytewax_variables().items()} | _from_environment()
    given |= {name: _Given(it, "a flag") for name, it in (flags or {}).items() if it is not None}
    data = Path(str(given["data"].value)) if "data" in given else DEFAULT_DATA
    given = _from_file(data / FILE_NAME) | given | {"data": _Given(data.absolute(), "--data")}

    known = dict(all_fields())
    nested: dict[str, Any] = {}
    for name, (value, origin) in given.items():
        if name not in known:
            raise FeedloomError(f"{origin}: there is no setting {name}{did_you_mean(name, known)}")
        section, _, key = name.partition(".")
        if key:
            nested.setdefault(section, {})[key] = _as_container(value, known[name])
        else:
            nested[section] = value
    try:
        return ALL_SETTINGS.model_validate(nested)
    except ValidationError as error:
        detail = error.errors()[0]
        name = ".".join(map(str, detail["loc"][:2]))
        origin = f"{given[name].origin}: " if name in given else ""
        cause = detail["msg"].removeprefix("Value error, ")
        raise FeedloomError(f"{origin}{name or 'settings'}: {cause}") from None


def _as_container(value: Any, field: FieldInfo) -> Any:
    """A variable gives a list or a table as JSON, or a list as items between commas."""
    default = field.get_default(call_default_factory=True)
    if not isinstance(value, str) or not isinstance(default, dict | list | tuple | frozenset):
        return value
    try:
        parsed = json.loads(value)
    except ValueError:
        parsed = None
    if isinstance(parsed, list | dict):
        return parsed
    return [item.strip() for item in value.split(",") if item.strip()]


def _from_environment() -> dict[str, _Given]:
    return {
        variable.removeprefix(_PREFIX).lower().replace("__", "."): _Given(value, variable)
        for variable, value in os.environ.items()
        # Kubernetes, for one, sets variables such as FEEDLOOM_PORT that are no settings.
        if variable.startswith(_PREFIX) and ("__" in variable or variable == "FEEDLOOM_DATA")
        if value
    }


def _from_file(path: Path) -> dict[str, _Given]:
    if not path.is_file():
        return {}
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise FeedloomError(f"{path} is not UTF-8 text") from None
    except tomllib.TOMLDecodeError as error:
        raise FeedloomError(f"{path} is not valid TOML: {error}") from None
    given: dict[str, _Given] = {}
    for section, content in document.items():
        if isinstance(content, dict):
            given |= {f"{section}.{key}": _Given(it, str(path)) for key, it in content.items()}
        else:
            given[section] = _Given(content, str(path))
    return given


def dump_settings(settings: Settings) -> str:
    """One line for a child process, secrets included."""

    def plain(value: Any) -> Any:
        if isinstance(value, frozenset):
            return list(value)
        return value.get_secret_value() if hasattr(value, "get_secret_value") else str(value)

    return json.dumps(settings.model_dump(exclude_unset=True), default=plain)


def restore_settings(line: str | bytes) -> Settings:
    return ALL_SETTINGS.model_validate(json.loads(line))
