"""Reads the texts of a batch ahead of its shard, which then picks those that it indexes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from flows.search.terms import TermUses, field_terms, terms_of_texts
from flows.state.post_rules import Post
from schemas.events import Event, PostEdited, PostPublished

_WITH_TEXT = (PostPublished, PostEdited)


class Analysis(NamedTuple):
    # Each with its post's id.
    texts: list[tuple[str, str]]
    uses: list[TermUses]


def analyse(events: list[Event]) -> list[Analysis]:
    texts = [(e.post_id, e.text) for e in events if isinstance(e, _WITH_TEXT) and e.text]
    return [_analysis(texts)]


def _analysis(texts: list[tuple[str, str]]) -> Analysis:
    return Analysis(texts, list(terms_of_texts([text for _, text in texts])))


def terms_of_posts(posts: list[Post], analyses: list[Analysis]) -> Iterator[TermUses]:
    """The owners are places among the posts."""
    unread = {(post.post_id, post.text): place for place, post in enumerate(posts)}

    def taken_from(analysis: Analysis) -> list[TermUses]:
        places = np.array([unread.pop(text, -1) for text in analysis.texts], np.intp)
        return [uses.renumbered(places) for uses in analysis.uses if uses.terms]

    for analysis in analyses:
        yield from taken_from(analysis)
    # A post's current text may be that of an edit which came in an earlier batch.
    yield from taken_from(_analysis(list(unread)))
    yield TermUses.of_lists(list(map(field_terms, posts)), np.arange(len(posts)))
