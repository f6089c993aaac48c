"""What `verify` compares in `trends`: ledger and sketches exactly, heavy hitters within a bound."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from flows.contents import (
    POST_TABLES,
    Comparison,
    Contents,
    Difference,
    Table,
    a_hash,
    a_time,
    an_id,
    as_struct,
    differ,
    last_id,
    paired,
    show_stored_stamp,
    show_time,
)
from flows.graph.accounts import Account
from flows.state.keys import read_signed
from flows.trends import sketch
from flows.trends.counting.authors import AUTHOR_BYTES, TIME_BYTES
from flows.trends.counting.buckets import SPAN_LETTERS, VERSION_OF_FIRST_RELEASE, History
from flows.trends.counting.heavy_hitters import MAX_TERMS, HeavyHitters, authors_of, indexes_of
from flows.trends.links import MAX_LINKS_PER_POST
from flows.trends.sketch import Counts, Hashes
from flows.trends.terms import ALL_TRAFFIC, MAX_TERMS_PER_POST
from flows.trends.windows import ALL_LOCALES, HOUR, Bucket, floor_to
from schemas.times import format_time

_LEDGER = (
    *POST_TABLES,
    Table("repost", b"R", (an_id, last_id), show_stored_stamp),
    Table("reposted", b"S"),
    Table("account", b"A", read=as_struct(Account)),
    Table("first seen", b"F", (a_hash(AUTHOR_BYTES),), lambda row: show_time(row[:TIME_BYTES])),
    Table("act", b"B", (a_hash(AUTHOR_BYTES), a_time, last_id)),
)
# Heavy hitters miss the uses from before a term was among the commonest in the sketch: at
# most this share of all that the bucket has counted.
_MISSED_SHARE = 1 / MAX_TERMS + math.e / sketch.WIDTH
_SPANS = {letter: span for span, letter in SPAN_LETTERS.items()}


def _bucket(key: bytes) -> Bucket:
    return Bucket(_SPANS[key[1:2]], read_signed(key[2:10]), key[10:-1].decode())


def _label(bucket: Bucket) -> list[str]:
    return ["1h" if bucket.span == HOUR else "5m", format_time(bucket.start), bucket.locale]


def _sample_gaps(found: HeavyHitters, fresh: HeavyHitters) -> Counts:
    """For each term, the uses by authors whom both samples cover that only one of them has."""
    keys = np.concatenate([found.keys, fresh.keys])
    is_covered = authors_of(keys) < np.minimum(found.limits, fresh.limits)[indexes_of(keys)]
    entries, places = np.unique(keys[is_covered], return_inverse=True)
    gaps = np.bincount(places, np.concatenate([found.counts, -fresh.counts])[is_covered])
    return np.bincount(indexes_of(entries), np.abs(gaps), len(found.terms)).astype(np.int64)


def _compare_hitters(
    bucket: Bucket, found: HeavyHitters, fresh: HeavyHitters, slack: int
) -> Iterator[Difference]:
    everything: Hashes = np.union1d(found.terms, fresh.terms)
    for start in range(0, len(everything), MAX_TERMS):
        terms = everything[start : start + MAX_TERMS]
        ours, theirs = found.only(terms), fresh.only(terms)
        is_miscounted = np.abs(ours.uses - theirs.uses).max(axis=1) > slack
        gaps = _sample_gaps(ours, theirs)
        for index in np.flatnonzero(is_miscounted | (gaps > 2 * slack)).tolist():
            key = [*_label(bucket), f"term {terms[index]:016x}"]
            if is_miscounted[index]:
                expected = f"{theirs.uses[index].tolist()}, each within {slack}"
                yield differ("tally", key, ours.uses[index].tolist(), expected)
            else:
                yield differ("authors", key, f"{gaps[index]} uses off", f"at most {2 * slack}")


def _buckets(comparison: Comparison) -> Iterator[Difference]:
    stores = comparison.found.store, comparison.fresh.store
    spans = dict.fromkeys(_SPANS.values(), 0)
    version = comparison.found.identity.version
    found, fresh = (History(store, version, spans, cache_bytes=0) for store in stores)
    # The bound on buckets may have been another when one of them was built.
    horizons = {span: max(found.horizons[span], fresh.horizons[span]) for span in spans}
    for key, ours, theirs in paired(*(store.scan(b"N") for store in stores)):
        bucket = _bucket(key)
        if ours != theirs and bucket.start >= horizons[bucket.span]:
            sides = (None if side is None else "present" for side in (ours, theirs))
            yield differ("bucket", _label(bucket)[:2], *sides)

    acts: Counter[tuple[int, int]] = Counter()
    for key, _ in stores[1].scan(b"B"):
        at = read_signed(key[1 + AUTHOR_BYTES :][:8])
        acts.update((span, floor_to(at, span)) for span in spans if at >= horizons[span])
    for key, _, _ in paired(*(store.scan(b"W") for store in stores)):
        if (bucket := _bucket(key)).start < horizons[bucket.span]:
            continue
        counted, expected = (side.decayed_sketch([(bucket, 1)]) for side in (found, fresh))
        total = expected.sum() / sketch.DEPTH
        if cells := np.count_nonzero(counted != expected):
            held = f"{counted.sum() / sketch.DEPTH:.0f} uses, {cells} cells off"
            yield differ("sketch", _label(bucket), held, f"{total:.0f} uses")
            continue
        if (uses := found.uses([bucket])) != (wanted := fresh.uses([bucket])):
            yield differ("volume", _label(bucket), *uses, *wanted)
        whole = fresh.decayed_sketch([(Bucket(bucket.span, bucket.start, ALL_LOCALES), 1)])
        remaining = sketch.estimate(whole, np.array([ALL_TRAFFIC], np.uint64))[0]
        retracted = max(acts[bucket.span, bucket.start] - remaining, 0)
        # What no longer counts may have crowded terms out while it did.
        most = total + retracted * (MAX_TERMS_PER_POST + MAX_LINKS_PER_POST + 1)
        slack = int(most * _MISSED_SHARE) if most > MAX_TERMS else 0
        yield from _compare_hitters(bucket, found.hitters(bucket), fresh.hitters(bucket), slack)


def _differences(comparison: Comparison) -> Iterator[Difference]:
    yield from comparison.rows(*_LEDGER)
    # 0.1.0's analyzer is gone, so what it counted cannot be worked out again.
    if comparison.found.identity.version > VERSION_OF_FIRST_RELEASE:
        yield from comparison.rows(Table("contribution", b"T"))
        yield from _buckets(comparison)


VERIFICATION = Contents(_differences)
