"""What a reader did in Bluesky's app, as feedback to For You."""

from typing import Annotated

from pydantic import BaseModel, Field

from connectors.atproto.syntax import POST, record_in
from schemas import times
from schemas.events import Feedback, FeedbackKind
from schemas.limits import MAX_ID_BYTES

MAX_INTERACTIONS = 1_000

_PREFIX = "app.bsky.feed.defs#"
_OPINIONS: dict[str, FeedbackKind] = {"requestMore": "more", "requestLess": "less"}
# A like, repost or reply itself comes with the firehose. Here it only shows that the post was seen.
_SIGHTINGS = (
    *(f"interaction{act}" for act in ("Seen", "Like", "Repost", "Reply", "Quote", "Share")),
    *(f"clickthrough{part}" for part in ("Item", "Author", "Reposter", "Embed")),
)
_KINDS: dict[str, FeedbackKind] = {
    _PREFIX + name: _OPINIONS.get(name, "seen") for name in (*_OPINIONS, *_SIGHTINGS)
}


class Interaction(BaseModel):
    item: str = ""
    event: str = ""


class Interactions(BaseModel):
    feed: str | None = None
    interactions: Annotated[list[Interaction], Field(max_length=MAX_INTERACTIONS)]


def feedback_of(actor_id: str, interactions: list[Interaction]) -> list[Feedback]:
    """Of two opinions of a post, the last stands. The protocol may gain other events and items."""
    kinds = {
        (each.item, kind == "seen"): kind
        for each in interactions
        if (kind := _KINDS.get(each.event)) is not None
        if len(each.item) <= MAX_ID_BYTES and record_in(POST, each.item)
    }
    at = times.now()
    return [
        Feedback(at=at, actor_id=actor_id, post_id=post_id, kind=kind)
        for (post_id, _), kind in kinds.items()
    ]
