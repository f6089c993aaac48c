"""The example app in Chromium, as two people use it: one at a desk, and one on a phone."""

import re
import sys
from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import expect

from examples.social.samples import hills
from tests.support.processes import Cli, is_gone, wait_until

pytestmark = pytest.mark.cluster

ROOT = Path(__file__).parents[2]
# On a port of its own. The page's own policy allows no other.
FEEDLOOM = ("http://127.0.0.1:", "blob:")
PASSWORD = "correct horse battery"
MARKUP = '<img src=x onerror="alert(1)"> & <b>bold</b>'


@pytest.fixture
def weft(tmp_path, monkeypatch):
    """Started as its recipe starts it."""
    [module] = re.findall(r"^example .*\n.*python -m (\S+)", (ROOT / "justfile").read_text(), re.M)
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=":")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with closing(Cli(tmp_path / "cli", program=(sys.executable, "-m", module))) as cli:
        yield cli.start("--port", 0, "--json").listening()


def image(width, height):
    return {"name": "hills.jpg", "mimeType": "image/jpeg", "buffer": hills(width, height)}


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def post(page, text):
    return page.locator("article", has_text=text)


def go(page, name):
    page.locator("nav").get_by_role("link", name=name, exact=True).click()
    expect(page.locator("nav [aria-current]")).to_have_accessible_name(name)


def reload_until(locator):
    """For what another account did, which no `min_position` of this one's waits for.

    And for counts and votes, which a page does without if the machine is very busy.
    """

    def is_there():
        if not locator.count():
            locator.page.reload(wait_until="networkidle")
        return locator.count()

    wait_until(is_there, str(locator))


def open_profile(page, handle):
    go(page, "Search")
    page.get_by_role("searchbox").fill(handle)
    page.get_by_role("searchbox").press("Enter")
    reload_until(found := page.locator("main .account", has_text=f"@{handle}"))
    found.get_by_role("link").click()
    expect(page.locator(".profile")).to_contain_text(f"@{handle}")


def submit_form(page, label, **fields):
    for name, value in fields.items():
        page.get_by_label(name, exact=True).fill(value)
    button(page, label).click()


def expect_loaded(picture):
    expect(picture).to_be_visible()
    assert picture.evaluate("image => image.decode().then(() => image.naturalWidth)") > 0


def test_two_people_use_every_feature(weft, visit, look, tmp_path):
    ada = visit(weft, also_from=FEEDLOOM)
    bo = visit(weft, also_from=FEEDLOOM, is_phone=True)
    for step in (
        sign_up,
        edit_profile,
        publish,
        engage,
        recommend,
        notify,
        update_live,
        follow_a_tag,
        name_odd_ids,
        go_private,
        block,
        sign_in,
    ):
        step(ada, bo, look)

    children = weft.children()
    assert list(tmp_path.glob("weft-*"))
    weft.process.terminate()
    assert weft.wait() == 0 and "Traceback" not in weft.log, weft.log
    assert all(map(is_gone, children))
    assert list(tmp_path.glob("weft-*")) == []


def sign_up(ada, bo, look):
    expect(button(ada, "Sign up")).to_be_visible()
    look(ada, "weft-welcome")
    submit_form(ada, "Sign up", Name="Ada", Handle="ada", Password=PASSWORD)
    expect(post(ada, "Welcome to Weft")).to_be_visible()
    submit_form(bo, "Sign up", Name="Bo", Handle="ADA", Password="another password")
    expect(bo.get_by_role("alert")).to_contain_text("is taken")
    look(bo, "weft-welcome-phone")
    submit_form(bo, "Sign up", Handle="bo")
    expect_loaded(bo.get_by_alt_text("Purple hills at sunrise"))

    # All that a browser holds is a token for its own account.
    session = ada.evaluate("JSON.parse(localStorage.session)")
    headers = {"Authorization": f"Bearer {session['token']}"}
    other = bo.evaluate("JSON.parse(localStorage.session).id")
    assert ada.request.get(f"{session['api']}/v1/users/{other}/home", headers=headers).status == 403


def edit_profile(ada, bo, look):
    go(ada, "Settings")
    ada.get_by_label("Picture").set_input_files(image(200, 200))
    submit_form(ada, "Save", Name="Ada L.", Bio="Looms, engines and long walks. #weaving")
    expect_loaded(ada.locator("nav .avatar img"))
    open_profile(bo, "ada")
    reload_until(bo.locator(".profile", has_text="Looms, engines and long walks."))
    expect_loaded(bo.locator(".profile .avatar img"))
    button(bo, "Follow").click()
    expect(button(bo, "Following")).to_be_visible()


def publish(ada, bo, look):
    go(ada, "Home")
    text = ada.get_by_label("What's on your mind?")
    text.fill("The view from the top, @bo. It ends with a sunrise.")
    ada.locator("input[type=file]").set_input_files(image(900, 420))
    button(ada, "Add a warning").click()
    ada.get_by_label("What should readers be warned of?").fill("Spoilers for the walk")
    ada.get_by_label("Describe the image").fill("Hills in layers")
    look(ada, "weft-composer")
    button(ada, "Post").click()
    expect(post(ada, "Spoilers for the walk")).to_be_visible()
    text.fill("Where next?")
    button(ada, "Add a poll").click()
    submit_form(ada, "Post", **{"Option 1": "The coast", "Option 2": "The moors"})
    expect(post(ada, "Where next?").locator(".option")).to_have_text(["The coast", "The moors"])

    go(bo, "Home")
    reload_until(post(bo, "Where next?").filter(has_text="0 votes"))
    warned = post(bo, "Spoilers for the walk")
    expect(warned.locator(".avatar img")).to_be_visible()
    expect(warned.get_by_text("The view from the top")).to_be_hidden()
    expect(warned.get_by_alt_text("Hills in layers")).to_be_hidden()
    warned.locator("summary").click()
    expect_loaded(warned.get_by_alt_text("Hills in layers"))


def engage(ada, bo, look):
    warned, poll = post(bo, "Spoilers for the walk"), post(bo, "Where next?")
    button(poll, "The moors").click()
    expect(poll).to_contain_text("1 vote")
    for name in ("Like", "Repost", "Bookmark"):
        button(warned, name).click()
        expect(button(warned, name)).to_have_attribute("aria-pressed", "true")
    go(bo, "Saved")
    expect(bo.locator("article")).to_have_text([re.compile("Spoilers")])
    bo.get_by_role("link", name="Your votes").click()
    expect(bo.locator("article")).to_have_text([re.compile("Where next")])

    bo.get_by_role("link", name="Reply").click()
    submit_form(bo, "Reply", **{"Write a reply": MARKUP})
    expect(post(bo, "onerror").locator(".text")).to_have_text(MARKUP)
    assert bo.locator("article .text :is(img, b)").count() == 0
    look(bo, "weft-thread-phone")
    bo.once("dialog", lambda dialog: dialog.accept())
    button(post(bo, "onerror"), "Delete").click()
    expect(post(bo, "onerror")).to_have_count(0)

    # From here on the state is Feedloom's, and not what the buttons remember.
    go(bo, "Home")
    counted = bo.locator("article", has_text="Spoilers", has=bo.locator(".reposts", has_text="1"))
    reload_until(bo.locator("main", has_text="1 vote", has=counted))
    for name in ("Like", "Repost"):
        expect(button(warned, name)).to_have_attribute("aria-pressed", "true")
        expect(button(warned, name)).to_have_text("1")
        expect(button(poll, name)).to_have_attribute("aria-pressed", "false")
    expect(poll.locator("[aria-pressed=true]")).to_have_text("The moors100%")
    warned.locator("summary").click()
    look(bo, "weft-home-phone")
    button(post(ada, "Where next?"), "The coast").click()
    expect(post(ada, "Where next?").locator("[aria-pressed=true]")).to_contain_text("The coast")
    reload_until(post(ada, "Where next?").filter(has_text="2 votes"))
    expect(post(ada, "Where next?").locator(".option")).to_contain_text(["50%", "50%"])
    post(ada, "Spoilers").locator("summary").click()
    expect_loaded(ada.get_by_alt_text("Hills in layers"))
    look(ada, "weft-home")


def recommend(ada, bo, look):
    go(bo, "Home")
    with bo.expect_response(re.compile("/feedback$")) as seen:
        bo.get_by_role("link", name="For you").click()
    assert seen.value.request.post_data_json["kind"] == "seen" and seen.value.ok
    look(bo, "weft-for-you-phone")
    shown = bo.locator(
        f"article[data-post-id='{seen.value.request.post_data_json['post_ids'][0]}']"
    )
    expect(shown).to_have_count(1)
    button(bo.locator("article").last, "More like this").click()
    expect(bo.get_by_role("status")).to_have_text("You will see more like this.")
    bo.reload()
    expect(bo.get_by_role("link", name="For you")).to_have_attribute("aria-current", "page")
    expect(shown).to_have_count(0)


def notify(ada, bo, look):
    expect(ada.locator(".badge")).to_have_text("3")
    go(ada, "Notifications")
    deeds = ["Bo reposted your post", "Bo liked your post", "Bo followed you"]
    expect(ada.locator(".notification.unread")).to_contain_text(deeds)
    expect(ada.locator(".badge")).to_be_hidden()
    go(bo, "Notifications")
    reload_until(bo.locator(".notification", has_text="Ada L. mentioned you"))


def write(page, text):
    submit_form(page, "Post", **{"What's on your mind?": text})
    expect(post(page, text)).to_be_visible()


def delete(page, text):
    page.once("dialog", lambda dialog: dialog.accept())
    button(post(page, text), "Delete").click()


def update_live(ada, bo, look):
    """Neither page is reloaded."""
    go(ada, "Home")
    go(bo, "Home")
    (reading := post(bo, "Welcome to Weft")).scroll_into_view_if_needed()
    place = reading.bounding_box()
    for text in ("First light", "A typo", "Second thoughts"):
        write(ada, text)
    expect(button(bo, "Show 3 new posts")).to_be_in_viewport()
    delete(ada, "A typo")
    expect(button(bo, "Show 2 new posts")).to_be_in_viewport()
    assert bo.evaluate("scrollY") > 0 and reading.bounding_box() == place
    look(bo, "weft-new-posts-phone")

    button(bo, "Show 2 new posts").click()
    expect(bo.locator("article .text")).to_contain_text(["Second thoughts", "First light"])
    expect(post(bo, "Second thoughts")).to_be_in_viewport()
    expect(bo.locator(".news button")).to_be_hidden()
    delete(ada, "Second thoughts")
    expect(post(bo, "Second thoughts")).to_have_count(0)

    (like := button(post(bo, "First light"), "Like")).click()
    expect(like).to_have_attribute("aria-pressed", "true")
    expect(ada.locator(".badge")).to_have_text("1")
    like.click()
    expect(ada.locator(".badge")).to_be_hidden()

    # A hidden tab holds no connection, and catches up when it is looked at again.
    hide = """isHidden => {
        Object.defineProperty(document, "hidden", {value: isHidden, configurable: true});
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    bo.evaluate(hide, True)
    write(ada, "While you were away, @bo")
    with bo.expect_request(re.compile("/home/stream.*cursor=")):
        bo.evaluate(hide, False)
    expect(button(bo, "Show 1 new post")).to_be_visible()
    expect(bo.locator(".badge")).to_have_text("1")

    bo.evaluate(hide, True)
    delete(ada, "First light")
    expect(post(ada, "First light")).to_have_count(0)
    bo.evaluate(hide, False)
    expect(post(bo, "First light")).to_have_count(0)
    expect(post(bo, "Welcome to Weft")).to_be_visible()


def follow_a_tag(ada, bo, look):
    """Ada does not follow Bo."""
    go(bo, "Home")
    write(bo, "Warp and weft #Looms")
    ada.goto(f"{ada.url.partition('#')[0]}#/search/%23looms")
    reload_until(post(ada, "Warp and weft"))
    button(ada, "Follow").click()
    expect(button(ada, "Following")).to_be_visible()
    look(ada, "weft-tag")
    go(ada, "Home")
    expect(post(ada, "Warp and weft")).to_be_visible()
    expect(post(ada, "Welcome to Weft")).to_be_visible()
    write(bo, "Not about that")
    write(bo, "A new shuttle #looms")
    expect(button(ada, "Show 1 new post")).to_be_visible()
    look(ada, "weft-new-posts")
    button(ada, "Show 1 new post").click()
    expect(ada.locator("article").first).to_contain_text("A new shuttle")

    ada.locator(".tags").get_by_role("link", name="#looms").click()
    button(ada, "Following").click()
    expect(button(ada, "Follow")).to_be_visible()
    go(ada, "Home")
    expect(post(ada, "Welcome to Weft")).to_be_visible()
    expect(post(ada, "#looms")).to_have_count(0)


def name_odd_ids(ada, bo, look):
    """Other producers may choose ids that a browser would take for steps in a path."""
    open_post = "async id => location.hash = (await import('/api.js')).path`#/posts/${id}`"
    for post_id, step in {".": ",.", "..": ",..", ",.": "%2C."}.items():
        with ada.expect_response(re.compile(f"/v1/posts/{re.escape(step)}[/?]")):
            ada.evaluate(open_post, post_id)
    go(ada, "Home")


def go_private(ada, bo, look):
    go(bo, "Home")
    submit_form(bo, "Post", **{"What's on your mind?": "Only for friends"})
    expect(post(bo, "Only for friends")).to_be_visible()
    go(bo, "Settings")
    bo.get_by_role("switch").check()
    button(bo, "Save").click()
    expect(bo.get_by_role("status")).to_have_text("Your profile is saved.")
    open_profile(ada, "bo")
    button(ada, "Follow").click()
    expect(button(ada, "Requested")).to_be_visible()
    expect(ada.locator("main")).to_contain_text("This account is private")
    look(ada, "weft-private")

    go(bo, "Notifications")
    reload_until(bo.locator(".notification", has_text="Ada L. asked to follow you"))
    look(bo, "weft-notifications-phone")
    button(bo, "Approve").click()
    expect(button(bo, "Approve")).to_have_count(0)
    go(ada, "Notifications")
    reload_until(ada.locator(".notification", has_text="Bo accepted your request"))
    look(ada, "weft-notifications")
    go(ada, "Home")
    reload_until(post(ada, "Only for friends"))


def block(ada, bo, look):
    open_profile(bo, "ada")
    look(bo, "weft-profile-phone")
    open_profile(ada, "bo")
    button(ada, "Block").click()
    expect(post(ada, "Welcome to Weft")).to_be_visible()
    expect(post(ada, "Only for friends")).to_have_count(0)
    bo.reload()
    expect(bo.locator("h1")).to_have_text("Not found")
    go(ada, "Settings")
    expect(ada.locator("main .account")).to_contain_text("@bo")
    ada.emulate_media(color_scheme="dark")
    look(ada, "weft-settings-dark")
    button(ada, "Unblock").click()
    expect(ada.locator("main")).to_contain_text("You have blocked nobody.")
    reload_until(bo.locator("h1", has_text="Ada L."))


def sign_in(ada, bo, look):
    button(ada, "Sign out").click()
    button(ada, "I have an account").click()
    submit_form(ada, "Sign in", Handle="Ada", Password="not her password")
    expect(ada.get_by_role("alert")).to_contain_text("is wrong")
    submit_form(ada, "Sign in", Password=PASSWORD)
    expect(ada.locator("nav .account")).to_contain_text("Ada L.")
