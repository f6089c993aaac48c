"""Every use of every term, kept: the truth for the sketches, and the input of simpler rules."""

from collections.abc import Sequence

import numpy as np

from flows.trends import scoring
from flows.trends.sketch import Floats
from flows.trends.terms import ALL_TRAFFIC, hashed_terms
from flows.trends.usage import Usage
from flows.trends.windows import Window
from schemas.events import Engagement, PostPublished

# Mastodon's default: a tag needs this many accounts.
_MASTODON_THRESHOLD = 5


class ExactCounts:
    """Of publishes and reposts that each come once. Scores are by index into `terms`."""

    def __init__(self, events: Sequence[PostPublished | Engagement]) -> None:
        texts = {event.post_id: event.text for event in events if isinstance(event, PostPublished)}
        packed = dict(zip(texts, hashed_terms(list(texts.values())), strict=True))
        acts = sorted(
            (event for event in events if event.post_id in texts), key=lambda event: event.at
        )
        sizes = [len(packed[act.post_id]) // 8 for act in acts]
        names = [act.author_id if isinstance(act, PostPublished) else act.actor_id for act in acts]
        used = np.frombuffer(b"".join([packed[act.post_id] for act in acts]), "<u8")
        self.terms, self._indexes = np.unique(used, return_inverse=True)
        self._authors = np.unique(names, return_inverse=True)[1].repeat(sizes)
        self._times = np.array([act.at for act in acts]).repeat(sizes)
        self._traffic = int(self.terms.searchsorted(np.uint64(ALL_TRAFFIC)))

    def uses(self, start: int, end: int) -> Floats:
        rows = slice(*self._times.searchsorted([start, end]))
        return np.bincount(self._indexes[rows], minlength=len(self.terms)).astype(np.float64)

    def authors(self, start: int, end: int) -> Floats:
        rows = slice(*self._times.searchsorted([start, end]))
        pairs = np.unique(self._indexes[rows] << 32 | self._authors[rows])
        return np.bincount(pairs >> 32, minlength=len(self.terms)).astype(np.float64)

    def surprise(self, window: Window, usage: Usage, min_authors: int) -> Floats:
        """Feedloom's own score before discounts, and zero for what would not trend."""
        baselines = np.zeros((len(window.baselines), len(self.terms)))
        for row, baseline in zip(baselines, window.baselines, strict=True):
            for bucket, weight in baseline:
                row += weight * self.uses(bucket.start, bucket.start + bucket.span)
        uses, authors = self.uses(window.start, window.end), self.authors(window.start, window.end)
        expected = scoring.expected_uses(baselines, uses, self._traffic, usage.rates(self.terms))
        surprise = scoring.surprise(authors, expected, authors[self._traffic])
        is_trending = scoring.is_trending(authors, uses, expected, surprise, min_authors)
        return np.where(is_trending & (self.terms != ALL_TRAFFIC), surprise, 0)

    def plain_counter(self, window: Window) -> Floats:
        return np.where(self.terms != ALL_TRAFFIC, self.uses(window.start, window.end), 0)

    def mastodon(self, window: Window) -> Floats:
        """With the window for today, and the one before it for yesterday."""
        today = self.authors(window.start, window.end)
        yesterday = np.maximum(self.authors(2 * window.start - window.end, window.start), 1)
        counts = (today >= np.maximum(yesterday, _MASTODON_THRESHOLD)) & (self.terms != ALL_TRAFFIC)
        return np.where(counts, (today - yesterday) ** 2 / yesterday, 0)

    def best(self, scores: Floats, count: int) -> set[int]:
        first = np.argsort(-scores, kind="stable")[:count]
        return set(self.terms[first[scores[first] > 0]].tolist())
