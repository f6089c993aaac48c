"""Posts, and the gates with which their authors detach others' quotes of them.

Anyone's gate may name any post, so one counts only for a post that is known to quote the gated one.
"""

from collections.abc import Iterator
from typing import Any

from connectors.atproto.syntax import POST
from connectors.bluesky import records
from connectors.bluesky.record_index import IndexedRecord, Key, RecordIndex
from schemas import limits
from schemas.events import Event, PostPublished
from schemas.validation import make

# Bluesky allows 50.
_MAX_DETACHED = 1_000
# In place of a post's subject, once its versions have quoted different posts.
_AMBIGUOUS = ""


def _uri(key: Key) -> str:
    """Of a post, or of a gate's post: the two have one record key."""
    return f"at://{key[0]}/{POST}/{key[2]}"


def key_of(uri: str | None, kind: str = "post") -> Key | None:
    owner = records.owner_of(uri, POST)
    return (owner, kind, uri.rpartition("/")[2]) if uri and owner else None


def switched(key: Key, at: int, **switch: bool) -> Event:
    return make("post.edited", at, post_id=_uri(key), author_id=key[0], **switch)


class Posts:
    def __init__(self, record_index: RecordIndex) -> None:
        self._index = record_index

    def written(
        self, key: Key, post: PostPublished, seen_at: int, void_until: int | None
    ) -> Iterator[Event]:
        """What hides comes before the post."""
        known, gate_key = self._index.get(key), key_of(post.quote_of, "postgate")
        quoted = post.quote_of if known.subject is None else known.subject
        if post.quote_of not in (None, quoted):  # Or a rewrite would be a way around a gate.
            quoted = _AMBIGUOUS
            yield switched(key, max(seen_at, known.seen_at), quote_detached=True)
        elif gate_key and post.post_id in _detached(gate := self._index.get(gate_key)):
            yield switched(key, gate.seen_at, quote_detached=True)
        at, seen_at = max(post.at, known.at), max(seen_at, known.seen_at)
        self._index.put(key, IndexedRecord(quoted, None, at, known.deleted_at, seen_at))
        if void_until is not None and seen_at <= void_until:
            yield switched(key, void_until, withdrawn=True)
        elif void_until is not None and known.seen_at:
            yield switched(key, seen_at, withdrawn=False)
        yield post

    def deleted(self, key: Key, at: int) -> Iterator[Event]:
        self._index.put(key, self._index.get(key).deleted(at))
        yield make("post.deleted", at, post_id=_uri(key), author_id=key[0])

    def gate_written(
        self, key: Key, gate: records.Postgate, seen_at: int, void_until: int | None
    ) -> Iterator[Event]:
        known = row = self._index.get(key)
        if seen_at >= known.seen_at:
            quotes = set(filter(_is_plain_post, records.listed(gate.quotes)[:_MAX_DETACHED]))
            if seen_at == known.seen_at:
                quotes.update((known.list or "").split())
            row = known._replace(list=" ".join(sorted(quotes)), at=seen_at, seen_at=seen_at)
        return self._set_gate(key, known, row.deleted(void_until))

    def gate_deleted(self, key: Key, at: int) -> Iterator[Event]:
        return self._set_gate(key, known := self._index.get(key), known.deleted(at))

    def _set_gate(self, key: Key, before: IndexedRecord, after: IndexedRecord) -> Iterator[Event]:
        self._index.put(key, after)
        detached = _detached(after)
        # At one time a detachment wins among events, but a delete among records.
        at = after.seen_at if after.is_live else (after.deleted_at or 0) + 1
        for uri in sorted(detached | _detached(before)):
            if (quote := key_of(uri)) and self._index.get(quote).subject == _uri(key):
                yield switched(quote, at, quote_detached=uri in detached)


def _is_plain_post(uri: Any) -> bool:
    is_plain = isinstance(uri, str) and len(uri) <= limits.MAX_ID_BYTES and uri.split() == [uri]
    return is_plain and key_of(uri) is not None


def _detached(gate: IndexedRecord) -> set[str]:
    return set(gate.list.split()) if gate.list and gate.is_live else set()


def published(post: records.Post, uri: str, did: str, seen_at: int) -> PostPublished:
    """What goes with it is cut to fit, so as not to cost the post."""
    embed = post.embed or records.Embed()
    media = embed.media or embed
    quoted = (embed.record.record or embed.record).uri if embed.record else None
    parent = post.reply.parent.uri if post.reply else None
    features = [feature for facet in post.facets or () for feature in facet.features]
    links = [feature.uri for feature in features] + [media.external.uri if media.external else None]
    # A facet may give any words a tag.
    faceted = records.names([feature.tag for feature in features])
    tags = [tag for tag in faceted if f"#{tag}" not in post.text]
    langs = [lang for lang in post.langs or () if len(lang) <= limits.MAX_LANGUAGE_CHARACTERS]
    event = make(
        "post.published",
        post.earlier(seen_at),
        post_id=uri,
        author_id=did,
        text=post.text,
        lang=langs[0] if langs else None,
        langs=langs[: limits.MAX_LANGUAGES],
        reply_to=parent,
        reply_to_author_id=records.owner_of(parent, POST),
        quote_of=quoted if records.owner_of(quoted, POST) else None,
        mentions=[feature.did for feature in features],
        links=links,
        labels=records.self_labels(post.labels),
        tags=records.names([*records.listed(post.tags), *tags]),
        **_attachments(media, uri),
    )
    assert isinstance(event, PostPublished)
    return event


def _attachments(media: records.Embed, uri: str) -> dict[str, Any]:
    shown = [(image.image, image.alt) for image in (*media.images, *media.gallery)]
    described: dict[Any, str] = {}
    for number, (blob, alt) in enumerate([*shown, (media.video, media.alt)]):
        if blob:
            reference = blob.ref.get("$link") if isinstance(blob.ref, dict) else blob.cid
            alt_text = records.text_of(alt, limits.MAX_NOTE_CHARACTERS)
            described.setdefault(str(reference or f"{uri}#{number}"), alt_text)
    has_alts = any(described.values()) and len(described) <= limits.MAX_MEDIA
    return {"media": list(described), "alt_texts": list(described.values()) if has_alts else []}
