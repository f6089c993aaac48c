"""What a generation of `home` takes over from the last: accounts, follows, and who is active."""

from itertools import islice

from msgspec import msgpack

from connectors.shard_store import ShardStore
from flows.home.accounts import Author
from flows.home.layout import AUTHOR, AUTHOR_ID, DAYS, HEAVY, INBOXES, JOURNAL, META, NO_TIME, Meta
from flows.state.checkpoint import RUNTIME_PREFIX

_AUTHORS_PER_COMMIT = 10_000
_decode_author = msgpack.Decoder(Author).decode


def drop_posts(store: ShardStore) -> None:
    """What a follow says it has missed may stay, as that only makes a read ask `author`."""
    # A quota refills only by posts that are newer than the last, so a replay must start afresh.
    authors = ((key, _decode_author(row)) for key, row in store.scan(AUTHOR))
    posted = ((key, author) for key, author in authors if author.newest_at != NO_TIME)
    while part := list(islice(posted, _AUTHORS_PER_COMMIT)):
        writes = store.new_writes()
        for key, author in part:
            writes.put(key, msgpack.encode(Author(author.number, author.followers)))
        store.commit(writes)
    if stored := store.get(META):
        writes = store.new_writes()
        writes.put(META, msgpack.encode(msgpack.decode(stored, type=Meta).without_entries()))
        store.commit(writes)
    store.keep_only((RUNTIME_PREFIX, META, AUTHOR, AUTHOR_ID, DAYS, JOURNAL, HEAVY))
    store.families[INBOXES].keep_only(())
