"""CHANGELOG.md's steps for files, each on a directory into which 0.1.0 has imported them."""

import json

import pytest

from tests.support.deployment import Deployment, ids
from tests.support.processes import Cli, InProcessCli

pytestmark = pytest.mark.long
# Its id dates it to 10:00:01.500.
TWEET = str((1_710_237_601_500 - 1_288_834_974_657) << 22)
ACTOR = "https://social.birds.example/users/wren"
TOOT = f"{ACTOR}/statuses/{1_710_237_601_500 << 16}"


@pytest.fixture
def site(earlier, tmp_path, keep):
    """Imports the files with 0.1.0. Gives a deployment, and what imports them again."""

    def make(files):
        (folder := tmp_path / "files").mkdir()
        for name, text in files.items():
            (folder / name).write_text(text)
        Cli(tmp_path, program=earlier).run("ingest", folder, status=(0, 1, 2))
        api = keep(
            Deployment(tmp_path / "data", projections=("posts", "graph", "author", "search"))
        )
        api.catch_up()

        def again(*flags, status=0):
            InProcessCli(tmp_path).run("ingest", folder, *flags, status=status)
            api.catch_up()

        return api, again

    return make


def archive(*more_parts):
    tweet = {"id_str": TWEET, "created_at": "Tue Mar 12 10:00:01 +0000 2024", "full_text": "hush"}
    parts = {"account": {"account": {"accountId": "77", "username": "wren"}}}
    parts |= {name: {"tweet": tweet} for name in ("tweets", *more_parts)}
    return {
        f"{name}.js": f"window.YTD.{name.replace('-', '_')}.part0 = {json.dumps([entry])}"
        for name, entry in parts.items()
    }


def outbox(**actor):
    public = {
        "to": ["https://www.w3.org/ns/activitystreams#Public"],
        "published": "2024-03-12T10:00:01Z",
    }
    note = {"id": TOOT, "type": "Note", "content": "<p>hush</p>", **public}
    created = {"id": f"{TOOT}/activity", "type": "Create", "actor": ACTOR, "object": note, **public}
    context = {"@context": "https://www.w3.org/ns/activitystreams"}
    return {
        "outbox.json": json.dumps(context | {"orderedItems": [created]}),
        "actor.json": json.dumps(context | {"id": ACTOR, "preferredUsername": "wren", **actor}),
    }


def table(**columns):
    row = {"tweet_id": TWEET, "user_id": "77", "text": "hush"}
    row |= {"created_at": "2024-03-12 11:00:01", **columns}
    return {"tweets.csv": f"{','.join(row)}\n{','.join(row.values())}\n"}


@pytest.mark.parametrize(
    "files, flags",
    [
        (archive(), ["--audience", "followers"]),
        (archive("twitter-circle-tweet"), ["--audience", "public"]),
        (outbox(indexable=False), ["--domain", "social.birds.example"]),
        (outbox(), ["--domain", "social.birds.example", "--audience", "followers"]),
        (table(), ["--audience", "followers"]),
        (table(user_protected="true"), []),
        (table(is_unlisted="true"), []),
        (table(is_removed="true"), []),
    ],
    ids=lambda value: "+".join(value),
)
def test_importing_again_hides_what_it_published(site, files, flags):
    api, again = site(files)
    assert len(api.traverse("/v1/search", q="hush")) == 1
    again(*flags)
    assert api.traverse("/v1/search", q="hush") == []


@pytest.mark.parametrize(
    "files, flags",
    [
        (archive(), ["--audience", "public"]),
        (outbox(indexable=True), ["--domain", "social.birds.example"]),
        (table(), ["--timezone", "UTC"]),
    ],
    ids=lambda value: "+".join(value),
)
def test_these_flags_keep_its_posts_as_they_are(site, files, flags):
    api, again = site(files)
    [before] = api.traverse("/v1/search", q="hush")
    if "tweets.csv" not in files:
        again(status=2)
    again(*flags)
    assert ids(api.user_posts(before["author_id"])) == [before["post_id"]]
    after = api.post(before["post_id"])
    assert (after["at"], after["text"]) == (before["at"], before["text"])
