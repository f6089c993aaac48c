"""Posts by id."""

from typing import Annotated

from msgspec import Struct
from msgspec.structs import asdict
from pydantic import Field

from flows.registry import AUTHORITIES
from serving.context import Freshness, ReadContext
from serving.paging.hydration import visible_posts
from serving.paging.items import Item, ItemJson, VisiblePost, decode_item, present
from serving.reads.declaration import Ids, Read

ApplyMutes = Annotated[
    bool, Field(description="Also leave out what the viewer mutes or filters, as a timeline does.")
]


class OnePost(Item, kw_only=True):
    freshness: Freshness


class Posts(Struct):
    items: list[ItemJson]
    freshness: Freshness


def one_post(context: ReadContext, post_id: str) -> OnePost:
    """One post; 404 if the viewer may not see it."""
    row = context.viewer.required_row(post_id)
    [item] = present(context, [VisiblePost(row)], looked_at=row.author_id)
    return OnePost(**asdict(decode_item(item)), freshness=context.freshness())


def many_posts(context: ReadContext, ids: Ids, apply_mutes: ApplyMutes = False) -> Posts:
    """Several posts, in the order of `ids`, less those that the viewer may not see."""
    rows = filter(None, visible_posts(context, ids))
    shown = [VisiblePost(row) for row in rows if not apply_mutes or context.viewer.is_shown(row)]
    return Posts(present(context, shown), context.freshness())


POSTS = Read(many_posts, "/posts", route="post", needs=AUTHORITIES, metrics=("freshness",))
POST = Read(one_post, "/posts/{id}", route="post", needs=AUTHORITIES, metrics=("freshness",))
