"""Saves and deletes feeds."""

from msgspec.structs import replace

from feedloom.writes.command import Command
from feedloom.writes.state import CommandState
from feedloom.writes.unit_of_work import Result, UnitOfWork
from flows.graph.feeds import FeedRecord, record_of
from schemas.events import NO_OWNER, FeedDeleted, FeedEvent, FeedUpdated
from serving.access.callers import Caller
from serving.access.quotas import POST_COST
from serving.context import ReadContext
from serving.errors import Forbidden, NotFound, Unprocessable
from serving.feeds.document import FeedDocument
from serving.feeds.loading import NO_SUCH_FEED, may_read, refuse
from serving.listings.feeds import feeds_after, records_of

MAX_FEEDS = 100
MAX_OWNERLESS_FEEDS = 10_000
_OWN_ID_SEPARATOR = "~"


def _record(state: CommandState, feed_id: str) -> FeedRecord:
    sources, subject = state.sources, ("feed", feed_id)
    events = [state.facts.event(subject), *sources.unapplied("graph", subject)]
    known = [record_of(event) for event in events if isinstance(event, FeedEvent)]
    seen = sources.ask(None, lambda read: records_of(read, [feed_id])[feed_id], FeedRecord())
    # The safety channel may have a known event without its document.
    return max([*known, seen] if all(each.at != seen.at for each in known) else known)


def _require_room(work: UnitOfWork) -> None:
    most = MAX_OWNERLESS_FEEDS if work.actor_id == NO_OWNER else MAX_FEEDS

    def count(context: ReadContext) -> int:
        records, _ = feeds_after(context, [(work.actor_id, False)], "", 2 * most)
        return sum(not r.is_deleted and r.owner_id == work.actor_id for r in records.values())

    if work.state.sources.ask(None, count, 0) >= most:
        raise Unprocessable(f"one owner is limited to {most:,} feeds: delete one first")


def put_feed(feed_id: str, given: FeedDocument, caller: Caller) -> Command:
    """A key may replace any feed, and so give it another owner."""
    # Refused before any look, so that it tells nobody whether the account has such a feed.
    account_id, separator, _ = feed_id.rpartition(_OWN_ID_SEPARATOR)
    if separator and caller.subject not in (None, account_id):
        raise Forbidden(f"an id with {separator} is kept for the account that is named before it")
    document = given.owned_by(given.owner_id or caller.subject)
    refuse(document.ownerless_lists(), "nothing was written")
    owner_id, fact = document.owner_id or NO_OWNER, ("feed", feed_id)

    def decide(work: UnitOfWork) -> Result:
        record, sources = _record(work.state, feed_id), work.state.sources
        is_own = not record.is_deleted and record.owner_id == owner_id
        if caller.subject is not None:
            if not (is_own or record.is_deleted):
                raise Forbidden("that id belongs to a feed that is not this account's")
            sources.require_projections()
        event = FeedUpdated(
            at=work.time_after(record.at),
            actor_id=owner_id,
            feed_id=feed_id,
            document=document.stored,
            public=document.public,
        )
        wanted = replace(record_of(event), at=record.at)
        stored = work.state.facts.event(fact)
        if wanted == record and stored and stored.at == record.at and not sources.may_be_stale:
            work.add_suppression(stored)
            return Result(at=record.at)
        # Whatever its status, an account may keep others away.
        if wanted != replace(record, is_private=True):
            work.require_active()
        if not is_own:
            _require_room(work)
        work.emit(event, {fact: event})
        return Result(at=event.at)

    return Command(owner_id, decide, cost=POST_COST, reads=(fact,))


def delete_feed(feed_id: str, caller: Caller) -> Command:
    fact = "feed", feed_id

    def owner_of(state: CommandState) -> str:
        return _record(state, feed_id).owner_id or NO_OWNER

    def decide(work: UnitOfWork) -> Result:
        record, sources = _record(work.state, feed_id), work.state.sources
        if not record.owner_id:
            raise NotFound(NO_SUCH_FEED)
        if caller.subject is not None:
            if record.owner_id != caller.subject:
                is_known = not record.is_private and sources.ask(
                    caller.subject, lambda read: may_read(read, record, only_public=True), False
                )
                raise Forbidden("the feed is another's") if is_known else NotFound(NO_SUCH_FEED)
            sources.require_projections()
        event = FeedDeleted(at=work.time_after(record.at), actor_id=work.actor_id, feed_id=feed_id)
        work.emit(event, {fact: event})
        return Result(at=event.at)

    return Command(caller.subject or owner_of, decide, reads=(fact,))
