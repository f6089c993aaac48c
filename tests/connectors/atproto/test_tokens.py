"""Tokens, and the look-ups of their keys in a directory on loopback."""

import asyncio
import time

import jwt
import pytest
from jwt.utils import base64url_decode, base64url_encode, raw_to_der_signature

from connectors.atproto import identity, key_cache
from connectors.atproto.identity import DidResolver, ResolverUnavailable
from connectors.atproto.key_cache import FRESH_SECONDS, KEPT_SECONDS, PAUSE_SECONDS, KeyCache
from connectors.atproto.service_tokens import BadToken, ServiceTokens
from tests.support.atproto import INTERACTIONS, SERVICE, SKELETON, Account, document, plc

ORDERS = {
    "ES256K": 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141,
    "ES256": 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551,
}


class Verifier:
    """Gives a token's issuer, or the name of its error."""

    def __init__(self, directory, runner):
        self.now, self.run = 0, runner.run
        self.resolver = DidResolver(directory.url)
        self.tokens = ServiceTokens(SERVICE, KeyCache(self.resolver, lambda: self.now))

    async def outcome(self, token):
        try:
            return await self.tokens.issuer(token, SKELETON)
        except BadToken as error:
            return error.name
        except ResolverUnavailable:
            return "unavailable"

    def __call__(self, token):
        return self.run(self.outcome(token))


@pytest.fixture
def verify(directory, monkeypatch):
    monkeypatch.setattr(identity, "RESOLVE_SECONDS", 60)
    with asyncio.Runner() as runner:
        yield (verifier := Verifier(directory, runner))
        runner.run(verifier.resolver.aclose())


def with_signature(token, change):
    signed, _, signature = token.rpartition(".")
    return f"{signed}.{base64url_encode(change(base64url_decode(signature))).decode()}"


@pytest.mark.parametrize("algorithm", ORDERS)
def test_a_token_of_either_curve_names_its_account(directory, verify, algorithm):
    ada = directory.add("ada", algorithm)

    def other_s(signature):
        return signature[:32] + (ORDERS[algorithm] - int.from_bytes(signature[32:])).to_bytes(32)

    token = ada.token()
    assert verify(token) == verify(with_signature(token, other_s)) == ada.did
    assert verify(ada.token(aud=f"{SERVICE}#bsky_fg")) == ada.did
    assert verify(ada.token(iat=int(time.time()) + 60)) == ada.did  # Its clock may be ahead.
    assert directory.asked == [ada.did]

    as_der = with_signature(token, lambda raw: raw_to_der_signature(raw, ada.key.curve))
    assert verify(as_der) == verify(with_signature(token, lambda _: b"")) == "BadJwtSignature"
    for forger in ORDERS:
        assert verify(Account(ada.did, forger).token()) == "BadJwtSignature"


def test_a_token_that_is_wrong_in_itself_costs_no_look_up(directory, verify):
    ada = directory.add("ada")
    claims = jwt.decode(ada.token(), options={"verify_signature": False})
    types = "at+jwt", "refresh+jwt", "dpop+jwt", "application/AT+JWT"
    wrong = {
        "JwtExpired": [ada.token(exp=int(time.time()) - 1), ada.token(exp=float("nan"))],
        "BadJwtAudience": [ada.token(aud=aud) for aud in ("did:web:a.example", f"{SERVICE}#chat")],
        "BadJwtLexiconMethod": [ada.token(INTERACTIONS), ada.token(None)],
        "BadJwtType": [ada.token(header={"typ": typ}) for typ in types],
        "BadJwtIss": [
            ada.token(iss=iss)
            for iss in (
                "ada",
                f"{ada.did}#atproto_labeler",
                f"{ada.did}/../x",
                f"did:key:{ada.multikey}",
                "did:plc:" + "a" * 600,
            )
        ],
        "BadJwt": [
            *("", "a.b.c", "é.é.é", ada.token()[:-90], ada.token(pad="a" * 5_000)),
            *(ada.token(exp=None), ada.token(exp="9999999999"), ada.token(exp=10**400)),
            *(ada.token(aud=[SERVICE]), ada.token(iss=None)),
            jwt.encode(claims, None, "none"),
            jwt.encode(claims, ada.multikey, "HS256"),
        ],
    }
    for name, tokens in wrong.items():
        assert list(map(verify, tokens)) == [name] * len(tokens)
    assert directory.asked == []


def test_a_new_key_is_fetched_at_once_but_forgeries_cause_one_look_up(directory, verify):
    old = directory.add("ada")
    assert verify(old.token()) == old.did
    new = directory.add("ada", "ES256")
    assert verify(new.token()) == new.did
    assert [verify(old.token()) for _ in range(3)] == ["BadJwtSignature"] * 3
    assert len(directory.asked) == 2
    verify.now += PAUSE_SECONDS
    assert [verify(old.token()) for _ in range(3)] == ["BadJwtSignature"] * 3
    assert len(directory.asked) == 3


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_key_that_was_withdrawn_stops_working_after_an_hour(directory, verify, is_deleted):
    ada = directory.add("ada")
    assert verify(ada.token()) == ada.did
    directory.add("ada")
    if is_deleted:
        directory.answers[ada.did] = 410, {}
    verify.now = FRESH_SECONDS - 1
    assert verify(ada.token()) == ada.did
    verify.now = FRESH_SECONDS
    assert verify(ada.token()) == ("BadJwtIss" if is_deleted else "BadJwtSignature")
    directory.answers[ada.did] = 500, {}
    verify.now += PAUSE_SECONDS
    assert verify(ada.token()) == "unavailable"


def test_known_readers_outlast_the_directory_by_a_day(directory, verify):
    ada, bo = directory.add("ada"), directory.add("bo")
    assert verify(ada.token()) == ada.did
    directory.answers = dict.fromkeys(directory.answers, (503, {}))
    verify.now = KEPT_SECONDS - 1
    assert verify(ada.token()) == verify(ada.token()) == ada.did
    assert verify(bo.token()) == verify(Account(ada.did).token()) == "unavailable"
    assert directory.asked == [ada.did, ada.did, bo.did]
    verify.now = KEPT_SECONDS
    assert verify(ada.token()) == "unavailable"


def test_a_document_that_cannot_be_used_is_refused_and_not_asked_for_again(directory, verify):
    ada = Account(plc("ada"))
    good = document(ada.did, ada.multikey)
    labeler = good["verificationMethod"][0] | {"id": "#atproto_label"}
    keys = "", "z", "é", "zIl0", ada.multikey[:-2], "z" + "2" * 9_000, "z6MkhaXgBZDvotDkL5257"
    bodies = [
        *(b"<html>", b'{"id": "\xff"}', b'{"a":' + b"[" * 60_000, []),
        good | {"id": plc("bo")},
        good | {"pad": "a" * 70_000},
        good | {"verificationMethod": [labeler]},
        *(document(ada.did, key) for key in keys),
    ]
    for count, body in enumerate(bodies, 1):
        directory.answers[ada.did] = 200, body
        assert verify(ada.token()) == verify(ada.token()) == "BadJwtIss", body
        assert len(directory.asked) == count
        verify.now += PAUSE_SECONDS
    directory.answers[ada.did] = 200, good
    assert verify(ada.token()) == ada.did


def test_the_directory_is_not_followed_elsewhere_nor_waited_for(directory, verify, monkeypatch):
    ada, bo = directory.add("ada"), directory.add("bo")
    directory.answers["moved"] = directory.answers[ada.did]
    directory.answers[ada.did] = 302, {}, ("Location", f"{directory.url}/moved")
    assert (verify(ada.token()), directory.asked) == ("unavailable", [ada.did])
    directory.is_answering.clear()
    monkeypatch.setattr(identity, "RESOLVE_SECONDS", 0.05)
    assert verify(bo.token()) == "unavailable"


def test_look_ups_are_shared_and_few_and_hold_up_nobody_else(directory, verify, monkeypatch):
    monkeypatch.setattr(key_cache, "MAX_DIRECTORY_LOOKUPS", 2)
    known, ada, bo, cy = map(directory.add, ("known", "ada", "bo", "cy"))
    assert verify(known.token()) == known.did
    directory.is_answering.clear()

    async def meanwhile():
        waiting = [asyncio.create_task(verify.outcome(one.token())) for one in (ada, ada, ada, bo)]
        await asyncio.sleep(0)
        waiting.pop(0).cancel()  # The caller that began the look-up hangs up.
        assert await verify.outcome(cy.token()) == "unavailable"
        assert await verify.outcome(known.token()) == known.did
        directory.is_answering.set()
        return await asyncio.gather(*waiting)

    assert verify.run(meanwhile()) == [ada.did, ada.did, bo.did]
    assert verify(cy.token()) == cy.did
    assert sorted(directory.asked) == sorted(one.did for one in (known, ada, bo, cy))


def test_only_so_many_keys_are_kept(directory, verify, monkeypatch):
    monkeypatch.setattr(key_cache, "MAX_KEYS", 2)
    verify.tokens = ServiceTokens(SERVICE, KeyCache(verify.resolver))
    ada, bo, cy = map(directory.add, ("ada", "bo", "cy"))
    for account in (ada, bo, ada, cy, ada, bo):
        assert verify(account.token()) == account.did
    assert directory.asked == [ada.did, bo.did, cy.did, bo.did]


def test_forged_tokens_cannot_flood_the_directory(directory, verify, monkeypatch):
    monkeypatch.setattr(key_cache, "LOOKUPS_PER_MINUTE", 1.1)
    outcomes = [verify(Account(plc(name)).token()) for name in "abc"]
    assert (outcomes, len(directory.asked)) == (["BadJwtIss", "unavailable", "unavailable"], 1)


def test_slow_hosts_of_did_web_keep_out_only_each_other(directory, verify, monkeypatch):
    ada, resolve = directory.add("ada"), verify.resolver.resolve

    async def never_for_a_host(did):
        return await (asyncio.Event().wait() if did.startswith("did:web:") else resolve(did))

    async def meanwhile():
        hosts = range(key_cache.MAX_WEB_LOOKUPS + 1)
        *slow, last = (Account(f"did:web:host{n}.example").token() for n in hosts)
        waiting = [asyncio.create_task(verify.outcome(token)) for token in slow]
        await asyncio.sleep(0)
        outcomes = await verify.outcome(last), await verify.outcome(ada.token())
        assert not any(task.done() for task in waiting)
        return outcomes

    monkeypatch.setattr(verify.resolver, "resolve", never_for_a_host)
    assert verify.run(meanwhile()) == ("unavailable", ada.did)
