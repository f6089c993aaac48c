"""CHANGELOG.md's steps for files, each on a directory into which 0.1.0 has imported them."""

import json
from io import BytesIO

import fastavro
import pytest

from tests.support.api import delete, update
from tests.support.deployment import Deployment, ids, ndjson, post
from tests.support.processes import Cli, InProcessCli

pytestmark = pytest.mark.long
# Its id dates it to 10:00:01.500.
TWEET = str((1_710_237_601_500 - 1_288_834_974_657) << 22)
ACTOR = "https://social.birds.example/users/wren"
TOOT = f"{ACTOR}/statuses/{1_710_237_601_500 << 16}"


@pytest.fixture
def site(earlier, tmp_path, keep):
    """Imports the files with 0.1.0. Gives a deployment, and what imports them again."""

    def make(files, *flags):
        (folder := tmp_path / "files").mkdir()
        for name, text in files.items():
            (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        Cli(tmp_path, program=earlier).run("ingest", folder, *flags, status=(0, 1, 2))
        api = keep(
            Deployment(tmp_path / "data", projections=("posts", "graph", "author", "search"))
        )
        api.catch_up()

        def again(*flags, status=0):
            InProcessCli(tmp_path).run("ingest", folder, *flags, status=status)
            api.catch_up()

        return api, again

    return make


def archive(*more_parts, **changes):
    tweet = {"id_str": TWEET, "created_at": "Tue Mar 12 10:00:01 +0000 2024", "full_text": "hush"}
    tweet |= changes
    parts = {"account": {"account": {"accountId": "77", "username": "wren"}}}
    parts |= {name: {"tweet": tweet} for name in ("tweets", *more_parts)}
    return {
        f"{name}.js": f"window.YTD.{name.replace('-', '_')}.part0 = {json.dumps([entry])}"
        for name, entry in parts.items()
    }


def outbox(changes=(), **actor):
    public = {
        "to": ["https://www.w3.org/ns/activitystreams#Public"],
        "published": "2024-03-12T10:00:01Z",
    }
    note = {"id": TOOT, "type": "Note", "content": "<p>hush</p>", **public, **dict(changes)}
    created = {"id": f"{TOOT}/activity", "type": "Create", "actor": ACTOR, "object": note, **public}
    context = {"@context": "https://www.w3.org/ns/activitystreams"}
    return {
        "outbox.json": json.dumps(context | {"orderedItems": [created]}),
        "actor.json": json.dumps(context | {"id": ACTOR, "preferredUsername": "wren", **actor}),
    }


def without_actor(files):
    return {"outbox.json": files["outbox.json"]}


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
        (without_actor(outbox()), ["--domain", "social.birds.example", "--audience", "public"]),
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


def found(api, words="hush", **parameters):
    return api.traverse("/v1/search", q=words, **parameters)


@pytest.fixture
def anew(tmp_path, keep):
    """Imports the same files into a new directory."""

    def make(*flags, status=0):
        cli = InProcessCli(tmp_path / f"anew{len(flags)}")
        cli.run("ingest", tmp_path / "files", *flags, status=status)
        api = keep(Deployment(cli.data, projections=("posts", "graph", "author", "search")))
        api.catch_up()
        return api

    return make


def test_damaged_utf_8_is_mended_as_before_once_it_is_named(site, anew):
    lines = "id,user_id,created_at,text", "1,a,2024-03-12T10:00:00Z,hush café"
    lines += ("2,a,2024-03-12T10:00:01Z,hush naïve caf?",)
    api, _ = site({"posts.csv": "\n".join(lines).encode().replace(b"?", b"\xc3")})
    texts = [item["text"] for item in found(api)]
    assert len(texts) == 2 and len(found(anew(status=1))) == 1
    assert [item["text"] for item in found(anew("--encoding", "utf-8"))] == texts


def test_a_column_that_it_passed_over_can_stay_unread(site, anew):
    api, again = site(table(labels="internal", user_bio="a note"))
    again("--map", "labels=", "--map", "bio=", "--timezone", "UTC")
    assert (api.post(TWEET)["labels"], api.get("/v1/users/77")["bio"]) == ([], None)
    fresh = anew()
    assert (fresh.post(TWEET)["labels"], fresh.get("/v1/users/77")["bio"]) == (
        ["internal"],
        "a note",
    )


def test_an_avro_file_that_was_cut_short_is_whole_once_copied_again(site, tmp_path):
    events = [post(str(number), "ann", number, "hush") for number in range(9)]
    fields = [{"name": name, "type": "string"} for name in events[0]]
    fastavro.writer(file := BytesIO(), {"type": "record", "name": "e", "fields": fields}, events)
    api, again = site({"events.avro": file.getvalue()[:-40]})
    again(status=1)
    assert len(found(api)) < 9
    (tmp_path / "files/events.avro").write_bytes(file.getvalue())
    again()
    assert len(found(api)) == 9


def test_tweets_of_the_time_of_circles_need_the_file_or_the_flag(site, anew):
    then = {"id_str": "1609489400000000000", "created_at": "Sun Jan 01 10:00:00 +0000 2023"}
    api, _ = site(archive(**then))
    assert found(anew("--audience", "public", status=1)) == []
    assert ids(found(anew("--audience", "public", "--no-circle"))) == ids(found(api)) != []


def test_a_content_warning_leaves_the_text_in_a_new_directory_alone(site, anew):
    flags = "--domain", "social.birds.example"
    api, again = site(outbox({"summary": "spoiler"}, indexable=True))
    again(*flags)
    assert found(api)[0]["text"].startswith("spoiler")
    [item] = found(anew(*flags))
    assert (item["text"], item["content_warning"]) == ("hush", "spoiler")


@pytest.mark.parametrize(
    "files, flags",
    [
        (outbox({"localOnly": True}, indexable=True), ["--domain", "social.birds.example"]),
        (table(hidden_at="2024-03-13 10:00:00"), []),
    ],
    ids=lambda value: "+".join(value),
)
def test_a_post_that_is_now_skipped_goes_with_a_delete(site, anew, files, flags):
    api, again = site(files)
    again(*flags)
    [item] = found(api)
    api.apply([delete(item["post_id"], item["author_id"])])
    assert found(api) == found(anew(*flags)) == []


def test_another_domain_needs_a_new_directory(site, anew):
    flags = "--domain", "social.birds.example=birds.example"
    api, again = site(outbox(indexable=True))
    again(*flags)
    assert [item["author_id"] for item in found(api)] == ["wren@social.birds.example"]
    assert [item["author_id"] for item in found(anew(*flags))] == ["wren@birds.example"]


def test_a_locked_accounts_public_posts_are_shown_again_once_it_is_unprotected(site):
    files = outbox(indexable=True, manuallyApprovesFollowers=True)
    private = files["outbox.json"].replace(
        "https://www.w3.org/ns/activitystreams#Public", f"{ACTOR}/followers"
    )
    [created] = json.loads(private.replace(TOOT, f"{TOOT}1"))["orderedItems"]
    both = json.loads(files["outbox.json"])
    both["orderedItems"].append(created)
    api, again = site(files | {"outbox.json": json.dumps(both)})
    [item] = found(api)
    again("--domain", "social.birds.example")
    assert found(api) == []
    api.apply([update(item["author_id"], protected=False)])
    assert ids(found(api)) == [item["post_id"]]


def test_a_capture_that_is_imported_again_brings_what_its_authors_chose(site):
    def commit(collection, **record):
        change = {"operation": "create", "collection": collection, "rkey": "self", "rev": "3l3q"}
        change["record"] = {"$type": collection, "createdAt": "2024-09-09T19:46:02Z", **record}
        return {
            "did": "did:plc:ann",
            "time_us": 1_725_911_162_329_308,
            "kind": "commit",
            "commit": change,
        }

    labels = {
        "$type": "com.atproto.label.defs#selfLabels",
        "values": [{"val": "!no-unauthenticated"}],
    }
    capture = [
        commit("app.bsky.feed.post", text="hush"),
        commit("app.bsky.actor.profile", labels=labels),
    ]
    api, again = site({"capture.jsonl": ndjson(capture)}, "--collections", "post")
    assert len(found(api)) == 1
    again("--collections", "post")
    assert (len(found(api)), len(found(api, viewer="bo"))) == (0, 1)
