"""The rules that hold wherever a post is shown, each in words."""

from flows.posts.rendering import PostRow
from flows.posts.shard import PostsShard
from schemas.events import NO_UNAUTHENTICATED
from schemas.times import format_time
from serving.context import ReadContext
from serving.trace.explanation import Explanation
from serving.visibility.accounts import is_in_audience, is_public


def note_visibility(context: ReadContext, post_id: str, result: Explanation) -> PostRow | None:
    """Gives the post if it was ever published."""
    viewer = context.viewer
    stored = context.shards("posts").look_up(PostsShard.posts, [post_id])
    current = viewer.apply_pending([post_id], dict(stored)).get(post_id)
    if (post := current or stored.get(post_id)) is None:
        result.note("published", False, "`posts` has no publish of it")
        return None
    result.note("published", True, f"by {post.author_id} at {format_time(post.at)}")
    viewer.load_accounts([post.author_id])
    is_deleted = current is None and viewer.with_pending_delete(post.post).deleted
    result.note("not deleted", not is_deleted, "it was deleted" * is_deleted)
    if current is None and not is_deleted:
        if post_id in viewer.withheld.posts:
            result.note("not withheld", False, "it is withheld or taken down")
        else:
            result.note("edits applied", False, "it is hidden until `posts` applies its edit")
    _note_author(context, post, result)
    result.visible = current is not None and viewer.can_see(post)
    return post


def blocks_between(context: ReadContext, other: str) -> list[str]:
    reader_id = context.viewer.account_id
    blocks, is_blocked = context.viewer.blocks(other)
    return [f"{reader_id} blocks {other}"] * blocks + [f"{other} blocks {reader_id}"] * is_blocked


def _note_author(context: ReadContext, post: PostRow, result: Explanation) -> None:
    viewer, author_id = context.viewer, post.author_id
    author, reader_id = viewer.accounts[author_id], viewer.account_id
    status = author.account.status
    result.note("author active", status == "active", f"{author_id} is {status}")
    if author_id in viewer.withheld.accounts and author_id != reader_id:
        result.note("author not withheld", False, f"{author_id} is withheld or taken down")
    if reader_id is not None:
        blocks = blocks_between(context, author_id)
        result.note("no block", not blocks, ", and ".join(blocks))
    elif author.account.needs_viewer:
        result.note("has a reader", False, f"{author_id} has the label {NO_UNAUTHENTICATED}")
    reach = f"its audience is {post.audience}"
    if author.account.protected:
        reach += f", and {author_id} is protected"
    if not is_public(viewer.accounts, post):
        relation = "follows" if author.is_followed else "does not follow"
        if reader_id is None:
            reach += "; with no reader only public posts are visible"
        else:
            relation = "wrote it" if reader_id == author_id else f"{relation} them"
            reach += f"; {reader_id} {relation}"
    result.note("audience", is_in_audience(viewer.accounts, post), reach)


def note_mutes(context: ReadContext, post: PostRow, result: Explanation) -> None:
    viewer, author_id = context.viewer, post.author_id
    if (reader_id := viewer.account_id) is None:
        return
    is_muted = viewer.accounts[author_id].is_muted
    result.note("not muted", not is_muted, f"{reader_id} mutes {author_id}" if is_muted else "")
    if viewer.accounts.filters is not None:
        is_filtered = viewer.accounts.filters.hide(post)
        result.note(
            "not filtered", not is_filtered, f"it matches a filter of {reader_id}" * is_filtered
        )
