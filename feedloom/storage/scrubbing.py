"""Reads the embedded log and its archive a little at a time, to find damage early."""

from collections.abc import Generator
from contextlib import closing

from msgspec.structs import replace

from connectors.embedded.log_check import verified_rows
from connectors.log import LogDamaged
from connectors.storage.archive import Archive
from connectors.storage.objects import ObjectDamaged, ObjectMissing
from feedloom.data_directory import LOG
from feedloom.settings import Settings
from feedloom.storage.log_access import archived_log
from flows.backend import Backend
from flows.control.storage_health import SCRUB, Scrub, scrub_of
from schemas import times

BYTES_PER_SECOND = 4 * 1024 * 1024
_BYTES_PER_CHECK = 64 * 1024 * 1024
# A rest is ten times as long as the pass before it, within these.
_SHORTEST_REST, _LONGEST_REST = 10 * times.SECOND, times.DAY


def scrub_if_due(settings: Settings, backend: Backend) -> None:
    """Call once a second."""
    if times.now() >= scrub_of(backend.documents()).rest_until:
        scrub(settings, backend, BYTES_PER_SECOND)


def scrub_now(settings: Settings, backend: Backend) -> None:
    """All of a small log, and the next part of a large one."""
    before = scrub_of(backend.documents())
    left = scrub(settings, backend, _BYTES_PER_CHECK)
    if left > 0 and (before.sequence or before.chunks):
        scrub(settings, backend, left)


def scrub(settings: Settings, backend: Backend, budget_bytes: int) -> int:
    """Continues the pass until it ends or the budget is spent. Returns the budget left."""
    archives, before = archived_log(backend).archives, scrub_of(backend.documents())
    is_new = not (before.sequence or before.chunks)
    state = replace(before, corruption=None, began_at=times.now() if is_new else before.began_at)
    archive = None
    try:
        archive = archives.current()
        with closing(_steps(settings, backend, archive or Archive({}, []), state)) as steps:
            for reached, cost_bytes in steps:
                state, budget_bytes = reached, budget_bytes - cost_bytes
                if budget_bytes <= 0:
                    break
            else:
                state = _finished(state)
    except (LogDamaged, ObjectDamaged, ObjectMissing) as damage:
        if archive != _current_or_none(backend):
            return 0  # A trim has moved what was being read.
        state, budget_bytes = replace(state, corruption=str(damage), rest_until=0), 0
    # If another process got further meanwhile, its progress is kept, unless this one found damage.
    SCRUB.change(
        backend.control,
        lambda stored: state if state.corruption or (stored or Scrub()) == before else stored,
    )
    return budget_bytes


def _steps(
    settings: Settings, backend: Backend, archive: Archive, state: Scrub
) -> Generator[tuple[Scrub, int], None, None]:
    """The state after each verified row or chunk, and the bytes that it cost."""
    path = settings.data / LOG
    for row in verified_rows(path, archive.through, str(path), state.sequence):
        yield (state := replace(state, sequence=row.sequence)), row.cost_bytes
    for chunk in archive.chunks[state.chunks :]:
        backend.snapshots.check([chunk.stored])
        yield (state := replace(state, chunks=state.chunks + 1)), chunk.stored.size


def _current_or_none(backend: Backend) -> Archive | None:
    try:
        return archived_log(backend).archives.current()
    except ObjectDamaged:
        return None


def _finished(state: Scrub) -> Scrub:
    now = times.now()
    rest = min(max(10 * (now - state.began_at), _SHORTEST_REST), _LONGEST_REST)
    return Scrub(finished_at=now, rest_until=now + rest)
