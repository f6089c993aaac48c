"""What every order shares: asking the shards, and checking each hit as `posts` has it now."""

import time
from collections.abc import Callable, Sequence
from math import isqrt

from flows.places import Place
from flows.posts.rendering import PostRow
from flows.search.hits import Hit, Matches, PlaceT, combine, past
from flows.search.language.matching import Matcher, TokenizedPost, lacks_target
from flows.search.language.parser import parse
from flows.search.language.query import filter_values, plain_words, wanted_phrases
from flows.search.relevance.rescoring import weight_lacking
from flows.search.settings import SearchSettings
from flows.search.shard import SearchShard
from flows.search.stems import VERSION_WITHOUT_STEMS
from serving.context import ReadContext
from serving.metrics import Metric
from serving.paging.hydration import shown_at
from serving.paging.items import VisiblePost
from serving.reads.handles import accounts_by_handle
from serving.tokens import mark_of


class Search:
    """One query, for one read."""

    def __init__(self, context: ReadContext, text: str, *, is_loose: bool = False) -> None:
        self.context = context
        self.text = text
        self.query = parse(text, is_loose)
        self.shards = context.shards("search")
        # Of the posts that were admitted, by id.
        self.readings: dict[str, TokenizedPost] = {}
        self._phrases = wanted_phrases(self.query)
        self._plain_words = plain_words(self.query)
        self._accounts = accounts_named(context, filter_values(self.query, "from", "to"))
        self._needs_parents = bool(filter_values(self.query, "to"))
        self._matcher = Matcher(self.query, self._accounts)
        self._settings = context.settings.of("search", SearchSettings)
        self.calls_left = self._settings.max_scatter
        # 0.1.0's index has no stems, and has links and other scripts in other forms.
        if is_loose or "." in text or not text.isascii():
            reports = context.routing.of("search").reports
            if any(report.version <= VERSION_WITHOUT_STEMS for report in reports):
                context.degrade("search")

    def seconds_each(self) -> float:
        """A worker takes its shards in turn, and all must answer well before the call's end."""
        seconds_left = max(self.shards.deadline - time.monotonic(), 0)
        return min(self._settings.query_seconds, seconds_left / 2 / self.shards.most_on_a_worker)

    def is_scatter_spent(self) -> bool:
        """Another round would pass the limit. The page is then short, and its cursor goes on."""
        return self.calls_left < self.shards.shard_count

    def ask(
        self,
        method: Callable[..., Matches[PlaceT]],
        *arguments: object,
        start: PlaceT,
        count: int,
    ) -> Matches[PlaceT]:
        """The shards' matches from `start` on. `arguments` are those that only this method has."""
        self.calls_left -= self.shards.shard_count
        per_shard = _share(count, self.shards.shard_count)
        gathered = self.shards.ask_all(
            method, self.text, self._accounts, *arguments, start, per_shard, self.seconds_each()
        )
        metrics = self.context.metrics
        metrics.count(Metric.SEARCH_SCATTERS)
        metrics.count(Metric.SEARCH_SCATTER_SHARDS, "answered", amount=len(gathered.answers))
        metrics.count(Metric.SEARCH_SCATTER_SHARDS, "missing", amount=len(gathered.missing))
        found = combine(gathered.answers.values(), count)
        if gathered.missing:
            # This is not known to be the end.
            found.resume = found.resume or (past(found.places[-1]) if found.places else start)
            found.is_partial = True
        if found.is_partial:
            self.context.degrade("search")
        return found

    def hits_among(self, post_ids: list[str], weights: dict[str, int]) -> list[Hit]:
        """Those that the index takes for matches. If time runs out, the last are not looked at."""
        arguments = self.text, self._accounts, weights, self.seconds_each()
        gathered = self.shards.ask_each(SearchShard.hits_among, post_ids, *arguments)
        self.calls_left -= len(gathered.answers)
        if gathered.missing or any(found.is_partial for found in gathered.answers.values()):
            self.context.degrade("search")
        return [hit for found in gathered.answers.values() for hit in found.places]

    def admit_hits(
        self,
        hits: Sequence[Hit],
        weights: dict[str, int],
        passed: frozenset[bytes],
        with_counts: bool = True,
    ) -> list[VisiblePost | None]:
        """As `admit`, less those marked as `passed`, or ranked by words since edited away."""
        new = [hit for hit in hits if mark_of(hit.post_id) not in passed]
        matches = self.admit([hit.place for hit in new], with_counts)
        earned = {
            hit: match
            for hit, match in zip(new, matches, strict=True)
            if match and weight_lacking(self.readings[hit.post_id], weights) <= hit.lacking
        }
        return list(map(earned.get, hits))

    def admit(self, places: Sequence[Place], with_counts: bool = True) -> list[VisiblePost | None]:
        """Each place's post, if the viewer may see it and it still matches."""
        rows = shown_at(self.context, places, with_counts=with_counts)
        if self._needs_parents:
            parent_ids = {row.reply_to or "" for row in rows if row and lacks_target(row.post)}
            self._matcher.parent_authors = self.context.viewer.authors_of(parent_ids)
        return [self._matching(row) if row else None for row in rows]

    def _matching(self, row: PostRow) -> VisiblePost | None:
        reading = TokenizedPost(row.post)
        if not self._matcher.matches(reading):
            return None
        self.readings[row.post_id] = reading
        return VisiblePost(row)

    def highlights(self, post_id: str) -> list[tuple[int, int]]:
        reading = self.readings[post_id]
        forms = reading.forms_of(self._plain_words) if self._plain_words else []
        return reading.highlights(self._phrases + forms)


def accounts_named(context: ReadContext, names: set[str]) -> dict[str, list[str]]:
    """A name stands for the account with that id, and for the one with that handle.

    `to:` must not tell whose handle it is where a read of that handle would be a 404.
    """
    found = accounts_by_handle(context, names) if names else {}
    accounts = context.viewer.accounts
    holders = {name: holder for name, holder in found.items() if not accounts[holder].is_barred}
    return {name: [name, holders[name]] if name in holders else [name] for name in names}


def _share(count: int, shard_count: int) -> int:
    """Posts are placed by hash, so a shard seldom has more than this of the next matches."""
    mean = count // shard_count + 1
    return min(count, mean + 4 * isqrt(mean) + 2)
