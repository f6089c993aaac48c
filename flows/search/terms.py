"""What a post is indexed under. Posts and queries both go through `units_of`, so they agree."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress
from operator import add
from typing import NamedTuple
from urllib.parse import quote

import numpy as np

from flows.state.post_rules import Post
from flows.text.batches import Numbers, scan_texts
from flows.text.entities import hashtags_of
from flows.text.folding import fold
from flows.text.link_forms import fold_link, link_host
from flows.text.links import SHORT_LINK_HOST
from flows.text.memo import ChunkMemo
from flows.text.tokens import Kind, Token, plain_tokens, tokenize_chunk

MAX_TERM_CHARACTERS = 96
_MAX_HOST_CHARACTERS = 253

# No word starts with a colon, so a word's prefix never reaches these.
AUTHOR, TARGET, LANGUAGE, DOMAIN, LINK = ":a", ":t", ":l", ":d", ":u"
IS_REPLY, HAS_LINK, HAS_MEDIA = ":reply", ":haslink", ":media"
# A reply that names only its parent, whose author another shard may be the one to know.
TARGET_UNKNOWN = ":notarget"

_WORD, _LINK, _UNSPACED = Kind.WORD, Kind.LINK, Kind.UNSPACED
TAGGED = frozenset({Kind.HASHTAG, Kind.CASHTAG, Kind.MENTION})


class Unit(NamedTuple):
    """One step of a phrase. It never holds a space."""

    word: str
    is_unspaced: bool = False
    # On the first unit of a hashtag, cashtag or mention: the whole of it.
    tag: str | None = None


class TermUses(NamedTuple):
    """Which texts or posts have which terms, in columns, in no order and with repeats."""

    terms: list[str]
    # For each use: its place in `terms`, and the number of the text or post.
    places: Numbers
    owners: Numbers

    @classmethod
    def of_lists(cls, lists: Sequence[Sequence[str]], owners: Numbers) -> "TermUses":
        terms = list(chain.from_iterable(lists))
        return cls(terms, np.arange(len(terms)), owners.repeat(list(map(len, lists))))

    def renumbered(self, new_owners: Numbers) -> "TermUses":
        """Less the owners whose new number is negative, and the terms that only they have."""
        owners = new_owners[self.owners]
        if (is_kept := owners >= 0).all():
            return TermUses(self.terms, self.places, owners)
        places = self.places[is_kept]
        is_used = np.bincount(places, minlength=len(self.terms)) > 0
        terms = list(compress(self.terms, is_used.tolist()))
        return TermUses(terms, is_used.cumsum()[places] - 1, owners[is_kept])


def units_of(token: Token) -> list[Unit]:
    """A tag reads as the words inside it too, so that `cats` finds `#cats`."""
    kind, folded, _ = token
    if kind is _LINK:
        return [Unit(_link_word(folded))]
    if kind not in TAGGED:
        return [Unit(folded.replace(" ", "_"), kind is _UNSPACED)]
    inner = [unit for part in plain_tokens(folded[1:]) for unit in units_of(part)]
    first, *rest = inner or [Unit("_")]
    return [Unit(first.word, first.is_unspaced, folded.replace(" ", "_")), *rest]


def link_token(link: str) -> Token:
    return Token(_LINK, fold_link(link), link)


def _link_word(folded: str) -> str:
    # Escaped, so that no unspaced run can be found inside it.
    is_plain = folded.isascii() and folded.isprintable() and " " not in folded
    return LINK + (folded if is_plain else quote(folded, safe="/?#&=%:+,;@!$'()*[]|"))


def stored_form(term: str) -> str:
    """Short and on one line. Where that loses something, `is_lossless` has hits checked."""
    return term[:MAX_TERM_CHARACTERS].replace("\n", " ")


def is_lossless(term: str) -> bool:
    return len(term) < MAX_TERM_CHARACTERS and " " not in term and "\n" not in term


def pairs(run: str) -> Iterable[str]:
    return map(add, run, run[1:])


def domains_of(link: str) -> list[str]:
    """The link's host and every domain above it."""
    return _and_above(link_host(link))


def _and_above(host: str) -> list[str]:
    domains = [host[-_MAX_HOST_CHARACTERS:]]
    while parent := domains[-1].partition(".")[2]:
        domains.append(parent)
    return domains


def languages_of(lang: str) -> set[str]:
    """`en-GB` is found by `lang:en-gb` and by `lang:en`."""
    folded = fold(lang).replace("_", "-")
    return {folded, folded.partition("-")[0]}


_domain_terms = ChunkMemo(
    lambda host: (HAS_LINK, *(stored_form(DOMAIN + domain) for domain in _and_above(host)))
)
_language_terms = ChunkMemo(
    lambda lang: tuple(stored_form(LANGUAGE + language) for language in languages_of(lang))
)


def _terms_of(tokens: list[Token]) -> tuple[str, ...]:
    terms: list[str] = []
    for token in tokens:
        kind, folded, spelling = token
        # The first three cases are what `units_of` would give, for the commonest tokens.
        if kind is _WORD and " " not in folded:
            terms.append(folded[:MAX_TERM_CHARACTERS])
        elif kind is _LINK:
            terms.append(_link_word(folded)[:MAX_TERM_CHARACTERS])
            terms += _domain_terms[link_host(spelling)]
        elif kind in TAGGED and folded.isascii() and (inside := folded[1:]).isalnum():
            terms += (folded[:MAX_TERM_CHARACTERS], inside[:MAX_TERM_CHARACTERS])
        else:
            for word, is_unspaced, tag in units_of(token):
                terms += (*word, *pairs(word)) if is_unspaced else (stored_form(word),)
                if tag is not None:
                    terms.append(stored_form(tag))
    return tuple(terms)


_chunk_terms = ChunkMemo(lambda chunk: _terms_of(tokenize_chunk(chunk))).__getitem__


def terms_of_texts(texts: Sequence[str]) -> Iterator[TermUses]:
    """The owners are places among the texts."""
    first = 0
    for scan in scan_texts(texts):
        terms, owners = scan.vocabulary, scan.texts_of(scan.chunks) + first
        yield TermUses(terms, scan.tokens, owners)

        initials = np.array(terms, "S1")
        is_tag = (initials == b"#") | (initials == b"@")
        insides = [tag[1:] for tag in compress(terms, is_tag.tolist())]
        tagged = np.flatnonzero(is_tag[scan.tokens])
        yield TermUses(insides, is_tag.cumsum()[scan.tokens[tagged]] - 1, owners[tagged])

        owners = scan.texts_of(scan.short_link_chunks) + first
        yield TermUses([LINK + link for link in scan.short_links], np.arange(len(owners)), owners)
        for term in _domain_terms[SHORT_LINK_HOST] if len(owners) else ():
            yield TermUses([term], np.zeros_like(owners), owners)

        others = list(map(_chunk_terms, scan.others))
        yield TermUses.of_lists(others, scan.texts_of(scan.other_chunks) + first)
        first += scan.size


def field_terms(post: Post) -> list[str]:
    """The terms that come from everything but the text."""
    terms = [stored_form(AUTHOR + post.author_id)]
    if post.lang is not None:
        terms += _language_terms[post.lang]
    for lang in post.langs:
        terms += _language_terms[lang]
    if post.tags:
        terms += _terms_of(hashtags_of(post.tags))
    if post.reply_to is not None:
        terms.append(IS_REPLY)
    if post.reply_to_author_id is not None:
        terms.append(stored_form(TARGET + post.reply_to_author_id))
    elif post.reply_to is not None:
        terms.append(TARGET_UNKNOWN)
    if post.links:
        terms += _terms_of([link_token(link) for link in post.links])
    if post.media:
        terms.append(HAS_MEDIA)
    return terms
