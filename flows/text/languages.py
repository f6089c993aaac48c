"""The languages that a post says it is in."""

from functools import lru_cache
from typing import Protocol

# Each costs a post's counting again in `trends`. Bluesky allows as many.
MAX_COUNTED_LANGUAGES = 3


class InLanguages(Protocol):
    @property
    def lang(self) -> str | None: ...
    @property
    def langs(self) -> tuple[str, ...]: ...


def primary_language(tag: str | None) -> str:
    """`pt` of `pt-BR`. It is empty where the language is not known."""
    language = (tag or "").replace("_", "-").partition("-")[0].lower()
    return "" if language == "und" else language


def post_languages(post: InLanguages) -> list[str]:
    """The first few that are known, each once, as `primary_language` gives them."""
    return list(_known_languages(post.lang, *post.langs))


@lru_cache(1_024)
def _known_languages(*tags: str | None) -> tuple[str, ...]:
    return tuple(filter(None, dict.fromkeys(map(primary_language, tags))))[:MAX_COUNTED_LANGUAGES]
