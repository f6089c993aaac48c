"""A shard's segments through their life: fresh, sealed, merged. A post is live in at most one."""

from collections import defaultdict
from itertools import count
from operator import attrgetter

from msgspec import msgpack

from connectors.shard_store import ShardStore, Writes
from flows.search.analysis import Analysis, terms_of_posts
from flows.search.index.fresh import FreshSegment, NumberedPosts
from flows.search.index.merging import Merge, seal
from flows.search.index.sealed import SEGMENTS, Held, SealedSegment, Summary, stored_segments
from flows.search.language.matching import is_searchable
from flows.search.settings import SearchSettings
from flows.search.stems import VERSION_WITHOUT_STEMS, stemmer_of
from flows.shard import Transaction
from flows.state.post_rules import Post, PostTable
from schemas import times

Segment = FreshSegment | SealedSegment

# Bounds a merge's memory and the longest list that a query reads.
_MAX_SEGMENT_POSTS = 1 << 22
_MAX_DEAD_SHARE = 0.25
# So many of the smallest segments may be merged at once.
_WIDE_MERGE = 16
# The sources of so large a merge are worth a compaction, which takes them off the disk.
_FLUSHED_MERGE_POSTS = 1 << 17
# Bounds the fresh segment's memory where posts are long.
_MAX_FRESH_ENTRIES = 1 << 23
# The ids that each commit added to the fresh segment. A restart indexes those posts again.
_JOURNAL = b"F"
# Stands for a tier among the running merges.
_PURGE = -1


class Index:
    def __init__(
        self,
        store: ShardStore,
        posts: PostTable,
        settings: SearchSettings,
        version: int,
        held_bytes: int = 0,
    ) -> None:
        self.has_stems = version > VERSION_WITHOUT_STEMS
        self._store = store
        self._settings = settings
        self._held = Held.within(store, held_bytes)
        stored = stored_segments(store, self._held)
        self.sealed = [segment for segment in stored if segment.size]
        self._abandoned = [segment for segment in stored if not segment.size]
        self._segment_numbers = count(max((segment.number for segment in stored), default=0) + 1)
        self._merges: dict[int, Merge] = {}

        self.fresh = FreshSegment()
        journal = [msgpack.decode(ids) for _, ids in store.scan(_JOURNAL)]
        self._journal_length = len(journal)
        journalled = posts.get_many([post_id for ids in journal for post_id in ids])
        live = list(filter(is_searchable, journalled.values()))
        self.fresh.add(self.number(live, []))

    @property
    def segments(self) -> list[Segment]:
        return [self.fresh, *self.sealed] if self.fresh.size else [*self.sealed]

    def number(self, posts: list[Post], analyses: list[Analysis]) -> NumberedPosts:
        """For the next `add`. Queries need not wait."""
        sort_keys = [(-post.at, post.post_id) for post in posts]
        numbered = self.fresh.number(sort_keys, terms_of_posts(posts, analyses))
        if not self.has_stems:
            return numbered
        return self.fresh.with_stems(numbered, list(map(stemmer_of, posts)))

    def add(self, posts: NumberedPosts, writes: Writes) -> None:
        if not posts.sort_keys:
            return
        self.fresh.add(posts)
        ids = [post_id for _, post_id in posts.sort_keys]
        writes.put(_JOURNAL + self._journal_length.to_bytes(4), msgpack.encode(ids))
        self._journal_length += 1

    def remove(self, posts: list[Post], writes: Writes) -> None:
        touched = set()
        for post in posts:
            sort_key = (-post.at, post.post_id)
            if not self.fresh.remove(sort_key):
                touched.add(next(segment for segment in self.sealed if segment.remove(sort_key)))
        for segment in touched:
            segment.save_overlay(writes)

    def seal_if_full(self, transaction: Transaction) -> None:
        # The journal's length counts too: a restart forgets the dead, but not their entries.
        is_full = max(self.fresh.size, self._journal_length) >= self._settings.fresh_posts
        if not is_full and self.fresh.entry_count < _MAX_FRESH_ENTRIES:
            return
        target = self._new_segment()
        rows = seal(self.fresh, target)
        with transaction() as writes:
            target.save_rows(rows, writes)
            self._publish(target, writes)
            for entry in range(self._journal_length):
                writes.delete(_JOURNAL + entry.to_bytes(4))
            self.fresh, self._journal_length = FreshSegment(), 0

    def merge_step(self, transaction: Transaction, *, is_behind: bool) -> bool:
        """One short piece of merging. False if there is none to do."""
        if self._abandoned:
            with transaction() as writes:
                self._abandoned.pop().erase(writes)
            return True
        self._start_merges(is_behind)
        if not self._merges:
            return False
        # The smallest first, so that new segments do not pile up behind a long merge.
        tier = min(self._merges, key=lambda tier: sum(s.size for s in self._merges[tier].sources))
        merge = self._merges[tier]
        rows = next(merge.steps, None)
        with transaction() as writes:
            if rows is not None:
                merge.target.save_rows(rows, writes)
                merge.target.mark_unfinished(writes)
            else:
                self._replace_sources(self._merges.pop(tier), writes)
        if rows is None and sum(source.size for source in merge.sources) >= _FLUSHED_MERGE_POSTS:
            self._store.families[SEGMENTS].start_flush()
        return True

    def _replace_sources(self, merge: Merge, writes: Writes) -> None:
        merge.target.dead = merge.dead_since_copied()
        self._publish(merge.target, writes)
        for source in merge.sources:
            self.sealed.remove(source)
            source.erase(writes)

    def _publish(self, segment: SealedSegment, writes: Writes) -> None:
        if not segment.size:
            segment.erase(writes)
            return
        segment.summary.sealed_at = times.now()
        segment.save_summary(writes)
        segment.save_overlay(writes)
        self.sealed.append(segment)

    def _new_segment(self) -> SealedSegment:
        return SealedSegment(self._store, self._held, next(self._segment_numbers), Summary())

    def _start_merges(self, is_behind: bool) -> None:
        """At most one a tier, of neighbours in time, and one that only drops the dead.

        A worker that is far behind lets the smallest gather until one merge can skip a tier.
        """
        factor = self._settings.merge_factor
        busy = {source for merge in self._merges.values() for source in merge.sources}
        tiers: defaultdict[int, list[SealedSegment]] = defaultdict(list)
        for segment in sorted(set(self.sealed) - busy, key=attrgetter("first"), reverse=True):
            if self._has_dead_to_drop(segment):
                tiers[_PURGE].append(segment)
            elif segment.size * 2 <= _MAX_SEGMENT_POSTS:
                tiers[self._tier(segment)].append(segment)
        for tier, segments in tiers.items():
            most = {_PURGE: 1, 0: max(factor, _WIDE_MERGE)}.get(tier, factor)
            most = min(most, max(1, _MAX_SEGMENT_POSTS // max(each.size for each in segments)))
            least = most if is_behind else min(most, factor)
            if tier not in self._merges and len(segments) >= least:
                self._merges[tier] = Merge(segments[:most], self._new_segment())

    def _has_dead_to_drop(self, segment: SealedSegment) -> bool:
        age_hours = (times.now() - segment.summary.sealed_at) / times.HOUR
        share = 0 if age_hours >= self._settings.tombstone_hours else _MAX_DEAD_SHARE
        return len(segment.dead) > segment.size * share

    def _tier(self, segment: SealedSegment) -> int:
        # Halved, so that a merge which dropped some posts still moves up a tier.
        tier, bound = 0, self._settings.fresh_posts * self._settings.merge_factor / 2
        while segment.size > bound:
            tier, bound = tier + 1, bound * self._settings.merge_factor
        return tier
