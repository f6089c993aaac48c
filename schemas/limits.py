"""Size limits that are part of the public contract."""

MAX_ID_BYTES = 512
MAX_TEXT_CHARACTERS = 32_000
MAX_EVENT_BYTES = 256 * 1024
MAX_REQUEST_BYTES = 16 * 1024 * 1024
MAX_LANGUAGE_CHARACTERS = 64
# A filter's phrase, or a list's name.
MAX_PHRASE_CHARACTERS = 128
# Of a label, a tag or a display name.
MAX_NAME_CHARACTERS = 256
# Of a content warning, an alt text, a bio or an avatar's address.
MAX_NOTE_CHARACTERS = 2_500
# Of a post's or an account's labels, or of a post's tags.
MAX_NAMES = 64
MAX_LANGUAGES = 16
# Of a post that a command writes, or of an edit.
MAX_MEDIA = 16
MAX_MENTIONS_OR_LINKS = 100
MAX_DATA_BYTES = 16 * 1024
MAX_DATA_DEPTH = 32
# In one command: the longest page.
MAX_FEEDBACK_POSTS = 200
# The posts that an account last marked `seen`, and `more` or `less`. Older ones are forgotten.
MAX_SEEN = 1_000
MAX_OPINIONS = 300
# The lists that one account blocks whole. With more, it blocks everyone.
MAX_BLOCKED_LISTS = 256
# That one read may wait for.
MAX_POSITIONS = 16
# Of a command: room for an event and its escapes. Each fault in it costs hundreds of bytes.
MAX_JSON_BYTES = 1024 * 1024
# A request's line and headers.
MAX_HEAD_BYTES = 64 * 1024

MAX_QUERY_CHARACTERS = 1_024
MAX_QUERY_TERMS = 64
MAX_QUERY_DEPTH = 16
