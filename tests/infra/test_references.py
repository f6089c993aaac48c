import re

from feedloom.configuration import all_fields
from infra.references import DOCS, pages

PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]


def test_the_written_references_match_the_code():
    for path, text in pages().items():
        assert path.read_text() == text, f"{path.name} is out of date: run ./dev docs"


def test_every_link_between_pages_leads_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_every_setting_variable_in_the_docs_exists():
    known = {name.upper().replace(".", "__") for name, _ in all_fields()}
    for page in PAGES:
        named = set(re.findall(r"FEEDLOOM_([A-Z_]+__[A-Z0-9_]+)", page.read_text()))
        assert named <= known, page.name
