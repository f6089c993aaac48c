"""The links that a post shares. Each is one more of its terms, however it is written or tracked."""

import re
from collections.abc import Iterator

from flows.state.keys import id_hash
from flows.state.post_rules import Post
from flows.text.link_forms import fold_link, without_tracking
from flows.text.links import find_links
from flows.trends.terms import as_link, counted_text

MAX_LINKS_PER_POST = 4
# As it is shown, which is with a scheme.
MAX_LINK_CHARACTERS = 2_048

# Every link has this, and most texts do not.
_DOTTED = re.compile(r"\.[^\W\d_]{2}")
_SHORTENED = re.compile(r"https?://(t\.co/[A-Za-z0-9]++)")
_WEB_ADDRESS = re.compile(
    r"(?:(?i:https?)://(?:[^\s/?#@]*+@)?)?+[^\s/?#:@.]++\.[^\s/?#:@]++(?::\d++)?(?:[/?#]\S*+)?"
)


def _in_text(text: str) -> Iterator[str]:
    for chunk in text.split():
        if "." not in chunk:
            continue
        if _SHORTENED.fullmatch(chunk):
            yield chunk
        elif _DOTTED.search(chunk) and not chunk.endswith("…"):  # Or it was cut off.
            yield from (chunk[start:end] for start, end in find_links(chunk))


def link_term(link: str) -> int | None:
    """None unless it is a web address, as `links` may hold any text."""
    if len(link) + (0 if "://" in link[:8] else len("https://")) > MAX_LINK_CHARACTERS:
        return None
    if shortened := _SHORTENED.fullmatch(link):
        return as_link(id_hash(shortened[1]))
    return as_link(id_hash(fold_link(link))) if _WEB_ADDRESS.fullmatch(link) else None


def shared_links(post: Post) -> dict[int, str]:
    """As written. `links` replaces those in the text, which are often their short forms."""
    found: dict[int, str] = {}
    if post.links or _DOTTED.search(post.text):
        for link in post.links or _in_text(counted_text(post)):
            if len(found) < MAX_LINKS_PER_POST and (term := link_term(link)):
                found.setdefault(term, link)
    return found


def hashed_links(post: Post) -> bytes:
    """To follow `hashed_terms`."""
    links = shared_links(post)
    return b"".join([term.to_bytes(8, "little") for term in links]) if links else b""


def spelled_links(post: Post) -> dict[int, str]:
    """Each as a full address that says nothing of who shared it."""
    return {term: without_tracking(link) for term, link in shared_links(post).items()}
