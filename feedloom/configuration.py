"""Gathers settings: flags, then `FEEDLOOM_<SECTION>__<NAME>` variables, then `feedloom.toml`.

The file is read from the working directory, then from the data directory. Child processes are
handed their settings, and do not import this.
"""

import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, cast

from pydantic import ValidationError
from pydantic.fields import FieldInfo
from pydantic_settings import BaseSettings, EnvSettingsSource, TomlConfigSettingsSource

from feedloom.cluster_settings import bytewax_variables
from feedloom.settings import ALL_SETTINGS, DEFAULT_DATA, FILE_NAME, Settings, all_fields
from schemas.errors import FeedloomError
from schemas.validation import did_you_mean

_PREFIX = "FEEDLOOM_"


class _Given(NamedTuple):
    value: Any
    # Where it was set, so that an error can say where to correct it.
    origin: str


class _Variables(EnvSettingsSource):
    def decode_complex_value(self, field_name: str, field: FieldInfo, value: Any) -> Any:
        return value  # `_as_container` does it for every source, and takes more than JSON.


class _TomlFile(TomlConfigSettingsSource):
    def _read_file(self, file_path: Any) -> dict[str, Any]:
        return tomllib.loads(file_path.read_text("utf-8-sig"))  # Some editors write a BOM.


def load_settings(flags: Mapping[str, Any] | None = None) -> Settings:
    """`flags` is by dotted name, such as `server.port`. A value of None is a flag not given."""
    given = _from_file(Path(FILE_NAME))
    given |= {name: _Given(*found) for name, found in bytewax_variables().items()}
    given |= _from_environment()
    for name, value in (flags or {}).items():
        if value is not None:
            given[name] = _Given(value, "a flag")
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
        if detail["type"] == "too_short" and isinstance(detail["input"], str):
            # Pydantic calls the characters of a secret its items.
            cause = f"a secret needs at least {detail['ctx']['min_length']} characters"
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


def _by_name(source: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Sources are merged under these names. The library's deep merge would mix two tables."""
    for section, content in source.items():
        if isinstance(content, dict):
            yield from ((f"{section}.{key}", value) for key, value in content.items())
        else:
            yield section, content


def _from_environment() -> dict[str, _Given]:
    source = _Variables(
        cast(type[BaseSettings], ALL_SETTINGS),
        env_prefix=_PREFIX,
        env_nested_delimiter="__",
        env_nested_max_split=1,
    )
    variables = {
        variable.removeprefix(_PREFIX).lower().replace("__", "."): variable
        for variable, value in os.environ.items()
        # Kubernetes, for one, sets variables such as FEEDLOOM_PORT that are no settings.
        if value and variable.startswith(_PREFIX)
        if "__" in variable or variable == "FEEDLOOM_DATA"
    }
    source.env_vars = {variable.lower(): os.environ[variable] for variable in variables.values()}
    values = dict(_by_name(source()))
    # The library passes over a misspelt section. It is kept here, to be refused by name.
    return {name: _Given(values.get(name), variable) for name, variable in variables.items()}


def _from_file(path: Path) -> dict[str, _Given]:
    try:
        source = _TomlFile(BaseSettings, path.absolute())
    except UnicodeDecodeError:
        raise FeedloomError(f"{path} is not UTF-8 text") from None
    except tomllib.TOMLDecodeError as error:
        raise FeedloomError(f"{path} is not valid TOML: {error}") from None
    return {name: _Given(value, str(path)) for name, value in _by_name(source())}
