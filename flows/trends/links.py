"""The links that a post shares. Each is one more of its terms, however it is written or tracked."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from flows.state.keys import id_hash
from flows.state.post_rules import Post
from flows.text.batches import Scan
from flows.text.link_forms import fold_link, without_tracking
from flows.text.links import SHORT_LINK, find_links
from flows.trends.terms import as_link, counted_text, hashes_of, packed_by_text

MAX_LINKS_PER_POST = 4
# As it is shown, which is with a scheme.
MAX_LINK_CHARACTERS = 2_048

# Every link has this, and most texts do not.
_DOTTED = re.compile(r"\.[^\W\d_]{2}")
_WEB_ADDRESS = re.compile(
    r"(?:(?i:https?)://(?:[^\s/?#@]*+@)?)?+[^\s/?#:@.]++\.[^\s/?#:@]++(?::\d++)?(?:[/?#]\S*+)?"
)


def _in_chunks(chunks: Iterable[str]) -> Iterator[str]:
    for chunk in chunks:
        if "." not in chunk:
            continue
        if SHORT_LINK.fullmatch(chunk):
            yield chunk
        elif _DOTTED.search(chunk) and not chunk.endswith("…"):  # Or it was cut off.
            yield from (chunk[start:end] for start, end in find_links(chunk))


def link_term(link: str) -> int | None:
    """None unless it is a web address, as `links` may hold any text."""
    if len(link) + (0 if "://" in link[:8] else len("https://")) > MAX_LINK_CHARACTERS:
        return None
    if short := SHORT_LINK.fullmatch(link):
        return as_link(id_hash(short[1]))
    return as_link(id_hash(fold_link(link))) if _WEB_ADDRESS.fullmatch(link) else None


def shared_links(post: Post) -> dict[int, str]:
    """As written. `links` replaces those in the text, which are often their short forms."""
    found: dict[int, str] = {}
    if post.links or _DOTTED.search(post.text):
        for link in post.links or _in_chunks(counted_text(post).split()):
            if len(found) < MAX_LINKS_PER_POST and (term := link_term(link)):
                found.setdefault(term, link)
    return found


def hashed_links(links: Iterable[str]) -> bytes:
    """The terms of `shared_links`, for a post that has these as its `links`."""
    terms = dict.fromkeys(filter(None, map(link_term, links)))
    return b"".join([term.to_bytes(8, "little") for term in terms][:MAX_LINKS_PER_POST])


def links_in(scan: Scan) -> list[bytes]:
    """The same for each of its texts, where a post has no `links`. No simple chunk has any."""
    found = [
        (chunk, term)
        for chunk, spelling in zip(scan.other_chunks.tolist(), scan.others, strict=True)
        if "." in spelling
        for term in filter(None, map(link_term, _in_chunks([spelling])))
    ]
    other_chunks, other_terms = np.array(found, np.uint64).reshape(-1, 2).T
    terms = np.concatenate([as_link(hashes_of(scan.short_links)), other_terms])
    chunks = np.concatenate([scan.short_link_chunks, other_chunks.astype(np.intp)])
    order = chunks.argsort(kind="stable")
    packed = packed_by_text(terms[order], scan.texts_of(chunks[order]), scan.size)
    return [own[: 8 * MAX_LINKS_PER_POST] for own in packed]


def spelled_links(post: Post) -> dict[int, str]:
    """Each as a full address that says nothing of who shared it."""
    return {term: without_tracking(link) for term, link in shared_links(post).items()}
