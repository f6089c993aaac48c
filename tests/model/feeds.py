"""The naive model of feeds, and histories for it."""

import json
from urllib.parse import quote

from tests.model.listings import LISTS, ListingsModel, history_with_listings, matches
from tests.model.scenarios import ACCOUNTS, assert_same
from tests.model.timelines import parse_time
from tests.support.deployment import event, ids

NO_OWNER = "feedloom:application"
FEED_IDS = [*(f"f{number}" for number in range(11)), "é/ f", "preview"]
# Each with what it means, given the model and a post.
QUERIES = {
    "#cats": lambda _, post: has("#cats", post),
    '"red fox" OR dogs': lambda _, post: has("red fox", post) or has("dogs", post),
    "cat* -is:reply": lambda _, post: has("cat*", post) and post.reply_to is None,
    "-fox": lambda _, post: not has("fox", post),
    "from:7 OR is:reply": lambda _, post: post.author_id == "7" or post.reply_to is not None,
    "-to:bo": lambda model, post: model.addressee(post) != "bo",
}


def has(phrase, post):
    """A search, unlike a filter, does not read warnings and alt texts."""
    content = post.content | {"content_warning": None, "alt_texts": ()}
    return matches(phrase, type(post)(**vars(post) | {"content": content}))


def random_document(rng, owner):
    def entry():
        others = {"owner": rng.choice(ACCOUNTS[:4])} if owner == NO_OWNER or chance(0.3) else {}
        return rng.choice(
            [
                {"query": rng.choice(list(QUERIES))},
                {"accounts": rng.sample(ACCOUNTS, rng.randint(1, 2))},
                {"list": rng.choice(LISTS), **others},
                {"home": True},
            ]
        )

    def chance(share):
        return rng.random() < share

    document = {"include": [entry() for _ in range(rng.randint(1, 4))]}
    document["order"] = rng.choice(["latest", "latest", "top", "for_you"])
    if chance(0.4):
        document["where"] = rng.choice(list(QUERIES))
    if chance(0.25):
        document["min_likes"] = rng.randint(1, 2)
    if chance(0.4):
        document["pinned"] = [f"p{rng.randrange(25)}" for _ in range(4)]
    return document


def history_with_feeds(rng):
    return history_with_listings(rng) + feed_events(rng)


def feed_events(rng):
    """Rival owners, ties and deletes are all common."""
    events = []
    for feed_id in FEED_IDS * 4:
        owner = rng.choice([*ACCOUNTS[:4], NO_OWNER])
        about = {"second": rng.randrange(5), "actor_id": owner, "feed_id": feed_id}
        saved = {"document": random_document(rng, owner), "public": rng.random() < 0.7}
        is_delete = rng.random() < 0.12
        events.append(
            event("feed.deleted", **about) if is_delete else event("feed.updated", **about, **saved)
        )
    return events


class FeedsModel(ListingsModel):
    def addressee(self, post):
        parent = self.state.posts.get(post.reply_to)
        return post.reply_to_author_id or (parent.author_id if parent else None)

    def feed(self, feed_id, viewer):
        """Its document, as a key with that viewer may use it, or None."""
        changes = [
            (e["at"], "document" not in e, not e.get("public"), e["actor_id"], e.get("document"))
            for e in self._events
            if e.get("feed_id") == feed_id
        ]
        _, is_deleted, is_private, owner, document = max(changes, default=(0, True, *[None] * 3))
        if is_deleted:
            return None
        if is_private and viewer not in (None, owner) and owner != NO_OWNER:
            return None
        if not is_private and viewer not in (None, owner) and self.is_barred(owner, viewer):
            return None
        return json.loads(document) | {"owner_id": owner, "public": not is_private}

    def feed_ids(self, viewer, owner=None):
        found = {feed_id: self.feed(feed_id, viewer) for feed_id in sorted(FEED_IDS)}
        return [name for name, feed in found.items() if feed and owner in (None, feed["owner_id"])]

    def _brought_by(self, entry, feed, viewer):
        if "query" in entry:
            means, posts = QUERIES[entry["query"]], self.state.posts
            return [item for item in self.searchable(viewer) if means(self, posts[item["post_id"]])]
        if "accounts" in entry:
            return [item for each in entry["accounts"] for item in self.user_posts(each, viewer)]
        if "home" in entry:
            return self.home(viewer) if viewer else []
        owner = entry.get("owner", feed["owner_id"])
        found = self._list(owner, entry["list"])
        is_shared = found and found["public"] and not self.is_barred(owner, viewer)
        is_own = viewer == owner or (
            not viewer and not feed["public"] and owner == feed["owner_id"]
        )
        return self.list_timeline(entry["list"], viewer, owner) if is_shared or is_own else []

    def feed_timeline(self, feed, viewer):
        """Its pinned items, and the others newest first."""
        posts, pins = self.state.posts, dict.fromkeys(feed.get("pinned", ()))
        routes = [
            (post, parse_time(item["reposted_at"] or item["at"]), item["reposted_by"])
            for entry in feed["include"]
            for item in self._brought_by(entry, feed, viewer)
            if (post := posts[item["post_id"]]).post_id not in pins
            and ("where" not in feed or QUERIES[feed["where"]](self, post))
        ]
        items = self._timeline(routes, viewer)
        if least := feed.get("min_likes"):
            items = [item for item in items if self.counts(item["post_id"])["likes"] >= least]
        pinned = [
            self._item(posts[post_id], viewer, None)
            for post_id in pins
            if post_id in posts and self._shown(posts[post_id], viewer, None)
        ]
        return pinned, items

    def by_engagement(self, items):
        def rank(item):
            counts = self.counts(item["post_id"])
            return -counts["likes"] - counts["reposts"]

        return sorted(items, key=rank)


def _assert_same_timeline(items, model, feed, viewer, label, has_budget):
    pinned, rest = model.feed_timeline(feed, viewer)
    assert [item["post_id"] for item in items if item.get("pinned")] == ids(pinned), label
    assert_same(items[: len(pinned)], pinned, label)
    items = items[len(pinned) :]
    if feed["order"] == "for_you":
        by_id, given = {item["post_id"]: item for item in rest}, ids(items)
        assert len(set(given)) == len(given) and by_id.keys() >= set(given), label
        assert_same(items, [by_id[post_id] for post_id in given], label)
        if not has_budget:  # A ranked page looks only as far as that allows.
            return len(items)
        posts, acts = model.state.posts, model.engagement("like") | model.engagement("repost")
        answered = {other for post in posts.values() for other in (post.reply_to, post.quote_of)}
        for post in (posts[post_id] for post_id in by_id.keys() - answered):
            is_new = post.author_id != viewer and (viewer, post.post_id) not in acts
            assert post.reply_to or (post.post_id in given) == is_new, (label, post.post_id)
    else:
        assert_same(items, model.by_engagement(rest) if feed["order"] == "top" else rest, label)
    return len(items)


def assert_equals_feeds_model(api, model, rng, viewers=2, has_budget=True):
    """Gives the number of posts that were compared."""
    compared = 0
    for viewer in (None, *rng.sample(ACCOUNTS, 2)):
        owner = rng.choice([None, None, *ACCOUNTS[:4]])
        listed = api.traverse("/v1/feeds", viewer=viewer, owner=owner, limit=rng.choice([2, 50]))
        assert [feed["feed_id"] for feed in listed] == model.feed_ids(viewer, owner), viewer
    for feed_id in FEED_IDS:
        path = f"/v1/feeds/{quote(feed_id, safe='')}/timeline"
        for viewer in rng.sample([None, *ACCOUNTS[:5]], viewers):
            if (feed := model.feed(feed_id, viewer)) is None:
                refused = api.http.get(path, params={"viewer": viewer or ""})
                assert refused.status_code == 404, (feed_id, viewer)
                continue
            items = api.traverse(path, viewer=viewer, limit=rng.choice([2, 7, 50]))
            label = feed_id, viewer, feed
            compared += _assert_same_timeline(items, model, feed, viewer, label, has_budget)
    return compared
