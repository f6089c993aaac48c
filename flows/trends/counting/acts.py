"""Every publish and repost by its account and time, whether it counts or not.

B author, time, post    the account posted or reposted this
"""

from itertools import islice, takewhile

from connectors.shard_store import ShardStore, Writes
from flows.state.keys import read_signed, signed_part
from flows.trends.counting.authors import AUTHOR_BYTES, TIME_BYTES, Authors
from schemas.events import Engagement, Event, PostPublished

# An account id, a post id and a time.
Act = tuple[str, str, int]


def acts_among(events: list[Event]) -> list[Act]:
    return [(e.author_id, e.post_id, e.at) for e in events if isinstance(e, PostPublished)] + [
        (e.actor_id, e.post_id, e.at)
        for e in events
        if isinstance(e, Engagement) and e.type == "repost.created"
    ]


def acts_prefix(author: int) -> bytes:
    return b"B" + author.to_bytes(AUTHOR_BYTES)


def act_row(at: int, post_id: str) -> bytes:
    """The rest of its key."""
    return signed_part(at) + post_id.encode()


def read_act_row(row: bytes) -> tuple[int, str]:
    return read_signed(row[:TIME_BYTES]), row[TIME_BYTES:].decode()


def save_acts(acts: list[Act], authors: Authors, writes: Writes) -> None:
    for account_id, post_id, at in acts:
        author = authors.note_act(account_id, at, writes)
        writes.put(acts_prefix(author.number) + act_row(at, post_id), b"")


def acts_by(
    store: ShardStore, author: int, start: int, end: int, limit: int
) -> list[tuple[int, str]]:
    """The times and posts of the first, from `start` up to `end`."""
    prefix = acts_prefix(author)
    last = prefix + signed_part(end)
    rows = takewhile(lambda row: row[0] < last, store.scan(prefix, signed_part(start)))
    return [read_act_row(key[len(prefix) :]) for key, _ in islice(rows, limit)]
