"""Answers of the API behind Twitter's site."""

import json

import pytest

from tests.connectors.files.reading import of_type, read, read_with_summary, refusal
from tests.support.deployment import ndjson


def tweet(id, user=1, legacy=(), protected=False, **fields):
    author = {"core": {"screen_name": f"user{user}"}, "privacy": {"protected": protected}}
    return {
        "rest_id": str(id),
        "core": {"user_results": {"result": author}},
        "legacy": {
            "id_str": str(id),
            "user_id_str": str(user),
            "created_at": "Wed Jan 07 11:06:08 +0000 2015",
            "full_text": "tea &amp; cake",
            **dict(legacy),
        },
        **fields,
    }


def page(*tweets):
    entries = [{"content": {"tweet_results": {"result": each}}} for each in tweets]
    return {"data": {"timeline": {"instructions": [{"entries": entries}]}}}


def posts(source, **flags):
    format, events, rejects = read(source, **flags)
    assert (format, rejects) == ("twitter", {})
    return {post.post_id: post for post in of_type("post.published", events)}


def test_a_page_gives_its_replies_quotes_and_reposts():
    reply = tweet(11, legacy={"in_reply_to_status_id_str": "10"})
    quote = tweet(12, quoted_status_result={"result": {"tweet": tweet(9, user=2)}})
    retweet = tweet(13, legacy={"retweeted_status_result": {"result": tweet(8, user=3)}})
    source = json.dumps(page(reply, quote, retweet), indent=2)
    assert {id: (p.author_id, p.reply_to, p.quote_of) for id, p in posts(source).items()} == {
        "11": ("1", "10", None),
        "12": ("1", None, "9"),
        "9": ("2", None, None),
        "8": ("3", None, None),
    }
    [repost] = of_type("repost.created", read(source).events)
    assert (repost.actor_id, repost.post_id) == ("1", "8")


def test_a_long_tweet_is_whole_and_only_a_short_one_is_unescaped():
    note = {"note_tweet_results": {"result": {"text": "write &amp; for &"}}}
    found = posts(ndjson([page(tweet(1), tweet(2, note_tweet=note)), page()]))
    assert [post.text for post in found.values()] == ["tea & cake", "write &amp; for &"]


def test_an_edit_deletes_its_earlier_version():
    edits = {"edit_control_initial": {"edit_tweet_ids": ["1", "2"]}}
    events = read(ndjson([page(tweet(2, edit_control=edits))])).events
    assert [event.post_id for event in of_type("post.deleted", events)] == ["1"]


def test_protection_is_read_or_asked_for():
    assert posts(ndjson([page(tweet(1, protected=True))]))["1"].audience == "followers"
    unsaid = ndjson([page(tweet(1, protected=None))])
    assert "--audience public" in refusal(unsaid)
    assert posts(unsaid, audience="public")["1"].audience == "public"


@pytest.mark.parametrize("mark", ["trusted_friends_info_result", "exclusivityInfo"])
def test_tweets_for_fewer_than_followers_stay_out(mark):
    narrow = tweet(1, **{mark: {"owner": "1"}})
    source = ndjson([page(narrow, tweet(2, quoted_status_result={"result": narrow}))])
    assert list(posts(source)) == ["2"]
    assert read_with_summary(source)[1].skipped == {"tweets for a Circle or for subscribers": 1}


def test_a_faulty_tweet_costs_only_itself():
    _, events, rejects = read(ndjson([page(tweet(1, legacy={"lang": 5}), tweet(2))]))
    assert [post.post_id for post in of_type("post.published", events)] == ["2"]
    assert rejects[1].startswith("tweets[0]: ")


def test_a_page_with_no_tweets_is_counted():
    last = {"instructions": [{"type": "TimelineAddEntries", "entries": [{"entryId": "cursor-1"}]}]}
    found, summary = read_with_summary(ndjson([{"data": {"user": {"timeline": last}}}]))
    assert (found, summary.skipped) == (("twitter", [], {}), {"answers with no tweets": 1})
