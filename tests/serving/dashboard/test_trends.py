"""The Trends view, in Chromium."""

import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.serving.trends.boards import HOUR, burst, likes
from tests.support.chromium import link
from tests.support.deployment import ndjson, post
from tests.support.processes import InProcessCli, wait_until

pytestmark = pytest.mark.cluster


# Seconds from the events' usual start, 2026-01-05T10:00Z, back to 2015-01-07T11:00Z.
DAY = 24 * HOUR
STORM = -4_016 * DAY + HOUR
TAGS = [f"#topic{letter}" for letter in "abcdefghijklmn"]


@pytest.fixture(scope="module")
def archive(new_settings, tmp_path_factory):
    """Two imports, years apart, with a trickle of posts between them."""
    events = [
        *burst("storm", 123, "#storm", STORM + 7 * 60, lang="en", links=["a.com/storm?id=1"]),
        *burst("sturm", 6, "#sturm", STORM + 8 * 60, lang="de"),
        *likes("sturm0", 9, STORM + 9 * 60),
        *burst("calm", 4, "#calm", STORM + 40 * 60),
        *(post(f"day{n}", "diarist", -n * DAY, "#diary", lang="fr") for n in range(2, 120)),
        *(each for tag in TAGS for each in burst(tag[1:], 5, tag, 20 * 60, lang="en")),
    ]
    settings = new_settings() | {"trends.five_minute_buckets": 4}
    with closing(InProcessCli(tmp_path_factory.mktemp("archive"), settings)) as cli:
        server = cli.up()
        server.send(events)
        yield server.caught_up()


def rows(page):
    return page.locator(".board a")


def span(page):
    return page.locator(".title p")


def slider(page, name="End of the window"):
    return page.get_by_role("slider", name=name)


def submit(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.get_by_label(label, exact=True).press("Enter")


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
    for _ in range(2):  # A board's volume is asked for after it, and before the next.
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
            slider(page).press("ArrowLeft")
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
    expect(rows(page).first).to_contain_text(re.compile("#CharlieHebdo.*≈480"))
    expect(page.locator(".detail .post").first).to_contain_text("#CharlieHebdo")
    look(page, "history")


def test_a_link_to_the_opening_view_has_its_time_and_back_undoes_each_move(archive, visit):
    page = visit(archive)
    expect(span(page)).to_have_text("5 Jan 2026, 09:25 to 10:25 UTC")
    assert page.url.endswith("#/trends?at=2026-01-05T10%3A25Z")

    # Of 120 days with posts, the storm's is wide enough to hit without aiming.
    slider(page, "Day").click(position={"x": 40, "y": 15})
    expect(span(page)).to_have_text("7 Jan 2015, 10:45 to 11:45 UTC")
    slider(page).press("ArrowLeft")
    expect(span(page)).to_contain_text("to 11:40")
    box = slider(page).bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.44, box["y"] + 15)
    page.mouse.down()
    expect(span(page)).to_contain_text("to 11:25")
    page.mouse.move(box["x"] + 9, box["y"] + 15)
    expect(span(page)).to_contain_text("to 11:10")
    page.mouse.up()
    for end in ("11:40", "11:45", "10:25"):
        page.go_back()
        expect(span(page)).to_contain_text(f"to {end}")


def test_a_typed_time_and_term_give_the_counted_span_and_mark_estimates(archive, visit, look):
    page = visit(archive)
    expect(rows(page).first).to_be_visible()
    submit(page, "Up to (UTC)", "2015-01-07T11:06")
    expect(span(page)).to_have_text("7 Jan 2015, 10:10 to 11:10 UTC (11:06 is rounded up)")
    expect(rows(page).locator(".size strong")).to_have_text(["≈120 authors", "6 authors"])
    expect(page.locator(".detail")).to_contain_text("Authors, estimated≈120")
    submit(page, "Term", "STURM")
    link(page, "#STURM").click()
    expect(page.locator(".detail h2")).to_have_text("#sturm")
    expect(page.locator(".detail dd").first).to_have_text("6")
    look(page, "typed")
    link(page, "Search posts").click()
    expect(page.locator(".post")).to_have_count(6)
    page.go_back()
    for no_term in ("the", "one two three", "."):
        submit(page, "Term", no_term)
        expect(page.locator(".detail h2")).to_have_text(no_term)
        expect(page.locator(".detail")).to_contain_text("cannot trend")


def test_five_minutes_of_old_data_can_be_reached_and_an_empty_board_says_why(archive, visit, look):
    page, why = visit(archive, "#/trends?window=5m&locale=de"), ".ranking .empty"
    expect(span(page)).to_have_text("7 Jan 2015, 11:05 to 11:10 UTC")
    expect(rows(page)).to_contain_text(["#sturm"])
    page.get_by_label("Language").select_option(label="French")
    expect(page.locator(why)).to_contain_text("no public post in French")
    look(page, "no-posts")
    page.get_by_role("link", name="Later posts").click()
    expect(page.locator(why)).to_contain_text(re.compile("Too few authors.*at least 3"))

    page.goto(f"{archive.url}/#/trends?window=5m&at=2015-01-07T11:40Z")
    expect(page.locator(why)).to_contain_text("No posts then")
    slider(page).press("ArrowRight")
    expect(rows(page)).to_contain_text(["#calm"])


def test_links_and_posts_trend_and_a_story_is_denied_from_its_row_and_undone(archive, visit, look):
    page = visit(archive, "#/trends?at=2015-01-07T11:10Z&kind=post")
    expect(rows(page)).to_contain_text([re.compile("sturm0.*#sturm.*9 accounts")])
    expect(page.locator(".detail .post")).to_contain_text("9 likes")
    look(page, "posts")
    link(page, "Links").click()
    expect(rows(page)).to_contain_text(["a.com/storm?id=1#storm"])
    expect(page.locator(".detail .post").first).to_contain_text("#storm")
    look(page, "links")

    link(page, "All terms").click()
    page.get_by_role("button", name="Deny #storm").press("Enter")
    expect(rows(page).locator(".names strong")).to_have_text(["#sturm"])
    look(page, "denied")
    expect(page.get_by_role("button", name="Undo")).to_be_focused()
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Deny #storm").click()
    expect(rows(page)).to_have_count(1)
    page.reload()
    page.get_by_text("Denied stories (1)").click()
    page.get_by_role("button", name="Allow #storm").click()
    expect(rows(page)).to_have_count(2)
    assert archive.get("/v1/admin/trends/denied")["items"] == []


@pytest.mark.parametrize("is_phone", [False, True])
def test_the_detail_of_a_low_row_opens_on_screen(archive, visit, look, is_phone):
    page = visit(archive, is_phone=is_phone)
    expect(rows(page)).to_have_count(len(TAGS))
    term = rows(page).last.get_attribute("data-key")
    rows(page).last.click()
    expect(page.locator(".detail .post").first).to_contain_text(term)
    for part in ("h2", ".chart"):
        expect(page.locator(f".detail {part}")).to_be_in_viewport(ratio=0.95)
    look(page, f"low-row-{is_phone}")
    page.go_back()
    expect(rows(page).last).to_be_in_viewport()


def test_the_board_says_when_it_is_paused_and_goes_when_it_cannot_be_read(site, visit, look):
    site.settings |= {"auth.read_keys": '{"analyst": "a key that only reads"}'}
    server = site.up()
    server.http.headers["Authorization"] = "Bearer a key that only reads"
    page = visit(server.caught_up())
    submit(page, "API key", "a key that only reads")
    main = page.locator("main")
    expect(main).to_contain_text("No posts yet")

    for name, second in (("old", 0), ("later", DAY)):
        site.run("pause", "trends")
        site.run("ingest", "-", input=ndjson(burst(name, 5, f"#{name}", second)).decode())
        wait_until(lambda: server.get("/v1/trends")["freshness"]["stale"])
        page.goto(f"{server.url}/#/trends")
        # On Kafka, a transaction's marker in each of four partitions counts too.
        waiting = "up to [5-9]" if "kafka.topic" in site.settings else "5"
        expect(main).to_contain_text(re.compile(f"trends is paused, {waiting} events waiting"))
        expect(main).not_to_contain_text(re.compile("No posts|No recent|Nothing is|Live"))
        look(page, "paused")
        site.run("resume", "trends")
        expect(rows(page)).to_contain_text([f"#{name}"])
    expect(page.get_by_role("button", name="Deny")).to_have_count(0)

    def is_gone():
        expect(main).to_contain_text("No board")
        assert "#later" not in main.inner_text() and "Live" not in main.inner_html()

    refusal = {"status": 503, "json": {"detail": "posts lags"}}
    page.route(re.compile("/v1/trends"), lambda route: route.fulfill(**refusal))
    is_gone()
    expect(page.get_by_role("alert")).to_contain_text("posts lags")
    page.unroute_all()
    expect(rows(page)).to_have_count(1)
    page.goto(f"{server.url}/#/trends?at=now")
    expect(span(page)).to_contain_text("Live")
    server.kill()
    is_gone()
    look(page, "stopped")
