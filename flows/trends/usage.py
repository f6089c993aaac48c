"""How common the terms of trends are in general."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from flows.search.stems import stem, stemmer_for
from flows.text.frequencies import WORDS_A_POST, words_by_share
from flows.trends.sketch import Floats, Hashes
from flows.trends.sorted_arrays import find
from flows.trends.terms import word_term
from flows.trends.windows import ALL_LOCALES

# Words with a lower share of all text are all alike, which keeps a language under 0.5 MB.
RAREST = 10**-5.5

# A language is heeded once it has this share of the posts.
_LEAST_SHARE = 0.02
_MOST_LANGUAGES = 10
# What posts that name no language are taken to be in.
_LIKELIEST = ("en", "es", "pt", "fr", "de")


@cache
def _word_list(language: str) -> tuple[Hashes, Floats]:
    """Sorted terms, and each one's share of running text. Empty for a language with no list."""
    shares: dict[int, float] = {}
    for share, words in words_by_share(language):
        if share < RAREST:
            break
        for term in filter(None, map(word_term, words)):
            shares.setdefault(term, share)
    terms = sorted(shares)
    return np.array(terms, np.uint64), np.array([shares[term] for term in terms])


@dataclass(frozen=True)
class Usage:
    """Of some languages, the most written first. A word is as common as in any of them."""

    languages: tuple[str, ...]

    @classmethod
    def of(cls, locale: str, posts: Mapping[str, int]) -> "Usage":
        """For a window in that locale, given its posts in each."""
        if locale != ALL_LOCALES:
            return cls((locale,))
        named = {name: count for name, count in posts.items() if name != ALL_LOCALES}
        everything = posts.get(ALL_LOCALES, 0)
        unnamed = max(everything - sum(named.values()), 0)  # A post may be in several.
        counts = {name: unnamed + named.pop(name, 0) for name in _LIKELIEST} | named
        heeded = [name for name in counts if counts[name] >= _LEAST_SHARE * everything]
        heeded.sort(key=lambda name: (-counts[name], name != _LIKELIEST[0], name))
        return cls(tuple(heeded[:_MOST_LANGUAGES]) or _LIKELIEST)

    def shares(self, terms: Hashes) -> Floats:
        """Of running text. Zero for a rare word, a phrase or a tag."""
        shares = np.zeros(len(terms))
        for words, listed in map(_word_list, self.languages):
            rows = find(words, terms)
            shares[rows >= 0] = np.maximum(shares[rows >= 0], listed[rows[rows >= 0]])
        return shares

    def rates(self, terms: Hashes) -> Floats:
        """The share of posts that would have each term."""
        return -np.expm1(-WORDS_A_POST * self.shares(terms))

    def stems(self, folded: str) -> set[str]:
        """In the most written language, and in any other whose list has the word."""
        term = np.array([word_term(folded)], np.uint64)
        others = [name for name in self.languages[1:] if find(_word_list(name)[0], term)[0] >= 0]
        return {stem(stemmer_for(name), folded) for name in (self.languages[0], *others)}
