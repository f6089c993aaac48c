import asyncio
import base64
import socket
import ssl
import threading
from contextlib import aclosing, closing, suppress

import pytest

from feedloom.configuration import load_settings
from feedloom.webhook.endpoint import Endpoint, Failure
from schemas.errors import FeedloomError
from tests.feedloom.webhook.rig import PATH, SECRET, Receiver
from tests.support.certificates import self_signed


def post(settings):
    async def once():
        endpoint = Endpoint(load_settings({"webhook.secret": SECRET} | settings).webhook)
        async with aclosing(endpoint):
            return await endpoint.post("msg_1", '{"text":"é"}'.encode())

    return asyncio.run(once())


def test_either_of_two_secrets_verifies_it(receiver):
    other = "whsec_" + base64.b64encode(bytes(range(64))).decode()
    for receiver.secret in (SECRET, other):
        assert post(receiver.settings | {"webhook.secret": f"{SECRET} {other}\n"}) is None
    assert receiver.taken == [{"text": "é", "id": "msg_1", "path": PATH}] * 2


def test_it_keeps_a_connection_unless_the_endpoint_closes_it(receiver):
    async def post_all():
        url = f"{receiver.settings['webhook.url']}?to=a b\r\nc#d"
        endpoint = Endpoint(load_settings(receiver.settings | {"webhook.url": url}).webhook)
        async with aclosing(endpoint):
            for receiver.headers in ({}, {"connection": "close"}, {}, {}):
                assert await endpoint.post("msg_1", b"{}") is None

    threads = []
    receiver.answer = lambda message: threads.append(threading.current_thread()) or 200
    asyncio.run(post_all())
    assert list(map(threads.index, threads)) == [0, 0, 2, 2]
    assert receiver.taken[0]["path"] == f"{PATH}?to=a%20bc"


def test_it_follows_no_redirect_and_uses_no_proxy(receiver, monkeypatch):
    with closing(Receiver()) as elsewhere:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{elsewhere.server_port}")
        monkeypatch.setenv("no_proxy", "")
        receiver.answer = lambda message: 307
        receiver.headers = {"location": elsewhere.settings["webhook.url"]}
        cause = "the endpoint answered 307, and redirects are not followed"
        assert post(receiver.settings) == Failure(cause)
        assert (len(receiver.tried), elsewhere.tried) == (1, [])


@pytest.mark.parametrize(("header", "seconds"), [("7", 7), ("soon", 0)])
def test_it_passes_on_retry_after(receiver, header, seconds):
    receiver.answer, receiver.headers = lambda message: 429, {"retry-after": header}
    assert post(receiver.settings) == Failure("the endpoint answered 429", seconds)


def test_it_checks_the_certificate(tmp_path, monkeypatch):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate := self_signed(tmp_path / "certificate.pem"))
    with closing(Receiver(tls)) as receiver:
        cause = "TLS with the endpoint failed: certificate verify failed"
        assert post(receiver.settings) == Failure(cause)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert post(receiver.settings) is None


@pytest.mark.parametrize(
    ("start", "without_end", "seconds", "cause"),
    [
        (b"HTTP/1.1 200 OK\r\nslow: ", b"a", 0.1, "the endpoint did not answer within 0.1 s"),
        (b"HTTP/1.1 200 OK\r\n\r\n", b"a" * 65_536, 120, None),
        (b"hello\r\n\r\n", b"a", 120, "the connection to the endpoint broke before its answer"),
        (b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 204 Fine\r\n\r\n", b"", 120, None),
    ],
    ids=["trickling", "endless", "not HTTP", "after a hint"],
)
def test_no_answer_keeps_it_waiting(start, without_end, seconds, cause):
    def answer():
        with suppress(OSError), listener.accept()[0] as connection:
            connection.recv(65_536)
            connection.sendall(start)
            while not done.wait(0.01):
                connection.sendall(without_end)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        done, url = threading.Event(), f"http://127.0.0.1:{listener.getsockname()[1]}"
        threading.Thread(target=answer, daemon=True).start()
        failure = post({"webhook.url": url, "webhook.timeout_seconds": seconds})
        done.set()
    assert (failure and failure.cause) == cause


def test_a_refused_connection_does_not_name_the_address():
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unlistening.getsockname()[1]}{PATH}"
        assert post({"webhook.url": url}) == Failure("cannot connect to the endpoint")


@pytest.mark.parametrize(
    ("url", "secret", "message"),
    [
        ("http://127.0.0.1/private", None, "webhook.url needs webhook.secret"),
        ("ftp://127.0.0.1/private", SECRET, "webhook.url: must be a URL"),
        ("private", SECRET, "webhook.url: must be a URL"),
        ("http://a:private@127.0.0.1/", SECRET, "no user name or password"),
        (None, "whsec_private0", "webhook.secret: must be whsec_ and 24 to 64 bytes"),
        (None, "a private phrase, which is long enough!", "in Base64"),
    ],
)
def test_a_bad_setting_is_refused_without_showing_it(url, secret, message):
    with pytest.raises(FeedloomError, match=message) as refusal:
        load_settings({"webhook.url": url, "webhook.secret": secret})
    assert "private" not in str(refusal.value)
