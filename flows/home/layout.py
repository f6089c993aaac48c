"""The keys of a `home` shard. Numbers are dense and local to the shard, and never leave it."""

from msgspec import Struct

from connectors.shard_store import FamilyLayout
from schemas.times import EARLIEST

# Before every real time.
NO_TIME = EARLIEST - 1

# Posts churn the default family, follows change slowly, and inboxes are few large values.
GRAPH, INBOXES = "graph", "inboxes"
FAMILIES = (FamilyLayout(GRAPH), FamilyLayout(INBOXES, blob_bytes=512))

META = b"M"  # `Meta`
AUTHOR_ID = b"N"  # + author number: id
AUTHOR = b"a"  # + id: number, follower count, newest time, and the quota that it has spent
DAYS = b"d"  # + page: the day on which each reader last read
JOURNAL = b"j"  # + sequence: follows and unfollows that the follower sets may not have yet
SEEN = b"s"  # + time + hash of actor and post: this entry has been taken
ENTRY = b"t"  # + entry number: a pushed post or repost
PULLED = b"u"  # + author number: time of its newest entry that was not pushed to everyone
ADDRESSEE = b"v"  # + entry number: the number of the other author whom that reply addresses
HEAVY = b"y"  # + reader number: id hash and follow count of a reader with a lossy timeline

# In GRAPH, beside the keys of `Packs`:
EDGE = b"E"  # + reader number + author number: stamp, and the author's newest time at the follow
READER = b"r"  # + id: number, follow count, and the newest time that its inbox may have missed
FOLLOWERS = b"w"  # + author number: a roaring bitmap of reader numbers

# In INBOXES:
DIRECTORY = b"D"  # + bucket: which runs it has
RUN = b"b"  # + bucket + slot: a run of references


class Meta(Struct):
    authors: int = 0
    readers: int = 0
    follows: int = 0
    reasonable_follows: int = 0
    # A reader who has not read since before this day gets no references.
    active_from_day: int = 0
    # Every change of follows has marked its pack. 0.1.0 marks none, and drops this field.
    has_packs: bool = False

    # Entry numbers: first_kept <= written_to <= counted_to <= next_entry.
    first_kept: int = 0
    written_to: int = 0
    counted_to: int = 0
    next_entry: int = 0
    # A block write that is under way: the entries up to here, for readers from this bucket on.
    writing_to: int = 0
    writing_bucket: int = 0
    # Starts that have found it unfinished.
    writing_retries: int = 0

    # No entry is newer than this.
    ceiling: int = NO_TIME
    # Inboxes may lack anything of this time or older.
    horizon: int = NO_TIME

    def without_entries(self) -> "Meta":
        graph = self.authors, self.readers, self.follows, self.reasonable_follows
        return Meta(*graph, self.active_from_day, self.has_packs)
