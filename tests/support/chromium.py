"""Fixtures that drive Chromium. A conftest imports them, as Playwright is slow to import."""

import os
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from infra.services import programs

expect.set_options(timeout=60_000)

DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 844}
_QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]

# See tests/serving/dashboard/conftest.py.
on_both_in_ci = pytest.mark.parametrize("new_settings", ["embedded", "cluster"], indirect=True)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        path = programs.install("chromium")
        with closing(playwright.chromium.launch(executable_path=path, args=_QUIET)) as launched:
            yield launched


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


@pytest.fixture
def visit(browser):
    """Opens a page. A script error, a breach of policy or a request elsewhere fails the test."""
    contexts, faults = [], []

    def open_page(server, place="", *, is_phone=False, also_from=(), **options):
        allowed = (server.url, *also_from)
        contexts.append(browser.new_context(viewport=PHONE if is_phone else DESKTOP, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda it: is_fault(it) and faults.append(it.text))
        page.on("request", lambda it: it.url.startswith(allowed) or faults.append(it.url))
        page.goto(f"{server.url}/{place}")
        return page

    def is_fault(message):
        return message.type == "error" and not message.text.startswith("Failed to load resource")

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def look():
    """Checks that a page fits its window. With SCREENSHOTS set, saves a picture in that folder."""

    def at(page, name):
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder) / f"{name}.png")
        assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")

    return at
