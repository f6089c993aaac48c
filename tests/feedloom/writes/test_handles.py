"""A command gives no handle that could be mistaken for another account's."""

import pytest

from feedloom.writes.command import Submission
from feedloom.writes.commands.accounts import AccountChanges, update_account
from feedloom.writes.engine import Engine
from feedloom.writes.state.accounts import AccountState
from flows.graph.accounts import lookalikes
from schemas import times
from serving.access.callers import LOCAL
from tests.support.api import update
from tests.support.verifying import verdicts

LOOKALIKES = [
    ("ada", "ADA"),
    ("ada", "@ada"),
    ("ada", "\u0430da"),
    ("ada", "\uff41da"),
    ("bob", "\u0412\u041e\u0412"),
    ("ian", "IAN"),
    ("lan", "Ian"),
    ("Ian", "lan"),
    ("mo", "rno"),
    ("paul", "pau1"),
    ("google", "G00GLE"),
    ("zoë", "zoe\u0308"),
]


def take(api, account_id, handle, status=200):
    return api.command("PATCH", f"users/{account_id}", {"handle": handle}, status)


@pytest.fixture
def api(deploy):
    return deploy({"commands.settle_seconds": 0}, projections=("posts", "graph"), shards=2)


def test_a_handle_has_no_spaces_controls_or_invisible_characters(api):
    for character in " \t\n\0\x7f\xa0\xad\u200b\u200d\u202e\u2800\u3164\ufe0f\U000e0041\ue000\xa8":
        refusal = take(api, "eve", f"ad{character}a", 422)
        assert f"U+{ord(character):04X}" in refusal["detail"]
    for handle in ("ada", "adá", "ada_", "ada.example.com", "ада", "山田", "محمد", "अनिल", "🦋"):
        take(api, handle, handle)


@pytest.mark.parametrize("how", ["command", "raw event", "unapplied raw event"])
def test_a_lookalike_of_anothers_handle_is_taken(api, how):
    for number, (handle, lookalike) in enumerate(LOOKALIKES):
        if how == "command":
            take(api, "first", handle)
        else:
            (api.apply if how == "raw event" else api.send)(
                [update("first", number, handle=handle)]
            )
        take(api, "eve", handle, 409)
        take(api, "eve", lookalike, 409)


def test_a_raw_handle_is_compared_as_it_looks(api):
    api.apply([update("first", handle="a\u200bda ")])
    take(api, "eve", "ada", 409)


def test_a_handle_is_free_once_its_holder_has_another(api):
    api.apply([update("first", handle="ada")])
    take(api, "first", "\u0430da")
    api.catch_up()
    take(api, "first", "bo")
    take(api, "second", "ada")
    api.catch_up()
    assert api.get("/v1/handles/ada")["account_id"] == "second"
    assert not any(verdict.difference_count for verdict in verdicts(api, "graph"))


def test_an_account_keeps_the_handle_that_a_raw_event_gave_it(api):
    handles = {"ada": "ada", "eve": "\u0430da", "bo": "b o", "ian": "ian", "lan": "lan"}
    api.apply([update(account_id, handle=handle) for account_id, handle in handles.items()])
    api.send([update("another", protected=True)])
    api.command("PATCH", "users/bo", {"handle": "b o", "protected": True})
    take(api, "ada", "Ada")
    take(api, "eve", "ad\u0430", 409)
    take(api, "ian", "Ian", 409)


def test_no_handle_is_given_while_graph_is_down(api):
    api.stop("graph")
    take(api, "ada", "ada", 503)


def test_new_unicode_data_is_indexed_in_steps_that_outlive_a_restart(api, monkeypatch):
    api.apply([update(f"user{number}", handle=f"ada{number}") for number in range(30)])
    monkeypatch.setattr("flows.graph.accounts.index.ACCOUNTS_PER_STEP", 4)
    monkeypatch.setitem(vars(lookalikes.LOOKALIKES), "data_version", lambda: "next")
    api.restart()
    assert "indexing" in take(api, "eve", "\u0430da9", 503)["detail"]
    api.apply([update("user0", 1, handle="bo"), update("user9", 1, handle="cy")])
    assert not any(verdict.difference_count for verdict in verdicts(api, "graph"))
    for _ in range(5):
        api.restart()
    for handle in ("\u0430da8", "b\u043e", "\u0441y"):
        take(api, "eve", handle, 409)
    take(api, "eve", "\u0430da9")


def test_of_two_commands_that_race_for_lookalikes_one_wins(api, monkeypatch):
    look = AccountState.lookalikes

    def look_and_be_overtaken(state, wanted):
        found = look(state, wanted)
        monkeypatch.undo()
        command = update_account("first", AccountChanges(handle="ada"))
        Engine(api.server.writes).run_group([Submission(lambda: command, LOCAL, None, b"")])
        return found

    monkeypatch.setattr(AccountState, "lookalikes", look_and_be_overtaken)
    take(api, "eve", "\u0430da", 409)


def delete_days_ago(api, account_id, handle, days):
    at = times.format_time(times.now() - days * times.DAY)
    api.apply([update(account_id, handle=handle, status="deleted") | {"at": at}])


def test_a_deleted_accounts_handle_is_free_after_thirty_days(api):
    delete_days_ago(api, "recent", "bo", 29)
    delete_days_ago(api, "old", "ada", 31)
    api.apply([update("banned", handle="cy", status="suspended") | {"at": "2001-01-01T00:00:00Z"}])
    for handle in ("bo", "b\u043e", "cy"):
        take(api, "new", handle, 409)
    take(api, "new", "Ada")
    take(api, "newer", "ada", 409)
    api.catch_up()
    assert api.get("/v1/handles/ada")["account_id"] == "new"


@pytest.mark.parametrize("taken", ["ada", "\u0430da"])
def test_an_account_that_returns_needs_a_new_handle_if_its_own_was_taken(api, taken):
    delete_days_ago(api, "old", "ada", 31)
    take(api, "new", taken)
    for change in ({}, {"handle": "ada"}, {"handle": "ADA"}):
        api.command("PATCH", "users/old", {"status": "active", **change}, 409)
    api.command("PATCH", "users/old", {"status": "active", "handle": "ada2"})


def test_an_account_that_returns_has_its_handle_back_from_one_that_has_left_too(api):
    delete_days_ago(api, "first", "ada", 99)
    delete_days_ago(api, "second", "ada", 31)
    api.command("PATCH", "users/first", {"status": "active"})
    take(api, "third", "ada", 409)
    api.catch_up()
    assert api.get("/v1/handles/ada")["account_id"] == "first"
