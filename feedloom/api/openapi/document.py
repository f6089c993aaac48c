"""Completes FastAPI's document with callers, summaries and examples, for plug-ins' routes too."""

import re
from typing import Any

from feedloom.api.openapi import examples
from feedloom.api.openapi.event_bodies import event_schemas
from serving.http.guard import is_open, scopes_for
from serving.http.responses import Documentation

Json = dict[str, Any]

_DESCRIPTION = """\
Timelines, search and trends for social products.

- **Write** with commands, which are checked, or with events from your own database.
- **Read** as a `viewer`, who gets only what they may see. Pass a page's `next_cursor` as `cursor` \
until it is null.
- To **read your own write**, pass its `position` as `min_position`.
- **Errors** are RFC 9457 problem documents, with the cause in `detail`.
"""
_TAGS = {
    "reads": "Timelines, posts, accounts, search and trends",
    "streams": "New posts and notifications, as Server-Sent Events",
    "commands": "Checked writes, which Feedloom keeps for you",
    "writes": "Events from your own database",
    "media": "Uploading and showing images",
    "administration": "Legal holds, takedowns and the audit log",
    "operations": "Health, lag and metrics",
}
_SCHEMES = {
    "key": {
        "type": "http",
        "scheme": "bearer",
        "description": "A key from the `auth` settings, for your servers. Each route names the"
        " scope that it needs: `read`, `write` or `admin`.",
    },
    "token": {
        "type": "http",
        "scheme": "bearer",
        "bearerFormat": "JWT",
        "description": "An end user's token, which reads and writes only as its `sub`.",
    },
}


def complete(document: Json, answers: Documentation, *, needs_credentials: bool) -> None:
    for schema in answers.components.values():
        for name, field in schema.get("properties", {}).items():
            if name in examples.FIELDS and _is_text(field):
                field["examples"] = [examples.FIELDS[name]]
    schemas = answers.components | event_schemas()
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            operation["security"] = _security(method.upper(), path, needs_credentials)
            _describe_parameters(path, operation)
            _describe_body(operation)
    components = document.setdefault("components", {})
    components["schemas"] = dict(sorted((components.get("schemas", {}) | schemas).items()))
    components["securitySchemes"] = _SCHEMES
    document["info"]["description"] = _DESCRIPTION
    document["tags"] = [{"name": name, "description": about} for name, about in _TAGS.items()]


def split_description(text: str) -> tuple[str, str]:
    """A docstring's first clause is the route's summary, and all of it a longer description."""
    text = " ".join(text.split())
    summary = re.split(r"[.;](?: |$)", text, maxsplit=1)[0]
    return summary.replace("`", ""), "" if text.removesuffix(".") == summary else text


def _is_text(field: Json) -> bool:
    return any(choice.get("type") == "string" for choice in field.get("anyOf", [field]))


def _security(method: str, path: str, needs_credentials: bool) -> list[Json]:
    if is_open(path):
        return []
    scopes = scopes_for(method, path)
    ways: list[Json] = [{"key": [scope]} for scope in sorted(scopes - {"user"})]
    if "user" in scopes:
        ways.append({"token": []})
    return ways if needs_credentials else [*ways, {}]


def _describe_parameters(path: str, operation: Json) -> None:
    steps = path.split("/")
    for parameter in operation.get("parameters", ()):
        known_as = parameter["name"]
        if parameter["in"] == "path":
            known_as = steps[steps.index(f"{{{known_as}}}") - 1]
        if parameter.get("required") and known_as in examples.PARAMETERS:
            parameter["example"] = examples.PARAMETERS[known_as]


def _describe_body(operation: Json) -> None:
    for content in operation.get("requestBody", {}).get("content", {}).values():
        schema = content["schema"]
        name = schema.get("title") or schema.get("$ref", "").rpartition("/")[2]
        if name in examples.BODIES:
            content["example"] = examples.BODIES[name]
