"""What a word is worth: its IDF in the general use of its language."""

from array import array
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import chain
from math import inf, log1p

from flows.search.language.query import Filter, Query, leaves
from flows.search.stems import remembered_stem, stemmer_for, stems_of
from flows.text.frequencies import WORDS_A_POST, has_word_list, words_by_share
from flows.text.languages import primary_language

# For posts that name no language, or one with no list.
DEFAULT_LANGUAGE = "en"
# Where the lists end. A word that is in none counts as this frequent.
_LEAST_FREQUENCY = 1e-6


def commonest_language(languages: Iterable[str]) -> str:
    """The first wins a tie."""
    counts = Counter(each if has_word_list(each) else DEFAULT_LANGUAGE for each in languages)
    return max(counts, key=counts.__getitem__, default=DEFAULT_LANGUAGE)


def language_asked(query: Query) -> str:
    """By its `lang:` filters, less those that exclude."""
    wanted = (leaf for leaf, is_wanted in leaves(query) if is_wanted and isinstance(leaf, Filter))
    named = sorted(primary_language(leaf.value) for leaf in wanted if leaf.name == "lang")
    return commonest_language(named)


def _idf(frequency: float) -> float:
    return log1p(1 / (WORDS_A_POST * (frequency + _LEAST_FREQUENCY)))


_OF_UNLISTED = _idf(0)


class WordWeights:
    def __init__(self, language: str) -> None:
        self._stemmer = stemmer_for(language)
        frequencies: defaultdict[int, float] = defaultdict(float)
        in_contractions: defaultdict[str, float] = defaultdict(float)
        for frequency, words in words_by_share(language):
            for stemmed in stems_of(self._stemmer, words):
                frequencies[hash(stemmed)] += frequency
            contractions = (word.split("'") for word in words if "'" in word)
            for stemmed in stems_of(self._stemmer, filter(None, chain(*contractions))):
                in_contractions[stemmed] += frequency
        # The lists have `don't` whole, so the `don` and `t` of a query would pass for rare.
        self._ceilings = {stemmed: _idf(own) for stemmed, own in in_contractions.items()}
        # Under 1 MB a language, where a dict of the stems would take ten times that.
        self._hashes = array("q", sorted(frequencies))
        self._weights = array("f", [_idf(frequencies[key]) for key in self._hashes])

    def of_stem(self, stemmed: str) -> float:
        index = bisect_left(self._hashes, key := hash(stemmed))
        is_listed = index < len(self._hashes) and self._hashes[index] == key
        return self._weights[index] if is_listed else _OF_UNLISTED

    def of_query(self, words: Iterable[str]) -> dict[str, int]:
        """Whole numbers from 1 to 11, so that scores compare exactly and there are few of them.

        Forms of one word share its weight, so that adding one is like repeating it.
        """
        stems = {word: remembered_stem(self._stemmer, word) for word in words}
        if len(stems) == 1:  # The same in every language, so that none need be found.
            return dict.fromkeys(stems, 1)
        forms = Counter(stems.values())
        whole = {own: min(self.of_stem(own), self._ceilings.get(own, inf)) for own in forms}
        return {word: max(round(whole[own] / forms[own]), 1) for word, own in stems.items()}


@cache  # Reading a list takes up to a second, and a query can name any.
def weights_in(language: str) -> WordWeights:
    return WordWeights(language)
