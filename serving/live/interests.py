"""Finds the streams that a change concerns, without looking at the others."""

from collections.abc import Iterable, Iterator
from typing import Generic

from flows.search.language.matching import TokenizedPost
from flows.state.keys import id_hash
from serving.live.changes import Key
from serving.live.hash_index import HashIndex, S
from serving.live.subjects.subject import Interests


def unlink(index: dict[Key, set[S]], keys: Iterable[Key], member: S) -> None:
    for key in keys:
        if (members := index.get(key)) is not None:
            members.discard(member)
            if not members:
                del index[key]


def _anchors_of(interests: Interests) -> Iterable[Key]:
    anchors = interests.matcher.anchors() if interests.matcher else ()
    return [None] if anchors is None else anchors


class InterestIndex(Generic[S]):
    def __init__(self) -> None:
        self.of: dict[S, Interests] = {}
        self.by_key: dict[Key, set[S]] = {}
        self.by_recipient: dict[Key, set[S]] = {}
        self.by_query: dict[Key, set[S]] = {}
        # The queries, by what a post must have to match. Those under None are tried on every post.
        self._by_anchor: dict[Key, set[Key]] = {}
        self.by_source = HashIndex[S]()

    def put(self, stream: S, interests: Interests) -> None:
        self.remove(stream)
        self.of[stream] = interests
        for key in interests.keys:
            self.by_key.setdefault(key, set()).add(stream)
        if interests.recipient is not None:
            self.by_recipient.setdefault(interests.recipient, set()).add(stream)
        if interests.query is not None:
            for anchor in _anchors_of(interests):
                self._by_anchor.setdefault(anchor, set()).add(interests.query)
            self.by_query.setdefault(interests.query, set()).add(stream)
        self.by_source.put(stream, interests.hashes)

    def remove(self, stream: S) -> None:
        if (interests := self.of.pop(stream, None)) is None:
            return
        unlink(self.by_key, interests.keys, stream)
        unlink(self.by_recipient, [interests.recipient], stream)
        unlink(self.by_query, [interests.query], stream)
        if interests.query not in self.by_query:
            unlink(self._by_anchor, _anchors_of(interests), interests.query)
        self.by_source.remove(stream)

    def following(self, account_ids: list[str]) -> Iterator[tuple[str, list[S]]]:
        """Each account with some of the streams that it is a source of."""
        for number, streams in self.by_source.find(map(id_hash, account_ids)):
            yield account_ids[number], streams

    def matching(self, reading: TokenizedPost) -> Iterator[S]:
        anchors = self._by_anchor.keys() & {None, *reading.anchors()}
        for query in set[Key]().union(*map(self._by_anchor.__getitem__, anchors)):
            matcher = self.of[next(iter(streams := self.by_query[query]))].matcher
            if matcher is not None and matcher.matches(reading):
                yield from streams
