from tests.support.api import EVERYTHING, update
from tests.support.deployment import edge, event, follow, post


def test_a_name_is_told_from_a_typo_whatever_its_account_has_done(deploy):
    api = deploy(projections=EVERYTHING)
    api.apply(
        [
            update("1", handle="Ada"),
            update("2", handle="bo", status="suspended"),
            update("3", handle="cy", status="deleted"),
            follow("follower", "followed"),
            post("p", "@writer"),
            post("q", "@ada"),
            event("like.created", actor_id="liker", post_id="p"),
            edge("block.created", "blocker", "1"),
        ]
    )
    quiet = ("follower", "followed", "@writer", "liker", "blocker")
    for name, expected in {
        "@ADA": ("1", "active", None),
        "@bo": ("2", "suspended", None),
        "3": ("3", "deleted", None),
        **{name: (name, "active", None) for name in quiet},
        "@nobody": (None, "unknown", None),
        "@": (None, "unknown", None),
        "nobody": ("nobody", "unknown", None),
        "bo": ("bo", "unknown", "@bo"),
        "@liker": (None, "unknown", "liker"),
    }.items():
        found = api.get(f"/v1/trace/accounts/{name}")
        assert (found["account_id"], found["status"], found["did_you_mean"]) == expected, name
        assert found["follows_anyone"] == (name == "follower")
    assert api.get("/v1/trace/accounts/@ada", is_id=True)["account_id"] == "@ada"
    assert not api.get("/v1/trace/accounts/1")["is_withheld"]
    api.command("PUT", "admin/withheld/accounts/1", {"countries": ["*"], "reason": "an order"})
    assert api.get("/v1/trace/accounts/@ada")["is_withheld"]
