"""What a purge leaves of feeds."""

from tests.feedloom.storage.rig import found_in, stopped
from tests.support.api import update
from tests.support.deployment import event


def test_replaced_documents_go_and_those_of_deleted_feeds_and_accounts(deploy, command):
    api, secrets = deploy(), ["aardvark", "bandicoot", "capybara"]

    def put(feed_id, owner_id, title):
        body = {"title": title, "owner_id": owner_id, "include": [{"home": True}]}
        api.command("PUT", f"feeds/{feed_id}", body, Idempotency_Key=title[0])

    put("changed", "ada", "aardvark")
    put("changed", "ada", "kept")
    put("deleted", "ada", "bandicoot")
    api.command("DELETE", "feeds/deleted")
    earlier = event(
        "feed.updated", actor_id="ada", feed_id="given", document={"include": [{"home": True}]}
    )
    put("given", "gone", "capybara")
    api.apply([update("gone", status="deleted")])
    with stopped(api) as flags:
        assert found_in(api.settings.data, secrets) == secrets
        command(flags, "purge")
        assert found_in(api.settings.data, secrets) == []
    api.apply([earlier])
    assert [(each["feed_id"], each["title"]) for each in api.traverse("/v1/feeds")] == [
        ("changed", "kept")
    ]
