"""Runs a query on one segment's lists.

The index has no positions, so it cannot settle everything. Where it cannot, it errs towards a
match and says so, and the posts themselves are checked.
"""

import time
from functools import lru_cache

from pyroaring import BitMap

from flows.search import terms
from flows.search.index.segments import Segment
from flows.search.language.query import Accounts, And, Filter, Not, Phrase, Query, Since, Words
from flows.search.stems import DEFAULT_STEMMER, stem, stem_term
from flows.search.terms import is_lossless, pairs, stored_form

# More of a long phrase's terms would narrow it little further.
_MAX_PHRASE_TERMS = 12
_FLAG_TERMS = {"is:reply": terms.IS_REPLY, "has:link": terms.HAS_LINK, "has:media": terms.HAS_MEDIA}
_FIELDS = {"from": terms.AUTHOR, "to": terms.TARGET, "lang": terms.LANGUAGE, "url": terms.DOMAIN}


@lru_cache(maxsize=1_024)
def _plan(phrase: Phrase) -> tuple[list[str], str | None, bool]:
    """The terms that every match has, a prefix that it has, and whether that is all it takes."""
    needed: list[str] = []
    for word, is_unspaced, tag in phrase.units:
        needed += pairs(word) if tag is None and is_unspaced and len(word) > 1 else [tag or word]
    is_exact = len(needed) == 1 and is_lossless(needed[0])
    prefix = stored_form(needed.pop()) if phrase.is_prefix else None
    longest = sorted(dict.fromkeys(map(stored_form, needed)), key=len, reverse=True)
    return longest[:_MAX_PHRASE_TERMS], prefix, is_exact


@lru_cache(maxsize=4_096)
def _terms_of_forms(stemmer: str, word: str, has_stems: bool) -> tuple[str, str]:
    """Of the posts that have its stem as a word, and of those that have another form."""
    stemmed = stem(stemmer, word)
    return stemmed, stem_term(stemmed) if has_stems else word


def _cost(query: Query) -> int:
    """Times first, as they rule out whole segments. Exclusions and prefixes last."""
    if isinstance(query.part if isinstance(query, Not) else query, Since):
        return 0
    return 2 if isinstance(query, Not) or (isinstance(query, Phrase) and query.is_prefix) else 1


class Candidates:
    def __init__(
        self, segment: Segment, accounts: Accounts, deadline: float, has_stems: bool
    ) -> None:
        # False once some posts found may not match.
        self.is_exact = True
        self._segment = segment
        self._accounts = accounts
        self._deadline = deadline
        self._has_stems = has_stems
        self._by_word: dict[str, BitMap] = {}

    def live(self, query: Query) -> BitMap:
        found = self._find(query, True)
        return found - self._segment.dead if self._segment.dead else found

    def any_form_of(self, word: str) -> BitMap:
        """The posts that have it, each by its own language. Do not change the result."""
        if word not in self._by_word:
            self._by_word[word] = self._stemmed(word)
        return self._by_word[word]

    def _stemmed(self, word: str) -> BitMap:
        default = _terms_of_forms(DEFAULT_STEMMER, word, self._has_stems)
        found = self._with_either(*default)
        by_terms = {default: found}
        # A post has the default stemmer unless it is listed under another.
        for stemmer, posts in self._segment.posts_by_stemmer.items():
            if (own := _terms_of_forms(stemmer, word, self._has_stems)) != default:
                if own not in by_terms:
                    by_terms[own] = self._with_either(*own)
                found = (found - posts) | (by_terms[own] & posts)
        return found

    def _with_either(self, one: str, other: str) -> BitMap:
        first, second = self._segment.posts_with(one), self._segment.posts_with(other)
        return first | second if first and second else first or second

    def _find(self, query: Query, is_wanted: bool) -> BitMap:
        """At least the matches of a wanted part, and at most those of an excluded one."""
        if isinstance(query, Phrase):
            return self._phrase(query, is_wanted)
        if isinstance(query, Words):
            if query.is_optional:
                return BitMap(range(self._segment.size))
            return BitMap().union(*map(self.any_form_of, query.words))
        if isinstance(query, Filter):
            return self._filter(query, is_wanted)
        if isinstance(query, Since):
            return self._segment.posts_since(query.at)
        if isinstance(query, Not):
            return self._find(query.part, not is_wanted).flip(0, self._segment.size)
        first, *rest = sorted(query.parts, key=_cost)
        found = self._find(first, is_wanted)
        for part in rest:
            if not isinstance(query, And):
                found |= self._find(part, is_wanted)
            elif found:
                found &= self._find(part, is_wanted)
        return found

    def _phrase(self, phrase: Phrase, is_wanted: bool) -> BitMap:
        needed, prefix, is_exact = _plan(phrase)
        self.is_exact &= is_exact
        if not is_exact and not is_wanted:
            return BitMap()
        found = None
        for term in needed:
            posts = self._segment.posts_with(term)
            found = posts if found is None else found & posts
            if not found:
                return found
        if prefix is not None and time.monotonic() < self._deadline:
            started = self._segment.posts_with_prefix(prefix)
            if started is not None:
                return started if found is None else found & started
        if found is None:
            self.is_exact = False
            return BitMap(range(self._segment.size if is_wanted else 0))
        return found

    def _filter(self, wanted: Filter, is_wanted: bool) -> BitMap:
        if wanted.name in _FLAG_TERMS:
            return self._segment.posts_with(_FLAG_TERMS[wanted.name])
        values = self._accounts[wanted.value] if wanted.name in ("from", "to") else [wanted.value]
        found = BitMap()
        for term in (_FIELDS[wanted.name] + value for value in values):
            self.is_exact &= (is_whole := is_lossless(term))
            if is_wanted or is_whole:
                found |= self._segment.posts_with(stored_form(term))
        if wanted.name == "to" and (unknown := self._segment.posts_with(terms.TARGET_UNKNOWN)):
            self.is_exact = False
            if is_wanted:
                found |= unknown
        return found
