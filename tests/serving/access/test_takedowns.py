"""What is withheld in `*` is hidden from everyone but its author, until that is undone."""

import pytest

from tests.feedloom.media.uploads import picture, upload
from tests.serving.access.callers import SETTINGS, acting, token
from tests.support.api import EVERYTHING, update
from tests.support.deployment import Deployment, event, follow, ids, post, repost
from tests.support.processes import wait_until

ORDER = {"countries": ["de", "*"], "reason": "an order"}


@pytest.mark.parametrize("kind", ["posts", "accounts"])
def test_a_takedown_holds_on_every_surface_and_can_be_undone(deploy, kind):
    api = acting(deploy(SETTINGS, projections=EVERYTHING), "all")
    api.apply([post("top", "bo"), follow("bo", "ada"), update("ada", handle="ada")])
    media = upload(api, picture(size=(9, 9)), "ada")["reference"]
    bad = api.write("ada", "contraband", reply_to="top", media=[media])
    api.apply(
        [
            repost("bo", bad, 1),
            post("quote", "bo", 2, quote_of=bad),
            post("below", "bo", 3, reply_to=bad),
            event("list.member_added", actor_id="bo", list_id="pals", target_id="bo"),
        ]
    )
    pages = [
        *(f"users/bo/{it}" for it in ("home", "notifications", "posts?include_reposts=true")),
        *(f"posts/{it}" for it in (bad, "quote", "top/thread", "below/thread")),
        *("users/ada/posts", "lists/pals/timeline", "search?q=from:ada"),
    ]
    files = [f"/v1/media/{media}", api.post(bad)["attachments"][0]["url"]]
    of_account = ["users/bo/following", "users/ada", "handles/ada", "search/accounts?q=ad"]

    def seen(credential):
        get = acting(api, credential).http.get
        return (
            {"contraband" in get(f"/v1/{it}").text for it in pages}
            | {get(it).is_success for it in files},
            {'"handle":"ada"' in get(f"/v1/{it}").text for it in of_account},
        )

    readers = ("read", token("bo"), token("bo", country="FR"))
    path = f"admin/withheld/{kind}/{bad if kind == 'posts' else 'ada'}"
    policy = acting(api, "all").command("PUT", path, ORDER)
    assert list(policy[f"withheld_{kind}"].values()) == [["*"]]
    api.command("PUT", "admin/withheld/posts/another", ORDER | {"countries": ["FR"]})
    assert list(map(seen, readers)) == [({False}, {kind == "posts"})] * 3
    api.command("PUT", f"users/bo/likes/{bad}", status=404)
    assert not api.http.post("/v1/posts", json={"text": "a", "reply_to": bad}).is_success
    acting(api, token("cy")).command(
        "PUT", "users/cy/following/ada", status=200 if kind == "posts" else 403
    )
    assert ids(acting(api, token("ada")).user_posts("ada")) == [bad]

    acting(api, "all").command("DELETE", path)
    assert list(map(seen, readers)) == [({True}, {True})] * 3
    api.command("PUT", f"users/bo/likes/{bad}")
    api.command("POST", "posts", {"text": "a", "reply_to": bad}, 201)


def test_a_takedown_reaches_the_other_servers(deploy, keep, store):
    reading = deploy(store)
    reading.apply([post("bad", "ada")])
    assert reading.post("bad")
    writing = keep(Deployment(reading.settings.data, store, projections=()))
    writing.command("PUT", "admin/withheld/posts/bad", ORDER)
    wait_until(lambda: reading.post("bad") is None, "the takedown")


def test_a_country_is_a_code_or_a_star(deploy):
    api = deploy(projections=())
    for country in ("all", "**", "de\n", 7):
        refusal = api.command(
            "PUT", "admin/withheld/posts/1", ORDER | {"countries": [country]}, 422
        )
        assert "two-letter code, or *" in refusal["detail"]


def test_a_mention_does_not_tell_of_an_account_that_is_taken_down(deploy):
    api = acting(deploy(SETTINGS), "all")
    api.apply([update(name, handle=name.upper()) for name in ("ada", "bo", "cy")])
    api.command("PUT", "admin/withheld/accounts/ada", ORDER)
    assert api.post(api.write("bo", "@ADA @CY"), "bo")["mentions"] == ["cy"]


@pytest.mark.parametrize("ordered", ["uk", "GB"])
def test_uk_and_gb_are_one_country(deploy, ordered):
    api = deploy()
    api.apply([post("1", "ada")])
    api.command("PUT", "admin/withheld/posts/1", {"countries": [ordered], "reason": "an order"})
    for country, status in {"UK": 404, "gb": 404, "IE": 200}.items():
        api.command("GET", "posts/1", None, status, Feedloom_Country=country)
