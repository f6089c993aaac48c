"""Mutes and unmutes a phrase."""

from feedloom.writes.command import Command
from feedloom.writes.commands.edges import already_set, write_edge
from feedloom.writes.unit_of_work import Result, UnitOfWork
from flows.search.language.parser import parse_phrase
from flows.state.edges import is_present
from schemas.limits import MAX_PHRASE_CHARACTERS
from serving.errors import Unprocessable

MAX_FILTERS = 200


def set_filter(actor_id: str, phrase: str, is_wanted: bool) -> Command:
    if len(phrase) > MAX_PHRASE_CHARACTERS:
        raise Unprocessable(f"a filter is limited to {MAX_PHRASE_CHARACTERS} characters")
    if is_wanted and parse_phrase(phrase) is None:
        raise Unprocessable("a filter needs a word, tag, link or emoji, or it would match nothing")

    def decide(work: UnitOfWork) -> Result:
        if (result := already_set(work, "filter", phrase, is_wanted)) is not None:
            return result
        is_new = is_wanted and not is_present(work.state.edges.stamp("filter", actor_id, phrase))
        if is_new and work.state.edges.count_filters(actor_id, MAX_FILTERS) == MAX_FILTERS:
            raise Unprocessable(f"an account is limited to {MAX_FILTERS} filters: remove one first")
        return write_edge(work, "filter", phrase, is_wanted)

    return Command(actor_id, decide, reads=(("filter", actor_id, phrase),))
