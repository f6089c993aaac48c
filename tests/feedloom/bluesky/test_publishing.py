"""`feeds publish` and `unpublish`, against a directory and a PDS on loopback."""

from contextlib import closing

import pytest

from tests.feedloom.bluesky.rig import PUBLISHER, feed_uri
from tests.support.atproto import HOSTNAME, PASSWORD, SERVICE, Pds


@pytest.fixture
def pds(site):
    with closing(Pds(PUBLISHER)) as stand_in:
        site.directory.add("publisher", pds=stand_in.url)
        yield stand_in


@pytest.fixture(scope="module")
def running(site):
    site.save("cats", "#cats", title="Cats", description="Purring")
    site.save("secret", "#cats", public=False)
    site.save("long", "#cats", title="x" * 25)
    return site.keep_running()


@pytest.fixture
def feeds(running, cli, pds):
    cli.data = running.settings.data
    own = {"hostname": HOSTNAME, "publisher": PUBLISHER, "plc_url": running.directory.url}
    cli.settings = {f"bluesky.{name}": value for name, value in own.items()}

    def run(*arguments, status=0, password=PASSWORD):
        done = cli.run("feeds", *arguments, status=status, input=f"{password}\r\n")
        assert not password or password not in done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


def test_a_feed_is_published_updated_and_taken_back(feeds, pds, running, tmp_path):
    (picture := tmp_path / "cat.png").write_bytes(b"\x89PNG\r\n\x1a\n a cat")
    printed = feeds("publish", "cats", "--avatar", picture)
    assert f"published at https://bsky.app/profile/{PUBLISHER}/feed/cats" in printed
    first = pds.records["cats"]
    assert first == {
        "$type": "app.bsky.feed.generator",
        "did": SERVICE,
        "displayName": "Cats",
        "description": "Purring",
        "acceptsInteractions": True,
        "avatar": first["avatar"] | {"mimeType": "image/png"},
        "createdAt": first["createdAt"],
    }
    assert (pds.blobs, pds.calls[-1]) == ([picture.read_bytes()], "server.deleteSession")

    name = "👩‍🚀" + "x" * 23  # 24 graphemes
    assert feed_uri("cats") in feeds("publish", "cats", "--name", name, "--json")
    assert pds.records == {"cats": first | {"displayName": name}}
    assert "unpublished" in feeds("unpublish", "cats")
    assert pds.records == {}
    assert "has published no feed" in feeds("unpublish", "cats", status=2)
    audited = running.http.get("/v1/admin/audit").text
    assert "feeds publish" in audited and PASSWORD not in audited


def test_what_cannot_be_published_is_refused_before_the_password_is_sent(feeds, pds, cli):
    assert "no public feed" in feeds("publish", "secret", status=2)
    assert "shorter --name" in feeds("publish", "long", status=2)
    assert "cannot be a feed's id" in feeds("publish", "a b", status=2)
    assert "PNG or JPEG" in feeds("publish", "cats", "--avatar", __file__, status=2)
    assert "give an app password" in feeds("publish", "cats", status=2, password="")
    assert "not https://" in feeds("publish", "cats", "--pds", "http://pds.invalid", status=2)
    cli.settings = {}
    assert "first set bluesky.hostname" in feeds("publish", "cats", status=2)
    assert pds.calls == []


def test_a_wrong_password_and_another_generators_feed_change_nothing(feeds, pds):
    pds.records["cats"] = theirs = {"did": "did:web:other.example", "createdAt": "2025"}
    assert "cannot sign in" in feeds("publish", "cats", status=2, password="hunter2")
    for command in ("publish", "unpublish"):
        assert "did:web:other.example" in feeds(command, "cats", status=2)
    assert pds.records == {"cats": theirs}
    feeds("publish", "cats", "--force", "--pds", pds.url)
    assert (pds.records["cats"]["did"], pds.records["cats"]["createdAt"]) == (SERVICE, "2025")
