"""The forms under which different spellings compare equal.

A query names no language, so the rules go by script. A mark is dropped where writers often leave
it out. It stays where it makes another letter: й, ї, が, and the vowels and tones of Indic scripts
and of Thai.
"""

from unicodedata import normalize

import regex
from anyascii import anyascii

# Joiners, soft hyphens and variation selectors change how a word looks, not which word it is.
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}+")
# Normalising sorts a run of marks in quadratic time. No language needs over 30 (UAX #15).
_MOST_MARKS = 30
_EXCESS_MARKS = regex.compile(rf"([\p{{M}}\uff9e\uff9f]{{{_MOST_MARKS}}})[\p{{M}}\uff9e\uff9f]+")

# These two are for decomposed text. Greek capitals take no accents, and Turkish İ is a capital i.
_MARKS_OF_CASE = regex.compile(r"(?<=\p{Greek})\p{M}+|(?<=[Ii])\u0307")
_ACCENTS = regex.compile(r"(?<=[\p{Latin}\p{Greek}])\p{M}+")
# This is for composed text, in which a mark that makes another letter has become part of it.
_OPTIONAL_MARKS = regex.compile(
    r"(?<=[\p{Arabic}\p{Hebrew}\p{Syriac}\p{Cyrillic}])\p{M}+"
    r"|\u0640\p{M}*"  # Tatweel only stretches a word.
    r"|(?<=[कखगजफਖਗਜਫ])[\u093c\u0a3c]"  # The dot of sounds in loanwords. That of ड़ is no option.
    r"|[\u0951-\u0954]"  # Vedic stress.
)
# Each letter, and what is commonly typed for it.
_TYPED_AS = {
    "ı": "i",  # Its capital is I.
    **dict(zip("ёѐѝ", "ееи", strict=True)),
    **dict.fromkeys("أإآٱ", "ا"),
    **dict.fromkeys("ىی", "ي"),
    **dict.fromkeys("ةۀ", "ه"),
    "ک": "ك",
    "װ": "וו",
    "ױ": "וי",
    "ײ": "יי",
    "\u0901": "\u0902",  # Hindi's two signs of a nasal vowel.
    # Malayalam's final consonants are also written with a virama and a joiner.
    **{final: f"{full}\u0d4d" for final, full in zip("ൺൻർൽൾൿ", "ണനരലളക", strict=True)},
}
# All but that of على, "on", which would hide the name علي among its uses.
_VARIANT = regex.compile(rf"[{''.join(_TYPED_AS)}](?<!\bعلى\b)")
# Such as ø, ł, æ and þ, which Unicode does not decompose, and the ʻ of Hawaiʻi.
_OTHER_LATIN = regex.compile(r"[\p{Latin}--a-z]|(?<=\p{L})[\u02b9-\u02bf]", regex.V1)


def _visible(text: str) -> str:
    text = _INVISIBLE.sub("", text)
    return _EXCESS_MARKS.sub(r"\1", text) if len(text) > _MOST_MARKS else text


def fold(text: str) -> str:
    """NFKC and case-folded. Every mark stays."""
    if text.isascii():
        return text.lower()
    return normalize("NFKC", normalize("NFKC", _visible(text)).casefold())


def _fold_without(marks: "regex.Pattern[str]", text: str) -> str:
    folded = normalize("NFKC", marks.sub("", normalize("NFKD", _visible(text))).casefold())
    if folded.isascii():
        return folded
    typed = _VARIANT.sub(lambda letter: _TYPED_AS[letter[0]], _OPTIONAL_MARKS.sub("", folded))
    return typed.replace("եւ", "եվ")  # The capitals of և are ԵՎ.


def fold_tag(tag: str) -> str:
    """As `fold_word`, but Latin letters keep their accents, by which people tell tags apart."""
    return tag.lower() if tag.isascii() else _fold_without(_MARKS_OF_CASE, tag)


def fold_word(word: str) -> str:
    """`fold`, in the plainest spelling that people type."""
    if word.isascii():
        return word.lower()
    folded = _fold_without(_ACCENTS, word)
    return folded if folded.isascii() else _OTHER_LATIN.sub(_in_ascii, folded)


def _in_ascii(letter: "regex.Match[str]") -> str:
    return "".join(filter(str.isalpha, anyascii(letter[0]))).lower()
