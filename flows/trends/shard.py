"""A shard of `trends`, and the aggregates that it gives to `flows.trends.ranking.board`."""

import time
from collections import Counter
from typing import Annotated, Any

import numpy as np
from msgspec import Struct
from pydantic import Field

from connectors.control import Stats
from connectors.shard_store import MIB, Writes
from flows.shard import ProjectionSettings, Shard, query
from flows.state.keys import id_hash
from flows.trends import scoring
from flows.trends.counting.acts import acts_among
from flows.trends.counting.buckets import History
from flows.trends.counting.heavy_hitters import MAX_TERMS, EncodedHitters, HeavyHitters, unite
from flows.trends.counting.latest import latest_time
from flows.trends.counting.ledger import Ledger
from flows.trends.links import spelled_links
from flows.trends.proper_names import is_written_as_name
from flows.trends.sketch import Floats, Hashes
from flows.trends.terms import ALL_TRAFFIC, counted_text, is_link, spelled_terms
from flows.trends.windows import FIVE_MINUTES, HOUR, Bucket, Window, floor_to
from schemas.events import Event

_NOMINEES = 896
_HASHTAG_NOMINEES = 128
LINK_NOMINEES = 512
_POSTS_PER_WITNESS = 64
_HITTERS_CACHE_BYTES = 32 * MIB
_HELD_AUTHORS = 1 << 17
# Buckets fall due together, and new posts should not wait for all of them.
_MAINTENANCE_SECONDS = 0.05


class TrendsSettings(ProjectionSettings):
    hourly_buckets: int = Field(
        9_600,
        ge=1,
        description="How many hours of counts are kept, which bounds how far back `at=` can look."
        " Hours without posts do not count.",
    )
    five_minute_buckets: int = Field(
        288,
        ge=1,
        description="How many five-minute buckets of counts are kept. Those without posts do not"
        " count.",
    )
    min_authors: int = Field(
        3,
        ge=1,
        description="How many distinct authors must use a term within the window for it to trend.",
    )
    denied_terms: tuple[Annotated[str, Field(max_length=200)], ...] = Field(
        (),
        max_length=10_000,
        description="A list of hashtags, words, two-word phrases and links that never trend, nor do"
        " their stories. `feedloom denials add` adds to them.",
    )


class Overview(Struct, array_like=True):
    latest: int | None
    horizons: dict[int, int]


class Measures(Struct, array_like=True):
    hitters: EncodedHitters
    # Float64 cells by baseline, row of the sketch and term. Shards' cells are added before the
    # least is taken, which gives just what one sketch of everything would.
    baseline_cells: bytes
    # Some bucket had more terms than it keeps, so it may have missed a term's first uses.
    is_crowded: bool


class Sighting(Struct, array_like=True, frozen=True, order=True, gc=False):
    term: int
    author: int
    post_id: str
    spelling: str
    # Of the text that has this spelling.
    text_hash: int = 0
    # The account that wrote or reposted the post, if its id is known.
    account_id: str = ""
    is_name: bool = False
    # All that the post counts for.
    packed_terms: bytes = b""

    @property
    def post_terms(self) -> list[int]:
        terms: list[int] = np.frombuffer(self.packed_terms, "<u8").tolist()
        return terms


class TrendsShard(Shard[TrendsSettings]):
    locks_late = True

    def load(self) -> None:
        kept = {HOUR: self.settings.hourly_buckets, FIVE_MINUTES: self.settings.five_minute_buckets}
        self._ledger = Ledger(self.store, _HELD_AUTHORS // self.identity.count)
        cache_bytes = _HITTERS_CACHE_BYTES // self.identity.count
        self._history = History(self.store, self.identity.version, kept, cache_bytes)

    def apply(self, events: list[Event], analyses: list[Any], writes: Writes) -> None:
        acts = acts_among(events)
        uses = self._ledger.apply(events, acts, dict(analyses), writes)
        self.lock_queries()
        self._history.extend_to([at for _, _, at in acts], writes)
        self._history.append(uses, writes)

    @property
    def has_backlog(self) -> bool:
        return self._ledger.recounts > 0

    def maintain(self) -> None:
        until = time.monotonic() + _MAINTENANCE_SECONDS
        while self.has_backlog or self._history.due:
            if self.has_backlog:
                self.upkeep_steps += 1
                with self.transaction(locks_late=True) as writes:
                    self.apply([], [], writes)
            # Reads pay for what is not folded, so a recount must not outrun the folds.
            while self._history.due:
                self._fold_one()
                if time.monotonic() >= until and not self.has_backlog:
                    return
            if time.monotonic() >= until:
                return

    def finish(self) -> None:
        while self._history.due:
            self._fold_one()

    def _fold_one(self) -> None:
        # Only this thread changes the history, so the sums are done without the lock.
        if folded := self._history.fold(self._history.due.pop()):
            with self.transaction() as writes:
                self._history.store(folded, writes)
                self.counters["folds"] += 1

    def gauges(self) -> Stats:
        return {"buckets": self._history.bucket_count(), "recounts": self._ledger.recounts}

    @query
    def overview(self) -> Overview:
        return Overview(latest_time(self._history, self._ledger), self._history.horizons)

    @query
    def volume(self, span: int, locale: str) -> dict[int, int]:
        """Posts and reposts, by the start of each bucket that has some."""
        buckets = self._history.buckets(span, locale)
        counted = zip(buckets, self._history.uses(buckets), strict=True)
        return {bucket.start: uses for bucket, uses in counted if uses}

    @query
    def volume_within(self, start: int, end: int, locale: str) -> dict[int, int]:
        """As `volume`, by five minutes. They are read from their hours, which are kept longer."""
        return {
            at: uses
            for hour in range(floor_to(start, HOUR), end, HOUR)
            for slot, uses in enumerate(self._history.uses_by_slot(Bucket(HOUR, hour, locale)))
            if uses and start <= (at := hour + slot * FIVE_MINUTES) < end
        }

    @query
    def all_locales(self) -> dict[str, int]:
        """Posts and reposts in all the hours that are kept."""
        return self._history.all_uses_by_locale()

    @query
    def locales(self, window: Window) -> dict[str, int]:
        """Posts and reposts in the buckets that the window touches."""
        found: Counter[str] = Counter()
        for bucket in window.buckets():
            found.update(self._history.uses_by_locale(bucket.span, bucket.start))
        return dict(found)

    @query
    def nominate(self, window: Window) -> dict[int, float]:
        """The terms that look most surprising from here, and by how much."""
        return self._nominees(window, _NOMINEES)

    @query
    def nominate_widely(self, window: Window) -> dict[int, float]:
        """As many as can be measured at once."""
        return self._nominees(window, MAX_TERMS)

    @query
    def nominate_links(self, window: Window) -> dict[int, float]:
        return self._nominees(window, LINK_NOMINEES, of_links=True)

    def _nominees(self, window: Window, count: int, *, of_links: bool = False) -> dict[int, float]:
        names, uses, authors = [], [], []
        for bucket in window.buckets():
            hitters = self._history.hitters(bucket)
            within = hitters.uses[:, np.array(window.parts_of(bucket)) >= 0].sum(axis=1)
            names.append(hitters.terms[within > 0])
            uses.append(within[within > 0])
            authors.append(np.minimum(hitters.distinct_authors(), within)[within > 0])
        terms, indexes = np.unique(np.concatenate(names), return_inverse=True)
        if ALL_TRAFFIC not in terms:
            return {}
        traffic = int(terms.searchsorted(np.uint64(ALL_TRAFFIC)))
        baselines = self._baseline_cells(window, terms).min(axis=1)
        all_uses = np.bincount(indexes, np.concatenate(uses)).astype(np.float64)
        expected = scoring.expected_uses(baselines, all_uses, traffic)
        # Authors are summed over buckets here, which can only flatter a term.
        observed = np.bincount(indexes, np.concatenate(authors)).astype(np.float64)
        surprise = scoring.surprise(observed, expected, observed[traffic])
        ranked = np.argsort(-surprise, kind="stable")
        ranked = ranked[is_link(terms[ranked]) == of_links]
        hashtags = ranked[terms[ranked] & np.uint64(1) == 1]
        chosen = np.union1d(ranked[:count], hashtags[:_HASHTAG_NOMINEES])
        return dict(zip(terms[chosen].tolist(), surprise[chosen].tolist(), strict=True))

    @query
    def measure(self, window: Window, sorted_terms: list[int]) -> Measures:
        terms = np.array(sorted_terms, np.uint64)
        total, is_crowded = HeavyHitters.empty(terms), False
        for bucket in window.buckets():
            hitters = self._history.hitters(bucket)
            is_crowded |= len(hitters.terms) == MAX_TERMS
            if len(hitters.terms):
                total = unite([total, hitters.only(terms).in_parts(window.parts_of(bucket))])
        return Measures(total.encode(), self._baseline_cells(window, terms).tobytes(), is_crowded)

    @query
    def seen_before(self, authors: list[int], at: int) -> list[bool]:
        return self._ledger.authors.seen_before(authors, at)

    @query
    def sightings(self, window: Window, witnesses: list[tuple[int, int, int]]) -> list[Sighting]:
        """For each term, author and part of the window, a post that the use came from."""
        places = {(author, part) for _, author, part in witnesses}
        post_ids = {
            (author, part): self._ledger.post_ids_by(
                author, *window.times_of(part), _POSTS_PER_WITNESS
            )
            for author, part in places
        }
        counted = self._ledger.counted({post_id for ids in post_ids.values() for post_id in ids})
        found = {}
        for term, author, part in witnesses:
            packed = term.to_bytes(8, "little")
            ids = [post_id for post_id in post_ids[author, part] if post_id in counted]
            if ids := [post_id for post_id in ids if packed in counted[post_id].terms]:
                found[term, author] = min(ids)
        posts = self._ledger.posts.get_many(list(set(found.values())))
        texts = {post_id: counted_text(post) for post_id, post in posts.items()}
        spelled = {post_id: spelled_terms(text) for post_id, text in texts.items()}
        for post_id in posts.keys() & {found[key] for key in found if is_link(key[0])}:
            spelled[post_id] |= spelled_links(posts[post_id])
        hashes = {post_id: id_hash(text) for post_id, text in texts.items()}
        ids_of = self._ledger.authors.ids_of(list({author for _, author in found}))
        return [
            Sighting(
                term,
                author,
                post_id,
                spelling,
                hashes[post_id],
                ids_of[author],
                is_written_as_name(spelling, texts[post_id]),
                counted[post_id].terms,
            )
            for (term, author), post_id in found.items()
            if (spelling := spelled[post_id].get(term))
        ]

    def _baseline_cells(self, window: Window, terms: Hashes) -> Floats:
        cells_of = self._history.decayed_cells
        return np.array([cells_of(each, terms, window.fine_from) for each in window.baselines])
