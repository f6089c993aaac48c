"""An index of a shard's accounts by the skeletons of their handles.

S skeleton, account    the account's handle has that skeleton
I                      how far that index is built (see `AccountIndex`)
"""

from operator import attrgetter

from connectors.shard_store import ShardStore
from flows.graph.accounts import Account
from flows.graph.accounts.index import IndexLayout
from flows.graph.accounts.skeletons import data_version, skeletons
from flows.state.keys import id_part
from flows.state.rows import ids_under

_MAX_HOLDERS = 100


def _entries(account: Account) -> set[bytes]:
    return set() if account.handle is None else set(map(id_part, skeletons(account.handle)))


LOOKALIKES = IndexLayout(b"S", b"I", data_version, _entries, attrgetter("handle"))


def holders_of(store: ShardStore, skeleton: str) -> list[str]:
    """The first by id."""
    return ids_under(store, LOOKALIKES.table + id_part(skeleton), _MAX_HOLDERS)
