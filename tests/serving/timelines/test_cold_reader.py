"""What a reader's first page reads in the shards, whatever they follow."""

from unittest.mock import patch

from connectors.shard_store import Family
from tests.support.deployment import TIMELINES, event, follow, post, repost


def first_page_and_scans(deployment, reader):
    with (
        patch.object(Family, "scan", autospec=True, side_effect=Family.scan) as scan,
        patch.object(Family, "scan_all", side_effect=AssertionError),
    ):
        items = deployment.home(reader)
    return [(item["post_id"], item["viewer"]["bookmarked"]) for item in items], scan.call_count


def test_only_likes_and_reposts_are_scanned_for_one_with_no_filter_or_bookmark(deploy):
    deployment = deploy(projections=(*TIMELINES, "counters"))
    deployment.apply(
        [
            *(follow(reader, "ada") for reader in ("plain", "keen")),
            post("1", "ada", 1, "cats"),
            post("2", "ada", 2, "dogs"),
            event("filter.created", actor_id="keen", phrase="dogs"),
            event("bookmark.created", 3, actor_id="keen", post_id="1"),
        ]
    )
    assert first_page_and_scans(deployment, "plain") == ([("2", False), ("1", False)], 1)
    assert first_page_and_scans(deployment, "keen") == ([("1", True)], 3)


def test_no_reply_is_over_the_bound_as_many_accounts_come_in_several(deploy, monkeypatch):
    deployment, authors = deploy(), [f"author{number}" for number in range(8)]
    deployment.apply(
        [
            *(follow("bo", author) for author in authors),
            *(event("account.updated", account_id=author, bio="b" * 2_000) for author in authors),
            *(post(author, author, second) for second, author in enumerate(authors)),
        ]
    )
    monkeypatch.setattr("flows.query.server.MAX_REPLY_BYTES", 8_000)
    refused = deployment.http.get("/v1/users/bo/home")
    assert refused.status_code == 503
    assert "over the limit of 8000" in refused.text
    monkeypatch.setattr("serving.visibility.account_loading.ACCOUNTS_PER_CALL", 3)
    assert [item["post_id"] for item in deployment.home("bo")] == authors[::-1]


def test_a_reader_with_too_much_to_hold_or_send_gets_the_same_page(deploy, monkeypatch):
    monkeypatch.setattr("flows.counters.acts._MAX_HELD", 1)
    monkeypatch.setattr("flows.graph.edges.queries._MAX_SENT_PACK_BYTES", 0)
    # The posts that each has liked, and reposted.
    acts = {"few": ("1", "2"), "liker": ("12", "3"), "sharer": ("3", "12"), "both": ("12", "23")}
    deployment = deploy(projections=(*TIMELINES, "counters"))
    events = [post(post_id, "ada", int(post_id)) for post_id in "123"]
    for reader, (liked, reposted) in acts.items():
        events += [follow(reader, "ada"), *(repost(reader, each, 5) for each in reposted)]
        events += [event("like.created", 5, actor_id=reader, post_id=each) for each in liked]
    deployment.apply(events)
    for reader, (liked, reposted) in acts.items():
        flags = {item["post_id"]: item["viewer"] for item in deployment.home(reader)}
        assert {each for each in "123" if flags[each]["liked"]} == set(liked)
        assert {each for each in "123" if flags[each]["reposted"]} == set(reposted)
