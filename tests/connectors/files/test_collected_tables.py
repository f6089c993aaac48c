"""Tables as scrapers, data sets and services' own exports have them."""

import json

import pytest

from schemas.times import parse_time
from tests.connectors.files.reading import of_type, read, read_with_summary, refusal
from tests.connectors.files.test_tables import as_parquet, saved
from tests.support.deployment import ndjson

AT = "2024-03-12T10:00:01Z"
# Made 10, 300 and 600 ms into that second.
FIRST, SECOND, THIRD = "1767490721322893312", "1767490722539241472", "1767490723797532672"


def posts(source, **flags):
    _, events, rejects = read(source, **flags)
    assert rejects == {}
    return of_type("post.published", events)


@pytest.mark.parametrize(
    ("reply", "repost"),
    [
        ("reply_to_status_id", "retweet_status_id"),
        ("referenced_tweets.replied_to.id", "referenced_tweets.retweeted.id"),
        ("in_reply_to_status_id", "retweet_or_quote_id"),
        ("parent", "源微博id"),
    ],
)
def test_replies_keep_their_parents_and_retweets_are_reposts(reply, repost):
    header = ["status_id", "user_id", "created_at", "text", reply, repost]
    rows = [["2", "bo", AT, "when?", "1", "NA"], ["3", "cy", AT, "RT @ada: open", "NA", "1"]]
    answer, shared = read(saved([header, *rows])).events
    assert (answer.post_id, answer.reply_to) == ("2", "1")
    assert (shared.type, shared.actor_id, shared.post_id) == ("repost.created", "cy", "1")


def test_a_retweet_that_names_no_original_is_not_the_retweeters_own():
    rows = [["id", "user", "date", "text", "is_retweet"], [1, "a", AT, "not mine", "True"]]
    found, summary = read_with_summary(saved([*rows, [2, "a", AT, "RT @b: theirs", "True"]]))
    assert [post.text for post in found.events] == ["RT @b: theirs"]
    assert summary.skipped == {"reposts that do not name their original": 1}


def test_a_stray_row_does_not_hide_which_rows_are_retweets():
    header, kinds = ["Is retweet", "Time", "Author", "Content"], ["discrete", "time", "x", "string"]
    rows = [["False", AT, "a", "mine"], ["True", AT, "a", "not mine"]]
    found, summary = read_with_summary(saved([header, kinds, *rows]))
    assert ([post.text for post in found.events], list(found.rejects)) == (["mine"], [2])
    assert summary.skipped == {"reposts that do not name their original": 1}


@pytest.mark.parametrize("guard", ["", "x"])
def test_tweets_in_a_table_have_their_text_and_millisecond(guard):
    header = ["id", "user_id", "date", "text"]
    [post] = posts(saved([header, [guard + SECOND, guard + "7", AT, "a &amp; b &gt; c"]]))
    assert (post.post_id, post.author_id, post.text) == (SECOND, "7", "a & b > c")
    assert post.at == parse_time("2024-03-12T10:00:01.300Z")
    assert posts(saved([header, ["1", "7", AT, "write &amp;"]]))[0].text == "write &amp;"


def test_a_zone_that_only_twint_can_name_yields_to_the_id():
    row = [SECOND, "2024-03-12 15:30:01 India Standard Time", "7", "hi"]
    [post] = posts(saved([["id", "created_at", "user_id", "tweet"], row]))
    assert post.at == parse_time("2024-03-12T10:00:01.300Z")


def test_a_reddit_title_opens_its_post_and_a_comment_finds_it():
    shared = {"author": "ada", "created": 1710266401, "created_utc": 1710237601, "subreddit": "diy"}
    link = {"id": "a1", "title": "Shed", "selftext": "", "url": "https://a.example/", "media": {}}
    asked = link | {"id": "a2", "title": "Saw?", "selftext": "&gt; ply", "over_18": True}
    shed, saw = posts(ndjson([shared | link | {"edited": False}, shared | asked]))
    assert (shed.text, shed.links, shed.at) == ("Shed", ("https://a.example/",), parse_time(AT))
    assert (saw.text, saw.labels) == ("Saw?\n\n> ply", ("sensitive",))
    comment = shared | {"id": "c1", "body": "Any", "parent_id": "t3_a2"}
    for wrapped in ({"data": [comment]}, {"data": {"children": [{"kind": "t1", "data": comment}]}}):
        assert [post.reply_to for post in posts(json.dumps(wrapped, indent=1))] == ["a2"]


@pytest.mark.parametrize("content", ["content", "rawContent"])
@pytest.mark.parametrize("form", ["json", "csv", "parquet"])
def test_nested_objects_are_columns(content, form):
    user = {"username": "wren", "id": 77, "displayname": "Wren", "protected": False}
    row = {"id": 1, "date": AT, content: "Loud", "user": user, "retweetedTweet": None, "cash": 1}
    rows = [row, row | {"id": 2, "user": user | {"id": 78, "protected": True}}]
    rows += [row | {"id": 3, "retweetedTweet": {"id": 2}}]
    source = {
        "json": ndjson(rows),
        "csv": saved([row, *(each.values() for each in rows)]),
        "parquet": as_parquet({name: [each[name] for each in rows] for name in row}),
    }[form]
    (_, events, rejects), summary = read_with_summary(source)
    found = [(post.author_id, post.audience) for post in of_type("post.published", events)]
    assert (found, rejects) == ([("77", "public"), ("78", "followers")], {})
    assert [repost.post_id for repost in of_type("repost.created", events)] == ["2"]
    assert (events[1].handle, events[1].display_name) == ("wren", "Wren")
    assert summary.ignored_columns == ["cash"]
    assert posts(source, map=["author_id=user.username"])[0].author_id == "wren"


def test_a_path_may_be_deep_and_a_late_field_is_named():
    row = {"id": 1, "date": AT, "text": "a", "meta": {"by": [{"key": "ada"}]}}
    source = ndjson([row] * 200 + [row | {"mood": "fine"}])
    found, summary = read_with_summary(source, map=["author_id=meta.by.0.key"])
    assert (found.events[0].author_id, summary.ignored_columns[-1]) == ("ada", "mood")
    assert "no column 'meta.bye'" in refusal(source, map=["author_id=meta.bye"])


def test_misskeys_notes():
    note = {"createdAt": AT, "text": None, "renoteId": None, "cw": None, "visibility": "public"}
    notes = [
        note | {"id": "a", "text": "one", "cw": "food", "visibility": "home"},
        note | {"id": "b", "renoteId": "a"},
        note | {"id": "c", "text": "see", "renoteId": "a"},
        note | {"id": "d", "text": "secret", "visibility": "specified"},
    ]
    (_, (own, repost, quote), rejects), summary = read_with_summary(json.dumps(notes), account="me")
    assert (own.audience, own.content_warning, rejects) == ("unlisted", "food", {})
    assert (repost.type, repost.post_id, quote.quote_of) == ("repost.created", "a", "a")
    assert summary.skipped == {"direct posts": 1}


def test_ids_are_made_from_author_time_and_text():
    header, rows = ["Handle", "CreatedAt", "Text"], [["a", AT, "x"], ["b", AT, "x"], ["a", AT, "y"]]
    ids = [post.post_id for post in posts(saved([header, *rows]))]
    assert len(set(ids)) == 3
    assert [post.post_id for post in posts(saved([header, *rows[::-1]]))] == ids[::-1]


def test_following_the_advice_works():
    table = f"id,date,text\n7,{AT},a\n8,{AT},b\n"
    assert "--map author_id=COLUMN" in refusal(table)
    assert [post.post_id for post in posts(table, map=["author_id=id"])] == ["7", "8"]
    of_one_author = posts(table.replace("8,", "7,"), map=["author_id=id"])
    assert len({post.post_id for post in of_one_author}) == 2
    assert "--map author_id=COLUMN --map at=COLUMN" in refusal("id,text,x\n1,a,b\n")
    ruined = f"id,user,date,text\n1.7E+18,a,{AT},b\n"
    assert "--map post_id= to" in refusal(ruined)
    assert posts(ruined, map=["post_id="])[0].text == "b"


@pytest.mark.parametrize("format", ["csv", "tsv", "copy"])
def test_a_row_may_leave_out_its_last_cells_unless_one_says_who_sees_it(format):
    header, delimiter = ["id", "user", "date", "text", "reply_to"], ",\t"[format != "csv"]
    rows = [[1, "a", AT, "x"], [2, "a", AT, "y", 1]]
    found = posts(saved([header, *rows], delimiter=delimiter), format=format)
    assert [post.reply_to for post in found] == [None, "1"]
    cut = read(saved([[*header[:-1], "visibility"], rows[0]], delimiter=delimiter), format)
    assert cut[1:] == ([], {2: "the row has 4 cells, where the table has 5 columns"})


@pytest.mark.parametrize(
    "marks", ["retweeted_status_user_id,expanded_urls,x", "permalink,ip,subreddit"]
)
def test_an_accounts_own_export_cannot_say_who_saw_it(marks):
    table = f"id,date,text,{marks}\n1,{AT},a,,,\n"
    assert all(flag in refusal(table) for flag in ("--account", "--audience public"))
    protection, post = read(table, account="me", audience="followers").events
    assert (protection.protected, post.audience) == (True, "followers")


def test_private_messages_and_parquets_hidden_rows_stay_private():
    assert "--map audience=" in refusal(f"id,date,from,to,body\n1,{AT},a,b,c\n", account="a")
    columns = {"id": [1], "user": ["a"], "date": [AT], "text": ["x"], "local_only": [True]}
    assert posts(as_parquet(columns)) == []


@pytest.mark.parametrize("local", ["2024-03-12 06:00", "2024-03-12 15:30:01", "13/3/2024 0:00"])
def test_a_tweets_id_is_better_than_a_guess_at_its_zone(local):
    table = saved([["id", "user", "date", "text"], [SECOND, "a", local, "hi"]])
    found, summary = read_with_summary(table)
    assert (found.events[0].at, summary.warnings) == (parse_time("2024-03-12T10:00:01.300Z"), [])


def test_a_zone_that_is_given_or_a_far_time_stands():
    table = f"id,user,date,text\n{SECOND},a,2024-03-12 06:00,hi\n"
    assert posts(table, timezone="Europe/Berlin")[0].at == parse_time("2024-03-12T05:00:00Z")
    assert posts(table.replace("03-12", "03-20"))[0].at == parse_time("2024-03-20T06:00:00Z")


def test_handles_are_no_parents_and_a_quotes_link_gives_its_id():
    header = ["tweetid", "username", "date", "text", "replyto", "mentions", "quote_url"]
    link = f"https://twitter.com/bo/status/{FIRST}?s=20"
    [post] = posts(saved([header, [SECOND, "ada", AT, "so", "bo.b; cy_2", "@ bo @cy_2", link]]))
    assert (post.reply_to, post.mentions, post.quote_of) == (None, ("bo", "cy_2"), FIRST)
    [post] = posts(saved([header, ["t2", "@ada", AT, "so", "t1", "@bo", ""]]))
    assert (post.reply_to, post.mentions) == ("t1", ("@bo",))


def test_quotes_that_a_scraper_did_not_double():
    texts = ['Read "Dune" and "Emma"', '"Emma" is better']
    lines = [f'ada;{AT};"{text}";"{number}"\n' for number, text in enumerate(texts)]
    found = posts("username;date;text;id\n" + "".join(lines))
    assert [(post.post_id, post.text) for post in found] == [("0", texts[0]), ("1", texts[1])]


def test_mastodons_html_in_a_table_becomes_text():
    html = '<p>Tea &amp; cake</p><p><a href="https://a.example/menu">menu</a></p>'
    row = {"id": 1, "date": AT, "content": html, "url": "https://b.example/@ada/1"}
    whole, stripped = posts(ndjson([row, row | {"id": 2, "content": "1 &lt; 2"}]), account="ada")
    assert (whole.text, whole.links) == ("Tea & cake\n\nmenu", ("https://a.example/menu",))
    assert stripped.text == "1 < 2"
    row["url"] = "https://b.example/1"
    assert posts(ndjson([row]), account="ada")[0].text == html
    row["media_attachments"] = [{"id": "5", "url": "https://b.example/5.png"}]
    assert posts(ndjson([row]), account="ada")[0].media == ("https://b.example/5.png",)


def test_text_that_is_escaped_throughout_is_decoded():
    texts = ["a &amp; b", "&gt; so", "I &lt;3 it"]
    rows = [["name", "date", "message"], *(["ada", AT, text] for text in texts)]
    decoded, kept = posts(saved(rows)), posts(saved([*rows, ["bo", AT, "type & as &amp;"]]))[:3]
    assert [post.text for post in decoded] == ["a & b", "> so", "I <3 it"]
    assert [post.text for post in kept] == texts
    assert [post.post_id for post in decoded] == [post.post_id for post in kept]


def test_a_whole_nested_original_is_a_post_too():
    user = {"id": 7, "protected": True}
    original = {"id": 1, "date": AT, "content": "Loud", "user": user, "retweetedTweet": None}
    source = ndjson([original | {"id": 2, "user": {"id": 8}, "retweetedTweet": original}])
    (_, events, _), summary = read_with_summary(source)
    [post], [repost] = of_type("post.published", events), of_type("repost.created", events)
    assert (post.post_id, post.author_id, post.audience) == ("1", "7", "followers")
    assert (repost.actor_id, repost.post_id, summary.rows, summary.embedded) == ("8", "1", 1, 1)
    assert posts(source, map=["author_id="], account="me") == []


def test_a_second_header_gets_no_advice_on_dates():
    table = f"Author\tDate\tContent\nstring\ttime\tstring\nada\t{AT}\thi\n"
    assert read(table).rejects == {2: "at: 'time' is not a time"}
