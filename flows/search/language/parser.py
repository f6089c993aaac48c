"""The query language. Any string gives a query or a `QueryError`."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from flows.search.language.phrases import PASTED_LINK, QUOTES, phrases_of
from flows.search.language.query import (
    MAX_WORDS,
    And,
    Filter,
    Not,
    Or,
    Phrase,
    Query,
    Since,
    Words,
    words_of,
)
from flows.search.terms import LINK
from flows.text.folding import fold
from flows.text.link_forms import link_host
from schemas import times
from schemas.errors import FeedloomError
from schemas.limits import MAX_QUERY_CHARACTERS, MAX_QUERY_DEPTH, MAX_QUERY_TERMS

_LEXEME = re.compile(
    rf"""(?P<sign>[()]|-(?=[^\s)]))
    | (?:(?P<operator>(?ai:from|to|lang|since|until|is|has|url)):|(?=\S))
      (?:[{QUOTES}](?P<quoted>[^{QUOTES}]*)(?P<closed>[{QUOTES}])?|(?P<bare>[^\s(){QUOTES}]*))
    """,
    re.VERBOSE,
)
_SURROGATE = re.compile("[\ud800-\udfff]")
_FLAGS = {flag.name: flag for flag in (Filter("is:reply"), Filter("has:link"), Filter("has:media"))}


class QueryError(FeedloomError):
    def __init__(self, cause: str, position: int) -> None:
        super().__init__(f"cannot read the query at character {position + 1}: {cause}")
        self.cause = cause
        # In code points, from 0.
        self.position = position


class _Lexeme(NamedTuple):
    kind: Literal["(", ")", "-", "OR", "AND", "term", "end"]
    position: int
    # None for a term that is only punctuation.
    term: Query | None = None
    # It is neither quoted nor an operator.
    is_bare: bool = False


@lru_cache(maxsize=256)
def parse(text: str, is_loose: bool = False) -> Query:
    """With `is_loose`, plain words that are not excluded become `Words`."""
    if len(text) > MAX_QUERY_CHARACTERS:
        limit = MAX_QUERY_CHARACTERS
        raise QueryError(f"a query is limited to {limit:,} characters", limit)
    if surrogate := _SURROGATE.search(text):
        raise QueryError("this is not valid Unicode", surrogate.start())
    lexemes = list(_lex(text))
    terms = [lexeme for lexeme in lexemes if lexeme.term is not None]
    if len(terms) > MAX_QUERY_TERMS:
        cause = f"a query is limited to {MAX_QUERY_TERMS} terms"
        raise QueryError(cause, terms[MAX_QUERY_TERMS].position)
    query = _Parser([*lexemes, _Lexeme("end", len(text))]).whole(is_loose) if lexemes else None
    if query is None:
        raise QueryError("there is nothing to search for", 0)
    return query


def _lex(text: str) -> Iterator[_Lexeme]:
    position = 0
    while match := _LEXEME.search(text, position):
        start, position = match.span()
        sign, operator, quoted, closed, bare = match.groups()
        if quoted is not None and closed is None:
            raise QueryError("this quote is never closed", match.start("quoted") - 1)
        if sign is not None or (operator is None and bare in ("OR", "AND")):
            yield _Lexeme(sign or bare, start)  # type: ignore[arg-type]
        elif operator is not None:
            yield _Lexeme("term", start, _operator(operator.lower(), quoted or bare or "", start))
        elif quoted is not None:
            yield _Lexeme("term", start, _joined(Or, phrases_of(quoted, is_quoted=True)))
        else:
            if link := PASTED_LINK.match(text, start):  # It may have brackets of its own.
                position = max(position, link.end())
            phrases = phrases_of(text[start:position])
            yield _Lexeme("term", start, _joined(Or, phrases), is_bare=True)


def _operator(name: str, value: str, position: int) -> Query:
    if not value:
        raise QueryError(f"{name}: needs a value right after the colon", position)
    position += len(name) + 1
    match name:
        case "from" | "to":
            return Filter(name, value)
        case "lang":
            return Filter(name, fold(value).replace("_", "-"))
        case "url":
            if not (domain := link_host(value).lstrip("*.")):
                raise QueryError("url: takes a domain such as example.com", position)
            return Filter(name, domain)
        case "since":
            return Since(_time(value, position))
        case "until":
            return Not(Since(_time(value, position)))
    for flag, found in _FLAGS.items():
        if flag == f"{name}:{value.lower()}":
            return found
    raise QueryError(f"{name}:{value[:40]} is not one of {', '.join(_FLAGS)}", position)


def _time(value: str, position: int) -> int:
    for left_out in ("", "Z", "T00:00Z"):
        try:
            return times.parse_time(value + left_out)
        except ValueError:
            continue
    cause = f"{value[:40]!r} is not a date or time such as 2026-01-05 or 2026-01-05T10:00:00Z"
    raise QueryError(cause, position)


class _Parser:
    """Recursive descent. A part that holds only punctuation is None, and is left out."""

    def __init__(self, lexemes: list[_Lexeme]) -> None:
        self._unread = lexemes[::-1]

    def whole(self, is_loose: bool) -> Query | None:
        query = self._any_of(0, is_loose)
        if self._unread[-1].kind == ")":
            raise QueryError("this ) closes nothing", self._unread[-1].position)
        return query

    def _take(self, kind: str) -> bool:
        is_next = self._unread[-1].kind == kind
        if is_next:
            self._unread.pop()
        return is_next

    def _any_of(self, depth: int, is_loose: bool) -> Query | None:
        parts = [self._all_of(depth, is_loose)]
        while self._take("OR"):
            parts.append(self._all_of(depth, is_loose))
        return _joined(Or, parts)

    def _all_of(self, depth: int, is_loose: bool) -> Query | None:
        required: list[Query | None] = []
        plain: list[str] = []
        follows_and = False
        while True:
            is_term = self._unread[-1].kind == "term"
            part = self._one(depth, is_loose)
            precedes_and = self._take("AND")
            if not (is_term and isinstance(part, Words)):
                required.append(part)
            elif follows_and or precedes_and:
                required += [Words((word,)) for word in part.words[:MAX_WORDS]]
            else:
                plain += part.words
            follows_and = precedes_and
            if not follows_and and self._unread[-1].kind not in ("(", "-", "term"):
                break
        if plain:
            words = tuple(dict.fromkeys(plain))[:MAX_WORDS]
            required.append(Words(words, is_optional=any(map(_needs_text, required))))
        return _joined(And, required)

    def _one(self, depth: int, is_loose: bool) -> Query | None:
        is_negated = False
        while self._take("-"):
            is_negated = not is_negated
        kind, position, query, is_bare = self._unread.pop()
        is_loose = is_loose and not is_negated
        if kind == "(":
            if depth == MAX_QUERY_DEPTH:
                raise QueryError(f"nesting is limited to {MAX_QUERY_DEPTH} levels", position)
            query = self._any_of(depth + 1, is_loose)
            if not self._take(")"):
                raise QueryError("this ( is never closed", position)
        elif kind != "term":
            found = "the query ends" if kind == "end" else f"there is {kind}"
            raise QueryError(f"a term belongs here, but {found}", position)
        elif is_loose and is_bare and isinstance(query, Phrase) and _is_plain(query):
            return Words(tuple(words_of(query)))
        return Not(query) if is_negated and query is not None else query


def _is_plain(phrase: Phrase) -> bool:
    """No tag, link or prefix."""
    is_marked = any(unit.tag or unit.word.startswith(LINK) for unit in phrase.units)
    return not is_marked and not phrase.is_prefix


def _needs_text(query: Query | None) -> bool:
    """Whether every match has some text that the query names."""
    if isinstance(query, And | Or):
        return (any if isinstance(query, And) else all)(map(_needs_text, query.parts))
    return isinstance(query, Phrase | Words)


def _joined(kind: type[And] | type[Or], parts: Sequence[Query | None]) -> Query | None:
    kept = tuple(part for part in parts if part is not None)
    return kind(kept) if len(kept) > 1 else next(iter(kept), None)
