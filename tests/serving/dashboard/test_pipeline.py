"""The Pipeline view, in Chromium."""

import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from connectors.log import Record
from feedloom.configuration import load_settings
from feedloom.data_directory import open_backend
from tests.support.chromium import link

pytestmark = pytest.mark.cluster


def test_the_pipeline_shows_a_pause_a_rebuild_and_dead_letters(site, visit, look):
    demo = site.up("demo", "--accounts", 300, "--rate", 6).caught_up()
    page = visit(demo, "#/pipeline", color_scheme="dark")
    search, author = (page.locator(f'[data-name="{it}"]') for it in ("search", "author"))
    expect(search).to_contain_text(re.compile(r"ok.*v\d · 1 shard"))
    expect(page.get_by_text("posts and reposts were pushed")).to_be_visible()
    site.run("pause", "search")
    site.start("rebuild", "author", "--max-rate", 300)
    with closing(open_backend(load_settings({"data": site.data, **site.settings}))) as backend:
        backend.log.append([Record(b"key", b"no event")])
    expect(search).to_contain_text(re.compile(r"pausedLag\d+\.\d s"))
    expect(author).to_contain_text(re.compile(r"Generation 2 is building: [1-9]"))
    expect(page.locator(".letters li").first).to_be_visible()
    expect(page.locator(".banner")).to_contain_text("search is paused")
    expect(page.locator("#health")).to_contain_text("problem")
    look(page, "pipeline")
    link(page, "Explore").click()
    expect(page.locator(".freshness")).to_contain_text("Stale")
