"""A parsed query."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from flows.search.terms import LINK, Unit, pairs, stored_form

# Each value of `from:` and `to:`, and the account ids that it stands for.
Accounts = Mapping[str, Sequence[str]]

_MANY_TERMS = 8
# Of a query that is ranked by relevance. Later ones are left out.
MAX_WORDS = 32


class Phrase(Struct, frozen=True):
    """Units next to each other. A lone word, tag, link or emoji is a phrase of one."""

    units: tuple[Unit, ...]
    # The last unit need only start so.
    is_prefix: bool = False


class Words(Struct, frozen=True):
    """Plain words, in any inflection. A match has one of them. Only `sort=relevance` has these."""

    words: tuple[str, ...]
    # They only rank, as the rest of the query says what text a match has.
    is_optional: bool = False


class Filter(Struct, frozen=True):
    name: Literal["from", "to", "lang", "url", "is:reply", "has:link", "has:media"]
    value: str = ""


class Since(Struct, frozen=True):
    """`until:` is the negation of this."""

    at: int


class Not(Struct, frozen=True):
    part: "Query"


class And(Struct, frozen=True):
    parts: tuple["Query", ...]


class Or(Struct, frozen=True):
    parts: tuple["Query", ...]


Leaf = Phrase | Words | Filter | Since
Query = Leaf | Not | And | Or


def leaves(query: Query, is_wanted: bool = True) -> Iterator[tuple[Leaf, bool]]:
    """Each leaf, and whether it is wanted rather than excluded."""
    if isinstance(query, Not):
        yield from leaves(query.part, not is_wanted)
    elif isinstance(query, And | Or):
        for part in query.parts:
            yield from leaves(part, is_wanted)
    else:
        yield query, is_wanted


def wanted_phrases(query: Query) -> list[Phrase]:
    """The ones that are scored and highlighted."""
    found = (leaf for leaf, is_wanted in leaves(query) if is_wanted and isinstance(leaf, Phrase))
    return list(dict.fromkeys(found))


def words_of(phrase: Phrase) -> list[str]:
    """Its whole words, as terms. Each pair of characters in unspaced text counts as one."""
    words: list[str] = []
    for word, is_unspaced, _ in phrase.units[:-1] if phrase.is_prefix else phrase.units:
        if is_unspaced and len(word) > 1:
            words += pairs(word)
        elif not word.startswith(LINK):
            words.append(stored_form(word))
    return words


def plain_words(query: Query) -> list[str]:
    return [word for leaf, _ in leaves(query) if isinstance(leaf, Words) for word in leaf.words]


def scored_words(query: Query) -> list[str]:
    """What `sort=relevance` ranks by: the plain words, then those in phrases and tags."""
    in_phrases = (word for phrase in wanted_phrases(query) for word in words_of(phrase))
    return list(dict.fromkeys([*plain_words(query), *in_phrases]))[:MAX_WORDS]


def has_choice(query: Query) -> bool:
    """Whether its matches may differ in which of its wanted words they have."""
    if isinstance(query, And):
        return any(map(has_choice, query.parts))
    return isinstance(query, Or) and bool(scored_words(query))


def filter_values(query: Query, *names: str) -> set[str]:
    return {
        leaf.value for leaf, _ in leaves(query) if isinstance(leaf, Filter) and leaf.name in names
    }


def _joins_terms(phrase: Phrase) -> bool:
    """Unspaced text is indexed by pairs of characters."""
    first, *rest = phrase.units
    return bool(rest) or (first.is_unspaced and len(first.word) > 2)


def may_scan(query: Query) -> bool:
    """Whether it may join many lists, or have many posts read, for few matches."""
    found = [leaf for leaf, _ in leaves(query)]
    terms = sum(len(leaf.words) if isinstance(leaf, Words) else 1 for leaf in found)
    return terms > _MANY_TERMS or any(
        (isinstance(leaf, Phrase) and (leaf.is_prefix or _joins_terms(leaf)))
        or (isinstance(leaf, Filter) and leaf.name == "to")
        for leaf in found
    )
