"""The addresses that reads give for uploads, fetched as a browser's <img> does: with no header."""

from contextlib import closing
from functools import cache
from itertools import count
from unittest.mock import Mock, patch

import pytest
from starlette.testclient import TestClient

from feedloom.media import storage
from schemas import times
from serving.visibility import image_urls
from tests.feedloom.media.uploads import picture, upload
from tests.serving.access.callers import SETTINGS, acting, token
from tests.support.api import problem
from tests.support.deployment import Deployment, post

NUMBERS = count()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with closing(Deployment(tmp_path_factory.mktemp("data"), SETTINGS)) as deployment:
        deployment.browser = TestClient(deployment.http.app)
        with patch.object(storage, "clean", cache(storage.clean)):  # Each takes a process.
            yield acting(deployment, "all")


@pytest.fixture
def cdn(site):
    own = site.settings
    changes = {"cache_seconds": 300, "base_url": "https://cdn.test/"}
    site.server.configure(own.model_copy(update={"media": own.media.model_copy(update=changes)}))
    yield
    site.server.configure(own)


class Scene:
    """A new author's post of an image, and their follower."""

    def __init__(self, site, is_applied=True, **fields):
        self.site, self.author, self.fan = site, f"ada{next(NUMBERS)}", f"fan{next(NUMBERS)}"
        self.reference = upload(site, picture("PNG", (9, 9)), self.author)["reference"]
        site.command("PUT", f"users/{self.fan}/following/{self.author}")
        self.post_id = site.write(self.author, media=[self.reference], **fields)
        if is_applied:
            site.catch_up()

    def url(self, viewer):
        return self.site.post(self.post_id, viewer)["attachments"][0]["url"]

    def command(self, method, path, body=None):
        self.site.command(method, path.format_map(vars(self)), body)


def test_an_address_is_whole_needs_no_header_and_has_an_etag_for_each_size(site):
    scene, browser = Scene(site), site.browser
    url = scene.url(scene.fan)
    assert url.startswith("http://127.0.0.1/v1/images/")
    assert scene.fan not in url and url == scene.url(scene.fan)
    full, small = browser.get(url), browser.get(f"{url}?size=small")
    assert full.content == site.http.get(f"/v1/media/{scene.reference}").content
    assert [each.headers["content-type"] for each in (full, small)] == ["image/png", "image/webp"]
    assert full.headers["cache-control"] == "private, no-cache"
    assert browser.head(url).headers["etag"] == full.headers["etag"]
    held = {"if-none-match": f'"other", W/{full.headers["etag"]}'}
    again = browser.get(url, headers=held)
    assert (again.status_code, again.content) == (304, b"")
    assert browser.get(f"{url}?size=small", headers=held).status_code == 200


EVERYWHERE = {"countries": ["*"], "reason": "law"}
HIDING = {
    "a delete": ("DELETE", "posts/{post_id}"),
    "a block": ("PUT", "users/{author}/blocks/{fan}"),
    "a suspension": ("PATCH", "users/{author}", {"status": "suspended"}),
}
CASES = {
    **{f"public, {name}": ("public", way) for name, way in HIDING.items()},
    **{f"followers, {name}": ("followers", way) for name, way in HIDING.items()},
    "a narrower audience": ("public", ("PATCH", "posts/{post_id}", {"audience": "followers"})),
    "protection": ("public", ("PATCH", "users/{author}", {"protected": True})),
    "an edit": ("public", ("PATCH", "posts/{post_id}", {"media": []})),
    "a takedown": ("public", ("PUT", "admin/withheld/posts/{post_id}", EVERYWHERE)),
    "a removed follower": ("followers", ("DELETE", "users/{author}/followers/{fan}")),
    "the reader's deletion": ("followers", ("PATCH", "users/{fan}", {"status": "deleted"})),
}


@pytest.mark.parametrize(("audience", "hiding"), CASES.values(), ids=CASES)
def test_it_stops_as_soon_as_the_hiding_is_acknowledged(site, audience, hiding):
    scene = Scene(site, audience=audience)
    tag = site.browser.get(url := scene.url(scene.fan)).headers["etag"]
    scene.command(*hiding)
    for headers in ({}, {"if-none-match": tag}):
        problem(refusal := site.browser.get(url, headers=headers), 404)
        assert refusal.headers["cache-control"] == "no-store"


@pytest.mark.parametrize(
    "hiding",
    [HIDING["a block"], HIDING["a suspension"], ("PATCH", "users/{author}", {"avatar": ""})],
)
def test_an_avatar_shows_even_if_protected_until_it_is_hidden_or_changed(site, hiding):
    scene = Scene(site)
    avatar = upload(site, picture("PNG", (8, 8)), scene.author)["reference"]
    scene.command("PATCH", "users/{author}", {"avatar": avatar, "protected": True})
    site.catch_up()
    # Whatever a server keeps of an account must not carry one reader's address to the next.
    own, url = (
        site.post(scene.post_id, by)["author"]["avatar"] for by in (scene.author, scene.fan)
    )
    assert own != url
    for each in (url, site.get(f"/v1/users/{scene.author}")["avatar"]):
        assert site.browser.get(each).status_code == 200
    scene.command(*hiding)
    problem(site.browser.get(url), 404)


def test_it_keeps_its_readers_country(site):
    scene, urls = Scene(site), {}
    for country in ("DE", "FR"):
        bearer = {"authorization": f"Bearer {token(scene.fan, country=country)}"}
        item = site.http.get(f"/v1/posts/{scene.post_id}", headers=bearer).json()
        urls[country] = item["attachments"][0]["url"]
    scene.command("PUT", "admin/withheld/posts/{post_id}", {"countries": ["DE"], "reason": "law"})
    assert [site.browser.get(url).status_code for url in urls.values()] == [404, 200]


def test_a_private_address_expires_and_fits_no_other_image(site, monkeypatch):
    scene = Scene(site, audience="followers")
    other = upload(site, picture("PNG", (8, 8)), scene.author)["reference"]
    site.write(scene.author, media=[other], audience="followers")
    url, now = scene.url(scene.author), times.now()
    unsigned = url.partition("~")[0]
    for altered in (url.replace(scene.reference, other), url[:-1], unsigned, f"{unsigned}~é~"):
        problem(site.browser.get(altered), 404)
    for hours, status in ((11, 200), (24, 404)):
        clock = Mock(now=Mock(return_value=now + hours * times.HOUR))
        monkeypatch.setattr(image_urls, "times", clock)
        assert site.browser.get(url).status_code == status


def test_naming_anothers_upload_does_not_open_it(site):
    scene = Scene(site, audience="followers")
    media = [scene.reference, "https://pictures.test/a.png", "javascript:alert(1)"]
    site.apply([post("borrowed", "eve", media=media)])
    borrowed, *others = (each["url"] for each in site.post("borrowed", scene.fan)["attachments"])
    problem(site.browser.get(borrowed), 404)
    assert others == ["https://pictures.test/a.png", None]


def test_a_cdn_may_keep_only_what_is_public(site, cdn):
    public, private = Scene(site), Scene(site, audience="followers")
    url = public.url(public.fan)
    assert url == public.url("stranger") == public.url(None)
    assert url.startswith("https://cdn.test/v1/images/")
    assert site.browser.get(url).headers["cache-control"] == "public, max-age=300, must-revalidate"
    fresh = Scene(site, is_applied=False)
    for own in (private.url(private.fan), fresh.url(fresh.author)):
        response = site.browser.get(own)
        assert (response.status_code, response.headers["cache-control"]) == (
            200,
            "private, no-cache",
        )
    public.command("DELETE", "posts/{post_id}")
    problem(site.browser.get(url), 404)


def test_an_account_that_needs_a_viewer_has_no_address_that_all_share(site, cdn):
    scene = Scene(site)
    shared = scene.url(scene.fan).replace("https://cdn.test", "")
    scene.command("PATCH", "users/{author}", {"labels": ["!no-unauthenticated"]})
    own = scene.url(scene.fan).replace("https://cdn.test", "")
    assert [site.browser.get(url).status_code for url in (shared, own)] == [404, 200]
