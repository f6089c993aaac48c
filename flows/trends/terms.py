"""What can trend: hashtags, cashtags, words and two-word phrases, less stop words.

A term is a 64-bit hash everywhere but on a page. Its lowest bit says whether it is a hashtag.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from importlib.resources import files
from itertools import chain, pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from icu4py.breakers import WordBreaker
from xxhash import xxh3_64_intdigest

from flows.state.keys import id_hash
from flows.state.post_rules import Post
from flows.text.batches import Numbers, Scan, scan_texts
from flows.text.entities import hashtags_of
from flows.text.folding import fold, fold_word
from flows.text.languages import post_languages
from flows.text.memo import ChunkMemo
from flows.text.tokens import Kind, tokenize_chunk
from flows.trends.copies import without_cut_off_end
from flows.trends.sketch import Hashes
from flows.trends.sorted_arrays import run_starts
from schemas.events import PostPublished

# Every text has this term, so that the whole traffic is measured just as a term is.
ALL_TRAFFIC = id_hash("") & ~1
MAX_TERMS_PER_POST = 64

_MAX_TERM_CHARACTERS = 100
_PHRASE_FACTOR = 0x9E3779B97F4A7C15
_OWNER_FACTOR = id_hash("owner") | 1
_NOT_HASHTAG = (1 << 64) - 2
_LINK_MARK = (1 << 24) - 1
_STOP_WORDS = frozenset(
    fold_word(word)
    for line in files(__package__).joinpath("stop_words.txt").read_text("utf-8").splitlines()
    if not line.startswith("//")
    for word in line.split()
)
# Particles and verb endings, which ICU gives as words of their own.
_SHORT_HIRAGANA = re.compile(r"[\u3041-\u309fー]{1,3}")
# Such are many of the chunks that have not been seen before.
_MENTION = re.compile(r"@[A-Za-z0-9_]++:?")
_LANGUAGE = re.compile(r"([a-z]{2,3})(?:[-_].*)?", re.DOTALL)
_LANGUAGE_ALIASES = {"in": "id", "iw": "he", "fil": "tl", "nb": "no"}

Hashed = TypeVar("Hashed", int, Hashes)


class _Chunk(NamedTuple):
    """The terms of some text with no white space in it."""

    spellings: dict[int, str]
    # The words, if any, that a phrase can join to the chunks before and after it.
    first_word: int
    last_word: int


def is_hashtag(term: int) -> bool:
    return bool(term & 1)


def is_link(term: Any) -> Any:
    """Of a term, or of an array of them."""
    return term & _LINK_MARK == _link_mark(term)


def as_link(hashed: Hashed) -> Hashed:
    """Its low 24 bits follow from the rest, as those of only one word in 8 million do."""
    marked: Hashed = hashed >> 24 << 24 | _link_mark(hashed)
    return marked


def _link_mark(term: Any) -> Any:
    return (term >> 24 ^ term >> 40) & (_LINK_MARK - 1)


def languages_of(locale: str) -> list[str]:
    """The codes that `locale_of` takes for it."""
    return [locale, *(alias for alias, code in _LANGUAGE_ALIASES.items() if code == locale)]


@lru_cache(maxsize=1_024)
def locale_of(language: str | None) -> str | None:
    """A two-letter language, so there are at most 676 locales whatever producers send."""
    match = _LANGUAGE.fullmatch((language or "").lower())
    code = _LANGUAGE_ALIASES.get(match[1], match[1]) if match else ""
    return code if len(code) == 2 else None


def counted_text(post: Post | PostPublished) -> str:
    """With its tags."""
    text = without_cut_off_end(post.text)
    if not post.tags:
        return text
    return " ".join([text, *(tag.spelling for tag in hashtags_of(post.tags))])


def counted_locales(post: Post) -> str | None:
    """Between spaces."""
    if not post.langs:
        return locale_of(post.lang)
    return " ".join(sorted(set(filter(None, map(locale_of, post_languages(post)))))) or None


def hashed_terms(texts: Sequence[str]) -> list[bytes]:
    """For each text, `ALL_TRAFFIC` and then each of its terms once."""
    return list(chain.from_iterable(map(terms_in, scan_texts(texts))))


def terms_in(scan: Scan) -> list[bytes]:
    """`hashed_terms` of its texts."""
    found = packed_by_text(*_terms_in_order(scan), scan.size)
    most_bytes = 8 * (1 + MAX_TERMS_PER_POST)
    return [packed if len(packed) <= most_bytes else _shortened(packed) for packed in found]


def packed_by_text(terms: Hashes, owners: Numbers, text_count: int) -> list[bytes]:
    """Each text's terms once, in order. `owners` are their texts' numbers, which do not descend."""
    # A hash of the term and its text together.
    uses = terms + owners.astype(np.uint64) * np.uint64(_OWNER_FACTOR)
    order = uses.argsort()
    kept = np.sort(np.minimum.reduceat(order, run_starts(uses[order])))
    bounds = owners[kept].searchsorted(np.arange(text_count + 1))
    packed = terms[kept].astype("<u8").tobytes()
    return [packed[start:end] for start, end in pairwise((bounds * 8).tolist())]


def hashes_of(folded: list[str]) -> Hashes:
    """`id_hash` of each, without a call for each."""
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, folded)), np.uint64, len(folded))


def _terms_in_order(scan: Scan) -> tuple[Hashes, Numbers]:
    """Every term of the texts, with repeats, and the number of each one's text."""
    simple = _simple_terms(scan.vocabulary)[scan.tokens]
    others = list(map(_remembered, scan.others))
    other_terms = [terms for terms, _, _ in others]

    first_words, last_words = np.zeros((2, scan.bounds[-1] + 1), np.uint64)
    words = np.where(simple & np.uint64(1), 0, simple)
    first_words[scan.chunks[scan.opens]] = words[scan.opens]
    last_words[scan.chunks[scan.closes]] = words[scan.closes]
    first_words[scan.other_chunks] = [word for _, word, _ in others]
    last_words[scan.other_chunks] = [word for _, _, word in others]
    first_words[scan.bounds] = 0  # No phrase runs on from one text into the next.
    joined = np.flatnonzero(np.logical_and(last_words[:-1], first_words[1:])) + 1

    openings = scan.bounds[:-1]
    is_term = simple != 0
    terms = np.concatenate(
        [
            np.full(len(openings), ALL_TRAFFIC, np.uint64),
            simple[is_term],
            np.fromiter(chain.from_iterable(other_terms), np.uint64),
            _phrase(last_words[joined - 1], first_words[joined]),
        ]
    )
    other_chunks = scan.other_chunks.repeat(list(map(len, other_terms)))
    chunks = np.concatenate([openings, scan.chunks[is_term], other_chunks, joined])
    order = chunks.argsort(kind="stable")
    return terms[order], (order < len(openings)).cumsum() - 1


def _simple_terms(tokens: list[str]) -> Hashes:
    """What `_read_chunk` makes of each simple token, or zero."""
    initials, seconds = np.array(tokens, "S2").view(np.uint8).reshape(-1, 2).T
    is_no_term = (seconds == 0) | (initials == ord("@"))
    for rules_out in (_STOP_WORDS.__contains__, str.isdigit):
        is_no_term |= np.frombuffer(bytes(map(rules_out, tokens)), np.bool_)
    terms: Hashes = hashes_of(tokens) & np.uint64(_NOT_HASHTAG) | (initials == ord("#"))
    terms[is_no_term] = 0
    return terms


def _shortened(packed: bytes) -> bytes:
    traffic, *terms = np.frombuffer(packed, "<u8").tolist()
    kept = sorted(terms, key=is_hashtag, reverse=True)[:MAX_TERMS_PER_POST]
    return np.array([traffic, *kept], "<u8").tobytes()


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


def term_spelled(text: str) -> int | None:
    """None unless the whole text is one term."""
    whole = " ".join(text.split())
    if whole[:1] in "＃＄":  # As `spelled_terms` gives it.
        whole = fold(whole[:1]) + whole[1:]
    return next((term for term, spelling in spelled_terms(text).items() if spelling == whole), None)


def denied_terms(entries: Iterable[str]) -> set[int]:
    """A bare word is denied as a hashtag and a cashtag too. A phrase leaves its words alone."""
    denied = set()
    for entry in map(str.strip, entries):
        spellings = spelled_terms(f"{entry} #{''.join(entry.split())} ${entry}")
        forms = {entry, f"#{''.join(entry.split())}", f"${entry}"}
        denied |= {term for term, spelling in spellings.items() if spelling in forms}
    return denied


def _phrase(first: Any, second: Any) -> Any:
    """Of two words, or of two arrays of them."""
    return (first * _PHRASE_FACTOR + second) & _NOT_HASHTAG


def word_term(folded: str) -> int:
    """Zero for a word that cannot trend."""
    if not 2 <= len(folded) <= _MAX_TERM_CHARACTERS or folded in _STOP_WORDS or folded.isdigit():
        return 0
    return id_hash(folded) & _NOT_HASHTAG


def _words_of_run(run: str) -> Iterator[tuple[int, str]]:
    for spelling in WordBreaker(run, "und"):
        folded = fold(spelling)
        yield 0 if _SHORT_HIRAGANA.fullmatch(folded) else word_term(folded), spelling


def _read_chunk(chunk: str) -> _Chunk:
    spellings: dict[int, str] = {}
    words: list[tuple[int, str]] = []
    for kind, folded, spelling in tokenize_chunk(chunk):
        if kind is Kind.WORD:
            words.append((word_term(folded), spelling))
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
    if _MENTION.fullmatch(chunk):
        return (), 0, 0
    spellings, first_word, last_word = _read_chunk(chunk)
    return tuple(spellings), first_word, last_word


_remembered = ChunkMemo(_hash_chunk).__getitem__
