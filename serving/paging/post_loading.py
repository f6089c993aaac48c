"""The posts behind some places: from the server's cache, and from `posts` what that lacks."""

from collections import defaultdict
from collections.abc import Callable, Sequence, Set
from itertools import compress

import numpy as np

from flows.places import Place
from flows.posts.rendering import PostRow
from flows.posts.shard import POSTS_PER_CALL, Hydrated, PostsShard, Wanted
from flows.query.client import Pending
from flows.query.row_cache import RowCache
from flows.state.change_feed import ChangedKeys
from flows.state.keys import id_hashes, shard_of
from serving.context import ReadContext

HASH_BYTES = 8
_CACHE_BYTES = 64 << 20
# Roughly what Python spends on a row, and on one of its reposts.
_ROW_BYTES = 700
_REPOST_BYTES = 400
# Each may bring the post that it quotes.
_PLACES_PER_CALL = POSTS_PER_CALL // 2

_Answer = tuple[Hydrated, ChangedKeys]


def _size_of(post_id: str, row: PostRow) -> int:
    """A whole row has its ids and media once more as columns."""
    columns = len(post_id) + len(row.author_id) + len(row.reply_to or "") + len(row.quote_of or "")
    text = 2 * len(row.stored) + len(row.fragment)
    return _ROW_BYTES + columns + text + len(row.reposts or ()) * _REPOST_BYTES


def _new_cache() -> RowCache[PostRow]:
    return RowCache(_CACHE_BYTES, _size_of)


def among(account_ids: Set[str], hashes: bytes) -> set[str]:
    """Those whose hash is one of these, which rise."""
    if not account_ids or not hashes:
        return set()
    known, asked = np.frombuffer(hashes, "<u8"), np.fromiter(id_hashes(account_ids), "<u8")
    nearest = known.take(known.searchsorted(asked), mode="clip")
    return set(compress(account_ids, (nearest == asked).tolist()))


class PostLoader:
    """For one batch. `ask` sends a request only if something is lacking, and `take` waits."""

    def __init__(
        self, context: ReadContext, source_hashes: bytes = b"", with_links: bool = False
    ) -> None:
        self._shards, self._progress = context.shards("posts"), context.routing.of("posts")
        self._cache = context.caches.of(self._progress, _new_cache)
        self._hashes, self._with_links = source_hashes, with_links
        self._reply: Pending[_Answer] | None = None
        # Rows that list a repost early enough to matter.
        self._reposted: list[PostRow] = []
        self.found = Hydrated({}, {}, {}, {})
        self.lacking = Wanted([], [], [], [])

    def ask_for_changes(self) -> None:
        """Beside a read's first round, so that the cache can serve its second."""
        if self._progress.is_alive and (behind := self._cache.behind(self._progress)):
            self._send(dict.fromkeys(behind, self.lacking))

    def ask(self, places: Sequence[Place], columns_only: Sequence[Place]) -> bool:
        """Whether it had to send a request."""
        get, lacking = self._cache.getter(self._progress), self.lacking
        # The whole rows last, as one post may have a place in both.
        lacking.columns_only = self._from_cache(get, columns_only, is_whole=False)
        lacking.whole = self._from_cache(get, places, is_whole=True)
        self._note_reposts()
        if lacking.whole or lacking.columns_only or lacking.quoted or lacking.parents:
            whole = lacking.whole[:_PLACES_PER_CALL]
            quoted = lacking.quoted[: POSTS_PER_CALL - 2 * len(whole)]  # The rest come later.
            self._send(self._by_shard(Wanted(whole, lacking.columns_only, quoted, lacking.parents)))
        return self._reply is not None

    def take(self) -> Hydrated:
        self._receive()
        whole = self.lacking.whole
        for start in range(_PLACES_PER_CALL, len(whole), _PLACES_PER_CALL):
            self._send(self._by_shard(Wanted(whole[start : start + _PLACES_PER_CALL], [], [], [])))
            self._receive()
        for place in (*whole, *self.lacking.columns_only):
            row = self.found.posts.get(place.post_id)
            if row is not None and row.reposts and row.reposted_from <= place.at:
                self._reposted.append(row)
        self._note_reposts()
        return self.found

    def _from_cache(
        self, get: Callable[[str], PostRow | None], places: Sequence[Place], *, is_whole: bool
    ) -> list[Place]:
        """Gives the places that it cannot settle."""
        posts, lacking = self.found.posts, []
        for place in places:
            row = get(place.post_id)
            if row is None or (is_whole and not row.stored):
                lacking.append(place)
                continue
            # A later repost can neither be a place's route nor come before it.
            if row.reposted_from <= -place.rank and self._hashes:
                if row.reposts is None:
                    lacking.append(place)
                    continue
                self._reposted.append(row)
            posts[place.post_id] = row
            if row.quote_of is not None and is_whole:
                if (quoted := get(row.quote_of)) is not None and quoted.stored:
                    self.found.quoted[row.quote_of] = quoted
                else:
                    self.lacking.quoted.append(row.quote_of)
            if row.reply_to is not None and self._with_links:
                self._note_thread(get, row)
        return lacking

    def _note_reposts(self) -> None:
        rows, self._reposted = self._reposted, []
        sources = among({actor for row in rows for _, actor in row.reposts or ()}, self._hashes)
        for row in rows:
            if theirs := [repost for repost in row.reposts or () if repost[1] in sources]:
                self.found.reposts[row.post_id] = theirs

    def _note_thread(self, get: Callable[[str], PostRow | None], reply: PostRow) -> None:
        links = self.found.links
        while (parent_id := reply.needed_parent) is not None and parent_id not in links:
            if (parent := get(parent_id)) is None:
                self.lacking.parents.append(parent_id)
                return
            links[parent_id] = reply = parent

    def _by_shard(self, wanted: Wanted) -> dict[int, Wanted]:
        if (count := self._shards.shard_count) == 1:
            return {0: wanted}
        parts: defaultdict[int, Wanted] = defaultdict(lambda: Wanted([], [], [], []))
        for place in wanted.whole:
            parts[shard_of(place.post_id, count)].whole.append(place)
        for place in wanted.columns_only:
            parts[shard_of(place.post_id, count)].columns_only.append(place)
        for post_id in wanted.quoted:
            parts[shard_of(post_id, count)].quoted.append(post_id)
        for post_id in wanted.parents:
            parts[shard_of(post_id, count)].parents.append(post_id)
        return parts

    def _send(self, by_shard: dict[int, Wanted]) -> None:
        calls = {
            shard: (wanted, self._hashes, self._with_links, self._cache.number(shard))
            for shard, wanted in by_shard.items()
        }
        self._reply = self._shards.send(PostsShard.hydrate, calls)

    def _receive(self) -> None:
        if self._reply is None:
            return
        gathered, self._reply, found = self._reply.gathered(), None, self.found
        self._shards.complete(gathered)
        for shard, (part, changed) in gathered.answers.items():
            self._cache.take(shard, changed, part.links | part.posts | part.quoted)
            for post_id, row in part.posts.items():
                if row.stored or post_id not in found.posts:
                    found.posts[post_id] = row
            found.quoted |= part.quoted
            found.reposts |= part.reposts
            found.links |= part.links
