"""What makes one notification."""

from typing import Literal, get_args

from msgspec import Struct

from flows.state.keys import id_part
from flows.state.post_rules import Post
from schemas.events import PostEdited, PostPublished
from schemas.times import DAY

Kind = Literal[
    "mention", "reply", "quote", "like", "repost", "follow", "follow_request", "follow_accepted"
]
# These come from the canonical store, and are in no shard.
STORED_KINDS = ("follow_request", "follow_accepted")

_KIND_PARTS = {kind: id_part(kind) for kind in get_args(Kind)}

# Later mentions in one post notify nobody.
MAX_MENTIONS = 50


class Group(Struct, array_like=True, frozen=True, order=True, gc=False):
    """All likes of a post, all its reposts, an account's follows of one day, or one post."""

    kind: Kind
    # The recipient's id or, if `is_on_post`, that of a post of theirs.
    anchor: str
    is_on_post: bool
    # The day, the post that mentions, replies or quotes, or the account that accepted.
    detail: str = ""

    @property
    def post_id(self) -> str | None:
        """What was liked or reposted, or the post that mentions, replies or quotes."""
        return None if self.kind in ("follow", *STORED_KINDS) else self.detail or self.anchor

    @property
    def key(self) -> bytes:
        """Starts with `anchor_key`. The parts are spelt out, as nearly every event asks for one."""
        anchor, detail = self.anchor.encode(), self.detail.encode()
        start, kind = b"p" if self.is_on_post else b"a", _KIND_PARTS[self.kind]
        return b"".join(
            (start, len(anchor).to_bytes(2), anchor, kind, len(detail).to_bytes(2), detail)
        )


def anchor_key(anchor: str, is_on_post: bool) -> bytes:
    return (b"p" if is_on_post else b"a") + id_part(anchor)


def follows_of(account_id: str, at: int) -> Group:
    return Group("follow", account_id, False, str(at // DAY))


def anchors_of(post: PostPublished | PostEdited | Post) -> list[Group]:
    """The groups that a publish or an edit proposes."""
    groups = []
    for account_id in (post.mentions or ())[:MAX_MENTIONS]:
        groups.append(Group("mention", account_id, False, post.post_id))
    if isinstance(post, PostEdited):
        return groups
    if post.reply_to is not None:
        named = post.reply_to_author_id
        groups.append(Group("reply", named or post.reply_to, named is None, post.post_id))
    if post.quote_of is not None:
        groups.append(Group("quote", post.quote_of, True, post.post_id))
    return groups
