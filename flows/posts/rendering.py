"""A post as reads get it: the columns that decide who sees it, beside its ready-made JSON."""

from operator import attrgetter

from msgspec import NODEFAULT, Struct, json, msgpack

from flows.state.post_rules import Post, decode_post
from schemas.events import EDITABLE_FIELDS, POST_FIELDS, Audience
from schemas.fields import with_fields
from schemas.json_objects import ShownObject, shown_object
from schemas.times import LATEST, format_time

# JSON may be six times as long, so a post that is larger as stored is rendered when it is shown.
_MAX_RENDERED_BYTES = 32 * 1_024
_encode_json = json.Encoder().encode
_encode = msgpack.Encoder().encode


_SHOWN = {name: field for name, field in POST_FIELDS.items() if name != "alt_texts"}


@with_fields(
    (name, ShownObject if field.is_json else field.plain_type, NODEFAULT)
    for name, field in _SHOWN.items()
)
class PostFields(Struct, gc=False):
    """The fields of an item that follow from its post alone."""

    post_id: str
    author_id: str
    at: str
    edited_at: str | None
    text: str
    lang: str | None
    audience: Audience
    reply_to: str | None
    reply_to_author_id: str | None
    quote_of: str | None


_shown_values = attrgetter(*PostFields.__struct_fields__)
_JSON_NAMES = [name for name, field in _SHOWN.items() if field.is_json]
# An edit takes one away by making it empty.
_OPTIONAL_NAMES = [
    name
    for name, field in EDITABLE_FIELDS.items()
    if POST_FIELDS[name].default is None and not field.is_json
]


class PostRow(Struct, array_like=True, gc=False):
    post_id: str
    author_id: str
    at: int
    audience: Audience
    reply_to: str | None
    reply_to_author_id: str | None
    quote_of: str | None
    deleted: bool
    # No repost is earlier.
    reposted_from: int = LATEST
    # Each current repost's time and actor, earliest first. None if there are many.
    reposts: tuple[tuple[int, str], ...] | None = ()
    # The `Post`, and what `render` gives for it. Both are empty if only columns were asked for.
    stored: bytes = b""
    fragment: bytes = b""
    # For its attachments, whose addresses depend on the read.
    media: tuple[str, ...] = ()
    alt_texts: tuple[str, ...] = ()

    @property
    def post(self) -> Post:
        """Decoded at each use."""
        return decode_post(self.stored)

    @property
    def needed_parent(self) -> str | None:
        """The parent of a reply, if whom it is addressed to may depend on that."""
        return self.reply_to if self.reply_to_author_id in (None, self.author_id) else None


def render(post: Post) -> bytes:
    """`PostFields` as a JSON object that is left open, after a comma, for the rest of an item."""
    fields = PostFields(*_shown_values(post))
    fields.at = format_time(post.at)
    if post.edited_at is not None:
        fields.edited_at = format_time(post.edited_at)
    for name in _JSON_NAMES:
        setattr(fields, name, shown_object(getattr(post, name)))
    for name in _OPTIONAL_NAMES:
        if getattr(post, name) == "":
            setattr(fields, name, None)
    return _encode_json(fields)[:-1] + b","


# A row's first fields, which its post has too. Alone, they decode as a row of only columns.
columns_of = attrgetter(
    *PostRow.__struct_fields__[: PostRow.__struct_fields__.index("deleted") + 1]
)


def contents_of(post: Post, stored: bytes) -> tuple[bytes, bytes, tuple[str, ...], tuple[str, ...]]:
    """A row's last fields."""
    fragment = render(post) if len(stored) <= _MAX_RENDERED_BYTES else b""
    return stored, fragment, post.media, post.alt_texts


def row_of(post: Post) -> PostRow:
    row = PostRow(*columns_of(post))
    row.stored, row.fragment, row.media, row.alt_texts = contents_of(post, _encode(post))
    return row
