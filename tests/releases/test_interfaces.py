"""A program that was written against any release keeps working with this one."""

import re
from hashlib import sha256

import pytest

from tests.releases import openapi, surface
from tests.releases.recordings import FOLDER, Release, differences, every_release

FIRST = Release("0.1.0")
# Since each release, the breaks that CHANGELOG.md gives an upgrade step for.
ANNOUNCED = {"0.1.0": (".coverage is now optional", "GET /v1/media/{id} 422 is gone")}
# Only that 422 had them, and it was never sent.
UNUSED_SCHEMAS = {"HTTPValidationError", "ValidationError"}


@every_release
def test_the_api_honours_its_openapi_document(release, deploy):
    today = deploy(projections=()).get("/openapi.json")
    found = openapi.breaks(release.json("openapi.json"), today)
    assert [it for it in found if not it.endswith(ANNOUNCED.get(release.name, ()))] == []
    # Generated clients name their types after these.
    schemas = release.json("openapi.json")["components"]["schemas"]
    assert schemas.keys() - today["components"]["schemas"].keys() <= UNUSED_SCHEMAS


def promised(release):
    """0.1.0 recorded whole signatures outside its client, but only what its docs showed is kept."""
    lines = release.path("surface.txt").read_text().splitlines()
    if release != FIRST:
        return lines
    kept = [line for line in lines if not re.match(r"(name|call) (?!feedloom\.client:)", line)]
    return kept + (FOLDER / "documented-in-0.1.0.txt").read_text().splitlines()


def test_the_first_recording_is_as_it_was_released():
    files = sorted(FIRST.path("").iterdir())
    digest = sha256(b"".join(file.name.encode() + file.read_bytes() for file in files))
    assert digest.hexdigest()[:16] == "9315a1b214b22456"


@every_release
def test_its_commands_settings_metrics_and_python_names_are_all_still_there(release):
    assert surface.breaks(promised(release), surface.listing()) == []


# The comparisons themselves.


def search_parameter(document, name):
    return next(
        it for it in document["paths"]["/v1/search"]["get"]["parameters"] if it["name"] == name
    )


def new_post(document):
    return document["paths"]["/v1/posts"]["post"]["requestBody"]["content"]["application/json"][
        "schema"
    ]


def counts(document):
    return document["components"]["schemas"]["Counts"]


CHANGES = {
    "GET /v1/search is gone": lambda it: it["paths"].pop("/v1/search"),
    "query sort is gone": lambda it: search_parameter(it, "sort").update(name="order"),
    "query sort is now required": lambda it: search_parameter(it, "sort").update(required=True),
    "sort takes fewer values": lambda it: search_parameter(it, "sort")["schema"]["enum"].pop(),
    "has another default": lambda it: search_parameter(it, "limit")["schema"].update(default=9),
    "has a tighter maximum": lambda it: search_parameter(it, "limit")["schema"].update(maximum=99),
    "body.lang is gone": lambda it: new_post(it)["properties"].pop("lang"),
    "was string or null and is string": lambda it: new_post(it)["properties"]["lang"][
        "anyOf"
    ].pop(),
    "body.lang is now required": lambda it: new_post(it).update(required=["lang"]),
    "counts.likes is gone": lambda it: counts(it)["properties"].pop("likes"),
    "likes was integer and is string": lambda it: counts(it)["properties"]["likes"].update(
        type="string"
    ),
    "is now optional": lambda it: counts(it)["required"].pop(),
}


@pytest.mark.parametrize("words", CHANGES)
def test_a_change_that_would_break_a_client_is_named(words):
    CHANGES[words](changed := FIRST.json("openapi.json"))
    found = openapi.breaks(FIRST.json("openapi.json"), changed)
    assert found and all(words in it for it in found), found


def test_additions_to_the_api_break_nothing():
    grown = FIRST.json("openapi.json")
    grown["paths"]["/v1/more"] = grown["paths"]["/v1/search"]
    search_parameter(grown, "sort")["schema"]["enum"].append("oldest")
    search_parameter(grown, "limit")["schema"]["maximum"] += 1
    new_post(grown)["properties"]["poll"] = counts(grown)["properties"]["views"] = {
        "type": "integer"
    }
    counts(grown)["required"].append("views")
    assert openapi.breaks(FIRST.json("openapi.json"), grown) == []


def test_event_types_may_be_added_but_each_keeps_its_fields():
    old, new = (Release("0.2.0").json("openapi.json") for _ in range(2))
    schemas = new["components"]["schemas"]
    [alternatives] = (
        schemas["Event"][key] for key in ("anyOf", "oneOf") if key in schemas["Event"]
    )
    alternatives.append({"type": "object", "properties": {"type": {"const": "poll.created"}}})
    assert openapi.breaks(old, new) == []
    del schemas["AccountUpdatedEvent"]["properties"]["bio"]
    assert openapi.breaks(old, new) == ["POST /v1/events body.bio is gone"]


@pytest.mark.parametrize(
    "later, found",
    [
        (lambda a=0, b=0, c=0, *, d=0: 0, []),
        (lambda a: 0, ["gone: call f #1 b", "gone: call f b="]),
        (lambda a, *, b=0: 0, ["gone: call f #1 b"]),
        (lambda a, c=0, b=0: 0, ["gone: call f #1 b"]),
        (lambda a, b: 0, ["new: call f requires b"]),
    ],
)
def test_a_signature_may_grow_but_not_lose_move_or_require_a_parameter(later, found):
    first = surface.signature("f", lambda a, b=0: 0)
    assert surface.breaks(first, surface.signature("f", later)) == found


@pytest.mark.parametrize(
    "later, is_kept",
    [
        (lambda renamed, b, c=0: 0, True),
        (lambda a, renamed: 0, False),
        (lambda a, b, c: 0, False),
        (lambda *, a, b: 0, False),
    ],
)
def test_a_documented_call_is_listed_only_while_it_can_be_made(later, is_kept):
    assert list(surface.calls("f", later, "#0 b=")) == ["call f(#0 b=)"] * is_kept


@pytest.mark.parametrize(
    "later, found",
    [
        ({"items": [{"id": "1", "more": 0}]}, []),
        ({"items": [{"id": 1}]}, [".items[0].id was '1' and is 1"]),
        ({"items": [{}]}, [".items[0].id is gone"]),
        ({"items": []}, [".items was [{'id': '1'}] and is []"]),
    ],
)
def test_an_answer_may_gain_fields_and_differ_in_nothing_else(later, found):
    assert list(differences({"items": [{"id": "1"}]}, later)) == found
