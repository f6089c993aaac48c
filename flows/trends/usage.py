"""How common words are in general, from the lists of the `wordfreq` package.

Its data is CC BY-SA 4.0, so it is read where it is installed and never copied. Its code is not
imported: that takes ten times as long as reading a language.
"""

import gzip
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from msgspec import msgpack

from flows.search.stems import stem, stemmer_for
from flows.text.folding import fold_word
from flows.trends.counting.heavy_hitters import find
from flows.trends.sketch import Floats, Hashes
from flows.trends.terms import word_term
from flows.trends.windows import ALL_LOCALES

# Words that are rarer than this many in one are all alike, which keeps a language to 200 KB.
RAREST = 10**-5.5

_WORDS_A_POST = 12
# A language is heeded once it has this share of the posts.
_LEAST_SHARE = 0.02
_MOST_LANGUAGES = 10
# What posts that name no language are taken to be in.
_LIKELIEST = ("en", "es", "pt", "fr", "de")
_LIST_NAMES = {"tl": "fil", "no": "nb", "nn": "nb", "bs": "sh", "hr": "sh", "sr": "sh"}


@cache
def _word_list(language: str) -> tuple[Hashes, Floats]:
    """Sorted terms, and each one's share of running text. Empty for a language with no list."""
    name = f"wordfreq/data/small_{_LIST_NAMES.get(language, language)}.msgpack.gz"
    path = Path(str(distribution("wordfreq").locate_file(name)))
    shares: dict[int, float] = {}
    # After a header, item `n` has the words whose share is `n` centibels below 1.
    bands = msgpack.decode(gzip.decompress(path.read_bytes()))[1:] if path.exists() else []
    for centibels, words in enumerate(bands):
        if (share := 10 ** (-centibels / 100)) < RAREST:
            break
        for term in filter(None, map(word_term, map(fold_word, words))):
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
        unnamed = everything - sum(named.values())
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
        return -np.expm1(-_WORDS_A_POST * self.shares(terms))

    def stems(self, folded: str) -> set[str]:
        """In the most written language, and in any other whose list has the word."""
        term = np.array([word_term(folded)], np.uint64)
        others = [name for name in self.languages[1:] if find(_word_list(name)[0], term)[0] >= 0]
        return {stem(stemmer_for(name), folded) for name in (self.languages[0], *others)}
