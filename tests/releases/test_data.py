"""What any release stored opens whole in this one, and gives the answers that it gave then."""

import shutil
from base64 import urlsafe_b64decode
from collections import defaultdict
from io import BytesIO
from urllib.parse import quote

import pytest
from PIL import Image

from flows.registry import PROJECTIONS
from tests.releases.recordings import RELEASES, answer, differences, every_release, for_releases
from tests.support.api import problem
from tests.support.deployment import event, ids, post
from tests.support.verifying import verdicts

# These get better from release to release, so they need only give as many items.
RANKED = ("/for-you?", "/suggestions?", "sort=relevance", "kind=link", "kind=post")
LETTERS = "/v1/status/dead-letters"
only_the_first = for_releases(RELEASES[:1])
# The quick suite has time for one release's.
slow_but_for_the_first = for_releases(
    [RELEASES[0], *(pytest.param(release, marks=pytest.mark.slow) for release in RELEASES[1:])]
)


def with_new_cursors(deployment, answers):
    """Addresses whose cursor is of 0.1.0, and so refused, each with today's for the same page."""
    recorded = defaultdict(list)
    for address in answers:
        first, _, cursor = address.partition("&cursor=")
        if cursor and urlsafe_b64decode(cursor[:4])[0] == 1:
            assert "another release" in problem(deployment.http.get(address), 400)["detail"]
            recorded[first].append(address)
    renewed = {}
    for first, addresses in recorded.items():
        page = deployment.http.get(first).json()
        cursors = filter(None, (page["next_cursor"], page.get("newer_cursor")))
        renewed.update(zip(addresses, (f"{first}&cursor={it}" for it in cursors), strict=True))
    return renewed


def assert_counts_of_trends(deployment, address, old):
    """Stories are ranked and named better now, but each term has the counts that it had."""
    new = answer(deployment, address)
    assert list(differences(old | {"items": []}, new | {"items": []})) == []
    assert [item.keys() >= old["items"][0].keys() for item in new["items"]] == [True] * 5
    for item in old["items"]:
        term = deployment.get(f"/v1/trends/{quote(item['term'])}", at=old["at"])
        assert [term[name] for name in ("term", "authors", "uses", "discounts")] == [
            item[name] for name in ("term", "authors", "uses", "discounts")
        ]
        assert [point["uses"] for point in term["series"][-12:]] == item["series"]


def assert_ranks(deployment, address, old):
    page = deployment.http.get(address).json()
    assert len(page["items"]) == len(old["items"]), address
    if "/for-you?" in address:
        assert page["ranking"]["fallback"] is None and page["ranking"]["failed_sources"] == []


def rejected(page):
    """The records, however many projections have a letter for each."""
    return {(each["partition"], each["offset"], each["reason"]) for each in page["items"]}


def assert_answers(deployment, release, without=()):
    answers = {k: old for k, old in release.answers().items() if not k.endswith(without)}
    renewed = with_new_cursors(deployment, answers)
    for address in [address for address in answers if any(each in address for each in RANKED)]:
        assert_ranks(deployment, renewed.get(address, address), answers.pop(address))
    for address in [address for address in answers if address.startswith("/v1/trends?")]:
        assert_counts_of_trends(deployment, address, answers.pop(address))
    assert rejected(answer(deployment, LETTERS)) == rejected(answers.pop(LETTERS)) != set()
    now = {address: answer(deployment, renewed.get(address, address)) for address in answers}
    assert list(differences(answers, now)) == []


@every_release
def test_its_shards_open_as_they_are_and_give_its_answers(release, facts, data, open_data):
    deployment = open_data(data)
    for name, stored in facts["projections"].items():
        worker = deployment.workers[name]
        generation = worker.generation
        assert (generation.number, generation.version) == (stored["generation"], stored["version"])
        offsets = {int(partition): it for partition, it in stored["offsets"].items()}
        assert [it.offsets for it in worker.shards.values()] == [offsets] * stored["shards"]
    assert deployment.get("/v1/status")["outbox"]["events"] == 1

    deployment.catch_up()
    assert_answers(deployment, release)
    assert deployment.get("/v1/users/bob/home", limit=6)["coverage"]["from_inbox"]
    assert {"settings", "trim", "withhold.posts"} <= {
        it["action"] for it in deployment.get("/v1/admin/audit")["items"]
    }


@every_release
def test_it_takes_new_writes_by_what_it_holds_and_passes_verify(facts, data, open_data):
    deployment, command = open_data(data), facts["command"]
    again = deployment.command("POST", "posts", command["body"], Idempotency_Key=command["key"])
    assert again == command["receipt"]
    deployment.catch_up()
    deployment.command("PATCH", "users/cat", {"handle": "Bob"}, 409)
    new = deployment.write("ann", "new #rare")
    deployment.apply(
        [
            post("yet to come", "ann", 0, "deleted before it came #rare"),
            event("post.edited", 2, post_id="edited", author_id="ann", text="overruled"),
            event("post.deleted", post_id="future", author_id="cat"),
        ]
    )
    assert int(new) > int(again["post_id"])
    assert ids(deployment.home("bob"))[:2] == [new, again["post_id"]]
    found = ids(deployment.traverse("/v1/search", q="#rare"))
    assert found == [new, "edited", "at://did:plc:ödd/1"]
    for name in PROJECTIONS:
        assert [it.differences for it in verdicts(deployment, name) if it.difference_count] == []


@only_the_first
def test_its_index_ranks_without_stems_and_says_so(data, open_data):
    deployment = open_data(data)
    deployment.catch_up()
    deployment.apply([post("late", "ann", 0, "hostages")])
    page = deployment.get("/v1/search", q="hostages rare", sort="relevance")
    assert {"late", "edited"} <= set(ids(page["items"]))
    assert page["freshness"]["degraded"] == ["search"]


@only_the_first
def test_its_posts_and_accounts_have_the_later_fields_and_take_edits_of_them(
    facts, data, open_data
):
    deployment = open_data(data)
    deployment.catch_up()
    [item] = [each for each in deployment.user_posts("ann") if facts["media"] in each["media"]]
    [attachment] = item["attachments"]
    image = Image.open(BytesIO(deployment.http.get(attachment["url"]).content))
    assert (attachment["width"], attachment["height"]) == image.size
    assert (item["author"]["handle"], item["data"], item["labels"]) == ("Ann", None, [])

    deployment.command("PATCH", f"posts/{item['post_id']}", {"tags": ["later"], "alt_texts": ["a"]})
    deployment.command("PATCH", "users/ann", {"display_name": "Ann A"})
    deployment.catch_up()
    [found] = deployment.traverse("/v1/search", q="#later")
    assert (found["author"]["display_name"], found["attachments"][0]["alt"]) == ("Ann A", "a")
    # Its `counters` never counted them, and a rebuild will.
    assert deployment.get("/v1/users/ann")["posts"] is None


@slow_but_for_the_first
def test_projections_built_again_from_its_archive_and_log_give_its_answers(
    release, data, open_data
):
    shutil.rmtree(data / "state")
    deployment = open_data(data)
    deployment.catch_up()
    assert_answers(deployment, release)


@slow_but_for_the_first
def test_its_snapshot_restores_and_gives_its_answers(release, facts, data, open_data, cli):
    cli.run("restore", "latest", "--from", data / "storage")
    deployment = open_data(cli.data)
    deployment.apply(facts["after_snapshot"])
    # A restored log has a new id.
    assert_answers(deployment, release, without=facts["position"])
