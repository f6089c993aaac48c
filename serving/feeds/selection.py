"""Which posts a feed has for one viewer, and by which route."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from flows.places import Place
from flows.posts.rendering import PostRow
from flows.sampling import Sample
from flows.search.language.matching import Matcher, TokenizedPost, lacks_target
from flows.search.language.parser import parse
from flows.search.language.query import filter_values
from serving.context import ReadContext
from serving.errors import Unavailable
from serving.feeds.document import FeedDocument
from serving.paging.counts import counts_of
from serving.paging.items import VisiblePost
from serving.paging.post_loading import among
from serving.pipelines.filters import Facts, earliest_route, is_sampled
from serving.reads.list_access import members_of
from serving.reads.search.matches import accounts_named
from serving.timelines.lists import MAX_LIST_MEMBERS, list_sources
from serving.visibility.accounts import home_sources, is_shown

# A caller's own further condition on posts, which may read their text.
Keeps = Callable[[PostRow], bool]


def sees_private_list(context: ReadContext, document: FeedDocument, owner_id: str) -> bool:
    """Its owner does. A key with no viewer may be serving anyone, unless the feed is private."""
    if (viewer_id := context.viewer.account_id) is not None:
        return viewer_id == owner_id
    return context.end_user_id is None and not document.public and owner_id == document.owner_id


class _Condition:
    """A query, as one read's viewer would have it understood."""

    def __init__(self, context: ReadContext, text: str) -> None:
        self.query = parse(text)
        self.accounts = accounts_named(context, filter_values(self.query, "from", "to"))
        self.matcher = Matcher(self.query, self.accounts)
        self.needs_parents = bool(filter_values(self.query, "to"))


class Selection:
    """A feed's `include`, `where` and `min_likes`, for one read."""

    def __init__(
        self, context: ReadContext, document: FeedDocument, keeps: Keeps | None = None
    ) -> None:
        self.context = context
        self.document = document
        self._keeps = keeps
        self.has_home = document.has_home and context.viewer.account_id is not None
        # The members of each list that the viewer may read, and whether any had too many.
        self.lists: list[set[str]] = []
        self.is_lossy = False
        for owner_id, list_id in {document.list_of(e) for e in document.include if e.list}:
            is_own = sees_private_list(context, document, owner_id)
            found = members_of(
                context, list_id, owner_id, "", MAX_LIST_MEMBERS + 1, sees_private=is_own
            )
            self.lists.append({member for member, _ in found[:MAX_LIST_MEMBERS]})
            self.is_lossy |= len(found) > MAX_LIST_MEMBERS
        condition = partial(_Condition, context)
        self._search = condition(document.search_text) if document.search_text else None
        self._where = condition(document.where) if document.where else None
        # Of the home: those whose reposts count, if not all do, and its sample, if it is lossy.
        self.home_reposters: bytes | None = None
        self.sample: Sample | None = None

    @property
    def members(self) -> set[str]:
        """Of all its lists. Their reposts may belong too."""
        return set[str]().union(*self.lists)

    @property
    def needs_text(self) -> bool:
        return any((self._search, self._where, self._keeps))

    def generous_matcher(self) -> tuple[str, Matcher] | None:
        """It passes each post that the queries may bring, whoever may see it, and asks no shard.

        The text is the same for all viewers who would get such a matcher.
        """
        if (search := self._search) is None:
            return None
        text = f"{self.document.search_text} {sorted(search.accounts.items())}"
        return text, Matcher(search.query, search.accounts, doubt_passes=True)

    def shown_by_place(
        self, facts: Facts, places: Sequence[Place]
    ) -> tuple[list[VisiblePost | None], int]:
        """As `filters.shown_by_place`. A post's place is its earliest by any entry."""
        pinned = self.document.pinned
        rows = [
            row
            for row in facts.posts.values()
            if row.post_id not in pinned and is_shown(facts.accounts, row)
            if self._keeps is None or self._keeps(row)
        ]
        self._learn_parents(rows)
        followed = self.followed_routes(facts, rows)
        routes = {
            row.post_id: route
            for row in rows
            if (route := self._route(row, followed.get(row.post_id))) is not None
        }
        if self.document.min_likes:
            routes = self._liked_enough(routes)
        found = [routes.get(place.post_id) for place in places]
        shown = [
            route if route is not None and route.at == -place.rank else None
            for place, route in zip(places, found, strict=True)
        ]
        return shown, shown.count(None) - found.count(None)

    def followed_routes(self, facts: Facts, rows: Iterable[PostRow]) -> dict[str, VisiblePost]:
        """Each post's earliest route by its accounts, lists and home. No text is needed."""
        account_ids = self.document.account_ids
        lists = [replace(facts, sources=list_sources(each, facts.accounts)) for each in self.lists]
        home, sample = self._facts_of_home(facts) if self.has_home else None, self.sample
        routes = {}
        for row in rows:
            offered = [earliest_route(each, row) for each in lists]
            if home and (route := earliest_route(home, row)) and is_sampled(sample, route):
                offered.append(route)
            if row.author_id in account_ids:
                offered.append(VisiblePost(row))
            if found := list(filter(None, offered)):
                routes[row.post_id] = min(found, key=_precedence) if found[1:] else found[0]
        return routes

    def _facts_of_home(self, facts: Facts) -> Facts:
        sources, reposts = home_sources(facts.accounts), facts.reposts
        if self.home_reposters is not None:
            wanted = among(sources, self.home_reposters)
            reposts = {
                post_id: [repost for repost in theirs if repost[1] in wanted]
                for post_id, theirs in reposts.items()
            }
        # The viewer's own replies belong in their home, whomever they address.
        reader_id, posts = self.context.viewer.account_id, facts.posts
        targets = {
            post_id: target
            for post_id, target in facts.targets.items()
            if posts[post_id].author_id != reader_id
        }
        return Facts(posts, reposts, targets, facts.accounts, sources, None)

    def _route(self, row: PostRow, followed: VisiblePost | None) -> VisiblePost | None:
        is_first = followed is not None and (followed.reposted_by is None or followed.at < row.at)
        if not self.needs_text or (is_first and self._where is None):
            return followed
        reading = TokenizedPost(row.post)
        if not is_first and self._search is not None and self._search.matcher.matches(reading):
            return VisiblePost(row)
        is_kept = followed and (self._where is None or self._where.matcher.holds(reading))
        return followed if is_kept else None

    def _learn_parents(self, rows: list[PostRow]) -> None:
        conditions = [each for each in (self._search, self._where) if each and each.needs_parents]
        if conditions:
            parent_ids = {row.reply_to or "" for row in rows if lacks_target(row.post)}
            authors = self.context.viewer.authors_of(parent_ids)
            for condition in conditions:
                condition.matcher.parent_authors = authors

    def _liked_enough(self, routes: dict[str, VisiblePost]) -> dict[str, VisiblePost]:
        self.context.shards("counters")  # Its lag makes such a page stale.
        if (counts := counts_of(self.context, list(routes))) is None:
            raise Unavailable("counters does not answer, and the feed's min_likes needs it")
        return {
            post_id: route
            for (post_id, route), count in zip(routes.items(), counts, strict=True)
            if count.likes >= self.document.min_likes
        }


def _precedence(route: VisiblePost) -> tuple[int, str]:
    """At one time a post's own route comes first."""
    return route.at, route.reposted_by or ""
