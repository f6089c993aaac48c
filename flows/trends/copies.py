"""Reposts that come as text: "RT @ada: ...", as older clients and many exports have them."""

import re

# Such as `RT @ada`, `MT:@ada` or `"@ada:`. It starts at the `@`, as a literal is found soonest.
_AFTER_LABEL = "|".join(rf"(?<=\b(?:RT|MT|rt){gap}@)" for gap in ("", " ", ":", ": "))
_CREDIT = re.compile(rf'@(?:(?:{_AFTER_LABEL})\w|(?<=["“]@)\w+:)')
# Twitter cut a copy at 140 characters, in mid-word, and added an ellipsis.
_NEAR_LIMIT = 135
# An export in the wrong encoding has turned the ellipsis into replacement characters.
_ELLIPSES = ("…", "\ufffd")
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]")
_TAG_SIGN = re.compile("[#＃]")


def is_copy(text: str) -> bool:
    """It repeats another account's post and says so, with or without a comment."""
    return "@" in text and _CREDIT.search(text) is not None


def without_cut_off_end(text: str) -> str:
    """The stump of a word or tag, such as `#GOPDeb…`, is not what anyone wrote."""
    is_cut = text.endswith(_ELLIPSES) or (len(text) >= _NEAR_LIMIT and text.endswith("..."))
    if not (is_cut and is_copy(text)):
        return text
    if len(text) >= _NEAR_LIMIT:  # Some clients put a space between the stump and the ellipsis.
        text = text.rstrip(".…")
    *whole, last = text.split()
    # In a script with no spaces the last chunk may be the whole post, so only a tag goes.
    if _UNSPACED.search(last):
        whole.append(_TAG_SIGN.split(last)[0])
    return " ".join(whole)
