"""Every view in a real browser: against `demo`, and against data that is old, odd or locked."""

import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from connectors.log import Record
from feedloom.configuration import load_settings
from feedloom.data_directory import open_backend
from schemas import times
from tests.support.chromium import DESKTOP, PHONE
from tests.support.deployment import event, follow, post

pytestmark = pytest.mark.cluster

MARKUP = "<img src=x onerror=alert(1)> <b>bold</b> \u202eesrever"


def rows(page):
    return page.locator(".board a")


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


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


def test_the_api_reference_opens_with_no_key_and_tries_a_route_with_one(cli, visit, look):
    cli.settings = {"auth.api_key": "correct-horse"}
    page = visit(cli.up("serve"), "docs")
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


def test_explore_shows_homes_posts_and_searches_with_their_freshness(demo, visit, look):
    page = visit(demo, "#/explore")
    expect(page.locator(".post")).to_have_count(25)
    page.get_by_role("button", name=re.compile("new post")).click()
    handle = page.locator(".post header .who").first.inner_text()
    page.get_by_label("Account").fill(handle)
    page.get_by_label("Account").press("Enter")
    expect(page.locator(".facts")).to_contain_text(re.compile("sources.*Fresh"))
    look(page, "explore")
    page.get_by_role("button", name="More").press("Enter")
    expect(page.locator(".post")).to_have_count(50)
    link(page, "Posts").click()
    expect(page.locator(".facts")).not_to_contain_text("sources")
    expect(page.locator(".results")).to_contain_text(handle)

    for query, place, text in (
        ("zzzz", ".empty", "No matches"),
        ("😀 (cat", ".pointer mark", "("),
        (f"from:{handle}", ".post header .who", handle),
    ):
        page.get_by_role("searchbox").fill(query)
        page.get_by_role("button", name="Find").click()
        expect(page.locator(place).first).to_contain_text(text)

    texts = page.locator(".post .text").all_inner_texts()
    word = next(filter(str.isalpha, " ".join(texts).split())).lower()
    page.get_by_role("searchbox").fill(f"zzzz {word}")
    page.get_by_role("button", name="Find").click()
    expect(page.locator(".empty")).to_contain_text("No matches")
    link(page, "Relevance").click()
    expect(page.locator(".post mark").first).to_be_visible()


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


def test_the_pipeline_shows_a_pause_a_rebuild_and_dead_letters(demo, visit, look):
    page = visit(demo, "#/pipeline", color_scheme="dark")
    search, author = (page.locator(f'[data-name="{it}"]') for it in ("search", "author"))
    expect(search).to_contain_text(re.compile(r"ok.*v\d · 1 shard"))
    expect(page.get_by_text("posts and reposts were pushed")).to_be_visible()
    demo.cli.run("pause", "search")
    demo.cli.start("rebuild", "author", "--max-rate", 300)
    with closing(open_backend(load_settings({"data": demo.cli.data}))) as backend:
        backend.log.append([Record(b"key", b"no event")])
    expect(search).to_contain_text(re.compile(r"pausedLag\d+\.\d s"))
    expect(author).to_contain_text(re.compile(r"Generation 2 is building: [1-9]"))
    expect(page.locator(".letters li").first).to_be_visible()
    expect(page.locator(".banner")).to_contain_text("search is paused")
    expect(page.locator("#health")).to_contain_text("problem")
    look(page, "pipeline")
    link(page, "Explore").click()
    expect(page.locator(".freshness")).to_contain_text("Stale")


def test_imported_history_opens_at_its_own_time(cli, shared_data, visit, look):
    cli.run("ingest", shared_data / "pheme/tweets.jsonl.gz")
    page = visit(cli.up().caught_up())
    expect(page.locator(".banner")).to_contain_text(re.compile("1 Apr 2015.*data's own time"))
    expect(rows(page).first).to_be_visible()
    page.evaluate("() => location.hash = '#/trends?at=2015-01-07T12:00Z'")
    expect(rows(page).first).to_contain_text(re.compile("#CharlieHebdo.*484"))
    expect(page.locator(".detail .post").first).to_contain_text("#CharlieHebdo")
    look(page, "history")


def test_sign_in_then_empty_states_then_markup_as_text_then_a_lost_server(cli, visit, look):
    cli.settings = {"auth.api_key": "correct-horse"}
    server = cli.up()
    server.http.headers["Authorization"] = "Bearer correct-horse"
    page = visit(server.caught_up())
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
