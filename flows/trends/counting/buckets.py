"""A shard's buckets on disk.

New uses are appended as blocks, and folded into the bucket's summary once there are enough to pay
for rewriting it. Reads fold in whatever is left, so they never wait for `maintain`.

N span, start                  some post or repost has a time in this bucket
W bucket                       the blocks that wait to be folded (see `_Waiting`)

And in the family `BUCKETS`:

K bucket, "b", number          those blocks
K bucket, "s" and "t"          the sketch and the tally
"""

from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

import numpy as np
from msgspec import Struct, msgpack

from connectors.shard_store import ShardStore, Writes
from flows.state.keys import read_signed, signed_part
from flows.state.lru_cache import BoundedCache
from flows.trends import sketch
from flows.trends.counting.heavy_hitters import EncodedHitters, HeavyHitters
from flows.trends.counting.summary import fold
from flows.trends.counting.uses import (
    BLOCK_TERMS,
    Block,
    UseWriter,
    join_blocks,
    net_uses,
    read_uses,
    weighted_terms,
)
from flows.trends.sketch import Floats, Hashes
from flows.trends.sorted_arrays import find
from flows.trends.terms import ALL_TRAFFIC
from flows.trends.windows import ALL_LOCALES, FIVE_MINUTES, HOUR, Baseline, Bucket, floor_to
from schemas.times import EARLIEST

# The work that waiting blocks make for a read is counted in terms, and a block is worth this many.
_BLOCK_WORK = 512
_FIRST_FOLD_WORK = 1 << 17
# A later fold has a summary to rewrite. The last batch still fits in one block with the rest.
_LATER_FOLD_WORK = BLOCK_TERMS * 7 // 8
# A bucket that time has left behind gets little more, and is read as a baseline for days.
_LAST_FOLD_WORK = 1 << 15
# Its rows are most of what is written. Among the ledger's, they would have those compacted often.
BUCKETS = "buckets"
# That of 0.1.0, which serves until it is rebuilt. It has other terms, and only one family.
VERSION_OF_FIRST_RELEASE = 3
SPAN_LETTERS = {HOUR: b"h", FIVE_MINUTES: b"m"}
_SKETCH, _TALLY = b"s", b"t"
_TRAFFIC = np.array([ALL_TRAFFIC], np.uint64)


class _Waiting(Struct, array_like=True, gc=False):
    blocks: int = 0
    work: int = 0
    fold_at: int = _FIRST_FOLD_WORK
    # The posts and reposts that count in the bucket, folded or not.
    uses: int = 0


class Folded(Struct):
    bucket: Bucket
    block_count: int
    sketch: bytes
    hitters: bytes


_decode_waiting = msgpack.Decoder(_Waiting).decode
_decode_block = msgpack.Decoder(Block).decode
_decode_hitters = msgpack.Decoder(EncodedHitters).decode


def _time_part(span: int, start: int) -> bytes:
    return SPAN_LETTERS[span] + signed_part(start)


def _bucket_part(bucket: Bucket) -> bytes:
    return _time_part(bucket.span, bucket.start) + bucket.locale.encode() + b"/"


def _row_key(bucket: Bucket, kind: bytes) -> bytes:
    return b"K" + _bucket_part(bucket) + kind


def _block_key(bucket: Bucket, number: int) -> bytes:
    return _row_key(bucket, b"b" + number.to_bytes(4))


def _waiting_key(bucket: Bucket) -> bytes:
    return b"W" + _bucket_part(bucket)


class History:
    def __init__(
        self, store: ShardStore, version: int, kept_buckets: Mapping[int, int], cache_bytes: int
    ) -> None:
        self._store = store
        self._rows = store.families[BUCKETS] if version > VERSION_OF_FIRST_RELEASE else store
        self._kept_buckets = kept_buckets
        self._hitters: BoundedCache[Bucket, HeavyHitters] = BoundedCache(cache_bytes)
        self._starts = {
            span: [read_signed(key[2:]) for key, _ in store.scan(b"N" + SPAN_LETTERS[span])]
            for span in kept_buckets
        }
        # Stored, so that raising the bound cannot bring back a bucket that has lost uses.
        self.horizons = {
            span: read_signed(store.get(b"H" + SPAN_LETTERS[span]) or signed_part(EARLIEST))
            for span in kept_buckets
        }
        # A restart forgets these until their next use, which costs reads a little and no more.
        self.due: set[Bucket] = set()
        self._due_when_passed: set[Bucket] = set()
        # Of all the hours. It is read when first asked for, and kept up from then on.
        self._locale_uses: Counter[str] | None = None

    def bucket_count(self) -> int:
        return sum(map(len, self._starts.values()))

    def extend_to(self, times: Iterable[int], writes: Writes) -> None:
        """Note that these times have traffic, and drop the oldest buckets past the bound."""
        moments = np.fromiter(times, np.int64)
        for span, starts in self._starts.items():
            for start in set((moments - moments % span).tolist()):
                key = b"N" + _time_part(span, start)
                if start >= self.horizons[span] and self._store.get(key) is None:
                    insort(starts, start)
                    writes.put(key, b"")
                    pending = self._due_when_passed
                    self.due.update(each for each in pending if each.start + each.span <= start)
            if (excess := len(starts) - self._kept_buckets[span]) > 0:
                for start in starts[:excess]:
                    self._drop(span, start, writes)
                self.horizons[span] = starts[excess - 1] + span
                writes.put(b"H" + SPAN_LETTERS[span], signed_part(self.horizons[span]))
                del starts[:excess]

    def _drop(self, span: int, start: int, writes: Writes) -> None:
        if span == HOUR and self._locale_uses is not None:
            self._locale_uses.subtract(self.uses_by_locale(span, start))
        time_part = _time_part(span, start)
        writes.delete(b"N" + time_part)
        for prefix, family in ((b"W", self._store), (b"K", self._rows)):
            for key, _ in family.scan(prefix + time_part):
                writes.delete(key, family.handle)

    def append(self, uses: UseWriter, writes: Writes) -> None:
        blocks: defaultdict[Bucket, list[Block]] = defaultdict(list)
        for at, locales, block in uses.blocks():
            for span, horizon in self.horizons.items():
                if (start := floor_to(at, span)) >= horizon:
                    for locale in (ALL_LOCALES, *(locales or "").split()):
                        blocks[Bucket(span, start, locale)].append(block)
        keys = list(map(_waiting_key, blocks))
        rows = self._store.get_many(keys)
        for (bucket, added), key, stored in zip(blocks.items(), keys, rows, strict=True):
            waiting = _decode_waiting(stored) if stored else _Waiting()
            uses_before = waiting.uses
            for block in join_blocks(added):
                encoded = msgpack.encode(block)
                writes.put(_block_key(bucket, waiting.blocks), encoded, self._rows.handle)
                waiting.blocks += 1
                waiting.uses += net_uses(block)
                waiting.work += block.term_count + _BLOCK_WORK
            writes.put(key, msgpack.encode(waiting))
            if bucket.span == HOUR and self._locale_uses is not None:
                self._locale_uses[bucket.locale] += waiting.uses - uses_before
            self._hitters.discard(bucket)
            if waiting.work >= waiting.fold_at:
                self.due.add(bucket)
            elif waiting.work >= _LAST_FOLD_WORK:
                self._due_when_passed.add(bucket)

    def fold(self, bucket: Bucket) -> Folded | None:
        """The bucket's summary with all that waits. Nothing may be appended until it is stored."""
        self._due_when_passed.discard(bucket)
        if bucket.start < self.horizons[bucket.span]:
            return None
        blocks = self._blocks(bucket)
        counted, hitters = self._summary(bucket, blocks)
        return Folded(bucket, len(blocks), sketch.encode(counted), msgpack.encode(hitters.encode()))

    def store(self, folded: Folded, writes: Writes) -> None:
        bucket, family = folded.bucket, self._rows.handle
        writes.put(_row_key(bucket, _SKETCH), folded.sketch, family)
        writes.put(_row_key(bucket, _TALLY), folded.hitters, family)
        for number in range(folded.block_count):
            writes.delete(_block_key(bucket, number), family)
        [uses] = self.uses([bucket])
        writes.put(_waiting_key(bucket), msgpack.encode(_Waiting(0, 0, _LATER_FOLD_WORK, uses)))

    def buckets(self, span: int, locale: str) -> list[Bucket]:
        """All that are kept, oldest first."""
        return [Bucket(span, start, locale) for start in self._starts[span]]

    def uses(self, buckets: list[Bucket]) -> list[int]:
        rows = self._store.get_many(list(map(_waiting_key, buckets)))
        return [_decode_waiting(row).uses if row else 0 for row in rows]

    def uses_by_locale(self, span: int, start: int) -> dict[str, int]:
        prefix = b"W" + _time_part(span, start)
        rows = self._store.scan(prefix)
        return {key[len(prefix) : -1].decode(): _decode_waiting(row).uses for key, row in rows}

    def all_uses_by_locale(self) -> dict[str, int]:
        if self._locale_uses is None:
            found: Counter[str] = Counter()
            for start in self._starts[HOUR]:
                found.update(self.uses_by_locale(HOUR, start))
            self._locale_uses = found
        return dict(self._locale_uses)

    def uses_by_slot(self, bucket: Bucket) -> list[int]:
        uses: list[int] = self.hitters(bucket).only(_TRAFFIC).uses[0].tolist()
        return uses

    def hitters(self, bucket: Bucket) -> HeavyHitters:
        if bucket.start < self.horizons[bucket.span]:
            return HeavyHitters.empty(np.empty(0, np.uint64))
        hitters = self._hitters.get(bucket)
        if hitters is None:
            blocks = self._blocks(bucket)
            hitters = self._summary(bucket, blocks)[1] if blocks else self._stored_hitters(bucket)
            self._hitters.put(bucket, hitters, hitters.size_bytes)
        return hitters

    def decayed_cells(self, baseline: Baseline, terms: Hashes, fine_from: int) -> Floats:
        """The terms' cells. Five minutes from before `fine_from` are read from their hour."""
        sketched, from_slots = [], np.zeros(len(terms))
        for bucket, weight in baseline:
            if bucket.span == HOUR or bucket.start >= fine_from:
                sketched.append((bucket, weight))
                continue
            hour = self.hitters(Bucket(HOUR, floor_to(bucket.start, HOUR), bucket.locale))
            rows, slot = find(hour.terms, terms), bucket.start % HOUR // FIVE_MINUTES
            from_slots[rows >= 0] += weight * hour.uses[rows[rows >= 0], slot]
        cells: Floats = self.decayed_sketch(sketched)[sketch.cells_of(terms)] + from_slots
        return cells

    def decayed_sketch(self, baseline: Baseline) -> Floats:
        decayed = np.zeros(sketch.CELLS)
        for bucket, weight in baseline:
            stored = self._rows.get(_row_key(bucket, _SKETCH)) or b""
            if blocks := self._blocks(bucket):
                # Whole counts cancel exactly. Weighted first, a use and its retraction may not.
                counted = np.zeros(sketch.CELLS)
                sketch.add_encoded(counted, stored)
                for block in join_blocks(blocks):
                    sketch.add(counted, *weighted_terms(block))
                decayed += weight * counted
            elif stored:
                sketch.add_encoded(decayed, stored, weight)
        return decayed

    def _blocks(self, bucket: Bucket) -> list[Block]:
        stored = self._store.get(_waiting_key(bucket))
        numbers = range(_decode_waiting(stored).blocks if stored else 0)
        keys = [_block_key(bucket, number) for number in numbers]
        return [_decode_block(data) for data in self._rows.get_many(keys) if data]

    def _stored_hitters(self, bucket: Bucket) -> HeavyHitters:
        if stored := self._rows.get(_row_key(bucket, _TALLY)):
            return HeavyHitters.decode(_decode_hitters(stored))
        return HeavyHitters.empty(np.empty(0, np.uint64))

    def _summary(self, bucket: Bucket, blocks: list[Block]) -> tuple[Floats, HeavyHitters]:
        counted, hitters = np.zeros(sketch.CELLS), self._stored_hitters(bucket)
        sketch.add_encoded(counted, self._rows.get(_row_key(bucket, _SKETCH)) or b"")
        for block in join_blocks(blocks):
            hitters = fold(counted, hitters, read_uses(block, bucket.span))
        return counted, hitters
