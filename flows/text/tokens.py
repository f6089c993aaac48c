"""Splits a text into words, entities, emoji and runs of scripts that have no spaces."""

import re
from enum import IntEnum
from functools import cache
from itertools import chain
from typing import NamedTuple

import regex

from flows.text.folding import fold, fold_tag, fold_word
from flows.text.link_forms import fold_link
from flows.text.links import LATIN_ACCENTED, SHORT_LINK, find_links
from flows.text.memo import ChunkMemo


class Kind(IntEnum):
    WORD = 0
    HASHTAG = 1
    CASHTAG = 2
    MENTION = 3
    LINK = 4
    EMOJI = 5
    # A run of Chinese, Japanese, Korean, Thai, Lao, Khmer or Burmese, not split into words.
    UNSPACED = 6


class Token(NamedTuple):
    kind: Kind
    # What to compare. Hashtags, cashtags and mentions start with an ASCII `#`, `$` or `@`.
    folded: str
    # Exactly as in the text.
    spelling: str


_SCRIPTS = "".join(
    rf"\p{{scx={name}}}" for name in ("Han", "Hira", "Kana", "Hang", "Thai", "Lao", "Khmr", "Mymr")
)
# Letters, digits, and signs such as ㍿ and № that NFKC spells out in letters.
_SPELLED = r"[[\p{Alphabetic}\p{N}\p{dt=Square}№℃℉]--[\p{M}\p{Extended_Pictographic}]]"
_UNSPACED = rf"[{_SPELLED}&&[{_SCRIPTS}]--\u02bc]"
_LETTER = rf"[{_SPELLED}--{_UNSPACED}]"
_ATTACHED = r"\p{M}\u200c\u200d\u2060\xad"
_PICTURE = r"[\p{Extended_Pictographic}\p{Emoji_Modifier}][\ufe0e\ufe0f\p{Emoji_Modifier}]*+"
_EMOJI = (
    r"[0-9#*]\ufe0f?\u20e3|\p{Regional_Indicator}{1,2}"
    rf"|{_PICTURE}[\U000e0020-\U000e007f]*+(?:\u200d{_PICTURE})*+"
)
_PLAIN_PATTERN = (
    rf"(?P<EMOJI>{_EMOJI})"
    rf"|(?P<WORD>{_LETTER}(?:[a-zA-Z]++|(?![0-9]\ufe0f?\u20e3)_*+{_LETTER}|[{_ATTACHED}])*+)"
    rf"|(?P<UNSPACED>{_UNSPACED}[{_UNSPACED}{_ATTACHED}]*+)"
)
# Beyond letters and digits: joiners, and punctuation that some languages write inside words.
_IN_TAG = (
    r"\p{L}\p{M}\p{Nd}_\u200c\u200d\ua67e\u05be\u05f3\u05f4\uff5e\u301c\u309b\u309c\u30a0\u30fb"
    r"\u3003\u0f0b\u0f0c\xb7"
)
_ENTITY_PATTERN = (
    rf"(?P<HASHTAG>[#＃](?<![[{_IN_TAG}&]--[\ufe0e\ufe0f]].)(?![\ufe0f\u20e3])"
    rf"(?=[{_IN_TAG}]*?[\p{{L}}\p{{M}}])[{_IN_TAG}]++(?![#＃]|://))"
    r"|(?P<MENTION>[@＠](?:(?<![A-Za-z0-9_!#$%&*@＠].)|(?<=(?<![A-Za-z0-9_+~.\-])[Rr][Tt].))"
    rf"[A-Za-z0-9_]++(?![@＠{LATIN_ACCENTED}]|://))"
    r"|(?P<CASHTAG>\$(?<![^\p{Ps}\p{Pi}\p{Cf}\x22'].)[A-Za-z]{1,6}(?:[._][A-Za-z]{1,2})?"
    r"(?![\p{L}\p{M}\p{N}]))"
)
_ANY_PATTERN = f"{_ENTITY_PATTERN}|{_PLAIN_PATTERN}"
# One ASCII token with only harmless punctuation around it: most of what is new in a stream.
_SIMPLE = re.compile(
    r"""["'“(.]*+(@[A-Za-z0-9_]++|(?:#(?=[A-Za-z]))?[A-Za-z0-9]++)["'”).,:;!?…]*+"""
)
_SIGNS = {"@": Kind.MENTION, "#": Kind.HASHTAG}
_KINDS = dict(Kind.__members__)
_WORD, _LINK, _EMOJI_KIND = Kind.WORD, Kind.LINK, Kind.EMOJI


def tokenize_chunk(chunk: str) -> list[Token]:
    """The tokens of a text with no white space in it, worked out afresh."""
    if simple := _SIMPLE.fullmatch(chunk):
        spelling = simple[1]
        return [Token(_SIGNS.get(spelling[0], _WORD), spelling.lower(), spelling)]
    if short := SHORT_LINK.fullmatch(chunk):
        return [Token(_LINK, short[1], chunk)]
    tokens: list[Token] = []
    position = 0
    if "." in chunk:
        for start, end in find_links(chunk):
            if start > position:
                tokens += _scan(_ANY_PATTERN, chunk[position:start])
            link = chunk[start:end]
            tokens.append(Token(_LINK, fold_link(link), link))
            position = end
    if position < len(chunk):
        tokens += _scan(_ANY_PATTERN, chunk[position:])
    return tokens


def plain_tokens(text: str) -> list[Token]:
    """Only words, emoji and unspaced runs: how the inside of a hashtag reads as ordinary text."""
    if text.isascii() and text.isalnum():
        return [Token(_WORD, text.lower(), text)]
    return _scan(_PLAIN_PATTERN, text)


@cache  # Most processes never need them, and they are slow to compile.
def _compiled(pattern: str) -> "regex.Pattern[str]":
    return regex.compile(pattern, regex.V1)


def _scan(pattern: str, text: str) -> list[Token]:
    tokens = []
    for match in _compiled(pattern).finditer(text):
        kind, spelling = _KINDS[match.lastgroup or ""], match[0]
        if kind is _WORD:
            folded = fold_word(spelling)
        elif kind is _EMOJI_KIND:
            folded = spelling.replace("\ufe0f", "").replace("\ufe0e", "")
        elif kind is Kind.HASHTAG:
            folded = fold_tag(spelling)
        else:
            folded = fold(spelling)
        if folded:  # A filler letter is invisible, and folds to nothing.
            tokens.append(Token(kind, folded, spelling))
    return tokens


_remembered = ChunkMemo(lambda chunk: tuple(tokenize_chunk(chunk))).__getitem__


def tokenize(text: str) -> list[Token]:
    """The tokens in order. Punctuation and white space give none."""
    return list(chain.from_iterable(map(_remembered, text.split())))


def locate(text: str) -> list[tuple[int, Token]]:
    """`tokenize`, with the offset in code points at which each spelling starts."""
    located = []
    position = 0
    for token in tokenize(text):
        position = text.index(token.spelling, position)
        located.append((position, token))
        position += len(token.spelling)
    return located
