"""The client has every route, parameter and field of the OpenAPI document.

Each method is called with all its arguments, on a transport that only notes what it is asked.
"""

import inspect
import re
from collections import defaultdict
from contextlib import suppress
from functools import partial
from typing import get_args, get_type_hints
from unittest.mock import Mock

import pytest
from msgspec import inspect as shapes

from feedloom.client import ApiError, AsyncClient, Client, Feed, Stream
from feedloom.client.transport import Transport

# They take any path, and so would prove nothing.
GENERIC = ("get", "command", "close")
SAMPLES = {"events": [{}], "undo": False}


def methods_of(kind):
    return {name for name in dir(kind) if not name.startswith("_")}


def arguments_of(method):
    for name, parameter in inspect.signature(method).parameters.items():
        if parameter.kind == parameter.VAR_KEYWORD:
            yield from ((key, "?") for key in get_type_hints(get_args(parameter.annotation)[0]))
        else:
            yield name, SAMPLES.get(name, "?")


@pytest.fixture(scope="module")
def calls():
    """For each method and path, the names in the queries and bodies, and the answer's types."""
    seen = defaultdict(lambda: {"query": set(), "body": set(), "answers": []})

    async def note(self, kind, method, path, params=(), json=None, **options):
        call = seen[method, path]
        call["query"].update(params)
        call["body"].update(json or ())
        call["answers"].append(kind)
        if options.get("is_streamed"):
            call["query"].add("ticket")  # It stands in for a header, which the client can send.
            raise ApiError(None, "noted", {})
        return Mock(position="0:0", media_id="?", items=[])

    with pytest.MonkeyPatch.context() as patch, Client() as client:
        patch.setattr(Transport, "request", note)
        client.send_events([])  # So that reads have a position to wait for.
        for name in methods_of(Client).difference(GENERIC):
            arguments = dict(arguments_of(method := getattr(client, name)))
            for undoing in ({}, {"undo": True}) if "undo" in arguments else ({},):
                if isinstance(answer := method(**arguments | undoing), Feed):
                    answer.page("?")
                elif isinstance(answer, Stream):
                    with suppress(ApiError):
                        next(answer)
    return seen


def faults_in(document, schema, shape, where, within=()):
    """What an answer has that `shape` would drop, and what `shape` needs that it may lack."""
    inside = partial(faults_in, document, within=within)
    if isinstance(shape, shapes.UnionType):
        shape = next(each for each in shape.types if not isinstance(each, shapes.NoneType))
    if isinstance(shape, shapes.AnyType) or schema.get("$ref", 0) in within:
        return
    if reference := schema.get("$ref"):
        named = document["components"]["schemas"][reference.rpartition("/")[2]]
        yield from faults_in(document, named, shape, where, (*within, reference))
    for choice in schema.get("anyOf", ()):
        yield from inside(choice, shape, where)
    if isinstance(shape, shapes.ListType) and isinstance(schema.get("items"), dict):
        yield from inside(schema["items"], shape.item_type, f"{where}[]")
    if isinstance(shape, shapes.DictType):
        if isinstance(values := schema.get("additionalProperties"), dict):
            yield from inside(values, shape.value_type, f"{where}[]")
    elif "properties" in schema:
        fields = {field.encode_name: field for field in shape.fields}
        for name, part in schema["properties"].items():
            if name not in fields:
                yield f"{where}.{name} is dropped"
            elif {"type": "null"} in part.get("anyOf", ()) and not takes_null(fields[name].type):
                yield f"{where}.{name} may be null"
            else:
                yield from inside(part, fields[name].type, f"{where}.{name}")
        needed = {name for name, field in fields.items() if field.required}
        yield from (f"{where}.{name} may be absent" for name in needed - set(schema["required"]))


def takes_null(shape):
    return isinstance(shape, shapes.AnyType) or getattr(shape, "includes_none", False)


def gaps(document, calls):
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            where = f"{method.upper()} {path}"
            if (call := calls.get((method.upper(), re.sub(r"{\w+}", "%3F", path)))) is None:
                yield f"{where} has no method"
                continue
            for parameter in operation.get("parameters", ()):
                if parameter["in"] == "query" and parameter["name"] not in call["query"]:
                    yield f"{where} cannot send ?{parameter['name']}"
            with suppress(KeyError):
                body = operation["requestBody"]["content"]["application/json"]["schema"]
                unsent = body["properties"].keys() - call["body"]
                yield from (f"{where} cannot send {name}" for name in unsent)
            for status, response in operation["responses"].items():
                if status.startswith("2") and "application/json" in response["content"]:
                    schema = response["content"]["application/json"]["schema"]
                    for kind in call["answers"]:
                        yield from faults_in(document, schema, shapes.type_info(kind), where)


def test_nothing_in_the_openapi_document_is_missing_from_it(shared, calls):
    assert sorted(set(gaps(shared.get("/openapi.json"), calls))) == []


def test_what_the_server_gains_is_found_missing(shared, calls):
    grown = shared.get("/openapi.json")
    paths, schemas = grown["paths"], grown["components"]["schemas"]
    paths["/v1/more"] = paths["/v1/search"]
    paths["/v1/volume"]["get"]["parameters"].append({"name": "zone", "in": "query"})
    new_post = paths["/v1/posts"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    new_post["properties"]["poll"] = schemas["Counts"]["properties"]["views"] = {}
    schemas["Notification"]["required"].remove("unread")
    assert set(gaps(grown, calls)) >= {
        "GET /v1/more has no method",
        "GET /v1/volume cannot send ?zone",
        "POST /v1/posts cannot send poll",
        "GET /v1/users/{id}/home.items[].counts.views is dropped",
        "GET /v1/users/{id}/notifications.items[].unread may be absent",
    }


def test_the_two_clients_have_the_same_methods():
    assert methods_of(Client) == methods_of(AsyncClient)
    for name in methods_of(Client) - {"close"}:
        assert getattr(Client, name).__wrapped__ is getattr(AsyncClient, name)
