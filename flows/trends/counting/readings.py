"""What a post says, as far as trends count it. It takes no state, so it is worked out ahead."""

from collections.abc import Sequence
from itertools import chain
from operator import attrgetter

from flows.state.post_rules import Post
from flows.text.batches import Scan, scan_texts
from flows.trends.copies import is_copy
from flows.trends.links import hashed_links
from flows.trends.terms import counted_text, terms_in
from schemas.events import PostPublished

# A post's text, tags and links: all that its reading depends on.
Wording = tuple[str, tuple[str, ...], tuple[str, ...]]
# Its terms, with its links last, and whether it is a copy.
Reading = tuple[bytes, bool]

wording_of = attrgetter("text", "tags", "links")


def read_posts(posts: Sequence[Post | PostPublished]) -> list[tuple[Wording, Reading]]:
    texts = list(map(counted_text, posts))
    scans = list(scan_texts(texts))
    terms = chain.from_iterable(map(terms_in, scans))
    dotted = chain.from_iterable(map(_dotted_chunks, scans))
    with_links = [
        own + hashed_links(post) if chunks or post.links else own
        for post, own, chunks in zip(posts, terms, dotted, strict=True)
    ]
    readings = zip(with_links, map(is_copy, texts), strict=True)
    return list(zip(map(wording_of, posts), readings, strict=True))


def _dotted_chunks(scan: Scan) -> list[tuple[str, ...]]:
    """For each text, those that may have links. No simple chunk does."""
    found: list[tuple[str, ...]] = [()] * (len(scan.bounds) - 1)
    for text, chunk in zip(scan.texts_of(scan.other_chunks).tolist(), scan.others, strict=True):
        if "." in chunk:
            found[text] += (chunk,)
    return found
