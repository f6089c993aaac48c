"""What a query means, decided on one post's own text. The index only narrows down to this."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import chain

from flows.search.language.query import Accounts, And, Filter, Not, Or, Phrase, Query, Since, Words
from flows.search.stems import PostStems
from flows.search.terms import (
    LINK,
    MAX_TERM_CHARACTERS,
    Unit,
    domains_of,
    languages_of,
    link_token,
    pairs,
    units_of,
)
from flows.state.post_rules import Post
from flows.text.entities import hashtags_of
from flows.text.folding import fold
from flows.text.memo import ChunkMemo
from flows.text.tokens import Kind, Token, locate, tokenize, tokenize_chunk

_BETWEEN_WORDS = re.compile("[^a-z0-9]+")


def is_searchable(post: Post) -> bool:
    """Followers-only posts are: who may see them is decided for each viewer."""
    return not post.deleted and post.audience != "unlisted"


def _words(tokens: list[Token]) -> str:
    return "".join([unit.word + " " for token in tokens for unit in units_of(token)])


def _tags_of(tokens: list[Token]) -> list[str | None]:
    return [unit.tag for token in tokens for unit in units_of(token)]


_chunk_words = ChunkMemo(lambda chunk: _words(tokenize_chunk(chunk))).__getitem__
_chunk_tags = ChunkMemo(lambda chunk: _tags_of(tokenize_chunk(chunk))).__getitem__


def _is_unspaced(word: str) -> bool:
    first = word[0]
    return not first.isascii() and any(token.kind is Kind.UNSPACED for token in tokenize(first))


@lru_cache(maxsize=1_024)
def needle_of(phrase: Phrase) -> str:
    """A space at an end pins the phrase to the edge of a unit."""
    first, last = phrase.units[0], phrase.units[-1]
    before = "" if first.is_unspaced and first.tag is None else " "
    if last.tag is not None:
        # `TokenizedPost.find` compares the tag, of which a prefix may end anywhere.
        return before + "".join(unit.word + " " for unit in phrase.units[:-1])
    after = "" if phrase.is_prefix or last.is_unspaced else " "
    return before + " ".join(unit.word for unit in phrase.units) + after


@lru_cache(maxsize=1_024)
def _plain_words(phrase: Phrase) -> list[str]:
    """Empty unless it is only whole ASCII words."""
    words = [unit.word for unit in phrase.units if unit.tag is None]
    is_plain = len(words) == len(phrase.units) and (line := "".join(words)).isascii()
    return words if is_plain and line.isalnum() and not phrase.is_prefix else []


class TokenizedPost:
    """A post as a line of its units' words, so that finding a phrase is finding a substring."""

    def __init__(self, post: Post) -> None:
        self.post = post

    @cached_property
    def line(self) -> str:
        line = " " + "".join(map(_chunk_words, self.post.text.split()))
        attached = [*hashtags_of(self.post.tags), *map(link_token, self.post.links)]
        # The empty unit before each keeps a phrase from running on into it.
        return line + "".join(" " + _words([token]) for token in attached)

    @cached_property
    def _tags(self) -> list[str | None]:
        tags = list(chain.from_iterable(map(_chunk_tags, self.post.text.split())))
        for token in hashtags_of(self.post.tags):
            tags += [None, *_tags_of([token])]
        return tags

    @cached_property
    def _terms(self) -> tuple[set[str], set[str]]:
        """Those between spaces, and each character and pair of its unspaced text."""
        words = {word for word in self.line.split(" ") if word and word[0] != LINK[0]}
        runs = set() if self.line.isascii() else set(filter(_is_unspaced, words))
        spaced = {word[:MAX_TERM_CHARACTERS] for word in words - runs}
        return spaced, {piece for run in runs for piece in (*run, *pairs(run))}

    @cached_property
    def stems(self) -> PostStems:
        return PostStems(self.post, set.union(*self._terms))

    def anchors(self) -> set[str]:
        """It has one of the `Matcher.anchors` of each query that it matches."""
        return {self.post.author_id, *self.line.split(" "), *filter(None, self._tags)}

    @property
    def has_link(self) -> bool:
        return " " + LINK in self.line

    def forms_of(self, words: Iterable[str]) -> list[Phrase]:
        """Its own spellings of these words, to highlight."""
        _, unspaced = self._terms
        return [
            Phrase((Unit(form, form in unspaced),), is_prefix=len(form) == MAX_TERM_CHARACTERS)
            for form in self.stems.forms_of(words)
        ]

    def has(self, phrase: Phrase) -> bool:
        """Most posts are settled at a glance, without their tokens."""
        if words := _plain_words(phrase):
            text, wanted = f" {self.post.text.lower()} ", f" {' '.join(words)} "
            if wanted in text:
                return True
            is_all_here = text.isascii() and not self.post.tags
            if is_all_here and wanted not in _BETWEEN_WORDS.sub(" ", text):
                return False
        elif len(phrase.units) == 1 and phrase.units[0].tag and not phrase.is_prefix:
            return phrase.units[0].tag in self._tags
        return next(self.find(phrase), None) is not None

    def find(self, phrase: Phrase) -> Iterator[tuple[int, int]]:
        """Each occurrence: its offset in the line, and the number of its first unit."""
        line, needle = self.line, needle_of(phrase)
        has_tags = any(unit.tag for unit in phrase.units)
        number, counted_to = -1, 0
        offset = line.find(needle)
        while offset >= 0:
            number += line.count(" ", counted_to, offset + 1)
            counted_to = offset + 1
            if not has_tags or self._has_tags_of(phrase, number):
                yield offset, number
            offset = line.find(needle, offset + 1)

    def _has_tags_of(self, phrase: Phrase, number: int) -> bool:
        found = self._tags[number : number + len(phrase.units)]
        if len(found) < len(phrase.units):
            return False
        if phrase.is_prefix and (start := phrase.units[-1].tag) is not None:
            found[-1] = (found[-1] or "")[: len(start)]
        return all(unit.tag in (None, tag) for unit, tag in zip(phrase.units, found, strict=True))

    def links(self) -> list[str]:
        in_text = tokenize(self.post.text) if LINK in self.line else []
        return [*(token.spelling for token in in_text if token.kind is Kind.LINK), *self.post.links]

    def highlights(self, phrases: list[Phrase]) -> list[tuple[int, int]]:
        """Where the phrases are in the text, in code points: ascending, and never overlapping."""
        located = [
            (start, token) for start, token in locate(self.post.text) for _ in units_of(token)
        ]
        spans: list[tuple[int, int]] = []
        for phrase in phrases:
            for offset, first in self.find(phrase):
                last = first + len(phrase.units) - 1
                if last >= len(located):
                    continue  # An attached tag or link, which is not in the text.
                (start, opening), (last_start, closing) = located[first], located[last]
                end = last_start + len(closing.spelling)
                if opening.kind is Kind.UNSPACED and phrase.units[0].is_unspaced:
                    start += _spelled_length(opening, self._into_unit(offset))
                if closing.kind is Kind.UNSPACED and phrase.units[-1].is_unspaced:
                    taken = self._into_unit(offset + len(needle_of(phrase)))
                    end = last_start + _spelled_length(closing, taken, round_up=True)
                spans.append((start, end))
        return _without_overlaps(spans)

    def _into_unit(self, offset: int) -> int:
        return offset - self.line.rfind(" ", 0, offset) - 1


def _spelled_length(token: Token, folded_length: int, *, round_up: bool = False) -> int:
    """How much of the spelling folds to that many characters: ﾊﾟ is two for one, ㍿ one for four."""
    spelling = token.spelling
    if spelling == token.folded:
        return folded_length

    def folded_up_to(end: int) -> int:
        return len(fold(spelling[:end]))

    ends = range(len(spelling) + 1)
    at_most = bisect_right(ends, folded_length, key=folded_up_to) - 1
    return max(at_most, bisect_left(ends, folded_length, key=folded_up_to)) if round_up else at_most


def _without_overlaps(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if joined and start < joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined


def lacks_target(post: Post) -> bool:
    """Whether `to:` needs the author of this post's parent."""
    return post.reply_to is not None and post.reply_to_author_id is None


class Matcher:
    """`parent_authors` serves `to:`. With `doubt_passes`, a parent not in it may be anyone's."""

    def __init__(self, query: Query, accounts: Accounts, *, doubt_passes: bool = False) -> None:
        self.parent_authors: dict[str, str] = {}
        self._query = query
        self._accounts = accounts
        self._doubt_passes = doubt_passes

    def matches(self, reading: TokenizedPost) -> bool:
        return is_searchable(reading.post) and self._holds(self._query, reading, True)

    def holds(self, reading: TokenizedPost) -> bool:
        """Even of a post that no search finds."""
        return self._holds(self._query, reading, True)

    def anchors(self) -> frozenset[str] | None:
        """Words, tags and authors of which every match has one. None if there are no such."""
        return self._anchors(self._query)

    def _anchors(self, query: Query) -> frozenset[str] | None:
        if isinstance(query, Phrase):
            whole = query.units[:-1] if query.is_prefix else query.units
            words = [unit.tag or unit.word for unit in whole if unit.tag or not unit.is_unspaced]
            return frozenset([max(words, key=len)]) if words else None
        if isinstance(query, Filter) and query.name == "from":
            return frozenset(self._accounts[query.value])
        if not isinstance(query, And | Or):
            return None
        found = [each for part in query.parts if (each := self._anchors(part)) is not None]
        if isinstance(query, And):
            return min(found, key=len, default=None)
        return frozenset[str]().union(*found) if len(found) == len(query.parts) else None

    def _holds(self, query: Query, reading: TokenizedPost, is_wanted: bool) -> bool:
        if isinstance(query, Phrase):
            return reading.has(query)
        if isinstance(query, Words):
            return query.is_optional or any(map(reading.stems.has, query.words))
        if isinstance(query, Filter):
            return self._passes(query, reading, is_wanted)
        if isinstance(query, Since):
            return reading.post.at >= query.at
        if isinstance(query, Not):
            return not self._holds(query.part, reading, not is_wanted)
        verdicts = (self._holds(part, reading, is_wanted) for part in query.parts)
        return all(verdicts) if isinstance(query, And) else any(verdicts)

    def _passes(self, wanted: Filter, reading: TokenizedPost, is_wanted: bool) -> bool:
        post = reading.post
        match wanted.name:
            case "from":
                return post.author_id in self._accounts[wanted.value]
            case "to":
                target = post.reply_to_author_id or self.parent_authors.get(post.reply_to or "")
                if target is None and self._doubt_passes and lacks_target(post):
                    return is_wanted
                return target in self._accounts[wanted.value]
            case "lang":
                langs = post.langs if post.lang is None else (post.lang, *post.langs)
                return any(wanted.value in languages_of(lang) for lang in langs)
            case "url":
                return any(wanted.value in domains_of(link) for link in reading.links())
            case "is:reply":
                return post.reply_to is not None
            case "has:link":
                return bool(reading.links())
            case "has:media":
                return bool(post.media)
