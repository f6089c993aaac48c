"""What the reader has told For You, from its acknowledgement on."""

from collections import Counter
from math import log1p

from connectors.canonical.sql import CanonicalUnavailable
from flows.counters.feedback import ReaderFeedback
from flows.counters.shard import CountersShard
from serving.context import ReadContext
from serving.for_you.request import ForYou
from serving.paging.counts import ask_counters
from serving.paging.hydration import shown_posts
from serving.pipelines.pipeline import Candidate


def read_feedback(context: ReadContext) -> ReaderFeedback:
    """Without `counters` there is none, and the page is not ranked either."""
    if (reader_id := context.viewer.account_id) is None:
        return ReaderFeedback()
    own = context.viewer.own
    parts = ask_counters(context, CountersShard.feedback, reader_id) or ()
    feedback = next((part for part in parts if part.seen or part.opinions), ReaderFeedback())
    if own is not None and own.has_unapplied_acts:
        try:
            feedback.take(own.feedback(reader_id))
        except CanonicalUnavailable:
            context.is_store_down = True
    return feedback


def add_opinions(request: ForYou, candidates: list[Candidate]) -> list[Candidate]:
    """The features `more` and `less`: how many of its author's posts the reader has said so of."""
    rows = {row.post_id: row for row in shown_posts(request.context, request.feedback.opinions)}
    for kind in ("more", "less"):
        authors = Counter(
            rows[post_id].author_id for post_id in request.feedback.wanting(kind) & rows.keys()
        )
        for candidate in candidates:
            if candidate.post is not None and candidate.features is not None:
                candidate.features[kind] = log1p(authors.get(candidate.post.author_id, 0))
    return candidates
