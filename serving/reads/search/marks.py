"""What a ranked order's cursor keeps of the posts that it has shown, so that none comes twice."""

from serving.paging.items import VisiblePost
from serving.tokens import MARK_BYTES, mark_of

# Where a cursor has a place to go on from, only an edit can move a shown post past it.
_RECENT_POSTS = 200


def marks_of(shown: list[VisiblePost]) -> bytes:
    return b"".join(mark_of(match.row.post_id) for match in shown)


def recent_marks(earlier: bytes, shown: list[VisiblePost]) -> bytes:
    return (earlier + marks_of(shown))[-_RECENT_POSTS * MARK_BYTES :]
