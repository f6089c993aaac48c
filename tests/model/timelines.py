"""A naive model of what events mean and what a viewer sees, to compare the product with.

It imports nothing of the product and has no inboxes, shards or pages: it keeps every event,
settles them into the current state, and answers by filtering and sorting. Lossy homes are not
modelled. Python orders strings by code point, which is the bytewise order of their UTF-8.
"""

import json
import time
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
FUTURE_ALLOWANCE = 5 * 60 * 1_000_000
MAX_BLOCKED_LISTS = 256
ID_FIELDS = {"reply_to", "quote_of", "handle"}  # Besides those that end in `_id`.
# Least restrictive first.
AUDIENCES = ["public", "unlisted", "followers"]
STATUSES = ["active", "suspended", "deleted"]
LISTS = ("mentions", "links", "media", "labels", "tags", "langs")
# The fields besides text and audience that an edit can set, and what each is until it is set.
CONTENT = {"data": None, "content_warning": None} | dict.fromkeys((*LISTS, "alt_texts"), ())
PROFILE = ("display_name", "bio", "avatar", "data", "labels")


def parse_time(text):
    return (datetime.fromisoformat(text.upper()) - EPOCH) // timedelta(microseconds=1)


def format_time(micros):
    moment = EPOCH + timedelta(microseconds=micros)
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")


def normalise(event):
    """One spelling for each event: no absent fields, ids as strings, `at` in microseconds."""
    fields = {}
    for name, value in event.items():
        if isinstance(value, list | tuple):
            value = tuple(map(str, value))
            if not value and event["type"] == "post.published":
                continue
        elif isinstance(value, dict):
            value = json.dumps(value, separators=(",", ":"), ensure_ascii=False)
        if value is not None:
            fields[name] = str(value) if name.endswith("_id") or name in ID_FIELDS else value
    fields["at"] = parse_time(fields["at"])
    if fields["type"] == "post.published":
        fields.setdefault("audience", "public")
    return fields


@dataclass
class Post:
    post_id: str
    author_id: str
    at: int
    text: str
    audience: str
    deleted: bool
    reply_to: str | None
    reply_to_author_id: str | None
    quote_of: str | None
    content: dict


def settle_post(events):
    """The post that the events of one post id describe, or None if it was never published."""
    publishes = [each for each in events if each["type"] == "post.published"]
    if not publishes:
        return None
    at = min(each["at"] for each in publishes)
    author = max(each["author_id"] for each in publishes if each["at"] == at)
    publishes = [each for each in publishes if each["at"] == at and each["author_id"] == author]
    by_author = [each for each in events if each["author_id"] == author]
    edits = [each for each in by_author if each["type"] == "post.edited"]

    def latest(field, rank):
        versions = [each for each in publishes + edits if field in each]
        return max(versions, key=lambda e: (e["at"], e["type"] == "post.edited", rank(e[field])))

    def content(field):
        versions = [(e["at"], False, e[field]) for e in publishes if field in e]
        versions += [(e["at"], True, e[field]) for e in edits if field in e and e["at"] >= at]
        return max(versions)[2] if versions else CONTENT[field]

    def is_switched_on(field):
        return max([(e["at"], e[field]) for e in edits if field in e], default=(0, False))[1]

    # Of tied publishes, one gives all the references: a mix could name a parent's wrong author.
    references = max(
        publishes,
        key=lambda e: [
            e.get(it, "") for it in ("lang", "reply_to", "reply_to_author_id", "quote_of")
        ],
    )
    return Post(
        post_id=publishes[0]["post_id"],
        author_id=author,
        at=at,
        text=latest("text", str)["text"],
        audience=latest("audience", AUDIENCES.index)["audience"],
        deleted=any(each["type"] == "post.deleted" for each in by_author)
        or is_switched_on("withdrawn"),
        reply_to=references.get("reply_to"),
        reply_to_author_id=references.get("reply_to_author_id"),
        quote_of=None if is_switched_on("quote_detached") else references.get("quote_of"),
        content={field: content(field) for field in CONTENT},
    )


class State:
    """Section 1 of the contract: what a set of events amounts to, whatever their order."""

    def __init__(self, events):
        post_events = defaultdict(list)
        edge_changes = defaultdict(list)
        account_changes = defaultdict(list)
        list_changes = defaultdict(list)
        self.without_reposts = set()  # (actor, target, at)
        for event in events:
            kind, verb = event["type"].split(".")
            if kind == "post":
                post_events[event["post_id"]].append(event)
            elif kind == "account":
                for field in ("handle", "status", "protected", *PROFILE):
                    if field in event:
                        change = (event["at"], event[field])
                        account_changes[field, event["account_id"]].append(change)
            elif kind == "list_block":
                edge = (kind, event["actor_id"], (event["owner_id"], event["list_id"]))
                edge_changes[edge].append((event["at"], verb == "removed"))
            elif kind == "list" and verb != "updated":
                change = (event["at"], verb != "member_added")
                list_changes[event["actor_id"], event["list_id"], event.get("target_id")].append(
                    change
                )
            elif kind == "repost":
                edge = (kind, event["actor_id"], event["post_id"])
                edge_changes[edge].append((event["at"], verb == "removed"))
            elif kind in ("follow", "block", "mute") and event["actor_id"] != event["target_id"]:
                edge = (kind, event["actor_id"], event["target_id"])
                edge_changes[edge].append((event["at"], verb == "removed"))
                if event.get("reposts") is False:
                    self.without_reposts.add((*edge[1:], event["at"]))

        self.posts = {}
        self.posts_by_author = defaultdict(list)
        for post in filter(None, map(settle_post, post_events.values())):
            self.posts[post.post_id] = post
            self.posts_by_author[post.author_id].append(post)

        self.edges = defaultdict(dict)  # (kind, actor) -> {target: at}
        for (kind, actor, target), changes in edge_changes.items():
            at, removed = max(changes)
            if not removed:
                self.edges[kind, actor][target] = at

        self.members = {  # (owner, list, member). A delete names no member, and removes all.
            key
            for key, changes in list_changes.items()
            if not max(changes + list_changes.get((*key[:2], None), []))[1]
        }

        self.accounts = {}  # (field, account) -> value
        for (field, account), changes in account_changes.items():
            rank = STATUSES.index if field == "status" else lambda value: value
            self.accounts[field, account] = max((at, rank(v), v) for at, v in changes)[2]


class Model:
    """Section 2 of the contract: each read gives its whole answer, newest first."""

    def __init__(self, events=()):
        self._events = []
        self._replaced_times = {}
        self._state = None
        for event in events:
            self.add(event)

    def add(self, event, appended_at=None):
        """Take an event in its JSON form. `appended_at` is in microseconds; the default is now."""
        event = normalise(event)
        if appended_at is None:
            appended_at = time.time_ns() // 1_000
        identity = frozenset(it for it in event.items() if it[0] != "event_id")
        if event["at"] > appended_at + FUTURE_ALLOWANCE:
            self._replaced_times.setdefault(identity, appended_at)
        event["at"] = self._replaced_times.get(identity, event["at"])
        self._events.append(event)
        self._state = None

    @property
    def state(self):
        if self._state is None:
            self._state = State(self._events)
        return self._state

    def home(self, reader):
        accounts = {reader, *self.state.edges["follow", reader]}
        sources = {each for each in accounts if not self._hidden(each, reader)}
        routes = []
        for source in sources:
            for post in self.state.posts_by_author[source]:
                if source == reader or post.reply_to is None or self._target(post) in sources:
                    routes.append((post, post.at, None))
            followed_at = self.state.edges["follow", reader].get(source)
            if (reader, source, followed_at) not in self.state.without_reposts:
                routes += self._repost_routes(source)
        return self._timeline(routes, reader)

    def user_posts(self, account, viewer=None, include_reposts=False):
        routes = [(post, post.at, None) for post in self.state.posts_by_author[account]]
        if (
            include_reposts
            and not self._hidden(account, viewer, looking_at=account)
            and (not self._protected(account) or self._is_or_follows(viewer, account))
        ):
            routes += self._repost_routes(account)
        return self._timeline(routes, viewer, looking_at=account)

    def post(self, post_id, viewer=None):
        post = self.state.posts.get(post_id)
        if post is None or not self._visible(post, viewer):
            return None
        return self._item(post, viewer, looking_at=post.author_id)

    def searchable(self, viewer=None):
        listed = [post for post in self.state.posts.values() if post.audience != "unlisted"]
        return self._timeline([(post, post.at, None) for post in listed], viewer)

    def profile(self, account):
        """What its updates have made of it."""
        fields = {name: self.state.accounts.get((name, account)) or None for name in PROFILE}
        return fields | {
            "account_id": account,
            "handle": self.state.accounts.get(("handle", account)),
            "data": json.loads(fields["data"] or "null"),
            "labels": list(fields["labels"] or ()),
        }

    def _active(self, account):
        return self.state.accounts.get(("status", account), "active") == "active"

    def _protected(self, account):
        return self.state.accounts.get(("protected", account), False)

    def _has(self, kind, actor, target):
        return target in self.state.edges.get((kind, actor), ())

    def _either_blocks(self, one, other):
        return self._blocks(one, other) or self._blocks(other, one)

    def _blocks(self, actor, target):
        lists = self.state.edges.get(("list_block", actor), ())
        is_listed = any((*each, target) in self.state.members for each in lists)
        by_list = target not in (None, actor) and (is_listed or len(lists) > MAX_BLOCKED_LISTS)
        return by_list or self._has("block", actor, target)

    def _barred(self, account, viewer):
        labels = self.state.accounts.get(("labels", account), ())
        is_unwanted = viewer is None and "!no-unauthenticated" in labels
        return is_unwanted or self._either_blocks(viewer, account)

    def _is_or_follows(self, viewer, account):
        return viewer == account or self._has("follow", viewer, account)

    def _public(self, post):
        return post.audience != "followers" and not self._protected(post.author_id)

    def _visible(self, post, viewer):
        return (
            not post.deleted
            and self._active(post.author_id)
            and not self._barred(post.author_id, viewer)
            and (self._public(post) or self._is_or_follows(viewer, post.author_id))
        )

    def _hidden(self, account, viewer, looking_at=None):
        return (
            not self._active(account)
            or self._barred(account, viewer)
            or (self._has("mute", viewer, account) and account != looking_at)
        )

    def _shown(self, post, viewer, looking_at):
        return self._visible(post, viewer) and not self._hidden(post.author_id, viewer, looking_at)

    def _target(self, reply):
        """The account that a reply is addressed to, or None if that is unknown."""
        walked = set()
        while True:
            walked.add(reply.post_id)
            parent = self.state.posts.get(reply.reply_to)
            target = reply.reply_to_author_id or (parent.author_id if parent else None)
            if target != reply.author_id:
                return target
            if parent is None or parent.reply_to is None or parent.post_id in walked:
                return reply.author_id
            reply = parent

    def _repost_routes(self, actor):
        posts = self.state.posts
        return [
            (posts[post_id], at, actor)
            for post_id, at in self.state.edges["repost", actor].items()
            if post_id in posts and self._public(posts[post_id])
        ]

    def _timeline(self, routes, viewer, looking_at=None):
        """Each post that the viewer may see, once, at its earliest (post, at, reposter) route."""
        earliest = {}
        for route in sorted(routes, key=lambda route: (route[1], route[2] or "")):
            earliest.setdefault(route[0].post_id, route)
        ordered = sorted(earliest.values(), key=lambda route: (-route[1], route[0].post_id))
        return [
            self._item(post, viewer, looking_at, reposter, at)
            for post, at, reposter in ordered
            if self._shown(post, viewer, looking_at)
        ]

    def _item(self, post, viewer, looking_at, reposter=None, reposted_at=None):
        content, author = post.content, self.profile(post.author_id)
        alts = [*content["alt_texts"], *[""] * len(content["media"])]
        return {
            "author": {name: author[name] for name in author if name not in ("bio", "labels")},
            **{name: list(content[name]) for name in LISTS},
            "data": json.loads(content["data"] or "null"),
            "content_warning": content["content_warning"] or None,
            "attachments": [
                {"reference": reference, "alt": alt or None}
                for reference, alt in zip(content["media"], alts, strict=False)
            ],
            "post_id": post.post_id,
            "author_id": post.author_id,
            "author_handle": self.state.accounts.get(("handle", post.author_id)),
            "text": post.text,
            "audience": post.audience,
            "at": format_time(post.at),
            "reposted_by": reposter,
            "reposted_at": format_time(reposted_at) if reposter else None,
            "quote_of": post.quote_of,
            "quoted": self._quoted(post.quote_of, viewer, looking_at) if post.quote_of else None,
        }

    def _quoted(self, post_id, viewer, looking_at):
        post = self.state.posts.get(post_id)
        available = post is not None and self._shown(post, viewer, looking_at)
        return {
            "post_id": post_id,
            "available": available,
            "text": post.text if available else None,
        }
