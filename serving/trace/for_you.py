"""Why For You ranks a post or not. It ranks a first page, and looks for the post among it all."""

from flows.places import Place
from flows.posts.rendering import PostRow
from schemas import times
from serving.context import ReadContext
from serving.for_you import stages
from serving.for_you.ranking import rank_at
from serving.for_you.request import IN_NETWORK, ForYou
from serving.paging.pages import DEFAULT_LIMIT
from serving.pipelines.pipeline import Candidate
from serving.trace.explanation import Explanation

_TOLD_FEATURES = 4


def note_for_you(context: ReadContext, post: PostRow, result: Explanation) -> bool:
    """Of a post that the viewer is shown."""
    request, post_id = rank_at(context, times.now(), DEFAULT_LIMIT), post.post_id
    reader_id = request.reader_id
    ranked = sorted(request.scored, key=lambda candidate: -candidate.score)
    for rank, candidate in enumerate(ranked, 1):
        if candidate.place.post_id == post_id:
            result.note("proposed", True, f"by the source {candidate.source}")
            return _note_score(request, candidate, f"{rank} of {len(ranked)}", result)
    if post.author_id == reader_id:
        return result.note("not their own", False, f"{reader_id} wrote it")
    if request.has_passed(post_id):
        return result.note("no feedback", False, f"{reader_id} marked it as seen, more or less")
    if not stages.not_engaged_with(request, [Candidate(Place(-post.at, post_id), IN_NETWORK)]):
        detail = f"{reader_id} liked, reposted, answered or quoted it"
        return result.note("not engaged with", False, detail)
    if post_id in request.roots and request.roots[post_id] in request.feedback.wanting("less"):
        return result.note("no feedback", False, f"{reader_id} wants less of its conversation")
    detail = "no source has it among its best, or a filter of for_you.filters took it out"
    if not stages.may_recommend(request, post):
        detail = "only their home could bring it, and it is not among the newest there"
    if request.failed:
        detail += f"; {', '.join(request.failed)} did not answer"
    return result.note("proposed", False, detail)


def _note_score(request: ForYou, candidate: Candidate, rank: str, result: Explanation) -> bool:
    if request.fallback is not None:
        detail = f"{request.fallback}, so the page has only the network's posts, newest first"
        result.note("scored", False, detail)
        return candidate.source == IN_NETWORK
    parts = sorted((candidate.contributions or {}).items(), key=lambda part: -abs(part[1]))
    largest = ", ".join(f"{name} {part:+.2f}" for name, part in parts[:_TOLD_FEATURES])
    detail = f"{candidate.score:.2f} by {request.version}, number {rank}; most from {largest}"
    return result.note("scored", True, detail)
