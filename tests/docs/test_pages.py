"""What the written pages say of routes, events, settings, commands and files, against the code."""

import dataclasses
import re
import shlex
import tomllib
from collections import Counter
from itertools import product
from typing import get_args
from unittest.mock import Mock

from fastapi.openapi.utils import get_openapi

from feedloom.api.regions import region_routes
from feedloom.client import Client
from feedloom.settings import all_fields
from infra.references import DOCS, commands
from schemas import limits
from schemas.events import EVENT_CLASSES, AccountStatus, Audience, PostPublished, schema_name
from schemas.fields import fields_of
from schemas.validation import parse_json
from serving.http.responses import Documentation
from serving.metrics import Metric
from serving.paging.items import Item
from tests.docs.guides import blocks

ROOT = DOCS.parent
PAGES = {page: page.read_text() for page in (ROOT / "README.md", *sorted(DOCS.rglob("*.md")))}
SETTINGS = dict(all_fields())
FOLDERS = "benchmarks|connectors|feedloom|flows|infra|schemas|serving|tests"


def everywhere(pattern):
    found = [(page.name, hit) for page in PAGES for hit in re.findall(pattern, PAGES[page], re.M)]
    assert found, pattern
    return found


def quoted(text):
    return re.findall(r"`([^`\n]+)`", text)


def rows(page, first_heading):
    """The cells of every table on a page that starts with this column heading."""
    pattern = rf"^\| {re.escape(first_heading)} \|.*\n\|[-|]+\n((?:\|.*\n)+)"
    lines = "".join(re.findall(pattern, PAGES[DOCS / page], re.M)).splitlines()
    assert lines, (page, first_heading)
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"(?ms)^```.*?^```", "", page.read_text()), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_link_leads_to_a_file_and_a_heading():
    for page in (*PAGES, ROOT / "CHANGELOG.md", *ROOT.glob("examples/*/README.md")):
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = (page.parent / file).resolve() if file else page
            assert target.exists(), f"{page.name} links to {file}"
            is_one_heading = not anchor or anchors(target).count(anchor) == 1
            assert is_one_heading, f"{page.name} links to {file}#{anchor}"


def test_every_page_that_the_source_names_exists():
    files = [
        file
        for folder in FOLDERS.split("|")
        for pattern in ("*.py", "*.yaml")
        for file in (ROOT / folder).rglob(pattern)
    ]
    named = {page for file in files for page in re.findall(r"docs/[\w/-]+\.md", file.read_text())}
    assert named
    assert {page for page in named if not (ROOT / page).exists()} == set()


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w/-]+\.md)[)#]", PAGES[ROOT / "README.md"]))
    assert listed == {str(page.relative_to(DOCS)) for page in DOCS.rglob("*.md")}


def test_every_source_path_exists():
    for page, path in everywhere(rf"(?:^|[ `])((?:{FOLDERS})/[\w./-]*[\w/])(?=[ `]|$)"):
        is_made_by_the_reader = path == "infra/.env"
        assert is_made_by_the_reader or (ROOT / path).exists(), f"{page} names {path}"


def test_the_architecture_page_has_every_folder_of_the_source():
    [tree] = [
        block for block in blocks("design/architecture.md", "") if block.startswith("feedloom/")
    ]
    drawn = set()
    for package, lines in re.findall(r"^(\w+)/.*\n((?: .*\n)*)", tree, re.M):
        drawn |= {ROOT / package / folder for folder in re.findall(r"(\w+)/", lines)}
    packages = ("connectors", "feedloom", "flows", "schemas", "serving")
    assert drawn == {
        file.parent for name in packages for file in ROOT.glob(f"{name}/*/__init__.py")
    }


def test_every_setting_that_is_named_exists():
    for page, variable in everywhere(r"FEEDLOOM_([A-Z_]+__[A-Z0-9_]+)"):
        assert variable.lower().replace("__", ".") in SETTINGS, f"{page} names {variable}"
    sections = "|".join({name.partition(".")[0] for name in SETTINGS})
    for page, name in everywhere(rf"(?:`|settings set )((?:{sections})\.\w+)(?=[` ])"):
        is_a_file_or_domain = name.endswith((".csv", ".json", ".sqlite", ".local"))
        assert is_a_file_or_domain or name in SETTINGS, f"{page} names {name}"


def test_a_default_beside_a_setting_is_its_default():
    for page, (name, number) in everywhere(r"`(\w+\.\w+)`\s\(([\d,.]+)\)"):
        assert float(number.replace(",", "")) == SETTINGS[name].default, f"{name} in {page}"


def test_every_metric_that_is_named_exists():
    for page, name in everywhere(r"`(feedloom_[a-z_]+)[`{]"):
        assert name in {metric.full_name for metric in Metric}, f"{page} names {name}"


def test_every_command_line_has_a_real_command_and_flags():
    known = commands()
    for page, line in everywhere(r"(?:^ *|`|\| |&& )(feedloom [a-z][^`\n]*)"):
        words = shlex.split(line, comments=True)
        if (name := " ".join(words[:3])) not in known:
            name = " ".join(words[:2])
        assert name in known, f"{page}: {line}"
        flags = {flag for parameter in known[name].params for flag in parameter.opts}
        assert {word for word in words if re.fullmatch(r"--?[a-z-]+", word)} <= flags, (
            f"{page}: {line}"
        )


def test_a_pyproject_has_what_pip_needs():
    projects = [tomllib.loads(text) for _, text in everywhere(r"(?s)^```toml\n(\[project.*?)^```")]
    assert all(each["project"].keys() >= {"name", "version"} for each in projects)


def test_every_recipe_that_is_named_exists():
    recipes = re.findall(r"^([a-z-]+)[^\n]*:$", (ROOT / "justfile").read_text(), re.M)
    for page, recipe in everywhere(r"\./dev ([a-z-]+)"):
        assert recipe in recipes, f"{page} names ./dev {recipe}"


def test_the_event_reference_has_every_type_and_field():
    for_posts = [
        name for row in rows("reference/events.md", "optional field") for name in quoted(row[0])
    ]
    values = {*get_args(AccountStatus), *get_args(Audience)}
    documented = {}
    for names, required, optional in rows("reference/events.md", "`type`"):
        for name in map(schema_name, quoted(names)):
            others = for_posts if EVENT_CLASSES[name] is PostPublished else quoted(optional)
            documented[name] = (
                set(quoted(required)),
                set(others) - (values - fields_of(EVENT_CLASSES[name]).keys()),
            )
    assert documented.keys() == EVENT_CLASSES.keys()
    for name, kind in EVENT_CLASSES.items():
        fields = [
            field
            for field in dataclasses.fields(kind)
            if field.name not in ("type", "at", "event_id")
            and fields_of(kind)[field.name].belongs_to(name)
        ]
        required = {field.name for field in fields if field.default is dataclasses.MISSING}
        assert documented[name] == (required, {field.name for field in fields} - required), name
    assert values <= set(quoted(PAGES[DOCS / "reference/events.md"]))


def test_every_example_event_is_valid():
    for _, line in everywhere(r'^ *(\{"type":"[a-z]+\.[a-z_]+".*)'):
        parse_json(line.encode())


def test_the_table_of_limits_has_the_limits():
    units = {"KiB": 1024, "MiB": 1024**2}
    stated = [
        int(number.replace(",", "")) * units.get(unit, 1)
        for _, most in rows("reference/events.md", "what")
        for number, unit in re.findall(r"(\d[\d,]*) (\w+)", most)
    ]
    assert stated == [
        limits.MAX_ID_BYTES,
        limits.MAX_TEXT_CHARACTERS,
        limits.MAX_LANGUAGE_CHARACTERS,
        limits.MAX_PHRASE_CHARACTERS,
        limits.MAX_NAME_CHARACTERS,
        limits.MAX_NOTE_CHARACTERS,
        limits.MAX_NAMES,
        limits.MAX_LANGUAGES,
        limits.MAX_MEDIA,
        limits.MAX_MENTIONS_OR_LINKS,
        limits.MAX_DATA_BYTES,
        limits.MAX_DATA_DEPTH,
        limits.MAX_EVENT_BYTES,
        limits.MAX_REQUEST_BYTES,
        limits.MAX_JSON_BYTES,
        limits.MAX_HEAD_BYTES,
        limits.MAX_QUERY_CHARACTERS,
        limits.MAX_QUERY_TERMS,
        limits.MAX_QUERY_DEPTH,
    ]


def spelt_out(path):
    """`/a/{b,c}/{id}` stands for `/a/b/{id}` and `/a/c/{id}`."""
    steps = (step[1:-1].split(",") if "," in step else [step] for step in path.split("/"))
    return ["/".join(choice) for choice in product(*steps)]


def test_the_route_list_equals_the_openapi_document(deploy):
    regional = region_routes(Mock(), Mock(), Documentation()).routes
    paths = get_openapi(title="regional", version="1", routes=regional)["paths"]
    paths |= deploy(projections=()).get("/openapi.json")["paths"]
    served = {
        (method.upper(), path): {
            parameter["name"]
            for parameter in operation.get("parameters", ())
            if parameter["in"] == "query"
        }
        for path, operations in paths.items()
        for method, operation in operations.items()
    }
    served |= {("GET", path): set() for path in ("/", "/docs", "/openapi.json")}

    documented = {}
    routes = [row[:2] for row in rows("reference/http.md", "route")]
    routes += [(row[0], "") for row in rows("reference/http.md", "command")]
    for route, parameters in routes:
        words = " ".join(quoted(route)).split()
        names = set(quoted(parameters))
        names |= {"limit", "cursor", "min_position"} if "paging" in parameters else set()
        named = (each for word in words if word.startswith("/") for each in spelt_out(word))
        documented |= dict.fromkeys(product(filter(str.isupper, words), named), names)
    assert documented == served


def test_the_http_page_has_every_field_of_an_item():
    [example] = [block for block in blocks("reference/http.md", "json") if '"items"' in block]
    others = {
        name
        for row in rows("reference/http.md", "an item's other fields")
        for name in quoted(row[0])
    }
    assert set(Item.__struct_fields__) - set(re.findall(r'"(\w+)":', example)) == others


def test_the_client_page_has_every_method():
    documented = {name for row in rows("guide/python.md", "methods") for name in quoted(row[0])}
    assert documented == {name for name in vars(Client) if not name.startswith("_")} - {"close"}


def test_no_package_has_more_modules_than_a_reader_can_take_in():
    tops = ("schemas", "connectors", "flows", "serving", "feedloom")
    modules = (path for top in tops for path in (ROOT / top).rglob("[!_]*.py"))
    sizes = Counter(path.parent for path in modules)
    assert {package: size for package, size in sizes.items() if size > 12} == {}
