"""What programs can name, as lines of text. A later release may add lines, and must keep each."""

import dataclasses
import inspect
import pkgutil
import re
from contextlib import suppress
from functools import partial
from typing import Literal, get_args, get_origin

import typer
from msgspec import Struct

from connectors.shard_store import ShardStore, Writes
from feedloom import client, plugins
from feedloom.cli import app
from feedloom.settings import Settings, all_fields
from flows.backend import Backend
from flows.query.client import ShardClient
from flows.shard import Shard
from serving.context import ReadContext
from serving.for_you.request import ForYou
from serving.metrics import Metric
from serving.service import Service

# What the docs have readers import, with the parameters that they pass, by position or by name.
IMPORTED = {
    "flows.projection:Projection": "name= version= event_types= owners= shard_class=",
    "flows.shard:Shard": None,
    "flows.shard:query": "#0",
    "feedloom.configuration:load_settings": "#0",
    "feedloom.data_directory:open_backend": "#0",
    "serving.service:Service": "#0 #1",
    "serving.pipelines.pipeline:Source": (
        "#0 #1 #2 #3, name= fetch= deadline_seconds= on_failure="
    ),
    "serving.pipelines.pipeline:Candidates": "#0 #1",
    "flows.places:Place": "#0 #1",
    "flows.contents:Contents": None,
    **{f"feedloom.plugins:{name}": None for name in plugins.__all__},
    "feedloom.plugins:Plugin": "#0 #1",
}
# The members that the docs use, under the docs' name for each object. Its class may move.
MEMBERS = {
    "shard": (
        Shard,
        {"apply": "#0 #1 #2", "store": None, "load": "", "locks_late": None, "lock_queries": ""},
    ),
    "shard.store": (ShardStore, {"get": "#0"}),
    "writes": (Writes, {"put": "#0 #1"}),
    "settings": (Settings, {"for_service": ""}),
    "backend": (Backend, {"close": ""}),
    "service": (Service, {"read": "#0 viewer_id=", "close": ""}),
    "context": (ReadContext, {"shards": "#0", "viewer": None}),
    "context.shards()": (ShardClient, {"ask": "#0 #1 #2"}),
    "request": (ForYou, {"reader_id": None, "context": None}),
    "plugin": (
        plugins.Plugin,
        {
            "event": "#0 #1 about= check=",
            "projection": "#0 version=",
            "route": "#0",
            "timeline": "#0",
        },
    ),
    "tally": (
        plugins.Tally,
        {"choice": "#0", "counts": "#0", "choice_of": "#0 #1", "chosen_by": "#0 #1 #2"},
    ),
    "read": (
        plugins.Reading,
        {
            "viewer_id": None,
            "ask": "#0 #1 #2",
            "ask_all": "#0 #1",
            "visible_posts": "#0",
            "visible_accounts": "#0",
        },
    ),
}


def _choices(annotation):
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    return [choice for it in get_args(annotation) for choice in _choices(it)]


def commands(command, words="feedloom"):
    yield f"command {words}"
    arguments = [it for it in command.params if it.param_type_name == "argument"]
    for it in command.params:
        is_argument = it in arguments
        for name in [f"#{arguments.index(it)}"] if is_argument else it.opts + it.secondary_opts:
            kind = "switch" if getattr(it, "is_flag", False) else "value"
            yield f"command {words} {name} {kind}"
            if it.multiple or it.nargs == -1:
                yield f"command {words} {name} repeats"
            if it.required:
                yield f"command {words} requires {name}"
            choices = _choices(it.type_descriptor.annotation)
            yield from (f"command {words} {name}={choice}" for choice in choices)
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{words} {name}")


def settings():
    for name, field in all_fields():
        yield f"setting {name}"
        yield from (f"setting {name}={it}" for it in _choices(field.annotation))


def metrics():
    for it in Metric:
        yield f"metric {it.full_name} {it.value.kind}"
        yield from (f"metric {it.full_name} label {label}" for label in it.value.labels)


def signature(name, function):
    yield f"call {name}"
    parameters = [it for it in inspect.signature(function).parameters.values() if it.name != "self"]
    for number, it in enumerate(parameters):
        if it.kind in (it.VAR_POSITIONAL, it.VAR_KEYWORD):
            yield f"call {name} {'*' if it.kind == it.VAR_POSITIONAL else '**'}"
            continue
        if it.kind != it.KEYWORD_ONLY:
            yield f"call {name} #{number} {it.name}"
        if it.kind != it.POSITIONAL_ONLY:
            yield f"call {name} {it.name}="
        if it.default is it.empty:
            yield f"call {name} requires {it.name}"


def _fields(kind):
    if dataclasses.is_dataclass(kind):
        return [it.name for it in dataclasses.fields(kind)]
    return kind.__struct_fields__ if issubclass(kind, Struct) else getattr(kind, "_fields", ())


def _has(kind, member):
    if hasattr(kind, member) or member in _fields(kind):
        return True
    return re.search(rf"self\.{member}\b.* = ", inspect.getsource(kind.__init__)) is not None


def calls(name, function, spellings):
    """A line for each of the spellings that `function` takes: `#0` by position, `x=` by name."""
    for spelling in spellings.split(", "):
        positional = [word for word in spelling.split() if word.startswith("#")]
        named = {word[:-1]: None for word in spelling.split() if word.endswith("=")}
        with suppress(TypeError):
            inspect.signature(function).bind(*positional, **named)
            yield f"call {name}({spelling})"


def extending():
    for name, arguments in IMPORTED.items():
        imported = pkgutil.resolve_name(name)
        yield f"name {name}"
        if arguments is not None:
            yield from calls(name, imported, arguments)
    for label, (kind, members) in MEMBERS.items():
        for member, arguments in members.items():
            if not _has(kind, member):
                continue
            yield f"name {label}.{member}"
            if arguments is not None:
                method = partial(getattr(kind, member), None)
                yield from calls(f"{label}.{member}", method, arguments)


def client_class(class_name):
    """All its public members. Users make only the clients and an `ApiError` themselves."""
    kind, name = getattr(client, class_name), f"feedloom.client:{class_name}"
    yield f"name {name}"
    if class_name in ("Client", "AsyncClient", "ApiError"):
        yield from signature(name, kind)
    ours = (base for base in kind.__mro__ if base.__module__.startswith("feedloom"))
    special = ("__iter__", "__enter__", "__aiter__", "__aenter__")
    members = {key for base in ours for key in vars(base) if key in special or key[0] != "_"}
    for member in members | set(_fields(kind)):
        yield f"name {name}.{member}"
        if member not in _fields(kind) and inspect.isfunction(method := getattr(kind, member)):
            yield from signature(f"{name}.{member}", method)


def listing():
    lines = {*commands(typer.main.get_command(app)), *settings(), *metrics(), *extending()}
    return sorted(lines.union(*map(client_class, client.__all__)))


def breaks(old, new):
    """Only a requirement may go, and none may come to what was there."""
    old, new = set(old), set(new)
    gone = [f"gone: {it}" for it in old - new if " requires " not in it]
    added = [f"new: {it}" for it in new - old if it.partition(" requires ")[0] in old]
    return sorted(gone + added)
