"""A post's media and an account's avatar as a page shows them."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from itertools import chain, repeat

from msgspec import Struct, msgpack

from connectors.canonical.sql import CanonicalUnavailable
from connectors.canonical.store import CanonicalStore
from connectors.greenlets import in_thread
from flows.posts.rendering import PostRow
from serving.context import ReadContext
from serving.visibility.accounts import is_public

# An upload's id, its digest, and its width and height, which 0.1.0 left out.
_UPLOAD = re.compile(r"[0-9a-f]{32}\.[0-9a-f]{16}(?:-([0-9]{1,6})x([0-9]{1,6}))?")


class Attachment(Struct, gc=False):
    reference: str
    # Null if the reference is neither an upload's nor a web address.
    url: str | None
    # Known only of uploads.
    width: int | None
    height: int | None
    alt: str | None


class _Size(Struct, frozen=True):
    width: int | None = None
    height: int | None = None


def _web_address(reference: str) -> str | None:
    return reference if reference.startswith(("https://", "http://")) else None


@lru_cache(maxsize=16_384)
def _stored_size(store: CanonicalStore, media_id: str) -> _Size:
    """Of an upload whose reference lacks it. It never changes."""
    facts = in_thread(store.facts, [("media", media_id)]).values()
    return next((msgpack.decode(fact.value, type=_Size) for fact in facts), _Size())


def _size_of(context: ReadContext, upload: re.Match[str]) -> _Size:
    if upload[1]:
        return _Size(int(upload[1]), int(upload[2]))
    with suppress(CanonicalUnavailable):
        if context.backend.canonical is not None:
            return _stored_size(context.backend.canonical, upload[0].partition(".")[0])
    return _Size()


def _is_shared(context: ReadContext, owner_id: str) -> bool:
    """A shared address has no viewer."""
    accounts = context.viewer.accounts.loaded
    return bool(context.settings.media.cache_seconds) and not accounts[owner_id].needs_viewer


def avatar_url(context: ReadContext, account_id: str, reference: str) -> str | None:
    if not _UPLOAD.fullmatch(reference):
        return _web_address(reference)
    # Only the viewer's own list of blocks shows an account that is barred.
    if _is_shared(context, account_id) or account_id not in context.viewer.accounts.unbarred:
        return context.image_urls.shared(reference)
    return context.image_urls.public(reference)


def _signer_for(context: ReadContext, row: PostRow) -> Callable[[str], str]:
    viewer, urls = context.viewer, context.image_urls
    if not is_public(viewer.accounts, row):
        return urls.private
    # Until it is applied, nobody but its author can see it.
    is_pending = viewer.own is not None and row.post_id in viewer.own.post_ids
    return urls.shared if _is_shared(context, row.author_id) and not is_pending else urls.public


def attachments_of(context: ReadContext, row: PostRow) -> list[Attachment]:
    attachments, sign = [], _signer_for(context, row)
    for reference, alt in zip(row.media, chain(row.alt_texts, repeat("")), strict=False):
        upload = _UPLOAD.fullmatch(reference)
        size = _size_of(context, upload) if upload else _Size()
        url = sign(reference) if upload else _web_address(reference)
        attachments.append(Attachment(reference, url, size.width, size.height, alt or None))
    return attachments
