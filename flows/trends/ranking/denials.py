"""What denied terms take off the boards: their stories, and those stories' posts and links."""

from collections.abc import Collection, Iterable, Set
from dataclasses import dataclass
from functools import lru_cache

from flows.trends.links import link_term
from flows.trends.ranking.candidates import NAMING_SHARE
from flows.trends.ranking.stories import Story
from flows.trends.shard import Sighting
from flows.trends.terms import denied_terms, term_spelled

# One plain word of a story, such as "dead", does not make a post a part of it.
_FEWEST_PLAIN_TERMS = 2


def deniable_term(entry: str) -> int | None:
    """Equal for all spellings of one term or link, and None for what is neither."""
    return link_term(entry) or term_spelled(entry)


@lru_cache(maxsize=2)
def terms_denied_by(entries: tuple[str, ...]) -> frozenset[int]:
    return frozenset([*denied_terms(entries), *filter(None, map(link_term, entries))])


@dataclass(frozen=True)
class DeniedStories:
    """Of one window."""

    # A post is theirs if it has one telling term, or a few of the plain ones.
    telling: Set[int]
    plain: Set[int] = frozenset()

    @classmethod
    def among(cls, stories: Iterable[Story], denied: Set[int]) -> "DeniedStories":
        """Those that a denied term could name, or that mostly come from posts that have one.

        Any other loses only such terms, or a few accounts could remove it by adding a denied word.
        """
        named, telling, plain = cls(denied), set(denied), set[int]()
        for story in stories:
            names = {term.candidate.term for term in story.terms_with(NAMING_SHARE)}
            goes_whole = not denied.isdisjoint(names) or named.have_most_of(story.witnesses)
            for term in story.terms:
                if goes_whole or named.have_most_of(term.witnesses):
                    is_telling = term.is_hashtag or not term.is_plain
                    (telling if is_telling else plain).add(term.candidate.term)
        return cls(telling, plain - telling)

    def have_post(self, terms: Collection[int]) -> bool:
        plain = sum(term in self.plain for term in terms)
        return plain >= _FEWEST_PLAIN_TERMS or not self.telling.isdisjoint(terms)

    def others(self, witnesses: Iterable[Sighting]) -> list[Sighting]:
        return [
            each for each in witnesses if not (self.telling and self.have_post(each.post_terms))
        ]

    def have_most_of(self, witnesses: Collection[Sighting]) -> bool:
        return 2 * len(self.others(witnesses)) < len(witnesses)
