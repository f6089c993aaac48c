"""Which of a story's terms tells a reader the most."""

import math
import re
from dataclasses import dataclass

import numpy as np

from flows.text.folding import fold_word
from flows.trends.ranking.candidates import NAMING_SHARE, Candidate
from flows.trends.ranking.shard_queries import Witnesses, commonest_spelling
from flows.trends.shard import Sighting
from flows.trends.terms import is_hashtag, spelled_terms, word_term
from flows.trends.usage import RAREST, Usage

# A word tells one unit for each power of ten by which it is rarer than this share of all text.
_COMMONEST = 10**-1.5
_NAME_BONUS = 1.5
# Two words that go together tell less than their sum.
_SECOND_WORD_WEIGHT = 0.5
# A word that is no name says less with no other beside it: "holed", "gunmen".
_LONE_WORD_WEIGHT = 0.75
# A word that is over one in 50,000, such as "proud"; a phrase such as "last night".
_PLAIN_BELOW = 3.2
_PLAIN_PHRASE_BELOW = 2.7
# A hashtag may name a story if it has this share of the authors of the story's broadest term.
_HASHTAG_SHARE = 0.25
_CAPITALISED = re.compile("[A-Z][a-z]{3,}")


@dataclass(frozen=True)
class Term:
    """A candidate as visible posts have it."""

    # As the shards count it, and less the share of its witnesses that are hidden.
    counted: Candidate
    candidate: Candidate
    spelling: str
    witnesses: list[Sighting]
    information: float
    # Too common to say what has happened.
    is_plain: bool
    # Its inflections, and the hashtag that is made of it, have one of these too.
    forms: frozenset[str]
    # The stems of each rare word, also of those that a hashtag's capitals set apart.
    rare_words: dict[int, set[str]]

    @property
    def is_hashtag(self) -> bool:
        return is_hashtag(self.candidate.term)


def read_term(candidate: Candidate, seen: Witnesses, usage: Usage) -> Term:
    witnesses = seen.kept
    spelling = commonest_spelling(witnesses)
    parts = spelled_terms(spelling)
    words = [word for term, word in parts.items() if term != candidate.term] or [spelling]
    folded = [fold_word(word).lstrip("#") for word in words]
    *lesser, most = sorted(_information(folded, usage))
    information = most + _SECOND_WORD_WEIGHT * sum(lesser)
    if is_name := _is_name(witnesses) and all(word[0].isupper() for word in words):
        information += _NAME_BONUS * len(words)
    is_plain = information < (_PLAIN_PHRASE_BELOW if lesser else _PLAIN_BELOW)
    if not (lesser or is_name or is_hashtag(candidate.term)):
        information *= _LONE_WORD_WEIGHT
    whole = "".join(folded)
    forms = {whole, *usage.stems(whole)}
    if len(folded) == 2:
        forms |= {
            first + last for first in usage.stems(folded[0]) for last in usage.stems(folded[1])
        }
    if is_hashtag(candidate.term):
        folded += map(fold_word, _CAPITALISED.findall(spelling))
    told = zip(folded, _information(folded, usage), strict=True)
    rare = {
        term: usage.stems(word)
        for word, amount in told
        if amount >= _PLAIN_BELOW and (term := word_term(word))
    }
    left = candidate.thinned(seen.kept_share)
    return Term(candidate, left, spelling, witnesses, information, is_plain, frozenset(forms), rare)


def _is_name(witnesses: list[Sighting]) -> bool:
    """One stray capital makes no name of a word that another author wrote without."""
    vouching = sum(sighting.is_name for sighting in witnesses)
    return vouching > any(sighting.spelling[0].islower() for sighting in witnesses)


def _information(folded_words: list[str], usage: Usage) -> list[float]:
    shares = usage.shares(np.array(list(map(word_term, folded_words)), np.uint64))
    return [math.log10(_COMMONEST / max(share, RAREST)) for share in shares.tolist()]


def by_prominence(terms: list[Term]) -> list[Term]:
    """The term to show a story under, then its other hashtags, then the rest."""
    most_authors = max(term.candidate.authors for term in terms)
    texts = {
        term.candidate.term: len(set(term.candidate.sample.signatures.tolist())) for term in terms
    }
    most_texts = max(texts.values())

    def merit(term: Term) -> tuple[bool, bool, float]:
        share = term.candidate.authors / most_authors
        # What many wrote is a better name than what is in one post that many reposted.
        reach = math.sqrt(share * texts[term.candidate.term] / most_texts)
        if term.is_hashtag and reach >= _HASHTAG_SHARE:
            return True, not term.is_plain, share
        is_telling = share >= NAMING_SHARE and not term.is_plain
        return False, is_telling, term.information * math.sqrt(reach)

    head = max(terms, key=merit)
    others = [term for term in terms if term is not head]
    others.sort(key=lambda term: (not term.is_hashtag, -term.candidate.score))
    return [head, *others]
