"""One small story, told in examples: ada posts, and bo reads."""

import json
from typing import Any

_AT = "2026-01-05T10:00:00.000123Z"
_POST_ID = "796102344704000000"
_EVENTS = [
    {"type": "follow.created", "at": _AT, "actor_id": "bo", "target_id": "ada"},
    {"type": "post.published", "at": _AT, "post_id": "10", "author_id": "ada", "text": "hello"},
]

# Whole request bodies, by their schema's title.
BODIES: dict[str, Any] = {
    "NewPost": {"author_id": "ada", "text": "hello #world"},
    "PostChanges": {"text": "hello again, #world"},
    "Deletion": {"author_id": "ada"},
    "AccountChanges": {"handle": "ada", "display_name": "Ada"},
    "ReadMark": {"until": _AT},
    "NewAppEvent": {"subject_id": _POST_ID, "data": {"choice": 1}},
    "NewFeedback": {"kind": "seen", "post_ids": [_POST_ID]},
    "FollowOptions": {"reposts": True},
    "ListChanges": {"name": "Friends", "public": False},
    "FeedDocument": {"title": "Cats", "owner_id": "ada", "include": [{"query": "#cats"}]},
    "Reservation": {"owner_id": "ada"},
    "Reasoned": {"reason": "a court's order"},
    "Denying": {"reason": "a hoax"},
    "Withholding": {"countries": ["DE"], "reason": "a court's order"},
    "OutboxReport": {"waiting_rows": 0, "age_seconds": 0, "set_aside_rows": 0},
    "Event": _EVENTS[1],
    "Events": "".join(f"{json.dumps(event)}\n" for event in _EVENTS),
}

# Required parameters, by the step before them in the path or, in the query, by name.
PARAMETERS: dict[str, Any] = {
    **dict.fromkeys(("users", "handles", "accounts"), "ada"),
    **dict.fromkeys(("following", "followers", "blocks", "mutes", "members"), "bo"),
    **dict.fromkeys(("posts", "likes", "reposts", "bookmarks"), _POST_ID),
    "lists": "friends",
    "feeds": "cats",
    "filters": "spoilers",
    "trends": "#world",
    "denied": "#hoax",
    "holds": "case-1",
    "relays": "shop",
    "x": "vote",
    "withheld": "posts",
    "{kind}": _POST_ID,
    "ids": ["ada", _POST_ID],
    "q": "hello",
}

# Text fields of answers, by name. A viewer makes its sample answers from these.
FIELDS: dict[str, str] = {
    **dict.fromkeys(("account_id", "author_id", "owner_id", "handle", "author_handle"), "ada"),
    **dict.fromkeys(("reposted_by", "reposted_by_handle", "follower_id"), "bo"),
    **dict.fromkeys(("at", "edited_at", "reposted_at"), _AT),
    "post_id": _POST_ID,
    "text": "hello #world",
    "display_name": "Ada",
    "bio": "I write about engines.",
    "content_warning": "spoilers",
    "alt": "a cat on a keyboard",
    "lang": "en",
    "term": "#world",
    "position": "o1.9b1c03e2.1",
}
