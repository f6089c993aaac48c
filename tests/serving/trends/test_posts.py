from msgspec import convert

from feedloom.client import answers
from flows.engagements import facts
from tests.serving.trends.boards import AT, HOUR, PROJECTIONS, TAKEDOWN, board, like, likes
from tests.support.api import delete, edit, update
from tests.support.deployment import edge, post, repost


def test_a_post_trends_on_the_accounts_that_engage_far_above_its_own_past(deploy):
    api = deploy(projections=PROJECTIONS, shards=2)
    before = [post(f"hello{n}", f"fan{n}", -9 * HOUR) for n in range(40)]
    steady = [like(f"reader{n}", "steady", 60 * n - 4 * HOUR) for n in range(300)]
    api.apply(
        [
            *before,
            *(post("steady", "bo", -4 * HOUR), *steady),
            *(post("hot", "ada", lang="en"), *likes("hot", 20), like("ada", "hot")),
            *(repost(f"fan{n}", "hot", 90) for n in range(15, 25)),
            *(post("answer", "fan30", 99, reply_to="hot"), post("q", "fan31", 99, quote_of="hot")),
            *(post("old", "cy", -20 * HOUR, langs=["de"]), *likes("old", 9, 3_400)),
            *(post("few", "cy"), *likes("few", 2)),
        ]
    )
    assert list(board(api, "post").items()) == [("hot", 27), ("old", 9)]
    assert board(api, "post", locale="de") == board(api, "post", window="5m") == {"old": 9}
    assert board(api, "post", limit=1) == board(api, "post", locale="en") == {"hot": 27}
    answer = convert(api.get("/v1/trends", kind="post", at="latest"), answers.Trends)
    assert answer.at == answer.latest and answer.latest.isoformat() == "2026-01-05T10:59:00+00:00"
    hot = answer.items[0]
    assert (hot.post.text, hot.series[0]) == ("post hot", 27)


def test_new_accounts_are_discounted_only_beyond_their_share_elsewhere(deploy):
    api = deploy(projections=PROJECTIONS)
    api.apply([post("real", "ada"), post("ad", "bo"), *likes("real", 20), *likes("ad", 60, 9, "x")])
    assert board(api, "post") == {"ad": 60, "real": 20}
    api.apply([post("earlier", "cy", -HOUR), *likes("earlier", 20, -HOUR)])
    assert (board(api, "post"), board(api, "post", part="discounted")) == ({"real": 20}, {"ad": 60})


def test_a_hidden_post_leaves_the_board_as_if_it_had_never_been(deploy):
    api = deploy(projections=PROJECTIONS, shards=2)

    def seen():
        found = api.get("/v1/trends", kind="post", at=AT, viewer="ada")
        return found["items"], found["discounted"], found["latest"]

    api.apply([post("open", "bo"), *likes("open", 9)])
    alone = seen()
    hidden = ("deleted", "narrowed", "unlisted", "protected", "blocked", "muted", "post", "account")
    for name in hidden:
        api.send([post(name, name), *likes(name, 30, 600, name)])
    api.catch_up()
    assert board(api, "post", viewer="ada").keys() == {"open", *hidden}
    api.send(
        [
            delete("deleted", "deleted", 700),
            edit("narrowed", "narrowed", 700, audience="followers"),
            edit("unlisted", "unlisted", 700, audience="unlisted"),
            update("protected", 700, protected=True),
            edge("follow.created", "ada", "protected"),
            edge("block.created", "blocked", "ada"),
            edge("mute.created", "ada", "muted"),
        ]
    )
    for name in ("post", "account"):
        api.command("PUT", f"admin/withheld/{name}s/{name}", TAKEDOWN)
    assert seen() == alone
    api.catch_up()
    assert seen() == alone
    assert board(api, "post", viewer="post").keys() == {"open", "blocked", "muted"}

    api.command("PUT", "admin/withheld/accounts/fan0", TAKEDOWN)
    api.send([update("fan1", 800, protected=True), update("fan2", 800, status="suspended")])
    assert board(api, "post", viewer="ada") == {"open": 6}


def test_the_board_says_how_far_back_engagements_are_kept(deploy, monkeypatch):
    monkeypatch.setattr(facts, "MAX_ENGAGEMENTS", 8)
    api = deploy(projections=PROJECTIONS)
    api.apply([post("hot", "ada"), *likes("hot", 7, 0)])
    assert api.get("/v1/trends", kind="post")["history_from"] is None
    api.apply(likes("hot", 10, 0))
    assert api.get("/v1/trends", kind="post")["history_from"] == "2026-01-05T10:00:02.000000Z"


def test_only_the_board_of_posts_waits_for_engagements(deploy, monkeypatch):
    monkeypatch.setattr("serving.http.reading.POSITION_WAIT_SECONDS", 0)
    api = deploy(projections=PROJECTIONS)
    position = api.send([post("hot", "ada"), *likes("hot", 7)])
    api.catch_up("posts", "graph", "trends")
    assert board(api, "link", min_position=position) == {}
    late = api.http.get("/v1/trends", params={"kind": "post", "min_position": position})
    assert (late.status_code, "engagements" in late.text) == (503, True)
