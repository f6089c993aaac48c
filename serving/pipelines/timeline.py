"""A read of the posts and reposts of some accounts, and how it judges a batch of candidates."""

from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass

from flows.places import Place
from flows.posts.rendering import PostRow
from serving.freshness.coverage import Coverage
from serving.metrics import Metric
from serving.paging.hydration import accounts_in, hydrate
from serving.paging.items import VisiblePost
from serving.paging.pages import Candidates
from serving.paging.post_loading import among
from serving.pipelines.filters import Facts, shown_by_place
from serving.pipelines.pipeline import Request
from serving.visibility.accounts import Accounts
from serving.visibility.reply_targets import ReplyTargets

Judge = Callable[[Facts, Sequence[Place]], tuple[list[VisiblePost | None], int]]


@dataclass
class Timeline(Request):
    coverage: Coverage
    # The accounts' next places, unfiltered.
    places: Callable[[Place, int], Candidates[Place]]
    # Who wrote or reposted each of those. `places` fills it in.
    actors: dict[Place, str]
    # Which of the loaded accounts are sources.
    sources: Callable[[Accounts], Set[str]]
    # Of every account that may be a source, rising; empty to leave reposts out.
    source_hashes: bytes
    # Set where a reply counts only if it is addressed to a source, unless `reader_id` wrote it.
    reply_targets: ReplyTargets | None = None
    reader_id: str | None = None
    # The account that the viewer is looking at directly; a mute of it does not apply.
    looked_at: str | None = None
    # Set where only some of `source_hashes` bring reposts.
    reposter_hashes: bytes | None = None
    # What each place shows. A feed has rules of its own, which may read the posts' text.
    judge: Judge = shown_by_place
    needs_text: bool = False


def reply_targets_of(timeline: Timeline, rows: Iterable[PostRow]) -> dict[str, str | None]:
    """For the replies whose target decides whether they belong in the timeline."""
    if timeline.reply_targets is None:
        return {}
    reader_id = timeline.reader_id
    replies = [row for row in rows if row.reply_to is not None and row.author_id != reader_id]
    return timeline.reply_targets.of(replies) if replies else {}


def load_facts(
    timeline: Timeline, places: Sequence[Place], columns_only: Sequence[Place] = ()
) -> Facts:
    """One round of requests, and another if the posts name accounts that the index did not."""
    context, hashes = timeline.context, timeline.source_hashes
    found = hydrate(
        context,
        places,
        columns_only=columns_only,
        actors=timeline.actors,
        source_hashes=timeline.reposter_hashes or hashes,
        with_links=timeline.reply_targets is not None,
    )
    if timeline.reply_targets is not None:
        timeline.reply_targets.learn(found.links)
    targets = reply_targets_of(timeline, found.posts.values())
    # Any other target is no source, whatever its account says.
    named = set(accounts_in(found))
    possible_sources = among(set(filter(None, targets.values())) - named, hashes)
    context.viewer.load_accounts(named | possible_sources)
    accounts = context.viewer.accounts
    sources = timeline.sources(accounts)
    return Facts(found.posts, found.reposts, targets, accounts, sources, timeline.looked_at)


def admit(
    timeline: Timeline, places: Sequence[Place], columns_only: Sequence[Place] = ()
) -> list[VisiblePost | None]:
    """What each place shows, if anything. Those in `columns_only` cannot be presented."""
    if not places and not columns_only:
        return []
    if timeline.needs_text:
        places, columns_only = [*places, *columns_only], ()
    facts = load_facts(timeline, places, columns_only)
    shown, duplicates = timeline.judge(facts, [*places, *columns_only])
    timeline.coverage.filtered += shown.count(None)
    if duplicates:
        timeline.context.metrics.count(Metric.TIMELINE_DUPLICATES, amount=duplicates)
    return shown
