"""Who may open a stream, how many, and when one ends."""

import threading
import time
from unittest.mock import Mock

from feedloom.processes import api_server
from serving.access import tickets
from serving.live import hub
from tests.serving.access.callers import KEYS, SETTINGS, acting, token
from tests.support.api import problem, update
from tests.support.deployment import follow, post
from tests.support.metrics import scrape
from tests.support.processes import wait_until

STREAM = "/v1/users/bo/home/stream"


def bearer(credential):
    return {"Authorization": f"Bearer {credential}"}


def ticket_for(api, credential, account="bo", **headers):
    answer = api.http.post(
        f"/v1/users/{account}/stream-tickets", headers=bearer(credential) | headers
    )
    assert answer.status_code == 200, answer.text
    return answer.json()["ticket"]


def test_a_ticket_opens_its_accounts_streams_and_nothing_else(serve):
    api, live = serve(SETTINGS)
    acting(api, "all").apply([follow("bo", "ada")])
    api.command("PUT", "admin/withheld/posts/1", {"countries": ["DE"], "reason": "an order"})
    ticket = ticket_for(api, KEYS["read"], **{"Feedloom-Country": "DE"})
    stream = live.listen(STREAM, ticket=ticket)
    api.apply([post("1", "ada", 1), post("2", "ada", 2)])
    assert stream.take(1) == [("item", "2")]

    live.listen(STREAM, status=401)
    live.listen(STREAM, ticket=ticket[:-2], status=401)
    live.listen(STREAM, headers=bearer(ticket), status=401)
    live.listen("/v1/users/ada/home/stream", ticket=ticket, status=403)
    live.listen("/v1/users/ada/home/stream", headers=bearer(token("bo")), status=403)
    for path in ("/v1/users/bo/home", "/v1/users/stream", "/v1/users/bo/export"):
        live.listen(path, ticket=ticket, status=401)
    for credential in (token("ada"), KEYS["write"]):
        problem(api.http.post("/v1/users/bo/stream-tickets", headers=bearer(credential)), 403)

    live.close()
    api.restart({"auth.read_keys": {"reader": "another key, as that one leaked"}})
    live.start()
    live.listen(STREAM, stream.last_id, ticket=ticket, status=401)


def test_an_old_ticket_only_goes_on_with_a_stream_that_it_opened(serve, monkeypatch):
    api, live = serve(SETTINGS)
    acting(api, "all").apply([follow("bo", "ada")])
    ticket, other = (ticket_for(api, token("bo")) for _ in range(2))
    own_id, other_id = (live.listen(STREAM, ticket=each).last_id for each in (ticket, other))
    cursor = api.get("/v1/users/bo/home")["newer_cursor"]
    api.apply([post("1", "ada")])

    def after(seconds):
        monkeypatch.setattr(tickets, "time", Mock(time=lambda: time.time() + seconds))

    after(tickets.OPENING_SECONDS)
    for last_id in (None, other_id, own_id.partition(".")[0]):
        live.listen(STREAM, last_id, ticket=ticket, status=401)
    live.listen(STREAM, ticket=ticket, cursor=own_id, status=401)
    again = live.listen(STREAM, own_id, ticket=ticket, cursor=cursor)
    assert again.take(1) == [("item", "1")]
    # As `EventSource` does, it repeats the first address, whose cursor is now out of date.
    api.apply([post("2", "ada")])
    again = live.listen(STREAM, again.last_id, ticket=ticket, cursor=cursor)
    assert again.take(1) == [("item", "2")]
    assert live.listen(STREAM, own_id, bearer(token("bo"))).take(1) == [("item", "2")]
    after(3_600)
    live.listen(STREAM, own_id, ticket=ticket, status=401)


def test_a_stream_ends_with_its_token_or_its_account(serve, monkeypatch):
    api, live = serve(SETTINGS)
    acting(api, "all").apply([follow("bo", "ada")])
    brief = token("bo", exp=time.time() + 600)
    expiring = [
        live.listen(STREAM, headers=bearer(brief)),
        live.listen(STREAM, ticket=ticket_for(api, brief)),
    ]
    lasting = live.listen(STREAM, headers=bearer(token("bo")))
    monkeypatch.setattr(hub, "time", Mock(wraps=time, time=lambda: time.time() + 600))
    assert list(map(list, expiring)) == [[], []]
    live.listen(STREAM, headers=bearer(token("bo", exp=time.time() - 1)), status=401)

    api.apply([post("1", "ada")])
    assert lasting.take(1) == [("item", "1")]
    api.apply([update("bo", 1, status="deleted")])
    assert [event.name for event in lasting] == ["remove"]
    live.listen(STREAM, headers=bearer(token("bo")), status=403)


def test_streams_are_bounded_and_leave_the_threads_to_requests(serve):
    limits = {"streams.max_per_account": 2, "streams.max_per_server": 3, "overload.read_threads": 1}
    api, live = serve(SETTINGS | limits)
    key = bearer(KEYS["read"])
    live.listen(STREAM, "damaged", key, status=400)
    first, _ = (live.listen(STREAM, headers=key) for _ in range(2))
    assert live.listen(STREAM, headers=key, status=429).response.headers["retry-after"] == "5"
    for_a_browser = live.listen(STREAM, ticket=ticket_for(api, token("bo")))
    assert for_a_browser.start["retry"] == "5000" and "max_per_account" in for_a_browser.start[""]
    assert for_a_browser.block() is None
    live.listen("/v1/users/ada/home/stream", headers=key)
    refused = live.listen("/v1/users/cy/home/stream", headers=key, status=503)
    assert "max_per_server" in refused.start["detail"]
    assert acting(api, "all").home("bo") == []

    first.close()
    wait_until(lambda: scrape(api)["open_streams",] == 2)
    live.listen(STREAM, headers=key)


def test_a_server_stops_without_waiting_for_streams_even_one_that_does_not_read(serve, monkeypatch):
    monkeypatch.setattr(api_server, "_DRAIN_SECONDS", 3_600)
    api, live = serve()
    api.apply([follow("bo", "ada")])
    idle = live.listen("/v1/users/cy/home/stream")
    stuck = live.listen(STREAM, receive_bytes=2_048)
    api.apply([post(str(n), "ada", data={"padding": "x" * 16_000}) for n in range(400)])
    stuck.take(1)
    live.server.close()
    assert list(idle) == []
    wait_until(lambda: "following the log" not in {each.name for each in threading.enumerate()})


def test_the_log_is_followed_only_while_there_are_streams(serve, monkeypatch):
    monkeypatch.setattr(hub, "_LINGER_SECONDS", 0)
    monkeypatch.setattr(hub, "_TICKS_PER_SWEEP", 1)
    api, live = serve()

    def readers():
        return [each.name for each in threading.enumerate()].count("following the log")

    api.apply([follow("bo", "ada")])
    for number in "12":
        wait_until(lambda: readers() == 0)
        streams = [live.listen(STREAM), live.listen(STREAM)]
        api.apply([post(number, "ada")])
        assert readers() == 1
        for stream in streams:
            assert stream.take(1) == [("item", number)]
            stream.close()
