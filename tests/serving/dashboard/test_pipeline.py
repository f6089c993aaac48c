"""The Pipeline view, in Chromium. The tests share a deployment, and each leaves it healthy."""

import re
import signal
from contextlib import closing

import pytest
from playwright.sync_api import expect

from connectors.log import Record
from feedloom.configuration import load_settings
from feedloom.data_directory import open_backend
from flows.control.expiry import EXPIRY, Expiry
from schemas import times
from schemas.horizon import Horizon
from tests.feedloom.webhook.rig import Receiver, now
from tests.support.chromium import PHONE, link
from tests.support.contrast import faint_texts
from tests.support.deployment import START, follow, post
from tests.support.processes import InProcessCli, wait_until
from tests.support.streams import Listener

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def endpoint():
    with closing(Receiver()) as receiver:
        yield receiver


@pytest.fixture(scope="module")
def server(new_settings, endpoint, tmp_path_factory):
    own = {"safety.max_lag_seconds": 2, "author.batch_events": 10}
    settings = new_settings() | endpoint.settings | own
    with closing(InProcessCli(tmp_path_factory.mktemp("pipeline"), settings)) as cli:
        server = cli.up()
        server.cli = cli
        server.send([follow("bo", "ada")])
        for first in range(0, 600, 20):  # A slow rebuild takes each of these as one batch.
            server.send([post(str(n), "ada", n) for n in range(first, first + 20)])
        with closing(open_backend(load_settings({"data": cli.data, **settings}))) as backend:
            server.backend = backend
            yield server.caught_up()


@pytest.fixture
def page(server, visit):
    page = visit(server, "#/pipeline")
    expect(page.locator("#health")).to_have_text("Healthy")
    return page


def row(page, name):
    return page.locator(f'.projection[data-name="{name}"]')


def card(page, title):
    return page.get_by_role("region", name=title)


def test_a_pause_is_amber_until_reads_fail_and_then_every_view_says_so(server, page, look):
    expect(row(page, "search")).to_contain_text(re.compile(r"ok.*v\d · 1 shard"))
    expect(page.get_by_text("posts and reposts were pushed")).to_be_visible()
    look(page, "pipeline")
    server.cli.run("pause", "search")
    server.send([post("unsearched", "ada")])
    server.running(["posts", "graph"])
    expect(row(page, "search")).to_contain_text(re.compile(r"pausedLag\d+\.\d s"))
    expect(row(page, "search").locator(".pill.warn")).to_be_visible()
    expect(page.locator(".problems")).to_contain_text("search is paused")
    expect(page.locator("#health")).to_contain_text("problem")
    link(page, "Explore").click()
    expect(page.locator(".freshness")).to_contain_text("Stale")

    server.cli.run("pause", "graph")
    server.send([post("unjudged", "ada")])
    for view in ("Explore", "Trends", "Pipeline"):
        link(page, view).click()
        expect(page.locator("#trouble")).to_contain_text("Reads answer 503: graph is paused")
        expect(page.locator("#health")).to_have_text("Reads fail")
    expect(row(page, "graph").locator(".pill.bad")).to_have_text("paused")
    expect(row(page, "graph")).to_contain_text("Reads answer 503")
    look(page, "pipeline-503")
    assert faint_texts(page) == []
    for name in ("search", "graph"):
        server.cli.run("resume", name)
    expect(page.locator("#trouble")).to_be_empty()


def test_a_rebuild_is_never_stopped_and_a_canary_is_not_finished(server, page, look):
    server.cli.start("rebuild", "author", "--max-rate", 1)
    problems = set()

    def has_begun():
        status = server.get("/v1/status")
        problems.update(status["problems"])
        return (rebuild := status["projections"]["author"]["rebuild"]) and rebuild["progress"]

    wait_until(has_begun)
    assert not [problem for problem in problems if "rebuild" in problem]
    expect(row(page, "author")).to_contain_text(re.compile(r"Generation 2 is building: \d+%"))
    server.cli.run("rebuild", "search", "--canary", 10)
    expect(row(page, "search")).to_contain_text("a canary for 10% of readers, and not live")
    expect(row(page, "search").get_by_role("progressbar")).to_have_count(0)
    expect(page.locator(".warnings")).to_contain_text("feedloom rebuild search --promote")
    look(page, "pipeline-rebuilds")
    assert faint_texts(page) == []
    for name in ("author", "search"):
        server.cli.run("rebuild", name, "--cancel")


def test_dead_letters_come_by_record_in_pages_and_a_skip_makes_none_valid(server, page, look):
    server.backend.log.append([Record(b"key", b"no event")] * 7)
    letters = card(page, "Dead letters")
    expect(letters).to_contain_text("7 records set aside")
    expect(page.locator(".warnings")).to_contain_text("set aside")
    expect(letters.get_by_text("rejected by every projection")).to_have_count(5)
    first = letters.locator("li code").all_inner_texts()
    letters.scroll_into_view_if_needed()
    look(page, "pipeline-letters")
    link(page, "Next").press("Enter")
    expect(letters.locator("li")).to_have_count(2)
    expect(link(page, "First")).to_be_focused()
    assert len({*first, *letters.locator("li code").all_inner_texts()}) == 7
    assert faint_texts(page) == []
    server.caught_up().cli.run("dead-letters", "skip", "--all")
    expect(letters).to_contain_text("One that was skipped stays in the log, unapplied")
    expect(letters).not_to_contain_text("valid")


def test_streams_the_webhook_and_expiry_have_cards(server, endpoint, page, keep, look):
    keep(Listener(server.url, "/v1/users/bo/home/stream"))
    endpoint.answer = lambda message: 500 if len(endpoint.tried) == 1 else 204
    server.send([now("like.created", actor_id="bo", post_id="1")])
    expect(card(page, "Expiry")).to_contain_text("No round has run")
    EXPIRY.write(server.backend.control, Expiry(times.now(), Horizon(START - times.SECOND)))
    expect(card(page, "Expiry")).to_contain_text(re.compile("09:59 UTC are expiring.*posts"))
    expect(card(page, "Live streams")).to_contain_text(re.compile("Open[1-9]Gaps in 5 min0"))
    expect(card(page, "Webhook")).to_contain_text(re.compile("Delivered1.*Last error.*500"))
    card(page, "Expiry").scroll_into_view_if_needed()
    look(page, "pipeline-cards")
    page.set_viewport_size(PHONE)
    card(page, "Webhook").scroll_into_view_if_needed()
    look(page, "phone-pipeline-cards")
    assert faint_texts(page) == []
    EXPIRY.write(server.backend.control, None)


def test_no_row_stays_green_while_the_server_is_frozen(server, page, look):
    server.process.send_signal(signal.SIGSTOP)
    try:
        expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
        expect(row(page, "posts")).to_contain_text("was okLag–unknown")
        assert page.locator(".good").count() == 0
        look(page, "pipeline-silent")
        assert faint_texts(page) == []
    finally:
        server.process.send_signal(signal.SIGCONT)
    expect(row(page, "posts").locator(".pill.good")).to_have_text("ok")
    expect(page.locator("#trouble")).to_be_empty()
