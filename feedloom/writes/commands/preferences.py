"""What a reader does and does not want to see: muted phrases, and feedback to For You."""

from typing import Annotated

from pydantic import Field

from connectors.canonical.subjects import FEEDBACK
from feedloom.publishing.dated_ahead import dated_ahead_until
from feedloom.writes.command import Command
from feedloom.writes.commands.bodies import Body
from feedloom.writes.commands.edges import already_set, write_edge
from feedloom.writes.unit_of_work import Result, UnitOfWork
from flows.search.language.phrases import phrases_of
from flows.state.edges import is_present
from schemas.events import Feedback, FeedbackKind, Id
from schemas.limits import MAX_FEEDBACK_POSTS, MAX_OPINIONS, MAX_PHRASE_CHARACTERS
from serving.errors import Unprocessable

MAX_FILTERS = 200


def set_filter(actor_id: str, phrase: str, is_wanted: bool) -> Command:
    if len(phrase) > MAX_PHRASE_CHARACTERS:
        raise Unprocessable(f"a filter is limited to {MAX_PHRASE_CHARACTERS} characters")
    if is_wanted and not phrases_of(phrase):
        raise Unprocessable("a filter needs a word, tag, link or emoji, or it would match nothing")

    def decide(work: UnitOfWork) -> Result:
        if (result := already_set(work, "filter", phrase, is_wanted)) is not None:
            return result
        is_new = is_wanted and not is_present(work.state.edges.stamp("filter", actor_id, phrase))
        if is_new and work.state.edges.count_filters(actor_id, MAX_FILTERS) == MAX_FILTERS:
            raise Unprocessable(f"an account is limited to {MAX_FILTERS} filters: remove one first")
        return write_edge(work, "filter", phrase, is_wanted)

    return Command(actor_id, decide, reads=(("filter", actor_id, phrase),))


class NewFeedback(Body):
    kind: FeedbackKind
    post_ids: Annotated[list[Id], Field(min_length=1, max_length=MAX_FEEDBACK_POSTS)]


def send_feedback(actor_id: str, body: NewFeedback) -> Command:
    """The posts are not looked up: feedback on a hidden one does nothing, and tells nothing."""
    # Apart, so that scrolling does not push out what the reader has asked for.
    fact = FEEDBACK, actor_id, "seen" if body.kind == "seen" else "opinions"

    def decide(work: UnitOfWork) -> Result:
        work.require_active()
        earlier = work.state.facts.value(fact, list[bytes]) or []
        at = work.time_after(
            dated_ahead_until(work.state.facts, FEEDBACK),
            *(work.codec.decode(message).at for message in earlier[-1:]),
        )
        for post_id in dict.fromkeys(body.post_ids):
            work.emit(Feedback(at=at, actor_id=actor_id, post_id=post_id, kind=body.kind), {})
        work.put(fact, [*earlier, *work.change.messages][-MAX_OPINIONS:])
        return Result(at=at)

    return Command(actor_id, decide, reads=(fact, ("ahead", FEEDBACK)))
