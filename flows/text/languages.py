"""The languages that a post says it is in."""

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
    named = dict.fromkeys(map(primary_language, (post.lang, *post.langs)))
    return list(filter(None, named))[:MAX_COUNTED_LANGUAGES]
