"""Whether a text writes a word as a proper name."""

import re

_WORD = re.compile(r"(?<![#@/\w])[^\W\d_]{4,}")
_IN_SENTENCE = re.compile(r"[^\W_],? $")


def is_written_as_name(spelling: str, text: str) -> bool:
    """Its last word has a capital that neither opens a sentence nor is owed to a headline."""
    last = spelling.rpartition(" ")[2]
    if not last[0].isupper() or last.isupper():
        return False
    start = text.find(spelling) + len(spelling) - len(last)
    if not _IN_SENTENCE.search(text[max(start - 3, 0) : start]):
        return False
    others = [word for word in _WORD.findall(text[:1_000]) if word not in spelling]
    return 3 * sum(word[0].islower() for word in others) >= len(others)
