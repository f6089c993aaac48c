"""Snowball's stems, by the language of the post. A query names none, so it is stemmed in each.

A post *has* a word if one of its own words is that word's stem, or stems to it. So the index needs
a term only for the stems that differ from their words.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial

from Stemmer import Stemmer

from flows.search.terms import stored_form
from flows.state.post_rules import Post
from flows.text.folding import fold_word
from flows.text.languages import primary_language
from flows.text.memo import ChunkMemo

# Before a stem, and before the stemmer of a post that does not have the default.
STEM, STEMMER = ":s", ":g"
# Of the projection, in 0.1.0. It serves until its rebuild is done.
VERSION_WITHOUT_STEMS = 2

# Also for a post that names no language, or one that has no stemmer.
DEFAULT_STEMMER = "en"
_OTHER_CODES = (
    "ar ca cs da de el eo es et eu fa fi fr ga hi hu hy id it lt ne nl no pl pt ro ru sr st sv ta"
    " tr yi"
)
OTHER_STEMMERS = frozenset(_OTHER_CODES.split())
_SAME_STEMMER = {"nb": "no", "nn": "no", "in": "id", "ms": "id", "hr": "sr", "bs": "sr"}
# The default reads a word of another script as that script's most written language.
_BY_SCRIPT = {
    "ARABIC": "ar",
    "ARMENIAN": "hy",
    "CYRILLIC": "ru",
    "DEVANAGARI": "hi",
    "GREEK": "el",
    "TAMIL": "ta",
}
# Terms are folded, but Snowball knows some common endings only with their marks.
_RESPELLINGS: dict[str, dict[str, str | Callable[[re.Match[str]], str]]] = {
    "ar": {"ه$": "ة"},
    "fr": {"ee(s?)$": r"ée\1", "ite(s?)$": r"ité\1"},
    "pl": {"ow$": "ów"},
    "pt": {"cao$": "ção", "coes$": "ções"},
    "tr": {"a[^aeiou]+(?:i[^aeiou]*)+": lambda back: back[0].replace("i", "ı")},
}


def language_of(post: Post) -> str:
    """Empty if it names none."""
    return primary_language(post.lang or next(iter(post.langs), ""))


def stemmer_for(language: str) -> str:
    code = _SAME_STEMMER.get(language, language)
    return code if code in OTHER_STEMMERS else DEFAULT_STEMMER


_stemmer_of_tag = ChunkMemo(lambda lang: stemmer_for(primary_language(lang)))


def stemmer_of(post: Post) -> str:
    return _stemmer_of_tag[post.lang or language_of(post)]


def stems_of(stemmer: str, terms: Iterable[str]) -> list[str]:
    """A term that is no word, such as a tag or a link, is its own stem."""
    # One may not be shared between threads, and with no cache it is cheap to make.
    stem_word = Stemmer(stemmer, 0).stemWord

    respellings = _RESPELLINGS.get(stemmer, {})

    def stem_unfolded(word: str) -> str:
        script = unicodedata.name(word[0], "").partition(" ")[0]
        if stemmer == DEFAULT_STEMMER and script in _BY_SCRIPT:
            return stem(_BY_SCRIPT[script], word)
        for pattern, spelling in respellings.items():
            word = re.sub(pattern, spelling, word)
        return fold_word(stem_word(word))

    return [
        (stem_word(term) if term.isascii() and not respellings else stem_unfolded(term)) or term
        if term[0].isalpha()
        else term
        for term in terms
    ]


def stem(stemmer: str, term: str) -> str:
    return stems_of(stemmer, (term,))[0]


def stem_term(stemmed: str) -> str:
    return stored_form(STEM + stemmed)


@lru_cache(maxsize=32_768)
def remembered_stem(stemmer: str, term: str) -> str:
    return stem(stemmer, term)


class PostStems:
    """A post's terms, as queries by stem see them."""

    def __init__(self, post: Post, terms: set[str]) -> None:
        self.stemmer = stemmer_of(post)
        self._terms = terms
        self.stems = set(map(partial(remembered_stem, self.stemmer), self._terms))

    def has(self, word: str) -> bool:
        wanted = remembered_stem(self.stemmer, word)
        return wanted in self.stems or wanted in self._terms

    def forms_of(self, words: Iterable[str]) -> Iterator[str]:
        """The terms by which it has any of these."""
        wanted = {remembered_stem(self.stemmer, word) for word in words}
        for term in self._terms:
            if term in wanted or remembered_stem(self.stemmer, term) in wanted:
                yield term
