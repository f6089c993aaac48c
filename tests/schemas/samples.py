"""An event of each type with every field set, and its message in each version."""

from pathlib import Path

from schemas.validation import validate

GOLDEN = {
    line.split()[0]: bytes.fromhex(line.partition(" ")[2])
    for line in Path(__file__).with_name("golden.txt").read_text().splitlines()
    if not line.startswith("#")
}
VALUES = {
    "at": "2026-01-05T10:00:00.000123Z",
    "event_id": "e1",
    "type": "x.voted",
    "subject_id": "10",
    "post_id": "10",
    "author_id": "ada",
    "actor_id": "bob",
    "target_id": "cy",
    "list_id": "l7",
    "owner_id": "ada",
    "feed_id": "cats",
    "document": {"include": [{"query": "#cats"}]},
    "name": "Vets",
    "public": True,
    "kind": "less",
    "phrase": "hé #x",
    "account_id": "ada",
    "handle": "Ada",
    "status": "suspended",
    "protected": True,
    "text": "hé #x",
    "lang": "fr",
    "audience": "followers",
    "reply_to": "9",
    "reply_to_author_id": "cy",
    "quote_of": "8",
    "mentions": ["bob"],
    "links": ["http://a.example"],
    "media": ["m"],
    "data": {"z": 2**70, "a": [None, "é"]},
    "content_warning": "food",
    "labels": ["sensitive"],
    "tags": ["cats"],
    "langs": ["fr", "en"],
    "alt_texts": ["a cat"],
    "display_name": "Ada L",
    "reposts": False,
    "quote_detached": True,
    "withdrawn": False,
    "bio": "Counts.",
    "avatar": "https://a.example/a.png",
}


def event_of(version):
    names = [field["name"] for field in version.definition["fields"]]
    return validate({"type": version.event_type} | {name: VALUES[name] for name in names})
