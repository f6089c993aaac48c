"""Where For You's candidates come from.

A source counts only visible posts towards its bound, or hidden ones would crowd others out.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import partial

from flows.counters.shard import CountersShard, Engaged
from flows.engagements.index import MAX_POPULAR
from flows.engagements.similarity import votes
from flows.graph.shard import GraphShard
from flows.places import Place
from flows.posts.rendering import PostRow
from flows.text.languages import post_languages
from serving.context import ReadContext
from serving.errors import Unavailable
from serving.for_you.request import IN_NETWORK, ForYou, Taste
from serving.for_you.stages import may_recommend
from serving.freshness.coverage import Coverage
from serving.paging.hydration import shown_posts
from serving.paging.pages import Candidates, fill
from serving.pipelines.pipeline import Source
from serving.pipelines.timeline import Timeline, admit
from serving.reads.engagements import Engagements, first_passing
from serving.reads.trends.boards import trending_post_ids
from serving.timelines.home import home_timeline
from serving.timelines.sources import AuthorIndex
from serving.visibility.accounts import home_sources

_ASKED_FOLLOWS = 100
_EACH_FOLLOW = 4
# How far back it looks for those, where some of the last are of hidden posts.
_MOST_OF_EACH_FOLLOW = 32
_ENGAGED = 60
# Of each similar reader, the last acts that vote.
_VOTES_EACH = 30
_SIMILAR, _MOST_SIMILAR = 50, 1_000
# Beyond a page, for what later stages drop.
_SPARE_POPULAR = 10
_FEWEST_POPULAR = 20
# A reader's languages are those of at least this share of the posts that tell of them.
_LANGUAGE_SHARE = 0.1
_LANGUAGE_SAMPLE = 20
# Past these, a muted account is left out only if the read has already met it.
_MAX_CHECKED_FOLLOWS = 2_000


def pull_home(context: ReadContext) -> tuple[Timeline, bool]:
    """`open_home` without the viewer's own posts or muted accounts', however many those are."""
    viewer, reader_id = context.viewer, context.reader_id()
    index = AuthorIndex(context, Coverage(1))
    following = context.shards("graph").ask(reader_id, GraphShard.following, reader_id)
    viewer.load_accounts(following[:_MAX_CHECKED_FOLLOWS])
    hidden = viewer.accounts.loaded.keys() - viewer.accounts.unhidden
    timeline = home_timeline(index, partial(index.pull, set(following) - hidden))
    return timeline, index.sample is not None


def _in_network(request: ForYou, after: Place, limit: int) -> Candidates[Place]:
    found = fill(request.context, request.places, partial(admit, request), after, request.window)
    request.has_older = found.resume_after is not None and not request.context.may_lack_posts
    request.home = [shown.row for shown in found.shown[:_LANGUAGE_SAMPLE]]
    return Candidates([Place(-shown.at, shown.row.post_id) for shown in found.shown], None)


def _last_engagements(request: ForYou, actor_ids: list[str]) -> list[Engaged]:
    """Each account's last likes and reposts of posts that the reader may see."""
    counters = request.context.shards("counters")
    last: dict[str, list[Engaged]] = {}
    for depth in (_EACH_FOLLOW, _MOST_OF_EACH_FOLLOW):
        if not actor_ids:
            break
        asked = counters.ask_each(CountersShard.engaged, actor_ids, request.at, depth)
        acts = [act for part in counters.complete(asked) for act in part]
        shown = {row.post_id for row in shown_posts(request.context, [act.post_id for act in acts])}
        by_actor: defaultdict[str, list[Engaged]] = defaultdict(list)
        for act in acts:
            by_actor[act.actor_id].append(act)
        actor_ids = []
        for actor_id, own in by_actor.items():
            last[actor_id] = [act for act in own if act.post_id in shown][:_EACH_FOLLOW]
            if len(own) == depth and len(last[actor_id]) < _EACH_FOLLOW:
                actor_ids.append(actor_id)
    return [act for own in last.values() for act in own]


def _engaged(request: ForYou, after: Place, limit: int) -> Candidates[Place]:
    context, reader_id = request.context, request.reader_id
    graph = context.shards("graph")
    asked = graph.ask(reader_id, GraphShard.some_following, reader_id, _ASKED_FOLLOWS)
    context.viewer.load_accounts(asked)
    sources = home_sources(context.viewer.accounts)
    actors = [account_id for account_id in asked if account_id in sources]
    newest: dict[str, int] = {}
    for act in _last_engagements(request, actors):
        request.engagers[act.post_id].add(act.actor_id)
        newest[act.post_id] = max(act.at, newest.get(act.post_id, act.at))
    best = sorted(
        newest, key=lambda post_id: (-len(request.engagers[post_id]), -newest[post_id], post_id)
    )[:_ENGAGED]
    return Candidates([Place(-newest[post_id], post_id) for post_id in best], None)


def _taste(request: ForYou) -> Taste | None:
    context = request.context
    # A deployment may do without it.
    if request.taste is None and context.routing.cluster.plan("engagements") is not None:
        engagements = Engagements(context, request.at)
        request.taste = Taste(engagements, set(engagements.own_post_ids), engagements.seeds())
    return request.taste


def _first_new(request: ForYou, taste: Taste, post_ids: Iterable[str], count: int) -> list[PostRow]:
    """Of those that the reader may be recommended, and has not met."""

    def recommended(post_ids: list[str]) -> list[PostRow]:
        rows = shown_posts(request.context, post_ids)
        return [
            row
            for row in rows
            if row.author_id != request.reader_id and may_recommend(request, row)
        ]

    met = taste.own | taste.found
    unmet = (each for each in post_ids if each not in met and not request.has_passed(each))
    rows = first_passing(unmet, recommended, count)
    taste.found.update(row.post_id for row in rows)
    return rows


def _places(rows: Iterable[PostRow]) -> Candidates[Place]:
    return Candidates([Place(-row.at, row.post_id) for row in rows], None)


def _similar(request: ForYou, after: Place, limit: int) -> Candidates[Place]:
    if (taste := _taste(request)) is None:
        return Candidates([], None)
    engagements = taste.engagements
    overlaps = engagements.similar_readers(taste.seeds, by_rarity=True)
    if not overlaps:
        return Candidates([], None)
    theirs = engagements.acts_of(list(overlaps), _VOTES_EACH)
    taste.votes, order = votes(theirs, list(overlaps.values()), engagements.clock)
    best = map(theirs.ids.__getitem__, order[:_MOST_SIMILAR].tolist())
    return _places(_first_new(request, taste, best, max(_SIMILAR, request.limit)))


def _languages(rows: list[PostRow]) -> list[str]:
    counts = Counter(language for row in rows for language in post_languages(row.post))
    least = _LANGUAGE_SHARE * counts.total()
    return sorted(language for language, count in counts.items() if count >= least)


def _popular(request: ForYou, after: Place, limit: int) -> Candidates[Place]:
    """Enough to fill a page: in the reader's languages, and in others if those have too few."""
    if (taste := _taste(request)) is None:
        return Candidates([], None)
    if request.languages:
        choices = [list(request.languages), [""]]
    elif languages := _languages(taste.seeds[:_LANGUAGE_SAMPLE]) or _languages(request.home):
        choices = [languages, []]
    else:
        choices = [[]]
    # One more than a page, which tells whether another follows.
    lacking = request.limit + 1 - len(taste.found)
    wanted, rows = max(lacking + _SPARE_POPULAR, _FEWEST_POPULAR), list[PostRow]()
    for languages in choices:
        for depth in (4 * wanted, 16 * wanted, MAX_POPULAR):
            posts = taste.engagements.popular(languages, depth)
            rows += _first_new(request, taste, (post.post_id for post in posts), wanted - len(rows))
            if len(rows) == wanted or len(posts) < depth:
                break
        if len(rows) >= lacking:
            break
    return _places(rows)


def _trending(request: ForYou, after: Place, limit: int) -> Candidates[Place]:
    context = request.context
    if context.routing.cluster.plan("trends") is None:  # A deployment may do without it.
        return Candidates([], None)
    if not context.routing.of("trends").is_alive:
        raise Unavailable("trends is not running")
    post_ids = trending_post_ids(context)
    request.trending.update(post_ids)
    return Candidates([Place(-request.at, post_id) for post_id in post_ids], None)


SOURCES = (
    Source(IN_NETWORK, _in_network),
    Source("engaged", _engaged, deadline_seconds=0.5, on_failure="chronological"),
    Source("similar", _similar, deadline_seconds=2, on_failure="skip"),
    Source("trending", _trending, deadline_seconds=2, on_failure="skip"),
    Source("popular", _popular, deadline_seconds=2, on_failure="skip"),
)
# The others leave nothing behind that is a feature of a post.
SOURCES_OF_FEEDS = tuple(source for source in SOURCES if source.name != "popular")
