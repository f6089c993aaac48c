"""How common words are in general, from the lists of the `wordfreq` package.

Its data is CC BY-SA 4.0, so it is read where it is installed and never copied. Its code is not
imported: that takes ten times as long as reading a language, and keeps every list for good.
"""

import gzip
from collections.abc import Iterator
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from msgspec import msgpack

from flows.text.folding import fold_word

WORDS_A_POST = 12

_LIST_NAMES = {"tl": "fil", "no": "nb", "nn": "nb", "bs": "sh", "hr": "sh", "sr": "sh"}


@cache
def _files() -> dict[str, Path]:
    folder = Path(str(distribution("wordfreq").locate_file("wordfreq/data")))
    paths = folder.glob("small_*.msgpack.gz")
    listed = {path.name.removeprefix("small_").partition(".")[0]: path for path in paths}
    return listed | {language: listed[name] for language, name in _LIST_NAMES.items()}


def has_word_list(language: str) -> bool:
    return language in _files()


def words_by_share(language: str) -> Iterator[tuple[float, list[str]]]:
    """Each share of running text, from the largest to one in a million, and its folded words."""
    if (path := _files().get(language)) is None:
        return
    # After a header, item `n` has the words whose share is `n` centibels below 1.
    for centibels, words in enumerate(msgpack.decode(gzip.decompress(path.read_bytes()))[1:]):
        yield 10 ** (-centibels / 100), list(filter(None, map(fold_word, words)))
