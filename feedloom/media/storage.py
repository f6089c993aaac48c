"""Media is reserved, uploaded once, and then shares the visibility of what names it."""

import pkgutil
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from io import BytesIO

from msgspec import msgpack

from connectors.canonical.store import Change, Conflict, Put
from connectors.log import LogUnavailable
from connectors.storage.objects import ObjectMissing
from feedloom.media.attaching import attach_from_log
from feedloom.media.image_conversion import Cleaned, Size
from feedloom.media.images import clean
from feedloom.media.settings import MediaSettings
from feedloom.media.uploads import KIND, Media, folder_of, subject_of
from flows.backend import Backend
from schemas import times
from schemas.errors import FeedloomError
from serving.canonical_reader import CanonicalReader, store_of
from serving.context import ReadContext
from serving.errors import NotFound, Taken, Unavailable, Unprocessable
from serving.visibility.accounts import is_public

Scanner = Callable[[bytes], str | None]

_NO_MEDIA = "there is no such media, or it is not for this account"
_ATTACHING_SECONDS = 1


def _key(reference: str, size: Size) -> str:
    media_id, _, version = reference.partition(".")
    return f"{folder_of(media_id)}/{version}.{size}"


@cache
def load_scanner(name: str) -> Scanner:
    try:
        scanner: Scanner = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise FeedloomError(f"media.scanner: cannot load {name}: {error}") from None
    return scanner


def reserve(backend: Backend, settings: MediaSettings, owner_id: str) -> Media:
    media = Media(secrets.token_hex(16), owner_id)
    expires_at = times.now() + round(settings.unused_hours * times.HOUR)
    put = Put(msgpack.encode(media), 0, expires_at)
    store_of(backend).commit(Change(owner_id, {(KIND, media.media_id): put}))
    return media


def _accepted(backend: Backend, settings: MediaSettings, content: bytes) -> Cleaned:
    if settings.scanner is not None:
        try:
            objection = load_scanner(settings.scanner)(content)
        except Exception as error:
            raise Unavailable(f"nothing was stored, as the scanner failed: {error}") from None
        if objection:
            raise Unprocessable(f"the scanner refused it: {objection}")
    return clean(content, settings.max_pixels, backend.siblings)


def owner_of(backend: Backend, media_id: str, end_user: str | None) -> str:
    media = CanonicalReader(backend).value((KIND, media_id), Media)
    if media is None or end_user not in (None, media.owner_id):
        raise NotFound(_NO_MEDIA)
    return media.owner_id


def upload(backend: Backend, settings: MediaSettings, media_id: str, content: bytes) -> Media:
    """The same bytes may be sent again."""
    facts, subject = CanonicalReader(backend), (KIND, media_id)
    media, fact = facts.value(subject, Media), facts[subject]
    if media is None or fact is None:
        raise NotFound(_NO_MEDIA)
    reference = f"{media_id}.{sha256(content).hexdigest()[:16]}"
    if media.reference is not None:
        if media.reference.startswith(reference):
            return media
        raise Taken("other bytes have been uploaded there: reserve again")
    image = _accepted(backend, settings, content)
    reference += f"-{image.width}x{image.height}"  # So that a page need not ask the store.
    for size, file in image.files.items():  # Before it is ready, so that no post can lack them.
        backend.snapshots.objects.put(_key(reference, size), BytesIO(file))
    ready = Media(media_id, media.owner_id, reference, image.media_type, image.width, image.height)
    try:
        put = Put(msgpack.encode(ready), fact.revision, fact.expires_at)
        store_of(backend).commit(Change(media.owner_id, {subject: put}))
    except Conflict:  # Another upload, or the expiry, came first.
        return upload(backend, settings, media_id, content)
    return ready


def _readable(context: ReadContext, reference: str, must_be_public: bool) -> Media | None:
    viewer = context.viewer
    media = CanonicalReader(context.backend).value(subject_of(reference), Media)
    if media is None or media.reference != reference:
        return None
    if media.is_avatar:
        viewer.load_accounts([media.owner_id])
        owner = viewer.accounts[media.owner_id]
        if owner.account.avatar == reference and not owner.is_barred:
            return media
    if not media.post_ids:
        return media if viewer.account_id == media.owner_id and not must_be_public else None
    # Another publish under the same id may be the one that wins.
    naming = (
        stored.post
        for stored in viewer.posts(media.post_ids).values()
        if stored.post.author_id == media.owner_id and reference in stored.post.media
        if not must_be_public or is_public(viewer.accounts, stored)
    )
    viewer.load_accounts([media.owner_id])
    return media if any(map(viewer.can_see, naming)) else None


def visible_media(context: ReadContext, reference: str, *, must_be_public: bool = False) -> Media:
    backend, subject = context.backend, subject_of(reference)
    media = _readable(context, reference, must_be_public)
    if media is None and not context.is_head_unknown and CanonicalReader(backend)[subject]:
        deadline = min(context.deadline, time.monotonic() + _ATTACHING_SECONDS)
        with suppress(LogUnavailable):
            attach_from_log(backend, context.routing.of("posts").applied, deadline)
        media = _readable(context, reference, must_be_public)
    if media is None:
        raise NotFound(_NO_MEDIA)
    return media


def read_file(backend: Backend, media: Media, size: Size) -> tuple[bytes, str]:
    """Its bytes and their type."""
    assert media.reference is not None and media.media_type is not None
    try:
        content = b"".join(backend.snapshots.objects.get(_key(media.reference, size)))
    except ObjectMissing:
        raise NotFound("the media's file is no longer in storage") from None
    return content, media.media_type if size == "full" else "image/webp"
