"""The naive model of counts, lists, threads and notifications."""

from collections import defaultdict

from tests.model.timelines import Model, format_time

DAY = 24 * 3_600 * 1_000_000


class SocialModel(Model):
    def _standing(self, kind, *fields):
        """By those fields' values, the time of each edge that stands."""
        changes = defaultdict(list)
        for it in self._events:
            if it["type"].startswith(kind):
                changes[tuple(map(it.get, fields))].append(
                    (it["at"], it["type"].endswith("removed"))
                )
        return {edge: max(its)[0] for edge, its in changes.items() if not max(its)[1]}

    def engagement(self, kind):
        return self._standing(kind, "actor_id", "post_id")

    def follows(self):
        found = self._standing("follow", "actor_id", "target_id")
        return {edge: at for edge, at in found.items() if edge[0] != edge[1]}

    def counts(self, post_id):
        posts = self.state.posts.values()
        counted = [it for it in posts if not it.deleted and it.audience != "followers"]
        counted = [it for it in counted if self._active(it.author_id)]
        likes, reposts = (
            sum(it == post_id and self._active(actor) for actor, it in self.engagement(kind))
            for kind in ("like", "repost")
        )
        return {
            "likes": likes,
            "reposts": reposts,
            "replies": sum(it.reply_to == post_id for it in counted),
            "quotes": sum(it.quote_of == post_id for it in counted),
        }

    def is_open(self, account, viewer):
        return not self._protected(account) or self._is_or_follows(viewer, account)

    def related(self, account, viewer):
        """Everyone who follows it and whom it follows; then those that the viewer is shown."""
        if self._hidden(account, viewer, looking_at=account):
            return None
        followers = sorted(actor for actor, target in self.follows() if target == account)
        following = sorted(target for actor, target in self.follows() if actor == account)
        shown = [
            [it for it in its if self.is_open(account, viewer) and not self._hidden(it, viewer)]
            for its in (followers, following)
        ]
        return sum(map(self._active, followers)), sum(map(self._active, following)), *shown

    def profile_of(self, account):
        posts = self.state.posts_by_author[account]
        counted = [post for post in posts if not post.deleted and post.audience != "followers"]
        return self.profile(account) | {"posts": len(counted)}

    def outlives_list(self, owner, list_id, at):
        deletes = (each for each in self._events if each["type"] == "list.deleted")
        return all(
            at > e["at"] for e in deletes if (e["actor_id"], e["list_id"]) == (owner, list_id)
        )

    def memberships(self):
        found = self._standing("list.member", "actor_id", "list_id", "target_id")
        return {edge: at for edge, at in found.items() if self.outlives_list(*edge[:2], at)}

    def find_accounts(self, query, viewer):
        """For plain ASCII words."""
        accounts, follows, found = self.state.accounts, self.follows(), []
        for account in {account for _, account in accounts}:
            names = (accounts.get((it, account), "") for it in ("handle", "display_name"))
            words, starts = " ".join(names).lower().split(), query.lower().split()
            is_match = all(any(word.startswith(it) for word in words) for it in starts)
            if is_match and not self._hidden(account, viewer, looking_at=account):
                followers = sum(self._active(actor) for actor, it in follows if it == account)
                found.append(((viewer, account) not in follows, -followers, account))
        return [account for _, _, account in sorted(found)]

    def list_timeline(self, list_id, viewer, owner=None):
        """As a key reads it."""
        members = {
            member
            for actor, of, member in self.memberships()
            if of == list_id and owner in (None, actor)
        }
        sources = {
            it for it in members if self.is_open(it, viewer) and not self._hidden(it, viewer)
        }
        routes = []
        for source in sources:
            for post in self.state.posts_by_author[source]:
                if post.reply_to is None or self._target(post) in sources:
                    routes.append((post, post.at, None))
            routes += self._repost_routes(source)
        return self._timeline(routes, viewer)

    def is_shown(self, post_id, viewer):
        post = self.state.posts.get(post_id)
        return post is not None and self._shown(post, viewer, None)

    def _leads_on(self, post_id, viewer):
        if (post := self.state.posts.get(post_id)) is None:
            return False
        status = self.state.accounts.get(("status", post.author_id))
        return self.is_shown(post_id, viewer) or (
            (status == "deleted" or (post.deleted and status != "suspended"))
            and not self._barred(post.author_id, viewer)
            and (self._public(post) or self._is_or_follows(viewer, post.author_id))
        )

    def thread(self, post_id, viewer):
        """The ids above it and below it."""
        posts, above = self.state.posts, [post_id]
        while (it := posts[above[0]].reply_to) not in above and self._leads_on(it, viewer):
            above.insert(0, it)
        above = [it for it in above[:-1] if self.is_shown(it, viewer)]
        below = sorted((it.at, it.post_id) for it in posts.values() if it.reply_to == post_id)
        return above, [it for _, it in below if self.is_shown(it, viewer)]

    def _mentioned(self, post):
        """When each account that it mentions now was first mentioned in it."""
        versions = [
            (it["at"], it["type"] == "post.edited", it.get("mentions", ()))
            for it in self._events
            if (it.get("post_id"), it.get("author_id")) == (post.post_id, post.author_id)
            and (it["type"] == "post.published" or "mentions" in it)
            and it["at"] >= post.at
        ]
        current = max(it for it in versions if it[1] or it[0] == post.at)[2]
        return {name: min(at for at, _, names in versions if name in names) for name in current}

    def _first_made(self, kind, actor, target):
        return min(
            it["at"]
            for it in self._events
            if (it["type"], it.get("actor_id")) == (f"{kind}.created", actor)
            and target == it.get("post_id", it.get("target_id"))
        )

    def notifications(self, reader, read_until):
        """Each one's time, kind, post, count, newest actors, and whether it is unread."""
        posts, groups = self.state.posts, defaultdict(list)
        authors = {it.post_id: it.author_id for it in posts.values()}
        for kind in ("like", "repost"):
            for (actor, post_id), at in self.engagement(kind).items():
                if authors.get(post_id) == reader and self.is_shown(post_id, reader):
                    first = self._first_made(kind, actor, post_id)
                    groups[kind, post_id, None].append((at, actor, first))
        for (actor, target), at in self.follows().items():
            if target == reader:
                first = self._first_made("follow", actor, target)
                groups["follow", "", at // DAY].append((at, actor, first))
        for it in posts.values():
            replied_to = it.reply_to and (it.reply_to_author_id or authors.get(it.reply_to))
            reasons = {
                "reply": {replied_to: it.at},
                "quote": {authors.get(it.quote_of): it.at},
                "mention": self._mentioned(it),
            }
            kind = next((kind for kind, of in reasons.items() if reader in of), None)
            if kind and self.is_shown(it.post_id, reader):
                at = reasons[kind][reader]
                groups[kind, it.post_id, None].append((at, it.author_id, at))
        found = []
        for (kind, post_id, _), members in groups.items():
            members = [it for it in members if it[1] != reader and not self._hidden(it[1], reader)]
            if members := sorted(members, key=lambda it: (-it[0], it[1])):
                newest = [actor for _, actor, _ in members[:3]]
                is_unread = any(first > read_until for _, _, first in members[:3])
                at = format_time(members[0][0])
                found.append((at, kind, post_id, len(members), newest, is_unread))
        return sorted(found)
