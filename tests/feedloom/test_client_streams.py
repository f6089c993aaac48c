"""The client's streams: on a real server, and on a scripted one for what goes wrong."""

import asyncio
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx2
import pytest

from feedloom.client import ApiError, AsyncClient, Client, GapEvent, ItemEvent, RemoveEvent
from feedloom.client import transport as transport_module
from tests.support.deployment import TIMELINES
from tests.support.processes import wait_until
from tests.support.streams import Live

GAP = b"event: gap\nid: %b\ndata: {}\n\n"


@pytest.fixture
def live(deploy):
    site = deploy(projections=(*TIMELINES, "counters", "notifications", "search")).keep_running()
    with closing(Live(site)) as served:
        yield served


def test_it_gives_typed_events_of_each_stream(live):
    with Client(live.server.url) as client:
        client.follow("bo", "ada")
        client.publish("ada", "before")
        client.put_feed("cats", public=True, include=[{"query": "#cats"}])
        page = client.home("bo").page()
        client.publish("ada", "between the page and the stream")
        with (
            client.home_stream("bo", cursor=page.newer_cursor) as home,
            client.notifications_stream("bo") as notifications,
            client.feed_stream("cats", viewer="bo") as cats,
        ):
            assert next(home) == ItemEvent(client.home("bo").page().items[0])
            post_id = client.publish("ada", "#cats", mentions=["bo"])
            told = next(notifications).item
            assert (told.kind, told.post.post_id) == ("mention", post_id)
            assert next(home).item.post_id == next(cats).item.post_id == post_id
            client.delete(post_id)
            assert next(home) == next(cats) == RemoveEvent(post_id)
            assert next(notifications) == RemoveEvent(post_id, told.id)
        assert list(home) == []

        missed = client.publish("ada", "while nobody listened")
        assert next(client.home_stream("bo", cursor=home.cursor)).item.post_id == missed
        assert client.stream_ticket("bo").expires_at > told.at
        with pytest.raises(ApiError, match="400"):
            next(client.home_stream("cy", cursor=home.cursor))


def test_it_skips_nothing_while_its_server_is_away(live):
    class ToTheServer(httpx2.HTTPTransport):
        def handle_request(self, request):
            request.url = request.url.copy_with(port=httpx2.URL(live.server.url).port)
            return super().handle_request(request)

    site = live.deployment
    with Client(live.server.url, http=httpx2.Client(transport=ToTheServer())) as client:
        client.follow("bo", "ada")
        with client.home_stream("bo") as home:
            live.server.close()
            missed = [site.write("ada"), site.write("ada")]
            live.start()
            assert [next(home).item.post_id for _ in missed] == missed


def test_closing_the_client_ends_another_threads_wait(live):
    with ThreadPoolExecutor(1) as thread, Client(live.server.url) as client:
        stream = client.home_stream("bo").__enter__()
        reading = thread.submit(list, stream)
        wait_until(lambda: stream._stream._is_waiting)
        client.close()
        assert reading.result(20) == []  # Sooner than a heartbeat.


def test_on_asyncio_it_outlives_a_cancelled_wait_and_another_task_can_close_it(live):
    async def collect(stream):
        return [event async for event in stream]

    async def use():
        async with AsyncClient(live.server.url) as client:
            await client.follow("bo", "ada")
            async with client.home_stream("bo") as home:
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(anext(home), 0.01)
                post_id = await client.publish("ada", "hello")
                assert (await anext(home)).item.post_id == post_id
                reading = asyncio.create_task(collect(home))
                await asyncio.sleep(0)
            assert await asyncio.wait_for(reading, 20) == []

    asyncio.run(use())


def events(body):
    return httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=body)


@pytest.fixture
def scripted(monkeypatch):
    """Gives a client, and a list of each request with how long the client slept before it."""
    slept, asked = [], []
    monkeypatch.setattr(transport_module, "time", type("Clock", (), {"sleep": slept.append}))

    def make(*answers):
        def answer(request):
            asked.append((request, sum(slept)))
            slept.clear()
            if isinstance(given := answers[len(asked) - 1], Exception):
                raise given
            return given

        return Client(retries=1, http=httpx2.Client(transport=httpx2.MockTransport(answer))), asked

    return make


def test_it_reconnects_with_growing_pauses_until_it_is_refused(scripted):
    client, asked = scripted(
        events(
            b"retry: 1000\nid: one\n\n: heartbeat\n\nevent: later\ndata: 1\n\nevent: item\nid: cut"
        ),
        *[httpx2.ConnectError("refused")] * 8,
        events(GAP % b"two"),
        httpx2.Response(503, headers={"retry-after": "7"}),
        httpx2.Response(401, content=json.dumps({"detail": "the token has expired"})),
    )
    stream = client.home_stream("bo", cursor="page")
    assert next(stream) == GapEvent()
    with pytest.raises(ApiError, match="401: the token has expired"):
        next(stream)

    starts = [
        (each.url.params.get("cursor"), each.headers.get("last-event-id")) for each, _ in asked
    ]
    assert starts == [("page", None), *[(None, "one")] * 9, *[(None, "two")] * 2]
    pauses = [round(seconds, 6) for _, seconds in asked]
    assert pauses[:7] == sorted(pauses[:7]) and 15 <= pauses[9] <= 30
    assert pauses[10] <= 0.5 and 7 < pauses[11] <= 8 and stream.cursor == "two"


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (httpx2.ConnectError("refused"), "no answer from"),
        (httpx2.Response(200, html="<p>Sign in"), "not a stream of Feedloom's"),
        (events(b"event: item\ndata: []\n\n"), "not an event of Feedloom's"),
    ],
)
def test_a_wrong_address_is_an_error_and_no_endless_wait(scripted, answer, error):
    with pytest.raises(ApiError, match=error):
        next(scripted(answer, answer)[0].home_stream("bo"))


def test_a_silent_connection_is_replaced(monkeypatch):
    monkeypatch.setattr("feedloom.client.streaming._FIRST_PAUSE_SECONDS", 0.01)
    head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n"

    def serve(listener):
        """The first to get an event is then left open, and hears nothing more."""
        held = []
        while stream.cursor != "two":
            with suppress(OSError):
                held.append(connection := listener.accept()[0])
                is_resuming = b"last-event-id: one" in connection.recv(65_536).lower()
                connection.sendall(head + GAP % (b"two" if is_resuming else b"one"))
        for connection in held:
            connection.close()

    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        ThreadPoolExecutor(1) as thread,
        Client(f"http://127.0.0.1:{listener.getsockname()[1]}", retries=20) as client,
    ):
        listener.settimeout(0.05)
        stream = client.home_stream("bo", silence_seconds=0.2)
        thread.submit(serve, listener)
        assert [(next(stream), stream.cursor) for _ in range(2)] == [
            (GapEvent(), "one"),
            (GapEvent(), "two"),
        ]
