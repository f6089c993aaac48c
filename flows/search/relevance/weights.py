"""What a word is worth: its IDF in the general use of its language, by wordfreq's lists."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache, lru_cache
from math import log1p

from flows.search.stems import remembered_stem, stemmer_for, stems_of
from flows.text.folding import fold_word

# For posts that name no language, or one with no list.
DEFAULT_LANGUAGE = "en"
_SAME_LIST = {"no": "nb", "nn": "nb", "in": "id", "iw": "he", "tl": "fil"} | dict.fromkeys(
    ("bs", "hr", "sr"), "sh"
)
_WORDS_IN_A_POST = 12
# Where the lists end. A word that is in none counts as this frequent.
_LEAST_FREQUENCY = 1e-6


@cache
def _list_files() -> dict[str, str]:
    from wordfreq import available_languages

    return available_languages("small")


def listed_language(language: str) -> str:
    code = _SAME_LIST.get(language, language)
    return code if code in _list_files() else DEFAULT_LANGUAGE


def commonest_language(languages: Iterable[str]) -> str:
    """Of those with a list. The first wins a tie."""
    counts = Counter(map(listed_language, languages))
    return max(counts, key=counts.__getitem__, default=DEFAULT_LANGUAGE)


def _idf(frequency: float) -> float:
    return log1p(1 / (_WORDS_IN_A_POST * (frequency + _LEAST_FREQUENCY)))


_OF_UNLISTED = _idf(0)


class WordWeights:
    def __init__(self, language: str) -> None:
        from wordfreq import cB_to_freq, read_cBpack

        self._stemmer = stemmer_for("sr" if language == "sh" else language)
        frequencies: defaultdict[str, float] = defaultdict(float)
        # Its other readers would keep every list in memory for good.
        for centibels, words in enumerate(read_cBpack(_list_files()[language])):
            frequency = cB_to_freq(-centibels)
            for stemmed in stems_of(self._stemmer, filter(None, map(fold_word, words))):
                frequencies[stemmed] += frequency
        self._by_stem = {stemmed: _idf(frequency) for stemmed, frequency in frequencies.items()}

    def of_stem(self, stemmed: str) -> float:
        return self._by_stem.get(stemmed, _OF_UNLISTED)

    def of_query(self, words: Iterable[str]) -> dict[str, int]:
        """Whole numbers from 1 to 11, so that scores compare exactly and there are few of them.

        Forms of one word share its weight, so that adding one is like repeating it.
        """
        stems = {word: remembered_stem(self._stemmer, word) for word in words}
        forms = Counter(stems.values())
        return {word: max(round(self.of_stem(own) / forms[own]), 1) for word, own in stems.items()}


@lru_cache(maxsize=12)
def weights_in(language: str) -> WordWeights:
    """Takes a `listed_language`."""
    return WordWeights(language)
