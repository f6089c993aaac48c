"""What the commonest commands will read, said ahead so that each is decided only once.

A like depends on its post, then on that one's author, which would otherwise take four tries and two
queries of the store.
"""

from connectors.canonical.subjects import CORE_ACCOUNT_KINDS
from feedloom.writes.group_reads import GroupReads
from flows.counters.shard import CountersShard
from flows.graph.shard import GraphShard
from flows.posts.shard import PostsShard


def hint_new_edge(kind: str, actor_id: str, target: str, reads: GroupReads) -> None:
    """A follow, like, repost or bookmark."""
    if kind == "follow":
        _hint_account_and_edges(actor_id, target, reads)
        return
    if kind == "repost":
        reads.want("posts", target, PostsShard.repost_stamp, target, actor_id)
    else:
        reads.want("counters", actor_id, CountersShard.act_stamp, kind, actor_id, target)
    hint_visibility(actor_id, target, reads)


def hint_visibility(actor_id: str, post_id: str, reads: GroupReads) -> None:
    """Whether the actor may see the post."""
    post, _ = reads.ask("posts", post_id, PostsShard.history, post_id, ())
    if post is not None and (author_id := post.author_id) != actor_id:
        _hint_account_and_edges(actor_id, author_id, reads)
        reads.facts.want(("block", author_id, actor_id), ("block", actor_id, author_id))


def _hint_account_and_edges(actor_id: str, other: str, reads: GroupReads) -> None:
    reads.facts.want(*[(kind, other) for kind in CORE_ACCOUNT_KINDS])
    reads.want("graph", other, GraphShard.standing, (other,), None, ())
    reads.want("graph", actor_id, GraphShard.edges, actor_id, other)
