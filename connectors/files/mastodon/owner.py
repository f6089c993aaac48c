"""Whose archive it is. Its URIs give a host, which may not be the domain of the address."""

import json
import re
from contextlib import suppress

import msgspec

from connectors.files.content import Content
from connectors.files.errors import UnreadableFile
from connectors.files.mastodon.outbox_objects import Actor
from connectors.files.mastodon.servers import Servers, canonical_address, host_of

ACTOR_URI = re.compile(r"https?://([^/]+)/(?:users/|@)([^/]+)(/.*)?")
# A conversation is named after the domain of the server on which it began.
CONVERSATION = re.compile(r"tag:([\w.:-]{1,255}),")
_OWN_CONVERSATION = re.compile(
    r'"inReplyToAtomUri"\s*:\s*null,\s*"conversation"\s*:\s*"' + CONVERSATION.pattern
)


def read_actor(content: Content) -> Actor:
    text = content.source.read_beside("actor.json")
    try:
        return msgspec.convert(json.loads(text), Actor) if text else Actor()
    except (ValueError, RecursionError) as error:
        raise UnreadableFile(
            f"actor.json says who may find its posts, and cannot be read: {error}"[:300]
        ) from None


class Owner:
    """Works out the address of the account whose archive it is."""

    def __init__(self, content: Content, actor: Actor) -> None:
        self._account = content.options.account
        self._actor = actor
        self.servers = Servers(content.options)
        with suppress(ValueError):
            if actor.webfinger and "@" in actor.webfinger:
                self.servers.learn(host_of(actor.id), actor.webfinger.rpartition("@")[2])
        # Every part of an archive must come to the same address.
        outbox = content.source.read_beside("outbox.json").decode(errors="replace")
        for domain in _OWN_CONVERSATION.findall(outbox) if actor.id else ():
            self.learn_domain(actor.id, domain)

    def learn_domain(self, uri: str, domain: str) -> None:
        # A reply whose parent was deleted looks like a new post, but names the parent's server.
        with suppress(ValueError):
            if f".{host_of(uri)}".endswith(f".{domain}"):
                self.servers.learn(host_of(uri), domain)

    def address(self, uri: str) -> str:
        if found := ACTOR_URI.fullmatch(uri):
            return self.servers.address(found[2], host_of(uri))
        # Newer servers put a number in the URI, not a name.
        if self._actor.preferred_username:
            return self.servers.address(self._actor.preferred_username, host_of(self._actor.id))
        return canonical_address(self._account) if self._account else uri
