"""Matches a viewer's filters against posts, as search would match each in quotes."""

from collections.abc import Iterable
from functools import lru_cache

from msgspec.structs import replace

from flows.posts.rendering import PostRow
from flows.search.language.matching import TokenizedPost, needle_of
from flows.search.language.phrases import phrases_of
from flows.search.language.query import Phrase
from flows.state.post_rules import Post


@lru_cache(maxsize=16_384)
def _compiled(text: str) -> list[tuple[str, Phrase]]:
    return [(needle_of(phrase), phrase) for phrase in phrases_of(text)]


class PhraseFilters:
    def __init__(self, owner_id: str, phrases: Iterable[str]) -> None:
        self._owner_id = owner_id
        self._phrases = [compiled for text in phrases for compiled in _compiled(text)]

    def hide(self, post: Post | PostRow) -> bool:
        """Never the viewer's own. A row without its text is never presented, and passes."""
        if post.author_id == self._owner_id or (isinstance(post, PostRow) and not post.stored):
            return False
        whole = post.post if isinstance(post, PostRow) else post
        if self._matches(whole):
            return True
        # Search leaves these out, but they would show the phrase as plainly as the text does.
        notes = filter(None, (whole.content_warning, *whole.alt_texts[: len(whole.media)]))
        return any(self._matches(replace(whole, text=note, tags=(), links=())) for note in notes)

    def _matches(self, post: Post) -> bool:
        reading = TokenizedPost(post)
        line = reading.line
        return any(reading.has(phrase) for needle, phrase in self._phrases if needle in line)
