"""The Python client, on the real API, through a network that fails on demand."""

import asyncio
import io
import json
import subprocess
import sys
import threading
from datetime import UTC, datetime

import httpx2
import pytest

from feedloom.client import ApiError, AsyncClient, Client, answers, session, transport
from flows.registry import PROJECTIONS
from schemas.limits import MAX_POSITIONS
from tests.feedloom.media.uploads import picture
from tests.support.deployment import follow, post


class Network:
    """Each fault befalls one request: a response in place of the server's, or "lost" after it."""

    def __init__(self, site):
        self.site, self.faults, self.requests = site, [], []
        self.is_applying = True

    def __call__(self, request):
        self.requests.append(request)
        fault = self.faults.pop(0) if self.faults else None
        if isinstance(fault, httpx2.Response):
            return fault
        if self.is_applying and request.method == "GET":
            self.site.catch_up()
        answer = self.site.http.request(
            request.method, request.url, content=request.content, headers=request.headers
        )
        if fault == "lost":
            raise httpx2.ReadError("reset")
        return httpx2.Response(answer.status_code, headers=answer.headers, content=answer.content)

    def client(self, **options):
        return Client(http=httpx2.Client(transport=httpx2.MockTransport(self)), **options)


@pytest.fixture
def network(deploy):
    return Network(deploy())


@pytest.fixture
def pauses(monkeypatch):
    taken, clock = [], type("Clock", (), {})
    clock.sleep = taken.append
    monkeypatch.setattr(transport, "time", clock)
    return taken


def test_every_method_reaches_its_route(deploy):
    ada, bo = "at://ada/ü", ".."
    with Network(deploy(projections=tuple(PROJECTIONS))).client() as it:
        it.update_account(ada, handle="ada")
        it.follow(bo, ada, reposts=True)
        it.approve_follower(ada, bo, undo=True)
        it.approve_follower(ada, bo)
        it.add_to_list(bo, "l", ada)
        first = it.publish(ada, "one #tag", lang="en", links=["https://example.com/"])
        assert [each.post_id for each in it.for_you(bo)] == [first]
        assert [len(it.for_you(bo, mark_seen=True).page().items) for _ in range(2)] == [1, 0]
        assert it.feedback(bo, "more", [first]).at
        reply = it.publish(bo, "two", reply_to=first, quote_of=first)
        it.edit(first, "one #tag edited")
        it.like(bo, first)
        it.repost(bo, first)
        assert [each.post_id for each in it.home(bo)] == [reply, first]
        assert it.post(first).counts == answers.Counts(likes=1, reposts=1, replies=1, quotes=1)
        assert it.post(reply).quoted.author_handle == "ada"
        assert it.post(first).at.tzinfo == UTC
        for feed in (it.posts(ada), it.list_timeline("l"), it.search("#tag")):
            assert [each.text for each in feed] == ["one #tag edited"]
        assert [len(list(it.list_timeline("l", owner=owner))) for owner in (ada, bo)] == [0, 1]
        assert [each.post_id for each in it.replies(first)] == [reply]
        assert {"like", "follow"} <= {each.kind for each in it.notifications(ada)}
        assert [each.account_id for each in (*it.followers(ada), *it.following(bo))] == [bo, ada]
        assert (it.profile(ada).followers, it.trends().items, it.status()["caught_up"]) == (
            1,
            [],
            True,
        )
        assert it.notifications(ada).page().unread_count > 0
        it.mark_read(ada, until=datetime.now(UTC))
        assert it.notifications(ada).page().unread_count == 0
        assert [each.account_id for each in it.search_accounts("ad")] == [ada]
        assert [(each.account_id, each.reason) for each in it.suggestions(ada)] == [
            (bo, "follows_you")
        ]
        assert (it.by_handle("ADA").account_id, it.by_handle("nobody")) == (ada, None)
        assert it.trend("#tag").term == "#tag" and it.volume().hours
        assert it.hold("case", "why")["holds"] == {"case": "why"} and "feedloom_" in it.metrics()
        assert it.send_app_event(bo, "vote", first, {"choice": 1}).at
        it.export(bo, file := io.BytesIO())
        assert json.loads(file.getvalue().splitlines()[-1])["type"] == "x.vote"
        assert list(it.follow_requests(ada)) == []
        for hide in (it.mute, it.block):
            hide(bo, ada)
            assert first not in [each.post_id for each in it.home(bo)]
            hide(bo, ada, undo=True)
            assert first in [each.post_id for each in it.home(bo)]
        it.delete(first)
        assert it.post(first) is None


def test_an_upload_comes_back_as_an_attachment(network):
    client = network.client()
    media = client.upload("ada", picture("PNG", (9, 8)))
    details = {"alt_texts": ["green"], "content_warning": "loud", "data": {"poll": [1, None]}}
    item = client.post(client.publish("ada", "", media=[media.reference], **details))
    [attachment] = item.attachments
    assert ([attachment.alt], item.content_warning, item.data) == tuple(details.values())
    assert client.image(attachment.url) == client.media(media.reference)
    assert client.image(attachment.url, size="small").startswith(b"RIFF")


def test_the_async_client_pages_retries_and_lets_other_tasks_run(network):
    async def use():
        http = httpx2.AsyncClient(transport=httpx2.MockTransport(network))
        async with AsyncClient(http=http) as client:
            network.faults = ["lost"]
            post_ids = await asyncio.gather(*(client.publish("ada", text) for text in "ab"))
            # The second was sent while the first waited to try again.
            assert [json.loads(sent.content)["text"] for sent in network.requests] == list("aba")
            assert {item.post_id async for item in client.posts("ada")} == set(post_ids)
            assert [len(page.items) async for page in client.posts("ada").pages(limit=1)] == [1, 1]
            assert await client.post("absent") is None
            # The other client needs no event loop, and does not mind one.
            assert len(list(network.client().posts("ada"))) == 2
        assert http.is_closed

    asyncio.run(use())


@pytest.mark.parametrize("is_async", [False, True])
def test_an_export_is_written_as_it_arrives_and_never_twice(is_async):
    file, held = io.BytesIO(), []

    class Breaking(httpx2.SyncByteStream, httpx2.AsyncByteStream):
        def __iter__(self):
            yield b"one\n"
            held.append(file.getvalue())
            raise httpx2.ReadError("reset")

        async def __aiter__(self):
            for part in self:
                yield part

    answers = [httpx2.Response(503, json={}), httpx2.Response(200, stream=Breaking())]
    network = httpx2.MockTransport(lambda request: answers.pop(0))
    with pytest.raises(ApiError, match="partial"):
        if is_async:
            asyncio.run(AsyncClient(http=httpx2.AsyncClient(transport=network)).export("ada", file))
        else:
            Client(http=httpx2.Client(transport=network)).export("ada", file)
    assert held == [file.getvalue()] == [b"one\n"]


def test_iteration_goes_through_every_page(network):
    it = network.client()
    it.send_events(post(str(n), "ada", n) for n in range(120))
    assert [each.post_id for each in it.posts("ada")] == [str(n) for n in reversed(range(120))]
    assert [len(page.items) for page in it.posts("ada").pages(limit=100)] == [100, 20]


def test_iteration_raises_rather_than_skip_a_degraded_page(network, pauses):
    it = network.client(retries=2, read_your_writes=False)
    network.site.apply([post("1", "ada")])
    network.site.stop("author")
    assert it.posts("ada").page().freshness.degraded == ["author"]
    with pytest.raises(ApiError, match="author did not answer"):
        list(it.posts("ada"))


def test_a_post_whose_answer_is_lost_is_made_once(network, pauses):
    it = network.client()
    network.faults = ["lost", httpx2.Response(503, headers={"Retry-After": "2"}), "lost"]
    post_id = it.publish("ada", "once")
    assert [each.post_id for each in it.posts("ada")] == [post_id]
    assert [pause >= 2 for pause in pauses] == [False, True, False]


def test_after_the_last_try_the_error_has_the_key_to_go_on_with(network, pauses):
    it = network.client(retries=1)
    network.faults = ["lost", "lost"]
    with pytest.raises(ApiError, match="no answer") as caught:
        it.publish("ada", "once")
    it.publish("ada", "once", key=caught.value.idempotency_key)
    assert len(list(it.posts("ada"))) == 1


def test_a_refusal_is_not_tried_again(network):
    it = network.client()
    with pytest.raises(ApiError, match=r"422: .*author_id") as caught:
        it.send_events([{"type": "post.deleted", "at": datetime.now(UTC), "post_id": "1"}])
    assert (len(network.requests), caught.value.problem["errors"][0]["line"]) == (1, 1)
    it.update_account("ada", handle="taken")
    with pytest.raises(ApiError, match="409"):
        it.update_account("bo", handle="taken")
    assert len(network.requests) == 3


def test_a_read_waits_for_earlier_writes_than_the_last(network):
    it, network.is_applying = network.client(retries=0), False
    it.follow("bo", "cy")
    network.site.catch_up()
    it.send_events([follow("bo", "ada"), post("1", "ada")])
    it.follow("bo", "cy")  # It changes nothing, so its position is already applied.
    (later := threading.Timer(0.3, network.site.catch_up)).start()
    assert [each.post_id for each in it.home("bo")] == ["1"]
    later.join()


def test_a_read_takes_only_so_many_positions(network):
    response = network.site.http.get("/v1/users/a/home?min_position=" + ",".join(["0:0"] * 17))
    assert (response.status_code, "16 positions" in response.text) == (400, True)
    assert session._MAX_POSITIONS == MAX_POSITIONS


def test_it_works_in_an_app_whose_packages_have_our_names(tmp_path):
    for name in ("schemas", "connectors", "flows", "serving"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("raise ImportError('this is the app\\'s own')")
    (tmp_path / "app.py").write_text(
        "import httpx2\n"
        "from feedloom.client import Client\n"
        "answer = httpx2.Response(201, json={'position': 'p', 'post_id': '7'})\n"
        "http = httpx2.Client(transport=httpx2.MockTransport(lambda request: answer))\n"
        "print(Client(http=http).publish('ada', 'hello'))\n"
    )
    ran = subprocess.run([sys.executable, tmp_path / "app.py"], capture_output=True, text=True)
    assert ran.stdout == "7\n", ran.stderr
