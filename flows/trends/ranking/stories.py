"""Terms are one story if they mostly come from the same posts, or are forms of one name."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from flows.trends.ranking.candidates import Candidate
from flows.trends.ranking.naming import Term, by_prominence
from flows.trends.shard import Sighting
from flows.trends.terms import is_hashtag

_MIN_OVERLAP = 0.5
_FEWEST_SHARED = 2
# With less than this many times its expected authors, a term takes in no better term: one that is
# everywhere must not rise on the news inside it.
_LEADING_LIFT = 2.5
# Thousands of common words are judged in each window, and each drifts with the talk. One with
# nothing more telling beside it needs this surprise, or else this share of all authors.
_PLAIN_SURPRISE = 4
_PLAIN_SHARE = 0.1

# Whether a group may join the one with that leader.
_Rule = Callable[[list[Candidate], Candidate], bool]


@dataclass(frozen=True)
class Story:
    terms: list[Term]

    @cached_property
    def trending(self) -> list[Candidate]:
        """With none of these there is no story."""
        return [term.candidate for term in self.terms if not term.candidate.only_names]

    @cached_property
    def score(self) -> float:
        return max(candidate.score for candidate in self.trending)

    def terms_with(self, share: float) -> list[Term]:
        """Its name, and those that have that share of the authors of its broadest term."""
        least = share * max(term.candidate.authors for term in self.terms)
        name = self.by_prominence[0]
        return [term for term in self.terms if term is name or term.candidate.authors >= least]

    @cached_property
    def witnesses(self) -> list[Sighting]:
        """Of its main terms, or a few accounts with one long text would outnumber the rest."""
        return [each for term in self.terms_with(_MIN_OVERLAP) for each in term.witnesses]

    @cached_property
    def by_prominence(self) -> list[Term]:
        return by_prominence(self.terms)

    @property
    def is_news(self) -> bool:
        name = self.by_prominence[0]
        if name.is_hashtag or not name.is_plain:
            return True
        return any(
            candidate.surprise >= _PLAIN_SURPRISE
            or candidate.authors >= _PLAIN_SHARE * candidate.all_authors
            for candidate in filter(_is_lifted, self.trending)
        )


def group_by_posts(candidates: list[Candidate], *, hashtags_only: bool) -> list[list[Candidate]]:
    """Each group is led by its broadest term, or with `hashtags_only` by its own hashtag."""
    ranked = sorted(candidates, key=lambda candidate: -candidate.authors)
    if hashtags_only:
        groups = _Groups()
        for candidate in sorted(ranked, key=lambda candidate: not is_hashtag(candidate.term)):
            if is_hashtag(candidate.term):
                groups.start([candidate])
            elif (number := groups.holder_of([candidate], _is_part_of)) is not None:
                groups.members[number].append(candidate)
        return groups.members
    # What is everywhere takes in lesser stories only once they are whole.
    stories = _joined([[candidate] for candidate in ranked], _is_same_story)
    return [group for group in _joined(stories, _is_part_of) if not group[0].only_names]


class _Groups:
    def __init__(self) -> None:
        self.members: list[list[Candidate]] = []
        # For each sampled use, the numbers of the groups that have it.
        self._holders: defaultdict[tuple[int, int], set[int]] = defaultdict(set)

    def start(self, group: list[Candidate]) -> None:
        self.members.append([])
        self.grow(len(self.members) - 1, group)

    def grow(self, number: int, group: list[Candidate]) -> None:
        """With the posts of its new terms too, so that it takes in the stories that overlap it."""
        self.members[number] += group
        for use in _uses(group[0]):
            self._holders[use].add(number)

    def holder_of(self, group: list[Candidate], may_join: _Rule) -> int | None:
        """The group that has most of the posts of this one's leader. Of equals, the narrowest."""
        first, holders = group[0], self._holders
        shared = Counter(number for use in _uses(first) for number in holders.get(use, ()))
        shares = {}
        for number, count in shared.items():
            leader = self.members[number][0]
            if count >= _FEWEST_SHARED and first.is_suspect == leader.is_suspect:
                # Samples can be compared only below the lower of their limits.
                limit = np.uint64(min(first.sample.limit, leader.sample.limit))
                share = count / max(int(first.sample.authors.searchsorted(limit)), count)
                if share >= _MIN_OVERLAP and may_join(group, leader):
                    shares[number] = share
        return max(shares, key=lambda number: (shares[number], number), default=None)


def _joined(parts: list[list[Candidate]], may_join: _Rule) -> list[list[Candidate]]:
    groups = _Groups()
    for part in parts:
        if (number := groups.holder_of(part, may_join)) is None:
            groups.start(part)
        else:
            groups.grow(number, part)
    return groups.members


def _uses(candidate: Candidate) -> Iterator[tuple[int, int]]:
    sample = candidate.sample
    return zip(sample.authors.tolist(), sample.signatures.tolist(), strict=True)


def _is_lifted(candidate: Candidate) -> bool:
    return candidate.authors >= _LEADING_LIFT * candidate.expected_authors


def _is_same_story(group: list[Candidate], leader: Candidate) -> bool:
    return _is_lifted(leader) or group[0].authors >= _MIN_OVERLAP * leader.authors


def _is_part_of(group: list[Candidate], leader: Candidate) -> bool:
    return _is_lifted(leader) or max(member.score for member in group) <= leader.score


def merge_forms(stories: list[Story]) -> list[Story]:
    """Joins each story to the best one that has a main term in another form, or its rare word."""
    rare_words = {word: stems for story in stories for word, stems in _rare_words(story)}
    merged: list[list[Term]] = []
    holders: dict[str, int] = {}
    for story in sorted(stories, key=lambda story: -story.score):
        # A word that is news in one story may be too spread out to be a term of another.
        words = {*dict(_rare_words(story)), *(_in_most_posts(story) & rare_words.keys())}
        marks = {form for term in _marked(story) for form in term.forms}
        marks.update(*(rare_words[word] for word in words))
        number = min((holders[mark] for mark in marks & holders.keys()), default=len(merged))
        if number == len(merged):
            merged.append([])
        merged[number] += story.terms
        for mark in marks:
            holders.setdefault(mark, number)
    return list(map(Story, merged))


def _marked(story: Story) -> list[Term]:
    """Its main terms. Unrelated posts share plain words, so those count only as its name."""
    name = story.by_prominence[0]
    return [term for term in story.terms_with(_MIN_OVERLAP) if term is name or not term.is_plain]


def _rare_words(story: Story) -> Iterator[tuple[int, set[str]]]:
    for term in _marked(story):
        if _is_lifted(term.candidate):
            yield from term.rare_words.items()


def _in_most_posts(story: Story) -> set[int]:
    posts = Counter(chain(*(sighting.post_terms for sighting in story.witnesses)))
    return {term for term, count in posts.items() if 2 * count > len(story.witnesses)}
