"""A status's HTML as plain text and links."""

from functools import lru_cache
from html.parser import HTMLParser

_BLOCKS = {"p", "blockquote", "pre", "ul", "ol", "h1", "h2", "h3", "h4", "h5", "h6", "div"}
_MAX_BIO_CHARACTERS = 20_000
_UNSEEN = {"script", "style"}


def to_plain(html: str, *, has_quote: bool = False) -> tuple[str, list[str]]:
    """Its text and its links."""
    reader = _Reader(has_quote)
    try:
        reader.feed(html)
        reader.close()
    except AssertionError:  # How the parser refuses a broken declaration.
        raise ValueError("content: not valid HTML") from None
    paragraphs = map(str.strip, map("".join, reader.paragraphs))
    return "\n\n".join(filter(None, paragraphs)), reader.links


def plain_bio(html: str | None) -> str:
    return _plain_bio((html or "")[:_MAX_BIO_CHARACTERS])


@lru_cache(maxsize=512)  # It comes again with each of its account's posts.
def _plain_bio(html: str) -> str:
    return to_plain(html)[0]


class _Reader(HTMLParser):
    def __init__(self, has_quote: bool) -> None:
        super().__init__()
        self._has_quote = has_quote
        self._hidden_until: str | None = None
        self.paragraphs: list[list[str]] = [[]]
        self.links: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self._hidden_until:
            return
        named = {name: value or "" for name, value in attrs}
        marks = set(f"{named.get('class', '')} {named.get('rel', '')}".split())
        # A quote is also written out as a link, for clients that do not show quotes.
        if tag in _UNSEEN or (self._has_quote and "quote-inline" in marks and tag != "br"):
            self._hidden_until = tag
        elif tag in _BLOCKS:
            self.paragraphs.append([])
        elif tag in ("br", "li"):
            self.paragraphs[-1].append("\n")
        elif tag == "a" and not marks & {"mention", "hashtag", "tag"}:
            link = named.get("href", "")
            self.links += [link] if link.startswith(("http://", "https://")) else []

    def handle_endtag(self, tag: str) -> None:
        if tag == self._hidden_until:
            self._hidden_until = None
        elif tag in _BLOCKS:
            self.paragraphs.append([])

    def handle_data(self, data: str) -> None:
        if not self._hidden_until:
            self.paragraphs[-1].append(data)
