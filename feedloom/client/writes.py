"""The routes that write."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, TypedDict, Unpack
from uuid import uuid4

import msgspec

from feedloom.client.answers import Media, Receipt
from feedloom.client.session import Session, given
from feedloom.client.transport import ApiError, api_path

Audience = Literal["public", "unlisted", "followers"]


class PostDetails(TypedDict, total=False):
    data: Mapping[str, Any] | None
    content_warning: str | None
    labels: Sequence[str] | None
    tags: Sequence[str] | None
    langs: Sequence[str] | None
    # One for each of `media`.
    alt_texts: Sequence[str] | None


class ProfileDetails(TypedDict, total=False):
    display_name: str | None
    bio: str | None
    # An upload's reference, or a URL.
    avatar: str | None
    data: Mapping[str, Any] | None
    labels: Sequence[str] | None


class Writes(Session):
    async def send_events(self, events: Iterable[Mapping[str, Any]]) -> Receipt:
        """All or nothing, and at most 16 MiB. `at` may be a datetime with a zone."""
        body = msgspec.json.Encoder().encode_lines(map(dict, events))
        headers = {"Content-Type": "application/x-ndjson"}
        return await self._write("POST", api_path("events"), content=body, headers=headers)

    async def command(
        self, method: str, *path: str, body: Mapping[str, Any] | None = None, key: str | None = None
    ) -> Receipt:
        """Any command route, by the parts of its path after /v1."""
        key = key or str(uuid4())
        content = msgspec.to_builtins(given(body or {}), enc_hook=dict) or None
        try:
            return await self._write(
                method, api_path(*path), json=content, headers={"Idempotency-Key": key}
            )
        except ApiError as error:
            error.idempotency_key = key
            raise

    async def upload(self, owner_id: str, image: bytes) -> Media:
        """Give its `reference` to a post's `media`, or as an `avatar`."""
        request = self._transport.request
        reserved = await request(Media, "POST", api_path("media"), json={"owner_id": owner_id})
        return await request(Media, "PUT", api_path("media", reserved.media_id), content=image)

    async def publish(
        self,
        author_id: str,
        text: str,
        *,
        audience: Audience | None = None,
        lang: str | None = None,
        reply_to: str | None = None,
        quote_of: str | None = None,
        mentions: Sequence[str] | None = None,
        links: Sequence[str] | None = None,
        media: Sequence[str] | None = None,
        key: str | None = None,
        **details: Unpack[PostDetails],
    ) -> str:
        """Gives the post's id. Pass a `key` of your own to be safe across your restarts too."""
        body = {"author_id": author_id, "text": text, "audience": audience, "lang": lang}
        body |= {"reply_to": reply_to, "quote_of": quote_of}
        lists = {"mentions": mentions, "links": links, "media": media}
        receipt = await self.command("POST", "posts", body={**body, **lists, **details}, key=key)
        return str(receipt.post_id)

    async def edit(
        self,
        post_id: str,
        text: str | None = None,
        *,
        audience: Audience | None = None,
        mentions: Sequence[str] | None = None,
        links: Sequence[str] | None = None,
        media: Sequence[str] | None = None,
        author_id: str | None = None,
        **details: Unpack[PostDetails],
    ) -> Receipt:
        """None leaves a field as it is, and an empty value takes it away."""
        body = {"author_id": author_id, "text": text, "audience": audience}
        lists = {"mentions": mentions, "links": links, "media": media}
        return await self.command("PATCH", "posts", post_id, body={**body, **lists, **details})

    async def delete(self, post_id: str, *, author_id: str | None = None) -> Receipt:
        """With `author_id`, only if it is that account's."""
        return await self.command("DELETE", "posts", post_id, body={"author_id": author_id})

    async def update_account(
        self,
        account_id: str,
        *,
        handle: str | None = None,
        status: Literal["active", "suspended", "deleted"] | None = None,
        protected: bool | None = None,
        **details: Unpack[ProfileDetails],
    ) -> Receipt:
        body = {"handle": handle, "status": status, "protected": protected, **details}
        return await self.command("PATCH", "users", account_id, body=body)

    async def mark_read(self, reader_id: str, *, until: datetime | None = None) -> Receipt:
        """Their notifications: all of them, or those up to a time."""
        path = "users", reader_id, "notifications", "read"
        return await self.command("PUT", *path, body={"until": until})

    async def follow(
        self, actor_id: str, target_id: str, *, reposts: bool | None = None, undo: bool = False
    ) -> Receipt:
        """`reposts=False` leaves that account's reposts out of the follower's home."""
        return await self._set(undo, actor_id, "following", target_id, reposts=reposts)

    async def approve_follower(
        self, account_id: str, follower_id: str, *, undo: bool = False
    ) -> Receipt:
        """`undo` declines the request, or removes the follower."""
        return await self._set(undo, account_id, "followers", follower_id)

    async def block(self, actor_id: str, target_id: str, *, undo: bool = False) -> Receipt:
        return await self._set(undo, actor_id, "blocks", target_id)

    async def mute(self, actor_id: str, target_id: str, *, undo: bool = False) -> Receipt:
        return await self._set(undo, actor_id, "mutes", target_id)

    async def like(self, actor_id: str, post_id: str, *, undo: bool = False) -> Receipt:
        return await self._set(undo, actor_id, "likes", post_id)

    async def repost(self, actor_id: str, post_id: str, *, undo: bool = False) -> Receipt:
        return await self._set(undo, actor_id, "reposts", post_id)

    async def bookmark(self, actor_id: str, post_id: str, *, undo: bool = False) -> Receipt:
        return await self._set(undo, actor_id, "bookmarks", post_id)

    async def feedback(
        self, reader_id: str, kind: Literal["seen", "more", "less"], post_ids: Sequence[str]
    ) -> Receipt:
        """For You gives none of these posts again. At most 200."""
        body = {"kind": kind, "post_ids": post_ids}
        return await self.command("POST", "users", reader_id, "feedback", body=body)

    async def mute_phrase(self, actor_id: str, phrase: str, *, undo: bool = False) -> Receipt:
        return await self._set(undo, actor_id, "filters", phrase)

    async def set_list(
        self,
        owner_id: str,
        list_id: str,
        *,
        name: str | None = None,
        public: bool | None = None,
        undo: bool = False,
    ) -> Receipt:
        """Makes or changes it. `undo` deletes it."""
        return await self._set(undo, owner_id, "lists", list_id, name=name, public=public)

    async def add_to_list(
        self, owner_id: str, list_id: str, member_id: str, *, undo: bool = False
    ) -> Receipt:
        return await self._set(undo, owner_id, "lists", list_id, "members", member_id)

    async def send_app_event(
        self,
        actor_id: str,
        name: str,
        subject_id: str,
        data: Mapping[str, Any] | None = None,
        *,
        key: str | None = None,
    ) -> Receipt:
        """The event `x.NAME`, checked by the plug-in that declares it."""
        body = {"subject_id": subject_id, "data": data}
        return await self.command("POST", "users", actor_id, "x", name, body=body, key=key)

    async def _set(self, undo: bool, *path: str, **fields: object) -> Receipt:
        body = None if undo else fields
        return await self.command("DELETE" if undo else "PUT", "users", *path, body=body)
