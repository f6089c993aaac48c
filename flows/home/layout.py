"""The keys of a `home` shard. Numbers are dense and local to the shard, and never leave it."""

from msgspec import Struct

from schemas.times import EARLIEST

# Before every real time.
NO_TIME = EARLIEST - 1

META = b"M"  # `Meta`
AUTHOR = b"a"  # + id: number, follower count, time of its newest entry
AUTHOR_ID = b"n"  # + author number: id
PULLED = b"u"  # + author number: time of its newest entry that was not pushed
READER = b"r"  # + id: number, follow count, and the newest time that its inbox may have missed
HEAVY = b"y"  # + reader number: id hash and follow count of a reader with a lossy timeline
EDGE = b"f"  # + reader number + author number: stamp, and its slot in each of the next two lists
FOLLOWERS = b"w"  # + author number + page: reader numbers
FOLLOWING = b"g"  # + reader number + page: author numbers, with their newest times at the follow
SEEN = b"s"  # + time + hash of actor and post: this entry has been taken
ENTRY = b"t"  # + entry number: a pushed post or repost
BUCKET = b"b"  # + bucket: how many runs it has; + bucket + slot: a run of references


class Meta(Struct):
    authors: int = 0
    readers: int = 0
    reasonable_follows: int = 0

    # Entry numbers: first_kept <= written_to <= counted_to <= next_entry.
    first_kept: int = 0
    written_to: int = 0
    counted_to: int = 0
    next_entry: int = 0
    # A block write that is under way: the entries up to here, for readers from this bucket on.
    writing_to: int = 0
    writing_bucket: int = 0

    # No entry is newer than this.
    ceiling: int = NO_TIME
    # Inboxes may lack anything of this time or older.
    horizon: int = NO_TIME
