"""What the views share, in Chromium: signing in, the theme, a lost server and `/docs`."""

import json

import pytest
from playwright.sync_api import expect

from schemas import times
from tests.support.chromium import DESKTOP, PHONE, link
from tests.support.contrast import faint_texts
from tests.support.deployment import event, follow, post

pytestmark = pytest.mark.cluster

WRITE_KEY = "a key that only writes"
MARKUP = "<img src=x onerror=alert(1)> <b>bold</b> \u202eesrever"


def rows(page):
    return page.locator(".board a")


def test_the_api_reference_opens_with_no_key_and_tries_a_route_with_one(cli, visit, look):
    cli.settings = {"auth.api_key": "correct-horse"}
    page = visit(cli.up("serve"))
    link(page, "API").click()
    page.get_by_role("button", name="Authorize").first.wait_for()
    for size, name in ((PHONE, "phone-reference"), (DESKTOP, "reference")):
        page.set_viewport_size(size)
        look(page, name)
    page.get_by_role("button", name="Authorize").first.click()
    page.locator(".auth-container input").first.fill("correct-horse")
    page.get_by_role("button", name="Apply credentials").first.click()
    page.get_by_role("button", name="Close").first.click()
    page.get_by_text("Append events", exact=True).click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    answer = page.locator(".live-responses-table")
    expect(answer).to_contain_text('"accepted": 1')
    answer.scroll_into_view_if_needed()
    look(page, "reference-answer")


def test_every_view_fits_a_phone_and_the_theme_is_kept(demo, visit, look):
    page = visit(demo, is_phone=True, color_scheme="dark")
    expect(rows(page).first).to_be_visible()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    look(page, "phone-trends")
    rows(page).first.click()
    expect(page.locator(".detail .post").first).to_be_visible()
    look(page, "phone-trend")
    link(page, "← All trends").click()
    expect(rows(page).first).to_be_visible()
    for name, content in (("Pipeline", ".projection"), ("Explore", ".post")):
        link(page, name).click()
        expect(page.locator(content).first).to_be_visible()
        look(page, f"phone-{name.lower()}")
    page.get_by_role("button", name="Dark theme").click()
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-theme", "light")


def test_all_text_of_every_view_has_enough_contrast_in_both_themes(demo, visit):
    page = visit(demo, "healthz")
    for view, content in (
        ("trends", ".detail .post"),
        ("explore?tab=search&q=the", ".post mark"),
        ("pipeline", ".projection"),
    ):
        page.goto(f"{demo.url}/#/{view}")
        expect(page.locator(content).first).to_be_visible()
        assert faint_texts(page) == []
    # The measure itself: WCAG gives this grey 4.48 on white.
    page.locator(".brand").evaluate("brand => brand.style.color = '#777'")
    assert ("light", "Feedloom", 4.48) in faint_texts(page)


def test_sign_in_then_empty_states_then_markup_as_text_then_a_lost_server(site, visit, look):
    writer = json.dumps({"app": WRITE_KEY})
    site.settings |= {"auth.api_key": "correct-horse", "auth.write_keys": writer}
    server = site.up()
    server.http.headers["Authorization"] = "Bearer correct-horse"
    page = visit(server.caught_up())
    page.get_by_label("API key").fill(WRITE_KEY)
    page.get_by_label("API key").press("Enter")
    for view in ("Pipeline", "Explore", "Trends"):
        link(page, view).click()
        expect(page.get_by_role("alert")).to_contain_text("This key may not read")
        expect(page.locator("#health")).to_have_text("May not read")
    look(page, "write-only")
    assert faint_texts(page) == []
    page.get_by_role("button", name="Use another key").click()
    assert faint_texts(page) == []
    for key, outcome in (("wröng", "refused that key"), ("correct-horse", "No posts yet")):
        look(page, "sign-in")
        page.get_by_label("API key").fill(key)
        page.get_by_label("API key").press("Enter")
        expect(page.get_by_text(outcome)).to_be_visible()
    look(page, "empty")

    now, odd = {"at": times.format_time(times.now())}, "<i>a/b?#</i>"
    posts = [post(str(n), f"{odd}{n}", text=f"😀 {MARKUP} #odd") | now for n in range(6)]
    named = event("account.updated", account_id=f"{odd}0", handle="<script>x</script>")
    server.send([*posts, named, follow(f"{odd}0", f"{odd}1")])
    expect(page.locator(".detail .text").first).to_have_text(f"😀 {MARKUP} #odd")
    link(page, "@<script>x</script>").click()
    expect(page.get_by_label("Account")).to_have_value(f"{odd}0")
    expect(page.locator(".post")).to_have_count(2)
    page.get_by_role("searchbox").fill("bold")
    page.get_by_role("button", name="Find").click()
    expect(page.locator("mark")).to_have_text(["bold"] * 6)
    assert page.locator("main img, main script, main i, main b").count() == 0

    page.get_by_role("button", name="Sign out").click()
    page.reload()
    page.get_by_label("API key").fill("correct-horse")
    page.get_by_label("API key").press("Enter")
    expect(page.locator(".post")).to_have_count(6)
    server.kill()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    look(page, "lost")
    link(page, "Pipeline").click()
    expect(page.locator(".projection .pill").first).to_contain_text("was ")
    assert page.locator(".good").count() == 0
