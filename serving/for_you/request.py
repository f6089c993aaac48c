"""One page of For You, as its sources and stages share it."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from flows.counters.feedback import ReaderFeedback
from flows.posts.rendering import PostRow
from serving.pipelines.filters import Facts
from serving.pipelines.pipeline import Candidate
from serving.pipelines.timeline import Timeline
from serving.reads.engagements import Engagements
from serving.tokens import mark_of

IN_NETWORK = "in_network"


@dataclass
class Taste:
    """What `engagements` knows of a reader."""

    engagements: Engagements
    # The posts that they lately wrote or engaged with, and the newest visible ones.
    own: set[str]
    seeds: list[PostRow]
    # What `similar` and `popular` have found to recommend.
    found: set[str] = field(default_factory=set)
    # By post id, the votes of similar readers.
    votes: dict[str, float] = field(default_factory=dict)


@dataclass(kw_only=True)
class ForYou(Timeline):
    # Empty where a feed is ranked for nobody.
    reader_id: str
    # It ranks a feed, which stands for the network. Other sources then only tell of its posts.
    is_of_feed: bool = False
    # The traversal's snapshot: nothing later is a candidate.
    at: int
    version: str
    limit: int
    # How many places of the home to look at, and whether it has any past those.
    window: int
    has_older: bool = False
    is_lossy: bool
    # Of the posts on its earlier pages, and of their conversations.
    marks: frozenset[bytes]
    feedback: ReaderFeedback
    # The only ones wanted from outside the network. With none, all are.
    languages: tuple[str, ...] = ()
    # The newest of what the network offers.
    home: list[PostRow] = field(default_factory=list)
    # None while `engagements` is away.
    taste: Taste | None = None
    # Behind the candidates, once they are hydrated.
    facts: Facts = field(init=False)
    # Why the page is in order of time, if it is.
    fallback: str | None = None
    # The posts that the reader has lately liked or reposted, and how many each author has of them.
    engaged: set[str] = field(default_factory=set)
    affinities: Counter[str] = field(default_factory=Counter)
    # By post id, the followed accounts that have liked or reposted it.
    engagers: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    proposed: Counter[str] = field(default_factory=Counter)
    trending: set[str] = field(default_factory=set)
    # By post id, the post that each reply's conversation starts with.
    roots: dict[str, str] = field(default_factory=dict)
    # All that were scored, of which selection keeps a page.
    scored: list[Candidate] = field(default_factory=list)
    has_more: bool = False
    suggested: list[tuple[str, int]] = field(default_factory=list)

    def has_passed(self, post_id: str) -> bool:
        """An earlier page had it, or the reader gave feedback on it. A source may look further."""
        return (
            post_id in self.feedback.seen
            or post_id in self.feedback.opinions
            or mark_of(post_id) in self.marks
        )

    def conversation_of(self, candidate: Candidate) -> str:
        return self.roots.get(candidate.place.post_id, candidate.place.post_id)
