"""What can trend: hashtags, cashtags, words and two-word phrases, less stop words.

A term is a 64-bit hash everywhere but on a page. Its lowest bit says whether it is a hashtag.
"""

import re
import struct
from collections.abc import Iterable, Iterator
from functools import lru_cache
from importlib.resources import files
from typing import NamedTuple

from icu4py.breakers import WordBreaker

from flows.keys import id_hash
from flows.text import Kind, fold_word, tokenize_chunk
from flows.text.memo import ChunkMemo

# Every text has this term, so that the whole traffic is measured just as a term is.
ALL_TRAFFIC = id_hash("") & ~1
MAX_TERMS_PER_POST = 64

_MAX_TERM_CHARACTERS = 100
_PHRASE_FACTOR = 0x9E3779B97F4A7C15
_NOT_HASHTAG = (1 << 64) - 2
_PACKERS = [struct.Struct(f"<{count}Q").pack for count in range(MAX_TERMS_PER_POST + 2)]
_STOP_WORDS = frozenset(
    fold_word(word)
    for line in files(__package__).joinpath("stop_words.txt").read_text("utf-8").splitlines()
    if not line.startswith("//")
    for word in line.split()
)
# Particles and verb endings, which ICU gives as words of their own.
_SHORT_HIRAGANA = re.compile(r"[\u3041-\u309fー]{1,3}")
# Short links and mentions are most of the chunks that have not been seen before.
_SURELY_NO_TERM = re.compile(r"https?://t\.co/[A-Za-z0-9]++|@[A-Za-z0-9_]++:?")
_LANGUAGE = re.compile(r"([a-z]{2,3})(?:[-_].*)?", re.DOTALL)
_LANGUAGE_ALIASES = {"in": "id", "iw": "he", "fil": "tl", "nb": "no"}


class _Chunk(NamedTuple):
    """The terms of some text with no white space in it."""

    spellings: dict[int, str]
    # The words, if any, that a phrase can join to the chunks before and after it.
    first_word: int
    last_word: int


def is_hashtag(term: int) -> bool:
    return bool(term & 1)


@lru_cache(maxsize=1_024)
def locale_of(language: str | None) -> str | None:
    """A two-letter language, so there are at most 676 locales whatever producers send."""
    match = _LANGUAGE.fullmatch((language or "").lower())
    code = _LANGUAGE_ALIASES.get(match[1], match[1]) if match else ""
    return code if len(code) == 2 else None


def hashed_terms(text: str) -> bytes:
    """`ALL_TRAFFIC` and then each of the text's terms once."""
    found = [ALL_TRAFFIC]
    before = 0
    for terms, first_word, last_word in map(_remembered, text.split()):
        if terms:
            found += terms
            if before and first_word:
                found.append(_phrase(before, first_word))
        before = last_word
    distinct = list(dict.fromkeys(found))
    if len(distinct) > MAX_TERMS_PER_POST + 1:
        distinct[1:] = sorted(distinct[1:], key=is_hashtag, reverse=True)[:MAX_TERMS_PER_POST]
    return _PACKERS[len(distinct)](*distinct)


def spelled_terms(text: str) -> dict[int, str]:
    """The terms that `hashed_terms` picks from, each as the text first spells it."""
    spellings: dict[int, str] = {}
    before, spelled_before = 0, ""
    for chunk in map(_read_chunk, text.split()):
        for term, spelling in chunk.spellings.items():
            spellings.setdefault(term, spelling)
        if before and chunk.first_word:
            phrase = f"{spelled_before} {chunk.spellings[chunk.first_word]}"
            spellings.setdefault(_phrase(before, chunk.first_word), phrase)
        before, spelled_before = chunk.last_word, chunk.spellings.get(chunk.last_word, "")
    return spellings


def denied_terms(entries: Iterable[str]) -> set[int]:
    """A bare word is denied as a hashtag and a cashtag too. A phrase leaves its words alone."""
    denied = set()
    for entry in map(str.strip, entries):
        spellings = spelled_terms(f"{entry} #{''.join(entry.split())} ${entry}")
        forms = {entry, f"#{''.join(entry.split())}", f"${entry}"}
        denied |= {term for term, spelling in spellings.items() if spelling in forms}
    return denied


def _phrase(first: int, second: int) -> int:
    return (first * _PHRASE_FACTOR + second) & _NOT_HASHTAG


def _word(folded: str) -> int:
    """Zero for a word that cannot trend."""
    if not 2 <= len(folded) <= _MAX_TERM_CHARACTERS or folded in _STOP_WORDS or folded.isdigit():
        return 0
    return id_hash(folded) & _NOT_HASHTAG


def _words_of_run(run: str) -> Iterator[tuple[int, str]]:
    for spelling in WordBreaker(run, "und"):
        folded = fold_word(spelling)
        yield 0 if _SHORT_HIRAGANA.fullmatch(folded) else _word(folded), spelling


def _read_chunk(chunk: str) -> _Chunk:
    spellings: dict[int, str] = {}
    words: list[tuple[int, str]] = []
    for kind, folded, spelling in tokenize_chunk(chunk):
        if kind is Kind.WORD:
            words.append((_word(folded), spelling))
        elif kind is Kind.UNSPACED:
            before = (0, "")
            for word in _words_of_run(spelling):
                if before[0] and word[0]:
                    spellings.setdefault(_phrase(before[0], word[0]), before[1] + word[1])
                words.append(before := word)
        elif kind in (Kind.HASHTAG, Kind.CASHTAG) and len(folded) <= _MAX_TERM_CHARACTERS:
            term = id_hash(folded) & _NOT_HASHTAG | (kind is Kind.HASHTAG)
            spellings.setdefault(term, folded[0] + spelling[1:])
    if not words:
        return _Chunk(spellings, 0, 0)
    for term, spelling in words:
        if term:
            spellings.setdefault(term, spelling)
    # Punctuation ends a phrase.
    first_word = words[0][0] if chunk.startswith(words[0][1]) else 0
    return _Chunk(spellings, first_word, words[-1][0] if chunk.endswith(words[-1][1]) else 0)


def _hash_chunk(chunk: str) -> tuple[tuple[int, ...], int, int]:
    if _SURELY_NO_TERM.fullmatch(chunk):
        return (), 0, 0
    spellings, first_word, last_word = _read_chunk(chunk)
    return tuple(spellings), first_word, last_word


_remembered = ChunkMemo(_hash_chunk).__getitem__
