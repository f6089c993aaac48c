"""A shard of `author`: unfiltered places, which the reader checks against `posts`.

P account, rank, post    it wrote the post then
R account, rank, post    it reposted the post then
H P|R account            the rank at the head of that stream
"""

import heapq
from collections.abc import Iterator
from typing import Any

from connectors.shard_store import Writes
from flows.places import Place
from flows.sampling import Sample
from flows.shard import ProjectionSettings, Shard, query
from flows.state.keys import id_part, read_signed, signed_part
from schemas.events import Engagement, Event, PostPublished

_RANK_BYTES = 8


class AuthorShard(Shard[ProjectionSettings]):
    def apply(self, events: list[Event], analyses: list[Any], writes: Writes) -> None:
        keys: list[bytes] = []
        heads: dict[bytes, bytes] = {}
        for event in events:
            if isinstance(event, PostPublished):
                stream = b"P" + id_part(event.author_id)
            else:
                assert isinstance(event, Engagement)
                stream = b"R" + id_part(event.actor_id)
            rank = signed_part(-event.at)
            keys.append(stream + rank + event.post_id.encode())
            if rank <= heads.get(head := b"H" + stream, rank):
                heads[head] = rank
        for key in sorted(keys):  # RocksDB finds and inserts keys sooner in order.
            writes.put(key, b"")
        ordered = sorted(heads)
        for head, stored in zip(ordered, self.store.get_many(ordered), strict=True):
            if stored is None or heads[head] < stored:
                writes.put(head, heads[head])

    @query
    def merge(
        self,
        account_ids: list[str],
        after: Place,
        limit: int,
        with_reposts: bool,
        sample: Sample | None,
    ) -> list[tuple[Place, str]]:
        """The next places of all the accounts, each with its account, by a lazy k-way merge.

        A stream enters the heap as its head's rank alone, and is opened only if that reaches the
        top. So a page over 2,000 accounts opens about as many streams as it has places.
        """
        kinds = (b"P", b"R") if with_reposts else (b"P",)
        streams = {kind + id_part(account): account for account in account_ids for kind in kinds}
        heads = self.store.get_many([b"H" + stream for stream in streams])
        heap = [(head, stream) for head, stream in zip(heads, streams, strict=True) if head]
        heapq.heapify(heap)

        start = signed_part(after.rank) + after.post_id.encode() + b"\x00"
        opened: dict[bytes, Iterator[tuple[bytes, bytes]]] = {}
        unsampled = id_part(sample.reader_id) if sample else b""
        taken: dict[bytes, str] = {}
        while heap and len(taken) < limit:
            place, stream = heap[0]
            if stream not in opened:
                opened[stream] = self.store.scan(stream, start)
            elif place not in taken and (
                sample is None
                or stream[1:] == unsampled
                or sample.keeps(place[_RANK_BYTES:].decode())
            ):
                taken[place] = streams[stream]
            if (row := next(opened[stream], None)) is None:
                heapq.heappop(heap)
            else:
                heapq.heapreplace(heap, (row[0][len(stream) :], stream))
        return [
            (Place(read_signed(key[:_RANK_BYTES]), key[_RANK_BYTES:].decode()), account_id)
            for key, account_id in taken.items()
        ]
