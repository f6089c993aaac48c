"""The Explore view, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.chromium import link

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
