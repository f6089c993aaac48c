"""From the shards' merged aggregates to scored terms."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from flows.trends import scoring
from flows.trends.counting.heavy_hitters import EVERY_AUTHOR, HeavyHitters, authors_of, slots_of
from flows.trends.ranking.crowds import Crowds
from flows.trends.sketch import Counts, Floats, Hashes
from flows.trends.sorted_arrays import run_starts
from flows.trends.terms import ALL_TRAFFIC, is_link
from flows.trends.usage import Usage

_FINALISTS = 256
_HASHTAG_FINALISTS = 128
# A word or phrase may name a story if it has this share of the authors of its broadest term.
NAMING_SHARE = 0.15
# New accounts are a flood if they are this share of all authors,
_FLOOD_SHARE = 0.05
_FEWEST_IN_FLOOD = 8
# or if they are a large crowd that has its term nearly to itself. News draws regulars too.
_LARGE_CROWD = 64
_ALONE_SHARE = 0.9
# This share of a flood must have other words in common, and in a large crowd more than a slogan.
_TALKING_SHARE = 0.25


class Measured(NamedTuple):
    """Some terms and all traffic, in one window."""

    hitters: HeavyHitters
    # Rows of decayed counts, with a column for each term.
    baselines: Floats
    is_crowded: bool

    def is_exact(self, index: int) -> bool:
        """Whether all the term's authors were counted, and not a sample of them."""
        return not self.is_crowded and int(self.hitters.limits[index]) == EVERY_AUTHOR


@dataclass(frozen=True)
class Sample:
    """A term's sampled authors in order of hash, each with their latest use."""

    limit: int
    authors: Hashes
    parts: Counts
    signatures: Hashes


@dataclass(frozen=True)
class Candidate:
    term: int
    score: float
    # The score before discounts and fading.
    surprise: float
    authors: float
    is_exact: bool
    expected_authors: float
    series: list[int]
    # Shares of its authors that the score leaves out.
    pasted: float
    new_accounts: float
    # Without those authors it would not trend.
    is_suspect: bool
    sample: Sample
    # What it was scored against.
    expected_uses: float
    all_authors: float

    @property
    def only_names(self) -> bool:
        """It is a phrase that does not trend by itself, and has the score of its word."""
        return self.surprise < scoring.MIN_SURPRISE

    def holds_with(self, share: float, min_authors: int) -> bool:
        """Whether that share of its authors would be enough for the list that it is in."""
        authors, surprise = self._believed(share)
        return authors >= min_authors and surprise >= scoring.MIN_SURPRISE

    def thinned(self, share: float) -> "Candidate":
        """With only that share of its authors, with which it must hold."""
        if share == 1:
            return self
        score = round(self.score * self._believed(share)[1] / self._believed(1)[1], 4)
        authors, series = self.authors * share, scoring.thinned(self.series, share)
        surprise = self._surprise_of(authors)
        return replace(self, score=score, surprise=surprise, authors=authors, series=series)

    def _believed(self, share: float) -> tuple[float, float]:
        """The authors, and their surprise."""
        believed = 1 if self.is_suspect else (1 - self.pasted) * (1 - self.new_accounts)
        authors = round(self.authors * believed * share, 6)
        return authors, self._surprise_of(authors)

    def _surprise_of(self, authors: float) -> float:
        expected = np.array(self.expected_uses)
        return float(scoring.surprise(np.array(authors), expected, self.all_authors))


class MeasuredTerms:
    """The nominees and all traffic."""

    def __init__(self, measured: Measured, usage: Usage, min_authors: int) -> None:
        hitters, baselines, self._is_exact = measured.hitters, measured.baselines, measured.is_exact
        self._hitters, self._bounds, self._min_authors = hitters, hitters.bounds(), min_authors
        self._traffic = traffic = int(hitters.terms.searchsorted(np.uint64(ALL_TRAFFIC)))
        uses = hitters.uses.sum(axis=1, dtype=np.float64)
        self._authors = authors = hitters.distinct_authors()
        self._all_authors = float(authors[traffic])
        self._usual_rates = usage.rates(hitters.terms)
        self._expected_uses = expected = scoring.expected_uses(
            baselines, uses, traffic, self._usual_rates
        )
        self._expected_authors = scoring.expected_authors(expected, self._all_authors)
        self._surprise = scoring.surprise(authors, expected, self._all_authors)
        is_trending = scoring.is_trending(authors, uses, expected, self._surprise, min_authors)
        is_trending[traffic] = False
        ranked = np.argsort(-self._surprise, kind="stable")
        ranked, links = ranked[is_trending[ranked]], is_link(hitters.terms)
        self._ranked, self._ranked_links = ranked[~links[ranked]], ranked[links[ranked]]
        is_rising = (authors > min_authors) & (uses > expected)
        self._minor = np.flatnonzero(is_rising & ~is_trending & (self._usual_rates == 0))

    def candidates(self, seen_before: Callable[[list[int]], list[bool]]) -> list[Candidate]:
        """The terms that trend, and the phrases that may name them. Best first."""
        candidates = self._finalists(self._ranked, seen_before)
        return _best_first([*candidates.values(), *self._phrases_of(candidates)])

    def links(self, seen_before: Callable[[list[int]], list[bool]]) -> list[Candidate]:
        """Those that trend, best first. The words show whether their sharers talk of something."""
        return _best_first([*self._finalists(self._ranked_links, seen_before).values()])

    def _finalists(
        self, ranked: Counts, seen_before: Callable[[list[int]], list[bool]]
    ) -> dict[int, Candidate]:
        candidates: dict[int, Candidate] = {}
        hashtags = ranked[self._hitters.terms[ranked] & np.uint64(1) == 1]
        finalists = np.union1d(ranked[:_FINALISTS], hashtags[:_HASHTAG_FINALISTS]).tolist()
        while finalists:
            *samples, crowd = map(self._sample, [*finalists, self._traffic])
            everyone = np.unique(np.concatenate([each.authors for each in (*samples, crowd)]))
            is_new = ~np.array(seen_before(everyone.tolist()), bool)
            usual_share = is_new[everyone.searchsorted(crowd.authors)].sum() / max(
                len(crowd.authors), 1
            )
            for index, sample in zip(finalists, samples, strict=True):
                new = int(is_new[everyone.searchsorted(sample.authors)].sum())
                excess = scoring.excess_new_share(new, len(sample.authors), float(usual_share))
                candidates[index] = self._judged(index, sample, excess)
            # A suspect takes no place, or a few rings of long text would fill them all.
            places = _FINALISTS + sum(candidate.is_suspect for candidate in candidates.values())
            finalists = [index for index in ranked[:places].tolist() if index not in candidates]
        return candidates

    def _judged(self, index: int, sample: Sample, excess_new: float) -> Candidate:
        pasted = scoring.pasted_share(sample.signatures)
        new_accounts = excess_new and excess_new * self._farmed_share(index, sample, excess_new)
        voices = self._authors[index] * (1 - pasted) * (1 - new_accounts)
        believed = float(scoring.surprise(voices, self._expected_uses[index], self._all_authors))
        is_suspect = believed < scoring.MIN_SURPRISE or voices < self._min_authors
        score = 0 if is_suspect else round(believed * scoring.recency(sample.parts), 4)
        return self._candidate(index, sample, score, pasted, new_accounts, is_suspect=is_suspect)

    def _farmed_share(self, index: int, sample: Sample, excess_new: float) -> float:
        """Of a term's new accounts. News brings first-time authors, so it takes a second sign."""
        new = excess_new * self._authors[index]
        is_large = new >= _LARGE_CROWD
        is_alone = is_large and excess_new >= _ALONE_SHARE
        if is_alone or new >= max(_FLOOD_SHARE * self._all_authors, _FEWEST_IN_FLOOD):
            talking = self._crowds.talking_share(index, sample.authors, beyond_slogan=is_large)
            if talking < _TALKING_SHARE:
                return 1.0
        return scoring.echo_share(sample.signatures)

    @cached_property
    def _crowds(self) -> Crowds:
        return Crowds(self._hitters, self._ranked)

    def _phrases_of(self, candidates: dict[int, Candidate]) -> list[Candidate]:
        """A common word is better shown in its phrase, which may have too few authors to trend."""
        crowds, phrases = Crowds(self._hitters, self._minor), dict[int, Candidate]()
        for index, word in candidates.items():
            if word.is_suspect or not self._usual_rates[index]:
                continue
            for inner in crowds.within(word.sample.authors, NAMING_SHARE):
                sample = self._sample(inner)
                if np.isin(sample.signatures, word.sample.signatures).all():
                    judged = word.score, word.pasted, word.new_accounts
                    phrases[inner] = self._candidate(inner, sample, *judged, is_suspect=False)
        return list(phrases.values())

    def _sample(self, index: int) -> Sample:
        return sample_of(self._hitters, self._bounds, index)

    def _candidate(
        self,
        index: int,
        sample: Sample,
        score: float,
        pasted: float,
        new_accounts: float,
        *,
        is_suspect: bool,
    ) -> Candidate:
        return Candidate(
            term=int(self._hitters.terms[index]),
            score=score,
            surprise=float(self._surprise[index]),
            authors=float(self._authors[index]),
            is_exact=self._is_exact(index),
            expected_authors=float(self._expected_authors[index]),
            series=self._hitters.uses[index].tolist(),
            pasted=pasted,
            new_accounts=new_accounts,
            is_suspect=is_suspect,
            sample=sample,
            expected_uses=float(self._expected_uses[index]),
            all_authors=self._all_authors,
        )


def _best_first(candidates: list[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda candidate: (-candidate.score, candidate.term))


def sample_of(hitters: HeavyHitters, bounds: Counts, index: int) -> Sample:
    start, end = bounds[index : index + 2]
    next_authors = np.append(run_starts(authors_of(hitters.keys[start:end])), end - start)[1:]
    latest = start + next_authors - 1
    keys = hitters.keys[latest]
    limit = int(hitters.limits[index])
    return Sample(limit, authors_of(keys), slots_of(keys), hitters.signatures[latest])
