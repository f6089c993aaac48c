"""For each owner of many small rows, one row that sums them up, so that a read need not scan.

p prefix      the pack of the rows under that prefix, after a byte that says whether it can be used
q sequence    prefixes whose packs are out of date

A change only marks its pack, so it costs the same however many rows the owner has. Packs are made
again between batches. Until then, and for an owner with very many rows, a read scans.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec import msgpack

from connectors.shard_store import Family, Writes

_PACK, _QUEUE = b"p", b"q"
_CURRENT, _OUTDATED, _TOO_LARGE = b"\x01", b"\x02", b"\x03"
MAX_ROWS = 10_000
# A few milliseconds. Starting a scan counts as some rows.
_ROWS_PER_STEP = 4_000
_ROWS_PER_SCAN = 40
_PREFIXES_PER_ENTRY = 256
_decode_prefixes = msgpack.Decoder(list[bytes]).decode

Rows = Sequence[tuple[bytes, bytes]]


class Packs:
    """`pack` is given a prefix and its rows."""

    def __init__(self, store: Family, pack: Callable[[bytes, Rows], bytes]) -> None:
        self._store = store
        self._pack = pack
        queued = [int.from_bytes(key[len(_QUEUE) :]) for key, _ in store.scan(_QUEUE)]
        self._first, self._end = (queued[0], queued[-1] + 1) if queued else (0, 0)

    @property
    def has_backlog(self) -> bool:
        return self._first < self._end

    def stored(self, prefix: bytes) -> bytes | None:
        """None if it would take a scan."""
        stored = self._store.get(_PACK + prefix)
        return stored[1:] if stored is not None and stored[:1] == _CURRENT else None

    def get(self, prefix: bytes) -> bytes:
        stored = self.stored(prefix)
        return self._pack(prefix, self._store.scan_all(prefix)) if stored is None else stored

    def outdate(self, prefixes: Iterable[bytes], writes: Writes) -> None:
        """Call in the transaction that changes their rows."""
        changed, family = list(dict.fromkeys(prefixes)), self._store.handle
        found = zip(changed, self._store.get_many([_PACK + each for each in changed]), strict=True)
        # Rows are never removed, so what is too large stays so.
        due = [prefix for prefix, stored in found if stored not in (_OUTDATED, _TOO_LARGE)]
        for prefix in due:
            writes.put(_PACK + prefix, _OUTDATED, family)
        for start in range(0, len(due), _PREFIXES_PER_ENTRY):
            entry = msgpack.encode(due[start : start + _PREFIXES_PER_ENTRY])
            writes.put(_QUEUE + self._end.to_bytes(8), entry, family)
            self._end += 1

    def repack_some(self, writes: Writes) -> None:
        """In a transaction of its own, which queries need not wait for."""
        rows_left, family = _ROWS_PER_STEP, self._store.handle
        while rows_left > 0 and self.has_backlog:
            key = _QUEUE + self._first.to_bytes(8)
            prefixes = _decode_prefixes(stored) if (stored := self._store.get(key)) else []
            while rows_left > 0 and prefixes:
                rows = self._store.scan_all(prefix := prefixes.pop(), MAX_ROWS + 1)
                packed = _TOO_LARGE if len(rows) > MAX_ROWS else _CURRENT + self._pack(prefix, rows)
                writes.put(_PACK + prefix, packed, family)
                rows_left -= len(rows) + _ROWS_PER_SCAN
            if prefixes:
                writes.put(key, msgpack.encode(prefixes), family)
            else:
                writes.delete(key, family)
                self._first += 1

    def wrong(self) -> Iterator[bytes]:
        """The prefixes whose packs are in use, and are not what their rows give."""
        for key, stored in self._store.scan(_PACK):
            prefix = key[len(_PACK) :]
            if stored.startswith(_CURRENT):
                rows = self._store.scan_all(prefix, MAX_ROWS + 1)
                if stored[1:] != self._pack(prefix, rows):
                    yield prefix
