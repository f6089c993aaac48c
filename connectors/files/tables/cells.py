"""A cell as an id, a list or a truth value. Parquet's are typed, and the others' are text."""

import ast
import csv
import json
import re
from contextlib import suppress
from decimal import Decimal
from typing import Any
from uuid import UUID

from connectors.files.streams.text import REPLACEMENT
from connectors.files.tables.edge_layout import NO_VALUE

# A float holds 15 digits, so `123.0` is whole, and anything longer may have been rounded.
_WHOLE = re.compile(r"(\d{1,15})\.0+", re.ASCII)
_RUINED = re.compile(r"\d(?:[.,]\d+)?[eE]\+\d+|\d\.\d+[eE]\d+|\d{16,}\.0+", re.ASCII)
_GROUPED = re.compile(r"\d{1,3}(?:[,\u00a0\u202f ]\d{3})+")
_KEPT_AS_TEXT = re.compile(r'="(.*)"')
_TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False),
}
# What programs with no null write for a time.
NO_TIME = ("0000-00-00", "0001-01-01", "1970-01-01")
_LINK_KEYS = ("expanded_url", "fullUrl", "url", "media_url_https", "thumbnailUrl", "id")
_MAX_LIST_CHARACTERS = 256 * 1024


class LeftOut(str):
    """An empty cell that stands for one past the end of a short row."""


class Embedded(list[Any]):
    """A row that came inside another, as a retweet's original does."""


class RuinedId(ValueError):
    pass


def wrong_width(count: int, width: int) -> str:
    return f"the row has {count} cells, where the table has {width} columns"


def is_absent(cell: object) -> bool:
    if isinstance(cell, str):
        return not cell or NO_VALUE.fullmatch(cell) is not None or cell == "NaT"
    return cell is None or cell != cell


def as_id(cell: object) -> str:
    if isinstance(cell, bytes):
        return str(UUID(bytes=cell)) if len(cell) == 16 else cell.decode()
    if isinstance(cell, bool) or not isinstance(cell, str | int | float | Decimal | UUID):
        raise ValueError(f"{str(cell)[:40]!r} is not an id")
    text = str(cell)
    if text.isdigit():
        return text
    if found := _WHOLE.fullmatch(text) or _KEPT_AS_TEXT.fullmatch(text):
        return found[1]
    if _RUINED.fullmatch(text) or _GROUPED.fullmatch(text):
        raise RuinedId(f"{text[:40]!r} is an id that a spreadsheet or script took for a number")
    if text.startswith("# "):
        raise ValueError("the row seems to be commented out")
    if REPLACEMENT in text:
        raise ValueError("not valid UTF-8; if it is another encoding, pass --encoding")
    return text


def as_text(cell: object) -> str:
    if isinstance(cell, dict | list):
        raise ValueError(f"{str(cell)[:40]!r} is not text")
    return "" if cell is None else cell.decode() if isinstance(cell, bytes) else str(cell)


def truth_of(cell: object) -> bool | None:
    return _TRUTHS.get(str(cell).lower())


def as_truth(cell: object) -> bool:
    if (truth := truth_of(cell)) is None:
        raise ValueError(f"{str(cell)[:40]!r} is neither true nor false")
    return truth


def as_list(cell: Any, *, of_links: bool) -> list[str]:
    """From JSON, Python's or PostgreSQL's spelling of a list, or items with spaces between."""
    if (groups := as_object(cell)) is not None:  # Such as photos and videos.
        cell = [item for group in groups.values() if isinstance(group, list) for item in group]
    items = cell if isinstance(cell, list) else _items(as_text(cell), of_links)
    keys = _LINK_KEYS if of_links else ("id_str", "id")
    values = (
        next(filter(None, map(item.get, keys)), None) if isinstance(item, dict) else item
        for item in items
    )
    return [as_text(item) if of_links else as_id(item) for item in values if not is_absent(item)]


def as_texts(cell: Any, *, has_words: bool) -> list[str]:
    """Items that may hold spaces. Outside a list, commas part only those that are words."""
    if not isinstance(cell, list):
        if (text := as_text(cell)).startswith(("[", "{")):
            cell = _items(text, of_links=False)
        else:
            cell = re.split(r"\s*[,;|]\s*|\s+(?=#)", text) if has_words else [text]
    return [as_text(item) for item in cell]


def as_object(cell: Any) -> dict[Any, Any] | None:
    """A dataframe writes one to CSV in Python's spelling."""
    if isinstance(cell, str) and cell.startswith(('{"', "{'")):
        cell = _literal(cell)
    return cell if isinstance(cell, dict) else None


def _literal(text: str) -> Any:
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(text[:_MAX_LIST_CHARACTERS])
    return None


def _items(text: str, of_links: bool) -> list[Any]:
    if text.startswith("["):
        if isinstance(items := _literal(text), list):
            return items
        raise ValueError(f"{text[:40]!r} is not a valid list")
    if text.startswith("{") and text.endswith("}"):
        with suppress(csv.Error):
            return next(csv.reader([text[1:-1]], escapechar="\\", doublequote=False), [])
    # A link may hold a comma.
    return re.split(r"[,;|]?\s+|[,;|](?=https?://)" if of_links else r"[\s,;|]+", text)
