"""The read that finds what a client lacks, wherever it starts from."""

from typing import NamedTuple

from connectors.log import Offsets, lowest
from serving.context import ReadContext
from serving.live.subjects.subject import MAX_MISSED, Item, Scanned, Subject
from serving.paging.seen import ID_PREFIX, Checkpoint, Seen, read_id
from serving.tokens import Cursors


class Found(NamedTuple):
    scanned: Scanned
    seen: Seen
    missed: list[Item]
    # By every index that the scan asked.
    applied: Offsets
    is_gap: bool = False


def first_scan(subject: Subject, ids: Cursors, start: str | None, context: ReadContext) -> Found:
    """`start` is an id or a page's cursor."""
    if start is None:
        return _from_now(subject, context)
    if start.startswith(ID_PREFIX):
        return scan_from(subject, read_id(ids, start), context)
    return scan_from(subject, subject.seen_by_page(context, start), context)


def scan_from(subject: Subject, had: Seen | Checkpoint | None, context: ReadContext) -> Found:
    if had is not None and (found := _going_on(subject, had, context)) is not None:
        return found
    # At a gap the client reads the first page, so it goes on from that.
    found = _going_on(subject, subject.seen_by_first_page(context), context)
    return (found or _from_now(subject, context))._replace(is_gap=True)


def _going_on(subject: Subject, had: Seen | Checkpoint, context: ReadContext) -> Found | None:
    """None if too much was missed."""
    scanned = subject.scan(context, had.floor)
    is_cut_early = scanned.cut_at is not None and scanned.cut_at > had.recent
    if scanned.version != had.version or is_cut_early:
        return None
    seen = had if isinstance(had, Seen) else Seen.resumed(had, scanned.shown.values())
    missed = [item for item, mark in scanned.shown.items() if seen.lacks(mark)]
    if len(missed) > MAX_MISSED:
        return None
    return Found(scanned, seen, missed, _applied(subject, context))


def _from_now(subject: Subject, context: ReadContext) -> Found:
    scanned = subject.scan(context, None)
    assert scanned.seen is not None
    return Found(scanned, scanned.seen, [], _applied(subject, context))


def _applied(subject: Subject, context: ReadContext) -> Offsets:
    needs = subject.read.needs_under(context.settings)
    return lowest([context.routing.of(name).applied for name in needs])
