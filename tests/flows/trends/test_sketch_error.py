"""Summaries against exact counting, on Zipf streams too large for them to hold."""

import math

import numpy as np
import pytest

from flows.trends import sketch
from flows.trends.counting.heavy_hitters import MAX_TERMS, HeavyHitters
from flows.trends.counting.summary import fold
from flows.trends.counting.uses import Uses
from flows.trends.sorted_arrays import find

USES = 600_000


def _summarise(vocabulary):
    rng = np.random.default_rng(vocabulary)
    names = rng.integers(0, 1 << 64, vocabulary, np.uint64)
    weights = 1 / np.arange(1, vocabulary + 1)
    ranks = rng.choice(vocabulary, USES, p=weights / weights.sum())
    accounts = rng.integers(0, 100_000, USES)
    authors = rng.integers(0, 1 << 48, 100_000, np.uint64)[accounts]
    counted, tally = np.zeros(sketch.CELLS), HeavyHitters.empty(names[:0])
    for rows in np.array_split(np.arange(USES), 6):
        zeros, each = np.zeros(len(rows), np.uint64), np.arange(len(rows))
        uses = Uses(names[ranks[rows]], each, authors[rows], zeros, np.ones_like(each), zeros)
        tally = fold(counted, tally, uses)
    exact_uses = np.bincount(ranks, minlength=vocabulary)
    exact_authors = np.bincount(np.unique(ranks * 100_000 + accounts) // 100_000)
    return names, counted, tally, exact_uses, exact_authors


@pytest.fixture(scope="module", params=[50_000, 500_000])
def summary(request):
    return _summarise(request.param)


def test_sketch_is_never_low_and_seldom_past_its_bound(summary):
    names, counted, _, exact, _ = summary
    errors = sketch.estimate(counted, names) - exact
    assert errors.min() >= 0
    assert errors.max() > 0
    assert np.mean(errors > math.e / sketch.WIDTH * USES) <= math.exp(-sketch.DEPTH)


def test_top_twenty_by_authors_are_found_within_the_stated_error(summary):
    names, _, tally, _, exact = summary
    estimates = tally.distinct_authors()
    top = np.argsort(-exact)[:20]
    assert len(set(names[top]) & set(tally.terms[np.argsort(-estimates)[:20]])) >= 19
    errors = estimates[find(tally.terms, names[top])] / exact[top] - 1
    assert np.sqrt(np.mean(errors**2)) < 2 / math.sqrt(512)


def test_size_is_bounded_whatever_the_vocabulary(summary):
    _, counted, tally, _, _ = summary
    assert len(tally.terms) == MAX_TERMS
    assert tally.size_bytes < 6_500_000
    assert len(sketch.encode(counted)) <= 512 * 1024


@pytest.mark.parametrize("term_count", [0, 100, 100_000])
def test_sparse_and_dense_sketches_decode_to_what_was_encoded(term_count):
    terms = np.random.default_rng(0).integers(0, 1 << 64, term_count, np.uint64)
    counted, halved = np.zeros(sketch.CELLS), np.zeros(sketch.CELLS)
    sketch.add(counted, terms, np.full(term_count, 3))
    sketch.add_encoded(halved, sketch.encode(counted), 0.5)
    assert np.array_equal(halved * 2, counted)
