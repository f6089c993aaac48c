"""A shard's readers and authors, under dense numbers."""

import struct
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass

from connectors.shard_store import ShardStore, Writes
from flows.home.layout import AUTHOR, AUTHOR_ID, NO_TIME, READER, Meta

_AUTHOR = struct.Struct("<IIq")
_READER = struct.Struct("<IIIq")


@dataclass(slots=True)
class Author:
    number: int
    # An author who is also a reader of this shard counts among its own followers.
    followers: int = 0
    newest_at: int = NO_TIME


@dataclass(slots=True)
class Reader:
    number: int
    # The length of its following list, which holds the reader itself once it is an author.
    sources: int = 0
    follows: int = 0
    # Its inbox may lack anything of this time or older.
    horizon: int = NO_TIME


class Accounts:
    """Records taken with `authors` and `readers` may be changed, and are stored by `save`."""

    def __init__(self, store: ShardStore, meta: Meta) -> None:
        self._store = store
        self._meta = meta
        self._authors: dict[str, Author] = {}
        self._readers: dict[str, Reader] = {}
        self.new_authors: list[str] = []

    def authors(self, account_ids: Iterable[str]) -> dict[str, Author]:
        """All the authors taken since the last save, these among them."""
        for account_id, stored in self._untaken(AUTHOR, account_ids, self._authors):
            if stored is None:
                self._authors[account_id] = Author(self._meta.authors)
                self._meta.authors += 1
                self.new_authors.append(account_id)
            else:
                self._authors[account_id] = Author(*_AUTHOR.unpack(stored))
        return self._authors

    def readers(self, account_ids: Iterable[str]) -> dict[str, Reader]:
        for account_id, stored in self._untaken(READER, account_ids, self._readers):
            if stored is None:
                self._readers[account_id] = Reader(self._meta.readers)
                self._meta.readers += 1
            else:
                self._readers[account_id] = Reader(*_READER.unpack(stored))
        return self._readers

    def _untaken(
        self, prefix: bytes, account_ids: Iterable[str], taken: Container[str]
    ) -> Iterator[tuple[str, bytes | None]]:
        wanted = [each for each in dict.fromkeys(account_ids) if each not in taken]
        stored = self._store.get_many([prefix + each.encode() for each in wanted])
        return zip(wanted, stored, strict=True)

    def save(self, writes: Writes) -> None:
        for account_id in self.new_authors:
            number = self._authors[account_id].number
            writes.put(AUTHOR_ID + number.to_bytes(4), account_id.encode())
        for account_id, author in self._authors.items():
            packed = _AUTHOR.pack(author.number, author.followers, author.newest_at)
            writes.put(AUTHOR + account_id.encode(), packed)
        for account_id, reader in self._readers.items():
            packed = _READER.pack(reader.number, reader.sources, reader.follows, reader.horizon)
            writes.put(READER + account_id.encode(), packed)
        self._authors, self._readers, self.new_authors = {}, {}, []

    def stored_reader(self, account_id: str) -> Reader | None:
        stored = self._store.get(READER + account_id.encode())
        return None if stored is None else Reader(*_READER.unpack(stored))

    def stored_author_number(self, account_id: str) -> int | None:
        stored = self._store.get(AUTHOR + account_id.encode())
        return None if stored is None else Author(*_AUTHOR.unpack(stored)).number

    def stored_readers(self) -> Iterator[tuple[str, Reader]]:
        for key, stored in self._store.scan(READER):
            yield key[len(READER) :].decode(), Reader(*_READER.unpack(stored))

    def author_ids(self, numbers: list[int]) -> list[str]:
        stored = self._store.get_many([AUTHOR_ID + number.to_bytes(4) for number in numbers])
        return [each.decode() for each in stored if each is not None]
