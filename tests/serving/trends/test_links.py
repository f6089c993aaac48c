from urllib.parse import quote

import pytest

from flows.state.post_rules import Post
from flows.trends.links import spelled_links
from tests.serving.trends.boards import AT, HOUR, PROJECTIONS, TAKEDOWN, board, burst
from tests.support.api import edit
from tests.support.deployment import edge, post, repost

PAGE = "https://example.com/Story?id=7"
SPELLINGS = (
    PAGE,
    "https://EXAMPLE.com/Story?utm_source=mail&id=7#top",
    "https://ada:secret@example.com:443/Story?id=7&fbclid=x",
    "http://www.example.com/Story/?id=7",
    "example.com/Story?id=7",
)


@pytest.mark.parametrize(
    ("text", "links", "shown"),
    [
        (
            "see (example.com/a), https://t.co/Ab1.",
            (),
            ["https://example.com/a", "https://t.co/Ab1"],
        ),
        ("https://t.co/Ab1", ("https://example.com/a?utm_id=1",), ["https://example.com/a"]),
        ("RT @ada: news http://t.co/Ab…", (), []),
        ("the end.Then ada@example.com paid 3.50", (), []),
        ("", ("javascript:alert(1.0)", "a b.com", "https://a.com/" + "x" * 3_000), []),
        (" ".join(f"a.com/{n}" for n in range(9)), (), [f"https://a.com/{n}" for n in range(4)]),
    ],
)
def test_which_links_a_post_shares(text, links, shown):
    shared = Post("1", "ada", 0, text, "public", None, None, None, None, (), links, ())
    assert list(spelled_links(shared).values()) == shown


def test_a_link_counts_as_one_however_it_is_written_and_only_while_it_is_shown(deploy):
    api = deploy(projections=PROJECTIONS, shards=2)
    steady = [
        post(f"s{n}", f"s{n % 90}", 120 * n - 4 * HOUR, ["a.com/daily", "hm"][n % 2])
        for n in range(150)
    ]
    api.apply(
        [
            *steady,
            *(
                post(f"p{n}", f"s{n}", n, "", links=[SPELLINGS[n % 5]], lang="en")
                for n in range(15)
            ),
            *(repost(f"s{n}", "p0", 30) for n in range(10, 20)),
            *(post(f"d{n}", f"s{n}", n, "b.de/seite", lang="de") for n in range(8)),
            *(post(f"solo{n}", "s0", n, "c.com/mine") for n in range(20)),
            *(post(f"u{n}", f"s{n}", n, "c.com/quiet", audience="unlisted") for n in range(20)),
            *(post(f"r{n}", f"s{n}", n, "win cheap watches today c.com/ad") for n in range(30)),
        ]
    )
    assert list(board(api, "link").items()) == [(PAGE, 20), ("https://b.de/seite", 8)]
    assert board(api, "link", part="discounted") == {"https://c.com/ad": 30}
    assert board(api, "link", locale="de") == {"https://b.de/seite": 8}
    assert board(api, "link", limit=1) == {PAGE: 20}
    assert board(api, "all") == {}

    api.send([edge("mute.created", "ada", f"s{n}") for n in range(6)])
    assert "https://b.de/seite" not in board(api, "link", viewer="ada")
    api.command("PUT", "admin/withheld/accounts/s7", TAKEDOWN)
    assert board(api, "link") == {PAGE: 19, "https://b.de/seite": 7}
    api.send([edit(f"d{n}", f"s{n}", 50, text="never mind") for n in range(6)])
    assert board(api, "link") == {PAGE: 19}


def test_a_ring_cannot_hide_behind_a_link_for_each_copy(deploy):
    api = deploy(projections=PROJECTIONS)
    ring = [post(f"r{n}", f"r{n}", n, f"cheap watches #ad a.com/{n} b.com/{n}") for n in range(30)]
    api.apply(ring + burst("q", 12, "great read c.com/page"))
    assert board(api, "all", part="discounted") == {"#ad": 30}
    assert board(api, "link") == {"https://c.com/page": 12}


def test_a_link_has_its_own_page_until_it_or_its_story_is_denied(deploy):
    api = deploy(projections=PROJECTIONS)
    api.apply(burst("h", 9, "#hoax", links=[SPELLINGS[1]]))
    [listed] = api.get("/v1/trends", kind="link", at=AT)["items"]
    address = f"/v1/trends/{quote(SPELLINGS[4], safe='')}?at={AT}"
    page = api.http.get(address).json()
    assert (page["term"], page["authors"], len(page["posts"])) == (PAGE, 9, 8)
    assert page["score"] == listed["score"]
    for denied in (PAGE, "#hoax"):
        denial = f"/v1/admin/trends/denied/{quote(denied, safe='')}"
        api.http.put(denial).raise_for_status()
        assert api.http.get(address).status_code == 404
        api.http.delete(denial).raise_for_status()


def test_the_longest_link_that_trends_can_be_opened_and_denied(deploy):
    api, longest = deploy(projections=PROJECTIONS), "a.com/" + "页" * 2_034
    too_long = [f"{longest}x", "https://t.co/" + "x" * 2_040]
    api.apply(burst("h", 9, "", links=[longest, *too_long]))
    [shown] = board(api, "link")
    assert (shown, len(shown)) == (f"https://{longest}", 2_048)
    step = quote(shown, safe="")
    assert api.get(f"/v1/trends/{step}", at=AT)["authors"] == 9
    api.command("PUT", f"admin/trends/denied/{step}")
    assert board(api, "link") == {}
    api.command("DELETE", f"admin/trends/denied/{step}")
    assert list(board(api, "link")) == [shown]
    assert "2,048 characters" in api.command("GET", f"trends/{step}x", None, 400)["detail"]
