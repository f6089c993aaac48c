"""What some events may change for streams. It only proposes: a read decides."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field

from flows.notifications.groups import Group, anchors_of, follows_of
from schemas.events import (
    AccountUpdated,
    Engagement,
    Event,
    FeedEvent,
    FilterChange,
    ListBlock,
    ListChange,
    ListEvent,
    PostDeleted,
    PostEdited,
    PostPublished,
    Relationship,
)

# Names something that streams and their items depend on. A post's is its id.
Key = Hashable


def account_key(account_id: str) -> Key:
    """Its status, protection and labels, and the lists that it blocks or is in."""
    return "account", account_id


def viewer_key(account_id: str) -> Key:
    """Whom it follows, blocks, mutes or is blocked by, and its filters."""
    return "viewer", account_id


def followers_key(account_id: str) -> Key:
    """Who follows it, or asks to."""
    return "followers", account_id


def likes_key(post_id: str) -> Key:
    return "likes", post_id


def feed_key(feed_id: str) -> Key:
    return "feed", feed_id


def list_key(owner_id: str, list_id: str) -> Key:
    return "list", owner_id, list_id


@dataclass
class Changes:
    keys: set[Key] = field(default_factory=set)
    # These can hide nothing.
    revealing: set[Key] = field(default_factory=set)
    # By account, the posts that it wrote, edited or reposted.
    posts: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    # The posts that a query may have come to match.
    written: set[str] = field(default_factory=set)
    groups: set[Group] = field(default_factory=set)
    # Accounts that may have new notifications, of groups that no event names.
    notified: set[str] = field(default_factory=set)
    # Events were passed over, so anything may have changed.
    is_unknown: bool = False

    def add(self, event: Event) -> None:
        keys = self.keys
        if isinstance(event, Engagement):
            is_like = event.type.startswith("like")
            self.groups.add(Group("like" if is_like else "repost", event.post_id, True))
            if is_like:
                is_made = event.type == "like.created"
                (self.revealing if is_made else keys).add(likes_key(event.post_id))
            else:
                keys.add(event.post_id)
                self.posts[event.actor_id].add(event.post_id)
        elif isinstance(event, PostPublished | PostEdited):
            keys.add(event.post_id)
            self.posts[event.author_id].add(event.post_id)
            self.written.add(event.post_id)
            self.groups.update(anchors_of(event))
            if isinstance(event, PostPublished):  # Its likes and replies may have come before it.
                self.notified.add(event.author_id)
        elif isinstance(event, PostDeleted):
            keys.add(event.post_id)
        elif isinstance(event, Relationship):
            keys.add(viewer_key(event.actor_id))
            if event.type.startswith("block"):
                keys.add(viewer_key(event.target_id))
            elif event.type.startswith("follow"):
                keys.add(followers_key(event.target_id))
                self.groups.add(follows_of(event.target_id, event.at))
        elif isinstance(event, FilterChange):
            keys.add(viewer_key(event.actor_id))
        elif isinstance(event, AccountUpdated):
            if (event.status, event.protected, event.labels) != (None, None, None):
                keys.add(account_key(event.account_id))
        elif isinstance(event, ListEvent):
            keys.add(list_key(event.actor_id, event.list_id))
            if isinstance(event, ListChange):
                keys.add(account_key(event.target_id))
        elif isinstance(event, ListBlock):
            keys.add(account_key(event.actor_id))
        elif isinstance(event, FeedEvent):
            keys.add(feed_key(event.feed_id))

    def merge(self, later: "Changes") -> None:
        self.keys |= later.keys
        self.revealing |= later.revealing
        for account_id, post_ids in later.posts.items():
            self.posts[account_id] |= post_ids
        self.written |= later.written
        self.groups |= later.groups
        self.notified |= later.notified
        self.is_unknown |= later.is_unknown
