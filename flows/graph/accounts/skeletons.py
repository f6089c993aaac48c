"""Skeletons (Unicode TS 39): two handles that share one can be mistaken for each other."""

from functools import cache
from pathlib import Path
from unicodedata import normalize, unidata_version

import regex
from xxhash import xxh3_64_hexdigest

from flows.graph.accounts import fold_handle

TABLE = Path(__file__).with_name("confusables.txt")
# Spaces, controls, and what is drawn as nothing or as a blank, such as the empty Braille cell.
INVISIBLE = regex.compile(
    r"[\p{White_Space}\p{Cc}\p{Cf}\p{Default_Ignorable_Code_Point}\u2800\ufffc\U0001d159]"
)


@cache
def _prototypes() -> dict[int, str]:
    lines = (line for line in TABLE.read_text("utf-8").splitlines() if not line.startswith("#"))
    rows = ([int(code, 16) for code in line.split()] for line in lines)
    return {source: "".join(map(chr, prototype)) for source, *prototype in rows}


@cache
def data_version() -> str:
    """Skeletons that were stored under another version must be made again."""
    return f"{unidata_version} {xxh3_64_hexdigest(TABLE.read_bytes())}"


def _skeleton(text: str) -> str:
    return normalize("NFD", normalize("NFD", text).translate(_prototypes()))


def skeletons(handle: str) -> set[str]:
    """Of the handle as it is written, and in lower case: `Ian` is like both `lan` and `ian`."""
    visible = INVISIBLE.sub("", handle)
    forms = (_skeleton(visible), _skeleton(normalize("NFKC", visible)), visible)
    return {_skeleton(fold_handle(form)) for form in forms}
