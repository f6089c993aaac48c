"""The Trends view, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.chromium import link

pytestmark = pytest.mark.cluster


def rows(page):
    return page.locator(".board a")


def test_the_board_is_live_and_a_term_opens_beside_its_baseline(demo, visit, look):
    page = visit(demo)
    expect(page.get_by_text("Live: the last hour")).to_be_visible()
    expect(rows(page).first.locator(".spark polyline")).to_have_attribute(
        "points", re.compile("100")
    )
    expect(page.locator(".detail .post").first).to_be_visible()
    look(page, "trends")
    term = rows(page).nth(1).get_attribute("data-key")
    page.locator(f'.board a[data-key="{term}"]').click()
    expect(page.locator(".detail h2")).to_have_text(term)
    expect(page.locator(".detail .u-legend")).to_contain_text("Baseline")
    with page.expect_response(re.compile(r"/v1/trends\?")):
        pass  # It asks again by itself.
    link(page, "Search posts").click()
    expect(page.locator(".post mark").first).to_be_visible()


def test_a_stale_volume_is_asked_for_again_with_the_next_board(demo, visit):
    page, asked = visit(demo, "healthz"), []

    def as_stale(route):
        volume = route.fetch().json()
        volume["freshness"]["stale"] = True
        asked.append(volume)
        route.fulfill(json=volume)

    page.route(re.compile("/v1/volume"), as_stale)
    page.goto(f"{demo.url}/#/trends")
    expect(page.get_by_text("Live: the last hour")).to_be_visible()
    with page.expect_response(re.compile(r"/v1/trends\?")):
        pass
    assert len(asked) >= 2


def test_pickers_and_scrubber_work_by_keyboard_and_the_address_keeps_them(demo, visit):
    page = visit(demo, "#/trends")
    link(page, "5m").press("Enter")
    expect(page.get_by_text("Live: the last 5 minutes")).to_be_visible()
    expect(link(page, "5m")).to_be_focused()
    link(page, "Hashtags").press("Enter")
    page.get_by_label("Language").select_option("en")
    expect(page).to_have_url(re.compile("locale=en"))
    with page.expect_response(re.compile(r"/v1/trends\?.*at=2")):
        for _ in range(3):
            page.get_by_role("slider").press("ArrowLeft")
    expect(link(page, "Back to live")).to_be_visible()

    shared = visit(demo, "#" + page.url.partition("#")[2])
    at = re.search(r"T(\d\d)%3A(\d\d)", shared.url)
    expect(shared.locator(".title p")).to_contain_text(f"{at[1]}:{at[2]} UTC")
    expect(shared.get_by_label("Language")).to_have_value("en")
    expect(link(shared, "Hashtags")).to_have_attribute("aria-current", "true")
    link(shared, "Back to live").click()
    expect(shared.get_by_text("Live: the last 5 minutes")).to_be_visible()


def test_imported_history_opens_at_its_own_time(site, shared_data, visit, look):
    site.run("ingest", shared_data / "pheme/tweets.jsonl.gz")
    page = visit(site.up().caught_up())
    expect(page.locator(".banner")).to_contain_text(re.compile("1 Apr 2015.*data's own time"))
    expect(rows(page).first).to_be_visible()
    page.evaluate("() => location.hash = '#/trends?at=2015-01-07T12:00Z'")
    expect(rows(page).first).to_contain_text(re.compile("#CharlieHebdo.*484"))
    expect(page.locator(".detail .post").first).to_contain_text("#CharlieHebdo")
    look(page, "history")
