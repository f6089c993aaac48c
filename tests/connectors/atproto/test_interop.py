"""Against the protocol's own fixtures."""

import json
from base64 import b64decode

import jwt
import pytest
from msgspec import convert

from connectors.atproto.identity import DidDocument
from connectors.atproto.syntax import POST, is_did, is_record_key, record_in


@pytest.fixture
def cases(shared_data):
    def read(name):
        lines = (shared_data / "atproto" / "syntax" / f"{name}.txt").read_text().split("\n")
        found = [line for line in lines if line and not line.startswith("# ")]
        assert len(found) > 5
        return found

    return read


@pytest.mark.parametrize(("kind", "check"), [("did", is_did), ("recordkey", is_record_key)])
def test_syntax(cases, kind, check):
    assert [text for text in cases(f"{kind}_syntax_valid") if not check(text)] == []
    assert list(filter(check, cases(f"{kind}_syntax_invalid"))) == []


def test_a_posts_uri_is_valid_and_names_a_post_by_did(cases):
    def posts(name):
        uris = (uri.replace("com.atproto.feed.post", POST) for uri in cases(name))
        return {uri: record_in(POST, uri) for uri in uris}

    assert not any(posts("aturi_syntax_invalid").values())
    for uri, parsed in posts("aturi_syntax_valid").items():
        assert (str(parsed) == uri) == uri.startswith(f"at://did:plc:asdf123/{POST}/")
    assert record_in(POST, f"at://ada.example.com/{POST}/1") is None
    assert record_in(POST, f"at://did:plc:ada/{POST}/1\n") is None


def test_signatures_are_compact_with_any_s_under_both_forms_of_a_key(shared_data):
    fixtures = json.loads((shared_data / "atproto/crypto/signature-fixtures.json").read_text())
    assert len(fixtures) == 6
    for case in fixtures:
        message, signature = (
            b64decode(case[f"{n}Base64"] + "==") for n in ("message", "signature")
        )
        for type, multibase in (
            ("Multikey", case["publicKeyDid"].removeprefix("did:key:")),
            (case["didDocSuite"], case["publicKeyMultibase"]),
        ):
            method = {"id": "#atproto", "type": type, "publicKeyMultibase": multibase}
            key = convert({"id": "a", "verificationMethod": [method]}, DidDocument).signing_key()
            assert key.algorithm == case["algorithm"]
            passes = jwt.get_algorithm_by_name(key.algorithm).verify(message, key.load(), signature)
            assert passes == (case["validSignature"] or case["tags"] == ["high-s"]), case["comment"]
