"""The one form of a link, however it was copied."""

import re
from contextlib import suppress
from unicodedata import normalize
from urllib.parse import unquote

from flows.text.folding import fold

_PARTS = re.compile(
    r"(?:[A-Za-z][A-Za-z0-9+.-]*+://)?(?:[^/?#@]*+@)?(?P<host>[^/?#:]*+)(?::(?:80|443)\b)?"
    r"(?P<path>[^?#]*+)\??(?P<query>[^#]*+)(?P<fragment>.*)",
    re.DOTALL,
)
_SAME_SITE = ("www.", "m.", "mobile.")
# Parameters that say who shared a link or where it was clicked, and not what it leads to.
_TRACKING = re.compile(
    r"(?:utm_\w+|(?:fb|g|d|ms|tw|tt|y)cl(?:k?id)|[gw]braid|igsh(?:id)?|mc_[ce]id|ref_(?:src|url))="
)
_TRACKING_BY_SITE = {
    **dict.fromkeys(("twitter.com", "x.com"), ("s=", "t=")),
    **dict.fromkeys(("youtube.com", "youtu.be", "open.spotify.com"), ("si=", "feature=")),
}
# In a text these would end the sentence, and not the link.
_CLOSING = "/.,;:!'"
_MAX_LABEL_CHARACTERS = 63


def _parts(link: str) -> "re.Match[str]":
    parts = _PARTS.match(link.strip())
    assert parts is not None  # Every part is optional.
    return parts


def _fold_host(host: str) -> str:
    folded = fold(host).rstrip(".")
    return ".".join(map(_in_own_script, folded.split("."))) if "xn--" in folded else folded


def _in_own_script(label: str) -> str:
    if label.startswith("xn--") and len(label) <= _MAX_LABEL_CHARACTERS:
        with suppress(UnicodeError):
            if (decoded := label[4:].encode().decode("punycode")).isprintable():
                return fold(decoded)
    return label


def unescaped(text: str) -> str:
    """As an address bar shows it. Escapes that are not UTF-8 stay."""
    with suppress(UnicodeError):
        return normalize("NFC", unquote(text, errors="strict"))
    return text


def link_host(link: str) -> str:
    """Folded, and in its own script."""
    return _fold_host(_parts(link)["host"])


def fold_link(link: str) -> str:
    """Only what says which page it is. The path keeps its case."""
    host, path, query, fragment = _parts(link).groups()
    host = _fold_host(host)
    if host.startswith(_SAME_SITE) and host.count(".") > 1:
        host = host.partition(".")[2]
    rest = path.rstrip(_CLOSING)
    if query and (kept := _telling_parameters(host, query)):
        rest += "?" + "&".join(kept)
    if fragment.startswith(("#/", "#!")):  # An application's route, and not a place on a page.
        rest += fragment.rstrip(_CLOSING + "#")
    return host + (rest if rest.isascii() and "%" not in rest else unescaped(rest))


def _telling_parameters(host: str, query: str) -> list[str]:
    of_site = _TRACKING_BY_SITE.get(host, ())
    parameters = query.rstrip(_CLOSING).replace("&amp;", "&").replace("+", "%20").split("&")
    return sorted(
        parameter
        for parameter in parameters
        if parameter and not _TRACKING.match(parameter) and not parameter.startswith(of_site)
    )


def without_tracking(link: str) -> str:
    """As written, less what `fold_link` ignores after the path, and any user's name or password."""
    host, path, query, fragment = _parts(link).groups()
    scheme = "http" if link[:5].lower() == "http:" else "https"
    site = fold_link(host)
    pairs = query.replace("&amp;", "&").split("&")
    kept = "&".join(pair for pair in pairs if _telling_parameters(site, pair))
    route = fragment if fragment.startswith(("#/", "#!")) else ""
    return f"{scheme}://{host.lower()}{path}{'?' if kept else ''}{kept}{route}"
