"""`feedloom feeds`."""

import json

import pytest

from feedloom.cli.feeds.files import read_feeds
from schemas.errors import FeedloomError
from serving.paging.pages import MAX_LIMIT
from tests.support.deployment import ids, ndjson, post

CATS = {"title": "Chats é", "include": [{"query": "#cats"}]}


def test_a_file_is_previewed_applied_listed_and_applied_again(cli, tmp_path):
    cli.run("ingest", "-", input=ndjson([post("1", "bo", 1, "#cats"), post("2", "bo")]).decode())
    (file := tmp_path / "cats.json").write_text(json.dumps(CATS))
    assert ids(cli.json("feeds", "preview", file)["items"]) == ["1"]
    assert cli.run("feeds", "list").stdout == "No feeds.\n"
    assert cli.run("feeds", "apply", file).stdout == "cats: created\n"
    listed = cli.json("feeds", "list")
    listed["items"].append(listed["items"][0] | {"feed_id": "more", "owner_id": "ada"})
    again = cli.run("feeds", "apply", "-", input=json.dumps(listed))
    assert again.stdout == "cats: unchanged\nmore: created\n"
    cli.run("feeds", "delete", "cats")
    [kept] = cli.json("feeds", "list")["items"]
    assert (kept["feed_id"], kept["title"], kept["owner_id"]) == ("more", "Chats é", "ada")
    file.write_text(json.dumps({"include": [{"accounts": ["@bo"]}]}))
    assert "takes @bo as an id" in cli.run("feeds", "preview", file).stderr


def test_the_list_has_every_feed_unless_it_is_limited(cli):
    names = [f"{number:03}" for number in range(MAX_LIMIT + 1)]
    cli.run("feeds", "apply", "-", input=json.dumps([CATS | {"feed_id": name} for name in names]))
    whole, part = cli.json("feeds", "list"), cli.json("feeds", "list", "--limit", 2)
    assert [feed["feed_id"] for feed in whole["items"]] == names and not whole["next_cursor"]
    assert part["items"] == whole["items"][:2] and part["next_cursor"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    text = json.dumps(CATS, indent=2, ensure_ascii=False)
    (file := tmp_path / "cats.json").write_text(text, encoding, newline="\r\n")
    assert read_feeds(file, None)["cats"].title == "Chats é"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b'{\n"title": 1,}', "not valid JSON at line 2"),
        (b'{"title": "\xe9"}', "save it as UTF-8"),
        (b'{"where": "a", "where": "b"}', "'where' is given twice"),
        (json.dumps([CATS | {"feed_id": "a"}, CATS]).encode(), "feed 2: feed_id: required"),
        (json.dumps([CATS | {"feed_id": "a"}] * 2).encode(), "feed 2: feed_id: an earlier"),
        (json.dumps(CATS | {"where": "("}).encode(), "where: cannot read the query"),
    ],
)
def test_a_fault_in_a_file_is_named(tmp_path, content, message):
    (file := tmp_path / "cats.json").write_bytes(content)
    with pytest.raises(FeedloomError, match=message):
        read_feeds(file, None)
