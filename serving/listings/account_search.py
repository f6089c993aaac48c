"""Finds accounts by the start of a handle, or of the words of a name."""

from typing import Annotated

from pydantic import Field

from flows.graph.accounts.names import matches, search_words
from flows.graph.shard import GraphShard
from flows.registry import AUTHORITIES
from serving.context import ReadContext
from serving.errors import BadRequest, Unavailable
from serving.paging.counts import follower_counts, most_followed
from serving.paging.items import author_of
from serving.paging.pages import DEFAULT_LIMIT
from serving.reads.accounts import AccountPage
from serving.reads.declaration import Cursor, Limit, Read
from serving.reads.handles import accounts_by_handle

MAX_WORDS = 8
# How many accounts are taken from the index of names, and how many of the most followed.
MAX_INDEXED = MAX_POPULAR = 1_000

_Query = Annotated[
    str, Field(max_length=200, description="Each word must start the handle or a word of the name.")
]
# Rising in these is the order of results: not followed, minus the followers, and the id.
_Rank = tuple[bool, int, str]


def _candidates(context: ReadContext, q: str, words: list[str]) -> list[str]:
    """All that match or, if those are too many, the first by word and all that could lead."""
    graph, found, is_whole = context.shards("graph"), set[str](), True
    each = -(-MAX_INDEXED // graph.shard_count)
    for part in graph.complete(graph.ask_all(GraphShard.find_accounts, words, each)):
        if part is None:
            raise Unavailable("graph is still indexing the names of accounts")
        found.update(part[0])
        is_whole &= part[1]
    if not is_whole:
        likely = _likely(context, q) - found
        calls = {shard: (ids, words) for shard, ids in graph.split(likely).items()}
        found.update(*graph.complete(graph.scatter(GraphShard.matching_accounts, calls)))
    return list(found)


def _likely(context: ReadContext, q: str) -> set[str]:
    """The most followed accounts, those that the viewer follows, and the one with that handle."""
    likely = most_followed(context, MAX_POPULAR)
    if (viewer_id := context.viewer.account_id) is not None:
        most, graph = context.settings.reads.max_candidates, context.shards("graph")
        likely.update(graph.ask(viewer_id, GraphShard.following_after, viewer_id, "", most)[0])
    return likely.union(accounts_by_handle(context, [q.strip()]).values())


def _ranks(context: ReadContext, account_ids: list[str], words: list[str]) -> list[_Rank]:
    viewer = context.viewer
    viewer.load_accounts(account_ids)
    # Matched again, as the index may lack an acknowledged change of name.
    visible = [
        other
        for other in account_ids
        if other in viewer.accounts.unbarred and matches(viewer.accounts.loaded[other], words)
    ]
    followers = follower_counts(context, visible)
    followed = viewer.accounts.followed - {viewer.account_id}
    return sorted((other not in followed, -followers.get(other, 0), other) for other in visible)


def search_accounts(
    context: ReadContext, q: _Query, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> AccountPage:
    """Accounts by the start of a handle or name: followed ones first, then by followers."""
    if not 0 < len(words := search_words(q)) <= MAX_WORDS:
        raise BadRequest(f"q: give from 1 to {MAX_WORDS} words")
    cursors = context.cursors("accounts", *words)
    after = cursors.read(cursor, tuple[bool, int, str]) if cursor else ()
    found = _candidates(context, q, words)
    ranks = [rank for rank in _ranks(context, found, words) if rank > after]
    return AccountPage(
        [author_of(context, account_id) for _, _, account_id in ranks[:limit]],
        cursors.write(ranks[limit - 1]) if len(ranks) > limit else None,
        context.freshness(),
    )


ACCOUNT_SEARCH = Read(
    search_accounts,
    "/search/accounts",
    route="account",
    needs=AUTHORITIES,
    request_class="discovery",
)
