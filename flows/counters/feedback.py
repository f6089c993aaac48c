"""What each account has told For You: the posts it has seen, and those it wants more or less like.

f actor, s|o    its newest `seen`, or its newest opinions: each post's stamp, newest first

A page needs all of an account's, so they share a row. The newest few of a set are the same in
whatever order it comes.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from operator import itemgetter

from msgspec import Struct, msgpack

from connectors.shard_store import ShardStore, Writes
from flows.state.keys import id_part
from schemas.events import Feedback, FeedbackKind
from schemas.limits import MAX_OPINIONS, MAX_SEEN

# By post id: twice the time, plus one for `less`, which so wins a tie with `more`.
Stamps = dict[str, int]

_read_stamps = msgpack.Decoder(Stamps).decode


class ReaderFeedback(Struct, array_like=True):
    seen: Stamps = {}
    opinions: Stamps = {}

    def take(self, events: Iterable[Feedback]) -> None:
        for event in events:
            stamps = self.seen if event.kind == "seen" else self.opinions
            stamp = 2 * event.at + (event.kind == "less")
            stamps[event.post_id] = max(stamp, stamps.get(event.post_id, stamp))
        self.seen = _newest(self.seen, MAX_SEEN)
        self.opinions = _newest(self.opinions, MAX_OPINIONS)

    def wanting(self, kind: FeedbackKind) -> set[str]:
        """The posts whose latest opinion is `more`, or `less`."""
        is_less = kind == "less"
        return {post_id for post_id, stamp in self.opinions.items() if stamp & 1 == is_less}

    def events(self, actor_id: str) -> Iterator[Feedback]:
        for post_id, stamp in self.seen.items():
            yield Feedback(at=stamp >> 1, actor_id=actor_id, post_id=post_id, kind="seen")
        for post_id, stamp in self.opinions.items():
            kind: FeedbackKind = "less" if stamp & 1 else "more"
            yield Feedback(at=stamp >> 1, actor_id=actor_id, post_id=post_id, kind=kind)


def _newest(stamps: Stamps, count: int) -> Stamps:
    return dict(sorted(stamps.items(), key=itemgetter(1, 0), reverse=True)[:count])


def _keys(actor_id: str) -> list[bytes]:
    return [b"f" + id_part(actor_id) + letter for letter in (b"s", b"o")]


def stored_feedback(store: ShardStore, actor_id: str) -> ReaderFeedback:
    rows = store.get_many(_keys(actor_id))
    return ReaderFeedback(*(_read_stamps(row) if row else {} for row in rows))


def apply_feedback(store: ShardStore, events: Iterable[Feedback], writes: Writes) -> None:
    by_actor: defaultdict[str, list[Feedback]] = defaultdict(list)
    for event in events:
        by_actor[event.actor_id].append(event)
    for actor_id, own in by_actor.items():
        (feedback := stored_feedback(store, actor_id)).take(own)
        seen_key, opinions_key = _keys(actor_id)
        if any(event.kind == "seen" for event in own):
            writes.put(seen_key, msgpack.encode(feedback.seen))
        if any(event.kind != "seen" for event in own):
            writes.put(opinions_key, msgpack.encode(feedback.opinions))
