"""The usual names of columns, and of event types."""

import re

from schemas.events import (
    ACCOUNT_FIELDS,
    APP_EVENTS,
    EDITABLE_FIELDS,
    EVENT_CLASSES,
    POST_SWITCHES,
    is_app_type,
)
from schemas.fields import EventField


def plain(name: str) -> str:
    """Case, spaces and punctuation mean nothing in a column's name."""
    return re.sub(r"[\W_]", "", name[:200].lower())


def _names(words: str) -> tuple[str, ...]:
    return tuple(map(plain, words.split()))


def _accounts(words: str) -> tuple[str, ...]:
    endings = ("id", "userid", "accountid", "", "user", "username", "handle")
    return tuple(word + ending for word in _names(words) for ending in endings)


def _of_author(words: str) -> tuple[str, ...]:
    return tuple(owner + word for word in _names(words) for owner in ("user", "author", "account"))


def _ids_first(*names: str) -> tuple[str, ...]:
    """Beside a `user_id`, an `author` is only a name for show."""
    return tuple(sorted(names, key=lambda name: not name.endswith(("id", "idstr"))))


_EDGES = ("follow", "block", "mute", "like", "repost", "bookmark", "filter")
_SHORT_TYPES = {
    "post": "post.published",
    "edit": "post.edited",
    "delete": "post.deleted",
    "account": "account.updated",
    "member": "list.member_added",
    "list": "list.updated",
    **{kind: f"{kind}.created" for kind in _EDGES},
    **{f"un{kind}": f"{kind}.removed" for kind in _EDGES},
}
TYPE_NAMES = {
    **{name: name for name in EVENT_CLASSES if name != APP_EVENTS},
    **_SHORT_TYPES,
    **{f"{name}s": type for name, type in _SHORT_TYPES.items()},
}


def type_named(name: str) -> str | None:
    return name if is_app_type(name) else TYPE_NAMES.get(name)


# Names that settle what kind of edge a row is: its actor's, then its target's.
ROLES = {
    "follow": (_accounts("follower"), _accounts("followee followed following")),
    "block": (_accounts("blocker"), _accounts("blocked blockee")),
    "mute": (_accounts("muter"), _accounts("muted mutee")),
    "like": (_accounts("liker"), _names("liked_post_id liked_tweet_id")),
    "repost": (_accounts("reposter retweeter"), _names("reposted_post_id")),
    "bookmark": (_accounts("bookmarker"), _names("bookmarked_post_id")),
}
USER = _names("user_id user_id_str account_id profile_id from_user_id_str uid 用户id")
HANDLE = _names(
    "author_handle handle screen_name user_screen_name user.username username author_username"
    " author_screen_name acct account.acct from_user 用户昵称"
)
_SOMEONE = (*USER, "user", "account", *HANDLE)
_ACTOR = _ids_first(*_accounts("actor source src from"), *_SOMEONE)
TARGET = _accounts("target dst destination to friend")
POST = _names("post_id tweet_id status_id")
TEXT = _names(
    "full_text text_raw text tweet_text post_text raw_content content body selftext message tweet"
    " caption tweet_content comment_body record.text 微博正文 正文 微博内容"
)
TYPE = _names("type event_type action")
AUDIENCE = _names("audience visibility privacy")
_AT = _names(
    "at created_at published_at posted_at followed_at liked_at occurred_at inserted_at created_utc"
    " created tweet_created published timestamp datetime created_on created_date date_created"
    " tweet_created_at publish_time post_date record.created_at 完整日期 发布时间 ts date 日期 time"
)
_EVERY = {"at": _AT, "time_of_day": ("time", "createdtime"), "event_id": ("eventid",)}
_UNDONE = tuple(f"un{verb}edat" for verb in ("follow", "block", "mut", "lik", "repost"))
_DELETED = {"deleted": (*_names("deleted_at removed_at is_deleted deleted"), *_UNDONE)}
_POST = {
    "post_id": (*POST, *_names("id_str id comment_id weibo_id mid 微博id uri")),
    "author_id": _ids_first(
        *_accounts("author creator owner poster"), "actorid", *_SOMEONE, "name"
    ),
}


def _own_names(fields: dict[str, EventField]) -> dict[str, tuple[str, ...]]:
    """A column that is called `data` may hold anything, and be private: it must be mapped."""
    return {name: () if field.is_json else (plain(name),) for name, field in fields.items()}


_CONTENT = {
    **_own_names(EDITABLE_FIELDS),
    "text": TEXT,
    "audience": AUDIENCE,
    "mentions": _names("mentions mention_ids mentions_user_id mentioned_users"),
    "links": _names("links urls expanded_urls urls_expanded_url outlinks"),
    "media": _names(
        "media media_ids media_urls media_url media_attachments photos files"
        " 原始图片url 微博图片url"
    ),
    "content_warning": _names("content_warning spoiler_text cw"),
    "langs": _names("langs languages"),
}
_SWITCHES = {name: (plain(name),) for name in POST_SWITCHES}

Names = dict[str, tuple[str, ...]]


def _edge_names(kind: str) -> Names:
    actors, targets = ROLES[kind]
    if kind in ("like", "repost", "bookmark"):
        return {"actor_id": actors + _ACTOR, "post_id": targets + POST + ("targetid",)}
    approval = _names("approved is_approved accepted is_accepted status state is_active active")
    follows = {"approved": approval, "pending": _names("pending is_pending")}
    return {
        "actor_id": actors + _ACTOR,
        "target_id": targets + TARGET,
        **(follows if kind == "follow" else {}),
    }


def usual_names(type: str) -> Names:
    """For each field, best first. A column serves one field, except that an id may be a handle."""
    kind, _, verb = type.partition(".")
    if type == "post.published":
        names = _POST | _CONTENT | _EVERY | _DELETED
        return names | {
            "handle": HANDLE,
            "protected": _names("is_private private protected is_protected followers_only"),
            "public": _names("is_public public"),
            "lang": _names("lang language"),
            "reply_to": _names(
                "reply_to reply_to_id reply_to_post_id in_reply_to_status_id_str"
                " in_reply_to_status_id in_reply_to_id in_reply_to parent_post_id parent_id"
                " reply_to_status_id in_reply_to_tweet_id referenced_tweets.replied_to.id reply_id"
                " reply_parent parent"
            ),
            "reply_to_author_id": _names(
                "reply_to_author_id reply_to_user_id in_reply_to_user_id_str in_reply_to_user_id"
                " in_reply_to_account_id in_reply_to_user"
            ),
            "quote_of": _names(
                "quote_of quote_of_id quoted_status_id_str quoted_status_id quoted_post_id quote_id"
                " quoted_tweet_id quoted_tweet referenced_tweets.quoted.id quote_url"
            ),
            "repost_of": _names(
                "repost_of repost_of_id retweeted_status_id reblog_of_id retweet_status_id"
                " retweeted_status_id_str retweeted_tweet_id retweeted_tweet"
                " referenced_tweets.retweeted.id"
            ),
            # A quote if the row has words of its own, and else a repost.
            "share_of": _names(
                "share_of renote_id retweet_id retweet_or_quote_id retweeted_status 源微博id"
            ),
            "is_repost": ("isretweet",),
            "title": ("title",),
            "sensitive": _names("sensitive possibly_sensitive over_18 nsfw"),
            "edited_at": ("editedat", "edited"),
            "display_name": _of_author("display_name") + _names("display_name author.name"),
            "bio": _of_author("bio raw_description description"),
            "avatar": _of_author("avatar avatar_url profile_image_url_https profile_image_url"),
        }
    if kind == "post":
        changed = {"at": ("at", f"{verb}at", "updatedat", *_AT)}
        return _POST | (_CONTENT | _SWITCHES if verb == "edited" else {}) | _EVERY | changed
    if kind == "account":
        return {
            "account_id": (*USER, "id", *HANDLE),
            **_own_names(ACCOUNT_FIELDS),
            "handle": HANDLE,
            "status": _names("status account_status state"),
            "protected": _names("protected is_protected is_private private locked"),
            "bio": _names("bio biography"),
            "avatar": _names("avatar avatar_url profile_image_url_https profile_image_url"),
            **_EVERY,
            "at": ("at", "updatedat", *_AT),
            **_DELETED,
            "suspended": _names("suspended_at is_suspended suspended banned_at is_banned banned"),
        }
    if kind == APP_EVENTS:
        own = {"actor_id": _ACTOR, "subject_id": ("subjectid", "subject", *POST), "data": ("data",)}
        return own | _EVERY | _DELETED
    if type in ("list.updated", "list.deleted"):
        names = {
            "list_id": ("listid", "list", "id"),
            "actor_id": _ids_first(*_accounts("actor owner list_owner"), *_SOMEONE),
            **_EVERY,
            "at": ("at", f"{verb}at", *_AT),
        }
        fields = {"name": _names("name title list_name"), "public": _names("public is_public")}
        return names | fields | _DELETED if verb == "updated" else names
    if kind == "feed":
        names = {"feed_id": ("feedid",), "actor_id": _accounts("actor owner"), **_EVERY}
        return (
            names | {"document": ("document",), "public": ("public",)}
            if verb == "updated"
            else names
        )
    if kind == "feedback":
        return {"actor_id": _ACTOR, "post_id": POST, "kind": _names("kind feedback"), **_EVERY}
    if kind == "filter":
        names = {"actor_id": _ACTOR, "phrase": _names("phrase keyword word term")}
    elif kind == "list_block":
        names = {"actor_id": _ACTOR, "owner_id": _accounts("owner"), "list_id": ("listid", "list")}
    elif kind == "list":
        names = {
            "list_id": ("listid", "list"),
            "actor_id": _accounts("actor owner list_owner"),
            "target_id": (*_accounts("member"), *TARGET, *USER),
        }
    else:
        names = _edge_names(kind)
    if type == "follow.created":
        names["reposts"] = _names("reposts show_reposts show_reblogs show_boosts")
    if verb.endswith("removed"):
        return names | _EVERY | {"at": ("at", "removedat", "deletedat", *_AT)}
    return names | _EVERY | _DELETED


FIELDS = (
    "type",
    *dict.fromkeys(name for event_type in EVENT_CLASSES for name in usual_names(event_type)),
)
KNOWN = {
    *TYPE,
    *(name for type in EVENT_CLASSES for names in usual_names(type).values() for name in names),
}
