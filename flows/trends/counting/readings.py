"""What a post says, as far as trends count it. It takes no state, so it is worked out ahead."""

from collections.abc import Sequence
from itertools import chain
from operator import attrgetter

from flows.state.post_rules import Post
from flows.text.batches import scan_texts
from flows.trends.copies import is_copy
from flows.trends.links import hashed_links, links_in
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
    links = chain.from_iterable(map(links_in, scans))
    with_links = [
        own + (hashed_links(post.links) if post.links else in_text)
        for post, own, in_text in zip(posts, terms, links, strict=True)
    ]
    readings = zip(with_links, map(is_copy, texts), strict=True)
    return list(zip(map(wording_of, posts), readings, strict=True))
