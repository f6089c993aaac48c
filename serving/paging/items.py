"""Posts as clients get them."""

from collections.abc import Sequence
from operator import add, attrgetter, itemgetter
from typing import Annotated, Any

from msgspec import UNSET, Meta, Raw, Struct, UnsetType, json

from flows.posts.rendering import PostFields, PostRow, render
from flows.registry import ITEM_FIELDS
from schemas.json_objects import ShownObject, shown_object
from schemas.times import format_time
from serving.context import ReadContext
from serving.paging.attachments import Attachment, attachments_of, avatar_url
from serving.paging.counts import Counts, counts_of
from serving.paging.flags import PostFlags, flags_of
from serving.paging.plugin_fields import plugin_fields_of

# An `Item`, already encoded. `decode_item` reads one.
ItemJson = Annotated[Raw, Meta(extra_json_schema={"$ref": "#/components/schemas/Item"})]

_encode = json.Encoder().encode
_handle_of, _past_brace = attrgetter("handle"), itemgetter(slice(1, None))
_NO_DATA = shown_object(None)


class VisiblePost(Struct, gc=False):
    """A post that the viewer may see, and the repost that brought it, if one did."""

    row: PostRow
    reposted_by: str | None = None
    reposted_at: int | None = None

    @property
    def at(self) -> int:
        """The time of its route."""
        return self.row.at if self.reposted_at is None else self.reposted_at


class Author(Struct, gc=False):
    account_id: str
    handle: str | None
    display_name: str | None
    avatar: str | None
    data: ShownObject


def author_of(context: ReadContext, account_id: str) -> Author:
    """The viewer must have loaded the account."""
    account = context.viewer.accounts.loaded[account_id]
    avatar = avatar_url(context, account_id, account.avatar) if account.avatar else None
    data = _NO_DATA if account.data is None else shown_object(account.data)
    return Author(account_id, account.handle, account.display_name or None, avatar, data)


class Quoted(Struct):
    """All but the first two fields are null when the viewer may not see the quoted post."""

    post_id: str
    available: bool
    author_id: str | None = None
    author_handle: str | None = None
    text: str | None = None
    at: str | None = None
    author: Author | None = None
    content_warning: str | None = None
    labels: tuple[str, ...] | None = None
    attachments: list[Attachment] | None = None


class Scoring(Struct):
    source: str
    score: float
    features: dict[str, float]
    # Each one's part of the score.
    contributions: dict[str, float]


# As the API documents it: `PostFields`, the fields of `ReadFields`, then those of one route.
class Item(PostFields, gc=False):
    author_handle: str | None
    author: Author
    reposted_by: str | None
    reposted_by_handle: str | None
    reposted_by_name: str | None
    reposted_at: str | None
    quoted: Quoted | None
    attachments: list[Attachment]
    # Null while `counters` does not answer.
    counts: Counts | None = None
    # Null then too, and with no viewer.
    viewer: PostFlags | None = None
    # Plug-ins' fields, if any are installed. One that was not answered is left out.
    x: dict[str, Any] | UnsetType = UNSET
    # In For You, with `explain`.
    explanation: Scoring | UnsetType = UNSET
    # In a feed, on a post that its document pins.
    pinned: bool | UnsetType = UNSET
    # In search results: where the text matched, as start and end offsets in code points.
    highlights: list[tuple[int, int]] | UnsetType = UNSET


class ReadFields(Struct, gc=False):
    """The fields of an item that depend on its route, its viewer or another projection."""

    author_handle: str | None
    author: Author
    counts: Counts | None
    viewer: PostFlags | None
    attachments: Sequence[Attachment] = ()
    quoted: Quoted | None = None
    reposted_by: str | None = None
    reposted_by_handle: str | None = None
    reposted_by_name: str | None = None
    reposted_at: str | None = None


decode_item = json.Decoder(Item).decode


def present(
    context: ReadContext, shown: Sequence[VisiblePost], looked_at: str | None = None
) -> list[ItemJson]:
    """`looked_at` is the account whose posts the viewer asked for; a mute of it does not apply."""
    rows = [route.row for route in shown]
    quotes = _quotes(context, {row.quote_of for row in rows if row.quote_of}, looked_at)
    counted = counts_of(context, post_ids := [row.post_id for row in rows])
    flagged = flags_of(context, post_ids) if counted else None
    flags: Sequence[PostFlags | None] = flagged or [None] * len(rows)
    counts: Sequence[Counts | None] = counted or [None] * len(rows)
    authors = [author_of(context, row.author_id) for row in rows]
    read_fields = list(map(ReadFields, map(_handle_of, authors), authors, counts, flags))
    for route, row, fields in zip(shown, rows, read_fields, strict=True):
        if row.media:
            fields.attachments = attachments_of(context, row)
        if row.quote_of is not None:
            fields.quoted = quotes[row.quote_of]
        if route.reposted_by is not None:
            fields.reposted_by, fields.reposted_at = route.reposted_by, format_time(route.at)
            reposter = context.viewer.accounts.loaded[route.reposted_by]
            fields.reposted_by_handle = reposter.handle
            fields.reposted_by_name = reposter.display_name or None
    fragments = [row.fragment or render(row.post) for row in rows]
    items = list(map(Raw, map(add, fragments, map(_past_brace, map(_encode, read_fields)))))
    if ITEM_FIELDS:
        added = plugin_fields_of(context, [row.post_id for row in rows])
        return [with_fields(item, x=x) for item, x in zip(items, added, strict=True)]
    return items


def with_fields(item: ItemJson, **fields: object) -> ItemJson:
    """For those that only one route has."""
    return Raw(bytes(item)[:-1] + b"," + _encode(fields)[1:])


def _quotes(context: ReadContext, post_ids: set[str], looked_at: str | None) -> dict[str, Quoted]:
    viewer = context.viewer
    quotes = {post_id: Quoted(post_id, available=False) for post_id in post_ids}
    for row in viewer.only_shown(viewer.posts(post_ids), looked_at).values() if post_ids else ():
        post, author = row.post, author_of(context, row.author_id)
        quotes[row.post_id] = Quoted(
            row.post_id,
            True,
            row.author_id,
            author.handle,
            post.text,
            format_time(row.at),
            author,
            post.content_warning or None,
            post.labels,
            attachments_of(context, row),
        )
    return quotes
