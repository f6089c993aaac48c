"""The parts of Twitter's v1.1 objects that are read. Any of them may be absent or null."""

from msgspec import Struct

from connectors.files.twitter.common import Id


class _Identified(Struct):
    id: Id = None
    id_str: Id = None


class User(_Identified):
    screen_name: str | None = None
    protected: bool | None = None


class Link(Struct):
    url: str | None = None
    expanded_url: str | None = None


class Media(Struct):
    media_url: str | None = None
    media_url_https: str | None = None


class Entities(Struct):
    user_mentions: list[User] | None = None
    urls: list[Link] | None = None
    media: list[Media] | None = None


class Body(_Identified):
    text: str | None = None
    full_text: str | None = None
    entities: Entities | None = None
    extended_entities: Entities | None = None


class Tweet(Body):
    created_at: str | int | float | None = None
    user: User | None = None
    lang: str | None = None
    truncated: bool | None = None
    extended_tweet: Body | None = None
    in_reply_to_status_id: Id = None
    in_reply_to_status_id_str: Id = None
    in_reply_to_user_id: Id = None
    in_reply_to_user_id_str: Id = None
    quoted_status_id: Id = None
    quoted_status_id_str: Id = None
    quoted_status: "Tweet | None" = None
    retweeted_status: "Tweet | None" = None


class DeletedStatus(_Identified):
    user_id: Id = None
    user_id_str: Id = None


class Deletion(Struct):
    status: DeletedStatus
    timestamp_ms: str | int | None = None


class Message(Tweet):
    """A tweet, unless it is a search response or one of a stream's notices."""

    statuses: list[Tweet] | None = None
    delete: Deletion | None = None
    limit: dict[str, object] | None = None
