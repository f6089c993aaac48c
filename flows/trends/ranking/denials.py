"""What denied terms take off the boards: their stories, and those stories' posts and links."""

from collections.abc import Collection, Iterable, Set
from dataclasses import dataclass
from functools import lru_cache

from flows.trends.links import link_term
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
        """Those that have a denied term, or that mostly come from posts that have one."""
        named, telling, plain = cls(denied), set(denied), set()
        for story in stories:
            witnesses = {sighting for term in story.terms for sighting in term.witnesses}
            members = {term.candidate.term for term in story.terms}
            if denied.isdisjoint(members) and not named.have_most_of(witnesses):
                continue
            plain |= members
            telling |= {
                term.candidate.term for term in story.terms if term.is_hashtag or not term.is_plain
            }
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
