"""The forms under which different spellings compare equal."""

from unicodedata import normalize

import regex

# Joiners, soft hyphens and variation selectors change how a word looks, not which word it is.
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}+")
_LATIN_ACCENTS = regex.compile(r"(?<=\p{Latin})\p{M}+")
# Normalising sorts a run of marks in quadratic time. No language needs over 30 (UAX #15).
_MOST_MARKS = 30
_EXCESS_MARKS = regex.compile(rf"([\p{{M}}\uff9e\uff9f]{{{_MOST_MARKS}}})[\p{{M}}\uff9e\uff9f]+")
# Unicode gives these no decomposition.
_STROKED = str.maketrans("øłđħŧ", "oldht")


def fold(text: str) -> str:
    """NFKC and case-folded. Accents stay."""
    if text.isascii():
        return text.lower()
    if len(text := _INVISIBLE.sub("", text)) > _MOST_MARKS:
        text = _EXCESS_MARKS.sub(r"\1", text)
    return normalize("NFKC", normalize("NFKC", text).casefold())


def fold_word(word: str) -> str:
    """`fold`, and Latin letters lose their accents. Other scripts keep their marks."""
    if word.isascii():
        return word.lower()
    bare = _LATIN_ACCENTS.sub("", normalize("NFD", fold(word)))
    return normalize("NFC", bare).translate(_STROKED)
