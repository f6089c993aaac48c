"""A reader's content languages, which Bluesky's app sends as `Accept-Language`."""

import re
from itertools import islice

from flows.search.language.parser import parse
from flows.search.language.query import Filter, leaves
from flows.state.post_rules import Post
from flows.text.languages import primary_language
from serving.feeds.document import FeedDocument

_MAX_LANGUAGES = 32
_RANGE = re.compile(r"(\*|[a-z]{2,3})(?:[-_][\w-]*)?(?:;q=([01](?:\.\d*)?))?", re.ASCII)
# Not known, several, and no language at all.
_UNSPECIFIC = frozenset({"", "mul", "zxx"})


def accepted_languages(header: str) -> frozenset[str]:
    """Without their regions, as `en-GB` reads `en-US` too. Empty means all."""
    ranges = map(_RANGE.fullmatch, header.lower().replace(" ", "").split(","))
    accepted = (found[1] for found in ranges if found and float(found[2] or 1))
    languages = frozenset(islice(accepted, _MAX_LANGUAGES))
    return frozenset() if "*" in languages else languages


def chooses_languages(document: FeedDocument) -> bool:
    """Whoever opens a feed of posts in Welsh wants Welsh, whatever their settings say."""
    text = document.search_text or document.where
    return text is not None and any(
        is_wanted and isinstance(leaf, Filter) and leaf.name == "lang"
        for leaf, is_wanted in leaves(parse(text))
    )


def is_readable(post: Post, languages: frozenset[str]) -> bool:
    """One that names no language may be a picture, so it is for everyone."""
    named = {primary_language(lang) for lang in (post.lang or "", *post.langs)} - _UNSPECIFIC
    return not named or not named.isdisjoint(languages)
