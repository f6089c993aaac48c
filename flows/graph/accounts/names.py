"""The words that an account is found by: its handle, and those of its name.

D word, 0, account    the account is active, and has a word that starts so
J                     how far that index is built (see `AccountIndex`)
"""

from itertools import islice
from operator import attrgetter
from unicodedata import unidata_version

import regex

from connectors.shard_store import ShardStore
from flows.graph.accounts import Account
from flows.graph.accounts.index import IndexLayout
from flows.text import ANALYZER_VERSION
from flows.text.folding import fold_word

_MAX_NAME_WORDS = 16
_INDEXED_CHARACTERS = 32
_WORD = regex.compile(r"\w+")


def search_words(text: str) -> list[str]:
    return [word for part in fold_word(text).split() if (word := part.removeprefix("@"))]


def _words_of(account: Account) -> list[str]:
    """Both `o'brien` and `brien`, as people type either."""
    if account.status != "active":
        return []
    name = search_words(account.display_name or "")
    words = dict.fromkeys([*name, *_WORD.findall(" ".join(name))])
    return [*search_words(account.handle or ""), *words][: _MAX_NAME_WORDS + 1]


def matches(account: Account, starts: list[str]) -> bool:
    words = _words_of(account)
    return all(any(word.startswith(start) for word in words) for start in starts)


def _key_part(word: str) -> bytes:
    return word[:_INDEXED_CHARACTERS].replace("\0", "\1").encode()


def _entries(account: Account) -> set[bytes]:
    return {_key_part(word) + b"\0" for word in _words_of(account)}


_inputs = attrgetter("handle", "display_name", "status")
NAMES = IndexLayout(b"D", b"J", lambda: f"{unidata_version}/{ANALYZER_VERSION}", _entries, _inputs)


def accounts_starting(store: ShardStore, start: str, limit: int) -> list[str]:
    """From the first entries, in order of word. An account may come twice."""
    rows = islice(store.scan(NAMES.table + _key_part(start)), limit)
    return [key.partition(b"\0")[2].decode() for key, _ in rows]
