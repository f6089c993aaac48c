"""Media is reserved, uploaded once, and then named by one post, whose visibility it shares."""

import pkgutil
import secrets
import threading
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from io import BytesIO

from msgspec import Struct, msgpack
from msgspec.structs import replace

from connectors.canonical.store import Change, Conflict, Put
from connectors.storage.objects import ObjectMissing
from flows.runtime.backend import Backend
from schemas import times
from schemas.errors import FeedloomError
from serving.commands.draft import Draft
from serving.commands.facts import Facts, store_of
from serving.commands.images import Cleaned, Size, clean
from serving.commands.settings import MediaSettings
from serving.context import ReadContext
from serving.errors import NotFound, Taken, Unavailable, Unprocessable

Scanner = Callable[[bytes], str | None]

KIND = "media"
_NO_MEDIA = "there is no such media, or it is not for this account"
# Decoding takes hundreds of megabytes at the limit.
_decoders = threading.BoundedSemaphore(2)
_DECODER_WAIT_SECONDS = 5


class Media(Struct, frozen=True):
    media_id: str
    owner_id: str
    # What a post names: the id and a digest of the upload. Null until it is ready.
    reference: str | None = None
    media_type: str | None = None
    width: int | None = None
    height: int | None = None
    post_id: str | None = None


def folder_of(media_id: str) -> str:
    return f"media/{media_id}"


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
    expires_at = times.now() + round(settings.unused_hours * 3_600 * times.SECOND)
    put = Put(msgpack.encode(media), 0, expires_at)
    store_of(backend).commit(Change(owner_id, {(KIND, media.media_id): put}))
    return media


def _accepted(settings: MediaSettings, content: bytes) -> Cleaned:
    if settings.scanner is not None:
        try:
            objection = load_scanner(settings.scanner)(content)
        except Exception as error:
            raise Unavailable(f"nothing was stored, as the scanner failed: {error}") from None
        if objection:
            raise Unprocessable(f"the scanner refused it: {objection}")
    if not _decoders.acquire(timeout=_DECODER_WAIT_SECONDS):
        raise Unavailable("too many images are being decoded; nothing was stored")
    try:
        return clean(content, settings.max_pixels)
    finally:
        _decoders.release()


def owner_of(backend: Backend, media_id: str, end_user: str | None) -> str:
    media = Facts(backend).value((KIND, media_id), Media)
    if media is None or end_user not in (None, media.owner_id):
        raise NotFound(_NO_MEDIA)
    return media.owner_id


def upload(backend: Backend, settings: MediaSettings, media_id: str, content: bytes) -> Media:
    """The same bytes may be sent again."""
    facts, subject = Facts(backend), (KIND, media_id)
    media, fact = facts.value(subject, Media), facts[subject]
    if media is None or fact is None:
        raise NotFound(_NO_MEDIA)
    reference = f"{media_id}.{sha256(content).hexdigest()[:16]}"
    if media.reference == reference:
        return media
    if media.reference is not None:
        raise Taken("other bytes have been uploaded there: reserve again")
    it = _accepted(settings, content)
    for size, file in it.files.items():  # Before it is ready, so that no post can lack them.
        backend.snapshots.objects.put(_key(reference, size), BytesIO(file))
    ready = Media(media_id, media.owner_id, reference, it.media_type, it.width, it.height)
    try:
        put = Put(msgpack.encode(ready), fact.revision, fact.expires_at)
        store_of(backend).commit(Change(media.owner_id, {subject: put}))
    except Conflict:  # Another upload, or the expiry, came first.
        return upload(backend, settings, media_id, content)
    return ready


def attach(draft: Draft, reference: str, post_id: str) -> None:
    subject = (KIND, reference.partition(".")[0])
    media = draft.world.facts.value(subject, Media)
    if media is None or media.owner_id != draft.actor_id or media.reference != reference:
        raise Unprocessable("media: name only the `reference` that the author's own upload gave")
    if media.post_id is not None:
        raise Unprocessable("media: another post has it")
    draft.put(subject, replace(media, post_id=post_id))


def read_file(
    backend: Backend, context: ReadContext, reference: str, size: Size
) -> tuple[bytes, str]:
    """Its bytes and their type."""
    viewer = context.viewer
    media = Facts(backend).value((KIND, reference.partition(".")[0]), Media)
    if media is None or media.reference != reference or media.media_type is None:
        raise NotFound(_NO_MEDIA)
    is_owner = viewer.account_id == media.owner_id
    if not (is_owner if media.post_id is None else viewer.visible_post(media.post_id)):
        raise NotFound(_NO_MEDIA)
    try:
        content = b"".join(backend.snapshots.objects.get(_key(reference, size)))
    except ObjectMissing:
        raise NotFound("the media's file is no longer in storage") from None
    return content, media.media_type if size == "full" else "image/webp"
