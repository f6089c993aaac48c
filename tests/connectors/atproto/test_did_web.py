"""DNS and the transport are replaced, so that no request leaves for any address named here."""

import asyncio
import json
import ssl
from contextlib import closing

import httpx2
import pytest

from connectors.atproto import identity, public_web
from connectors.atproto.identity import DidResolver, Unresolvable
from tests.support.atproto import Account, Directory, document
from tests.support.certificates import self_signed

HOST = "ada.example.com"
ADA = Account(f"did:web:{HOST}")
PUBLIC, PUBLIC_V6 = "93.184.215.14", "2606:2800:21f::1"
INTERNAL = """
0.0.0.0 127.0.0.1 127.9.9.9 10.0.0.1 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200
168.63.129.16 192.0.0.192 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 fe80::1%eth0
fd00:ec2::254 fec0::1 ff02::1 ::ffff:127.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1:: 2001::a00:1
""".split()  # noqa: SIM905


class Network:
    def __init__(self):
        # What each look-up finds, in turn.
        self.addresses, self.looked_up, self.sent = [], [], []
        self.status, self.headers, self.refusing = 200, {}, ()

    def look_up(self, host):
        self.looked_up.append(host)
        if not self.addresses:
            raise OSError("no such name")
        return self.addresses.pop(0)

    async def send(self, request):
        self.sent.append(request)
        if request.url.host in self.refusing:
            raise httpx2.ConnectError("refused")
        body = httpx2.ByteStream(json.dumps(document(ADA.did, ADA.multikey)).encode())
        return httpx2.Response(self.status, headers=self.headers, stream=body)


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(identity, "RESOLVE_SECONDS", 60)


@pytest.fixture
def network(monkeypatch):
    fake = Network()
    monkeypatch.setattr(public_web, "addresses_of", fake.look_up)
    monkeypatch.setattr(httpx2.AsyncHTTPTransport, "handle_async_request", fake.send)
    return fake


def resolver():
    made = DidResolver("http://127.0.0.1")
    return lambda did=ADA.did: asyncio.run(made.resolve(did))


@pytest.fixture(scope="module")
def resolve():
    return resolver()


def test_no_internal_address_is_called_and_the_refusal_does_not_say_why(network, resolve):
    network.addresses = [[address] for address in INTERNAL]
    refusals = set()
    for _ in range(len(INTERNAL) + 1):  # The last name does not exist.
        with pytest.raises(Unresolvable) as refusal:
            resolve()
        refusals.add(str(refusal.value))
    assert (network.sent, len(refusals)) == ([], 1)


def test_only_a_bare_domain_name_is_looked_up(network, resolve):
    hosts = "localhost 127.0.0.1 2130706433 0x7f.1 a.example%3A22 a.example:x a%40b.example a..b"
    for host in hosts.split():
        with pytest.raises(Unresolvable, match="no port or path"):
            resolve(f"did:web:{host}")
    assert network.looked_up == network.sent == []


def test_the_request_goes_to_the_checked_address_whatever_dns_says_next(network, resolve):
    network.addresses = [["127.0.0.1", PUBLIC_V6, PUBLIC], ["127.0.0.1"]]
    network.refusing = [PUBLIC_V6]
    assert resolve().id == ADA.did
    assert network.looked_up == [HOST]
    assert [str(request.url) for request in network.sent] == [
        f"https://{address}/.well-known/did.json" for address in (f"[{PUBLIC_V6}]", PUBLIC)
    ]


def test_a_redirect_is_not_followed(network, resolve):
    network.addresses = [[PUBLIC], [PUBLIC]]
    network.status, network.headers = 307, {"Location": "https://127.0.0.1/"}
    with pytest.raises(Unresolvable):
        resolve()
    assert len(network.sent) == 1


def test_over_real_tls_the_certificate_must_be_the_named_hosts(tmp_path, monkeypatch):
    certificate = self_signed(tmp_path / "host.pem", HOST)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate)
    send = httpx2.AsyncHTTPTransport.handle_async_request
    with closing(Directory(tls)) as host:

        def to_the_stand_in(transport, request):
            request.url = request.url.copy_with(host="127.0.0.1", port=host.server_port)
            return send(transport, request)

        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        monkeypatch.setattr(public_web, "addresses_of", lambda _: [PUBLIC])
        monkeypatch.setattr(httpx2.AsyncHTTPTransport, "handle_async_request", to_the_stand_in)
        host.answers[".well-known/did.json"] = 200, document(ADA.did, ADA.multikey)
        resolve = resolver()
        assert resolve().signing_key().load() == ADA.key.public_key()
        assert host.host == HOST
        with pytest.raises(Unresolvable):
            resolve("did:web:bo.example.com")
        assert len(host.asked) == 1
