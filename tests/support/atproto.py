"""Stand-ins for Bluesky's accounts, its directory and a PDS, on loopback."""

import json
import threading
import time
from base64 import b32encode
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from libipld import encode_multibase

HOSTNAME = "feeds.example.com"
SERVICE = f"did:web:{HOSTNAME}"
SKELETON = "app.bsky.feed.getFeedSkeleton"
INTERACTIONS = "app.bsky.feed.sendInteractions"
PASSWORD = "abcd-efgh-ijkl-mnop"
_CURVES = {"ES256K": (ec.SECP256K1(), b"\xe7\x01"), "ES256": (ec.SECP256R1(), b"\x80\x24")}


def plc(name):
    return f"did:plc:{b32encode(sha256(name.encode()).digest())[:24].decode().lower()}"


def document(did, multikey, pds=None):
    key = {"id": f"{did}#atproto", "type": "Multikey", "publicKeyMultibase": multikey}
    service = {"id": "#atproto_pds", "type": "AtprotoPersonalDataServer", "serviceEndpoint": pds}
    return {"id": did, "verificationMethod": [key], "service": [service] if pds else []}


class Account:
    def __init__(self, did, algorithm="ES256K"):
        self.did, self.algorithm = did, algorithm
        curve, prefix = _CURVES[algorithm]
        self.key = ec.generate_private_key(curve)
        point = self.key.public_key().public_bytes(Encoding.X962, PublicFormat.CompressedPoint)
        self.multikey = encode_multibase("z", prefix + point)

    def token(self, method=SKELETON, header=None, **claims):
        """A claim of None is left out."""
        claims = {"iss": self.did, "aud": SERVICE, "exp": time.time() + 600, "lxm": method} | claims
        payload = json.dumps({name: value for name, value in claims.items() if value is not None})
        return jwt.PyJWS().encode(payload.encode(), self.key, self.algorithm, header)

    def headers(self, method=SKELETON, **claims):
        return {"Authorization": f"Bearer {self.token(method, **claims)}"}


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, answer, *headers = self.server.answer(urlsplit(self.path), self.headers, body)
        content = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        for name, value in [("Content-Length", len(content)), *headers]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass


class StandIn(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls is not None:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, *_):
        """Callers hang up on a slow or long answer."""

    def close(self):
        self.shutdown()
        self.server_close()


class Directory(StandIn):
    def __init__(self, tls=None):
        # By path: a status, a body and any headers.
        self.answers, self.asked = {}, []
        self.is_answering = threading.Event()
        self.is_answering.set()
        super().__init__(tls)

    def add(self, name, algorithm="ES256K", pds=None):
        """Adding a name again gives it a new key."""
        account = Account(plc(name), algorithm)
        self.answers[account.did] = 200, document(account.did, account.multikey, pds)
        return account

    def answer(self, url, headers, body):
        self.asked.append(path := unquote(url.path[1:]))
        self.host = headers["Host"]
        self.is_answering.wait(60)
        return self.answers.get(path, (404, {"message": "DID not registered"}))


class Pds(StandIn):
    """It holds one account's feed generator records, by key."""

    def __init__(self, did):
        self.did, self.records, self.blobs, self.calls = did, {}, [], []
        super().__init__()

    def answer(self, url, headers, body):
        self.calls.append(name := url.path.removeprefix("/xrpc/com.atproto."))
        is_json = headers["Content-Type"] == "application/json"
        given = json.loads(body) if is_json else dict(parse_qsl(url.query))
        if name == "server.createSession":
            if given != {"identifier": self.did, "password": PASSWORD}:
                return 401, {"error": "AuthenticationRequired", "message": f"Invalid: {given}"}
            return 200, {"did": self.did, "accessJwt": "access", "refreshJwt": "refresh"}
        token = "refresh" if name == "server.deleteSession" else "access"
        if name != "repo.getRecord" and headers["Authorization"] != f"Bearer {token}":
            return 401, {"error": "AuthMissing"}
        if name == "server.deleteSession":
            return 200, b""
        if name == "repo.uploadBlob":
            self.blobs.append(body)
            blob = {"$type": "blob", "ref": {"$link": "bafkrei"}, "size": len(body)}
            return 200, {"blob": blob | {"mimeType": headers["Content-Type"]}}
        return self._on_a_record(name, given)

    def _on_a_record(self, name, given):
        if (given["repo"], given["collection"]) != (self.did, "app.bsky.feed.generator"):
            return 400, {"error": "InvalidRequest"}
        record = self.records.get(given["rkey"])
        cid = record and sha256(json.dumps(record).encode()).hexdigest()
        if name == "repo.getRecord":
            found = 200, {"value": record, "cid": cid}
            return found if record else (400, {"error": "RecordNotFound"})
        if given.get("swapRecord", cid) != cid:
            return 400, {"error": "InvalidSwap"}
        if name == "repo.putRecord":
            self.records[given["rkey"]] = given["record"]
        else:
            del self.records[given["rkey"]]
        return 200, {}
