"""The forms under which different spellings compare equal."""

from unicodedata import normalize

import regex

# Joiners, soft hyphens and variation selectors change how a word looks, not which word it is.
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}+")
_LATIN_ACCENTS = regex.compile(r"(?<=\p{Latin})\p{M}+")
# Unicode gives these no decomposition.
_STROKED = str.maketrans("øłđħŧ", "oldht")


def fold(text: str) -> str:
    """NFKC and case-folded. Accents stay."""
    if text.isascii():
        return text.lower()
    return normalize("NFKC", normalize("NFKC", _INVISIBLE.sub("", text)).casefold())


def fold_word(word: str) -> str:
    """`fold`, and Latin letters lose their accents. Other scripts keep their marks."""
    if word.isascii():
        return word.lower()
    bare = _LATIN_ACCENTS.sub("", normalize("NFD", fold(word)))
    return normalize("NFC", bare).translate(_STROKED)
