"""The phrases that some typed or pasted text stands for."""

import re

from flows.search.language.query import Phrase
from flows.search.terms import TAGGED, link_token, units_of
from flows.text.link_forms import unescaped
from flows.text.tokens import tokenize

QUOTES = '"“”„'  # Phones and word processors curl them.

_CHARACTER = rf"[^\s()<>{QUOTES}«»「」]"
_BRACKETED = rf"\((?:{_CHARACTER}|\({_CHARACTER}*+\))*+\)"
# Wider than a link in a post's text, which has to be told from the prose around it.
PASTED_LINK = re.compile(
    r"[<\['`«「]?(?P<link>"
    r"(?:[a-z][a-z0-9+]*+://|www\.|(?:[\w-]++\.)+(?:[^\W\d_]{2,}|xn--[\w-]+)(?::\d+)?(?=[/?]))"
    rf"(?:{_CHARACTER}|{_BRACKETED})++)[>»」]?",
    re.IGNORECASE,
)
_CUT_OFF = ("*", "…", "...")


def phrase_of(text: str, *, is_prefix: bool = False) -> Phrase | None:
    """None if it is only punctuation."""
    tokens = tokenize(text)
    if not tokens:
        return None
    units = [unit for token in tokens[:-1] for unit in units_of(token)]
    last = units_of(tokens[-1])
    if tokens[-1].kind in TAGGED:
        return Phrase((*units, last[0]), is_prefix)  # The tag says all that its other units do.
    # An unspaced run matches inside a longer one anyway.
    return Phrase((*units, *last), is_prefix and not last[0].is_unspaced)


def phrases_of(text: str, *, is_quoted: bool = False) -> list[Phrase]:
    """Text with no operators, of which a match has any. Unquoted, a last `*` makes a prefix.

    A link is looked for whole, as `links` has it, and also as it would read in a text. There it
    ends at the first character that may be prose, such as the 東 of `example.com/東京`.
    """
    is_prefix = text.endswith("*") and not is_quoted
    found = [phrase_of(text.rstrip("*"), is_prefix=is_prefix)]
    if pasted := PASTED_LINK.fullmatch(text.strip()):
        link = pasted["link"].rstrip("]`。、，")
        whole = tuple(units_of(link_token(link.rstrip("*…"))))
        found.append(Phrase(whole, link.endswith(_CUT_OFF) and not is_quoted))
        found.append(phrase_of(unescaped(link).rstrip("*"), is_prefix=is_prefix))
    return list(dict.fromkeys(filter(None, found)))
