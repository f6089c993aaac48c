"""The read of For You: its pages and cursors."""

from typing import Annotated, Literal

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace
from pydantic import Field

from flows.counters.shard import FEATURES_VERSION
from flows.text.languages import primary_language
from schemas import times
from serving.context import ReadContext
from serving.for_you.ranking import Position, rank_page
from serving.for_you.request import ForYou
from serving.for_you.trials import versions_for
from serving.metrics import Metric
from serving.paging.items import Scoring, author_of, present, with_fields
from serving.paging.pages import DEFAULT_LIMIT, Page
from serving.pipelines.pipeline import Candidate
from serving.pipelines.timeline import Timeline
from serving.reads.declaration import Cursor, Limit, Read
from serving.timelines.home import HOME
from serving.tokens import Cursors, mark_of

Outcome = Literal["ranked", "source_failed", "stale_features", "scorer_failed"]
Languages = Annotated[
    str | None,
    Field(
        max_length=100,
        pattern=r"^([A-Za-z]{2,3}([-_][A-Za-z0-9]+)*(, ?|$))*$",
        description="The languages of posts from outside the network, such as `en` or `de,fr`.",
    ),
]

# A cursor remembers every post of its traversal, which therefore ends here.
MAX_POSTS = 600
_MODULE_AFTER = 5


class Suggestion(Struct):
    account_id: str
    handle: str | None
    # Followed accounts that have lately liked or reposted its posts.
    engaged_follows: int


class Module(Struct):
    type: Literal["who_to_follow"]
    # It goes after this many items.
    position: int
    accounts: list[Suggestion]


class Ranking(Struct):
    version: str
    features_version: int
    # The traversal's snapshot.
    at: str
    # Null, or why the page is in order of time: `source_failed`, `stale_features`, `scorer_failed`.
    fallback: str | None
    failed_sources: list[str]
    # With `explain`, for keys alone: what each source proposed, and what each stage took out.
    proposed: dict[str, int] | UnsetType = UNSET
    removed: dict[str, int] | UnsetType = UNSET


class ForYouPage(Page, kw_only=True):
    modules: list[Module]
    ranking: Ranking

    def drop_diagnostics(self) -> None:
        self.ranking.proposed = self.ranking.removed = UNSET


def _after(position: Position, request: ForYou, page: list[Candidate]) -> Position:
    post_ids = {*map(request.conversation_of, page), *(entry.place.post_id for entry in page)}
    marks = position.marks + b"".join(sorted(map(mark_of, post_ids)))
    return replace(position, shown=position.shown + len(page), marks=marks)


def _scoring(candidate: Candidate) -> Scoring:
    parts = candidate.features or {}, candidate.contributions or {}
    return Scoring(candidate.source, candidate.score, *parts)


def for_you(
    context: ReadContext,
    explain: bool = False,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
    lang: Languages = None,
) -> ForYouPage:
    """Ranked posts from the reader's network and beyond it."""
    languages = tuple(sorted(set(map(primary_language, (lang or "").replace(",", " ").split()))))
    cursors = context.cursors("for-you", *languages)
    return ranked_page(context, cursors, cursor, limit, explain=explain, languages=languages)


def ranked_page(
    context: ReadContext,
    cursors: Cursors,
    cursor: str | None,
    limit: int,
    *,
    explain: bool = False,
    languages: tuple[str, ...] = (),
    within: Timeline | None = None,
) -> ForYouPage:
    """`within` is a feed, whose posts are then the only candidates. That needs no viewer."""
    reader_id = context.reader_id() if within is None else context.viewer.account_id or ""
    version = versions_for(context.settings.for_you, reader_id)[0]
    first = Position(version, times.now(), languages)
    position = cursors.read(cursor, Position) if cursor else first
    request, page = rank_page(context, position, min(limit, MAX_POSTS - position.shown), within)
    context.metrics.count(Metric.RANKINGS, request.fallback or "ranked")

    items = present(context, [candidate.shown for candidate in page if candidate.shown is not None])
    at, failed = times.format_time(request.at), list(request.failed)
    ranking = Ranking(request.version, FEATURES_VERSION, at, request.fallback, failed)
    if explain:
        ranking.proposed, ranking.removed = dict(request.proposed), dict(request.removed)
        items = [
            with_fields(item, explanation=_scoring(candidate))
            for item, candidate in zip(items, page, strict=True)
        ]
    following, freshness = _after(position, request, page), context.freshness()
    goes_on = (page and (request.has_more or request.has_older)) or context.may_lack_posts
    accounts = [
        Suggestion(account_id, author_of(context, account_id).handle, count)
        for account_id, count in request.suggested
    ]
    module = Module("who_to_follow", min(_MODULE_AFTER, len(items)), accounts)
    return ForYouPage(
        items,
        cursors.write(following) if goes_on and following.shown < MAX_POSTS else None,
        freshness,
        request.is_lossy,
        modules=[module] if accounts else [],
        ranking=ranking,
    )


FOR_YOU = Read(
    for_you,
    "/users/{id}/for-you",
    route="for_you",
    needs=HOME.needs,
    viewer="path",
    request_class="discovery",
    metrics=("freshness",),
    operation="get_for_you",
)
