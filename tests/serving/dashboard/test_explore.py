"""The Explore view, in Chromium."""

import re
import time
from contextlib import closing, suppress
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from feedloom.client import Client
from tests.support.api import update
from tests.support.chromium import PHONE, link
from tests.support.deployment import edge, follow, post, repost
from tests.support.processes import InProcessCli, wait_until

pytestmark = pytest.mark.cluster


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


@pytest.fixture(scope="module")
def server(new_settings, tmp_path_factory):
    """It has no traffic, and each test keeps to accounts of its own."""
    with closing(InProcessCli(tmp_path_factory.mktemp("explore"), new_settings())) as cli:
        running = cli.up()
        running.cli = cli
        yield running.caught_up()


def apply(server, events):
    server.get("/v1/search", q="any", min_position=server.send(events))
    server.caught_up()


def explore(visit, server, is_phone=False, is_paused=False, **state):
    """Its clock is the test's to move, so that no test waits for the next check."""
    page = visit(server, "healthz", is_phone=is_phone)
    page.clock.install()
    if is_paused:
        page.clock.pause_at(time.time() + 3_600)
    page.goto(f"{server.url}/#/explore?{urlencode(state)}")
    return page


def soon(page, locator, text):
    """Hurries the page's checks along until it has that text, or those texts."""
    check = expect(locator).to_have_text if type(text) is list else expect(locator).to_contain_text

    def is_so():
        page.clock.run_for(1_000)
        with suppress(AssertionError):
            check(text, timeout=200)
            return True

    wait_until(is_so, text)


def texts(page):
    return page.locator(".post > div > .text")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_no_tab_keeps_a_post_that_is_deleted_blocked_or_taken_down(server, visit):
    names = ["deleted", "blocked", "taken", "muted", "quoting", "kept"]
    events = [follow("vi", name) for name in (*names, "reposter")]
    for age, name in enumerate(names):
        quoted = {"quote_of": "quoted"} if name == "quoting" else {}
        events += [post(name, name, -age, f"otter {name}", **quoted), repost("vi2", name, 9 - age)]
    events += [post("quoted", "far", -9, "secret"), post("passed", "far", -8, "passed on")]
    feed = {"include": [{"query": "otter"}], "order": "top"}
    server.command("PUT", "feeds/otters", feed)
    apply(server, [*events, repost("reposter", "passed", 1)])
    pages = [
        explore(visit, server, account="vi"),
        explore(visit, server, account="vi", tab="for-you"),
        explore(visit, server, account="vi", tab="search", q="otter"),
        explore(visit, server, account="vi", tab="feeds", feed="otters"),
        explore(visit, server, account="vi2", tab="posts"),
    ]
    for page in pages:
        expect(texts(page).filter(has_text="otter")).to_have_count(6)
        expect(page.locator("blockquote")).to_contain_text("secret")
    expect(pages[1].locator(".via")).to_contain_text("reposter")

    server.command("DELETE", "posts/deleted")
    server.command("DELETE", "posts/quoted")
    server.command("PATCH", "posts/kept", {"text": "otter edited"})
    server.command("PUT", "admin/withheld/posts/taken", {"countries": ["*"], "reason": "an order"})
    for path in ("blocked/blocks/vi", "blocked/blocks/vi2", "vi/mutes/muted", "vi2/mutes/muted"):
        server.command("PUT", f"users/{path}")
    server.command("PUT", "users/vi/blocks/reposter")
    for page in pages:
        left = texts(page).filter(has_text="otter")
        soon(page, left.filter(has_not_text="quoting"), ["otter edited"])
        soon(page, page.locator("blockquote"), "unavailable")
        soon(page, page.locator(".via").filter(has_text="reposter"), [])
        expect(page.locator(".arrivals")).to_contain_text("Taken out")


def test_a_home_and_a_feed_hear_from_their_streams_between_checks(server, visit):
    server.command("PUT", "feeds/heron", {"include": [{"query": "heron"}]})
    for number, state in enumerate(({"account": "li"}, {"tab": "feeds", "feed": "heron"})):
        apply(server, [follow("li", "mo"), post(f"h{number}", "mo", text="heron")])
        page = explore(visit, server, is_paused=True, **state)
        expect(texts(page)).to_have_count(1)
        post_id = server.write("mo", "heron again")
        expect(page.locator(".news")).to_have_text("Show 1 new post")
        server.command("DELETE", f"posts/{post_id}")
        expect(page.locator(".news")).to_have_count(0)
        server.command("DELETE", f"posts/h{number}")
        expect(texts(page)).to_have_count(0)


def test_for_yous_freshness_follows_the_pipeline_and_unchecked_posts_are_hidden(server, visit):
    apply(server, [follow("fy", "gu"), post("g1", "gu")])
    page = explore(visit, server, account="fy", tab="for-you")
    pill = page.locator(".freshness")
    soon(page, pill, "Fresh")
    server.cli.run("pause", "graph")
    try:
        wait_until(lambda: server.get("/v1/status")["projections"]["graph"]["state"] == "paused")
        server.send([follow("fy", "ho")])
        soon(page, pill, "Stale")
    finally:
        server.cli.run("resume", "graph")
    soon(page, pill, "Fresh")

    page.route("**/v1/posts?*", lambda route: route.fulfill(status=503, json={"detail": "busy"}))
    soon(page, pill, "Not refreshed")
    expect(texts(page).first).to_be_hidden()
    page.unroute("**/v1/posts?*")
    soon(page, pill, "Fresh")
    expect(texts(page).first).to_be_visible()


def test_it_says_whose_view_it_is_and_tells_a_typo_a_suspension_and_an_empty_home_apart(
    server, visit, look
):
    accounts = [update("1", handle="ada"), update("2", handle="sue", status="suspended")]
    inner = post("inner", "io", text="lynx", audience="followers")
    apply(server, [*accounts, update("3", handle="new"), follow("1", "io"), inner])
    page = explore(visit, server)
    viewer, results = page.locator(".viewer"), page.locator(".results")
    expect(viewer).to_have_text("Viewing as the public")
    page.get_by_label("Account").fill("@ada")
    page.get_by_role("searchbox").fill("lynx")
    press(page, "Find")
    expect(texts(page)).to_have_text(["lynx"])
    expect(viewer).to_contain_text("Viewing as @ada id 1")

    page.get_by_label("Account").fill("@adda")
    press(page, "Find")
    for tab in ("Search", "For You"):
        link(page, tab).click()
        expect(results).to_contain_text("No account has the handle @adda")
        expect(page.locator(".post, .freshness, .viewer")).to_have_count(0)
    for name, words in (
        ("@sue", "@sue is suspended"),
        ("@new", "exists, but follows nobody"),
        ("ada", "No account has the id ada"),
    ):
        page.get_by_label("Account").fill(name)
        press(page, "Open")
        expect(results).to_contain_text(words)
        look(page, f"account-{name}")
    link(page, "Open @ada").click()
    expect(texts(page)).to_have_text(["lynx"])
    server.send([update("1", 1, status="suspended")])
    soon(page, results, "@ada is suspended")


def test_any_id_opens_its_own_account_in_the_page_and_in_the_client(server, visit):
    names = [".", "..", ",.", "a/../b", "at://x/1?#", "%2E"]
    apply(server, [post(name, name, text=f"by {name}") for name in names])
    page = explore(visit, server)
    with Client(server.url) as client:
        for name in names:
            assert [item.text for item in client.home(name)] == [f"by {name}"]
            assert client.post(name).author_id == name
            page.get_by_label("Account").fill(name)
            press(page, "Open")
            expect(texts(page)).to_have_text([f"by {name}"])
            page.get_by_text("Why?").click()
            expect(page.locator(".why")).to_contain_text(f"Visible to {name}; in their home")


@pytest.mark.parametrize("is_phone", [False, True])
def test_new_results_open_at_their_start(server, visit, is_phone):
    apply(server, [post(f"s{n}", f"s{n % 2}", n, f"stoat {n}") for n in range(50)])
    page = explore(visit, server, is_phone, q="stoat")
    page.locator(".who").nth(24).click()
    expect(page.locator(".viewer")).to_contain_text("s1")
    expect(texts(page).first).to_be_in_viewport()
    page.get_by_role("searchbox").fill("stoat")
    if not is_phone:
        texts(page).last.scroll_into_view_if_needed()
    page.keyboard.press("Enter")
    expect(page.locator("mark").first).to_be_in_viewport()


def test_it_says_why_a_post_is_here_or_not(server, visit, look):
    posts = [post("w1", "we", text="wren"), post("w2", "xi", text="wren")]
    apply(server, [follow("wu", "we"), *posts, edge("block.created", "xi", "wu")])
    page = explore(visit, server, account="wu")
    page.get_by_text("Why?").press("Enter")
    expect(page.locator(".entry .why")).to_contain_text("wu follows we")
    page.get_by_label("Post id").fill("w2")
    press(page, "Trace")
    asked = page.locator(".asked")
    expect(asked).to_contain_text("Not visible to wu; not in their home.")
    expect(asked.get_by_role("row").filter(has_text="xi blocks wu")).to_contain_text("fails")
    look(page, "why")
    page.get_by_label("Post id").fill("w1")
    page.get_by_role("searchbox").fill("robin")
    press(page, "Find")
    expect(asked).to_contain_text("not found by the search")
    link(page, "For You").click()
    expect(asked).to_contain_text("by the source in_network")
    page.set_viewport_size(PHONE)
    look(page, "phone-why")


def test_a_feed_is_built_beside_its_preview_then_edited_and_deleted(server, visit, look):
    posts = [post("k1", "ka", 1, "kite one"), post("k2", "ko", 2, "other")]
    apply(server, [*posts, update("ko", handle="kodi")])
    server.command("PUT", "feeds/used", {"include": [{"home": True}]})
    page = explore(visit, server, tab="feeds")
    link(page, "New feed").click()

    def enter(label, value, fault=None):
        (field := page.get_by_label(label, exact=True)).fill(value)
        if fault:
            expect(field).to_have_accessible_description(re.compile(fault))
            expect(field).to_have_attribute("aria-invalid", "true")
        return field

    enter("Query", "(kite", "never closed")
    query = enter("Query", "kite")
    expect(texts(page)).to_have_text(["kite one"])
    expect(query).to_have_accessible_description("")
    press(page, "Add a source")
    page.get_by_label("Source 2").first.select_option("list")
    enter("List id", "pals")
    expect(page.get_by_label("List's owner")).to_have_accessible_description(re.compile("required"))
    page.get_by_label("Source 2").first.select_option("accounts")
    enter("Ids or @handles", "@kody", "no account has the handle @kody")
    look(page, "builder-fault")
    enter("Ids or @handles", "@kodi")
    enter("Least likes", "many", "integer")
    enter("Least likes", "")
    expect(texts(page)).to_have_text(["other", "kite one"])
    link(page, "@kodi").click()
    expect(page.locator(".viewer")).to_contain_text("@kodi")
    page.go_back()
    expect(query).to_have_value("kite")

    name = enter("Feed id", "used")
    press(page, "Save")
    expect(name).to_have_accessible_description("another feed has this id")
    expect(name).to_be_focused()
    enter("Feed id", "..")
    enter("Title", "<b>Kites</b>")
    look(page, "builder")
    press(page, "Save")
    expect(page.locator(".feed-heading h2")).to_have_text("<b>Kites</b>")
    expect(texts(page)).to_have_count(2)
    saved = server.get("/v1/feeds/%2E%2E")
    assert saved["include"] == [{"query": "kite"}, {"accounts": ["ko"]}]
    look(page, "feed")

    page.set_viewport_size(PHONE)
    link(page, "Edit").click()
    press(page, "Remove source 1")
    expect(texts(page)).to_have_text(["other"])
    look(page, "phone-builder")
    server.command("PUT", "feeds/%2E%2E", saved | {"title": "Another's change"})
    press(page, "Save")
    expect(name).to_have_accessible_description(re.compile("changed meanwhile"))
    press(page, "Save")
    link(page, "Edit").click()
    assert server.get("/v1/feeds/%2E%2E")["include"] == [{"accounts": ["ko"]}]
    press(page, "Delete")
    press(page, "Delete for good")
    expect(link(page, "used")).to_be_visible()
    expect(page.locator(".feeds")).not_to_contain_text("Kites")
    assert server.http.get("/v1/feeds/%2E%2E").status_code == 404
