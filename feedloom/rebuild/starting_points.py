"""Where a new generation begins."""

from msgspec.structs import replace

from connectors.log import Offsets, covers, highest
from connectors.storage.snapshots import Manifest
from feedloom.data_directory import state_of
from feedloom.settings import Settings
from feedloom.shared_settings import with_shared
from flows.backend import Backend
from flows.control.documents import ControlDocument
from flows.control.plans import Generation, Plan, plan_of
from flows.registry import AUTHORITIES
from schemas.errors import FeedloomError

# Earlier snapshots hold what was purged, so no generation may begin from one.
PURGED_AT = ControlDocument("storage/purged_at", int)


def current_plan(settings: Settings, backend: Backend, name: str) -> Plan:
    """On one host, a projection that has never run gets its first plan here."""
    if (plan := plan_of(name).read(documents := backend.documents())) is not None:
        return plan
    if settings.redis.url is not None:
        raise FeedloomError(f"{name} has never run: start its workers first")
    return state_of(with_shared(settings, documents), name).plan(backend, 1)


def require_disk_space(backend: Backend) -> None:
    if (shortage := backend.disk_space.shortage()) is not None:
        raise FeedloomError(f"no room for a new generation: {shortage}")


def never_partial(name: str) -> str:
    return f"A partial {name} is refused, as it would show what earlier events hid"


def why_unusable(backend: Backend, manifest: Manifest, name: str, version: int) -> str | None:
    if manifest.log_id != backend.log.log_id:
        return "it is of another log"
    if (copy := manifest.projections.get(name)) is None:
        return f"it has only {', '.join(manifest.projections) or 'the log'}"
    if copy.version != version:
        return f"it has version {copy.version}, where this release builds version {version}"
    if manifest.taken_at <= (PURGED_AT.read(backend.documents()) or 0):
        return "it is older than the last purge, and would bring back what that removed"
    if (plan := plan_of(name).read(backend.documents())) and plan.live.horizon != copy.horizon:
        return "posts have expired since it was taken"
    if not covers(backend.log.head(), copy.reaches):
        return "it holds events past the end of the log"
    if not covers(copy.resumes_at, backend.log.earliest()):
        return "the events that follow it are gone from the log"
    return None


def starting_point(
    backend: Backend,
    name: str,
    generation: Generation,
    point: Offsets | int | None,
    is_partial: bool,
) -> tuple[Generation, Offsets]:
    """The generation with its snapshot or skipped offsets filled in, and its first offsets.

    `point` is the offsets of some partitions, or a time. Events from there on are applied afresh.
    """
    require_disk_space(backend)
    if isinstance(point, int):
        point = backend.log.offsets_at(point)
    if point is not None and (found := _newest_before(backend, name, generation, point)):
        return replace(generation, snapshot=found.id), found.projections[name].resumes_at
    earliest = backend.log.earliest()
    if earliest and (not is_partial or name in AUTHORITIES):
        partition, offset = min(earliest.items())
        last_resort = (
            f"`feedloom restore` one. {never_partial(name)}"
            if name in AUTHORITIES
            else "build without that history (--partial)"
        )
        raise FeedloomError(
            f"the history that {name} needs is gone: partition {partition} begins at offset"
            f" {offset}, and {backend.snapshots.objects.location} has no archive of the rest."
            f" Name a point at or after a snapshot (--from-offset, --from-time), or {last_resort}"
        )
    # Skipped events would leak from posts and graph: deleted posts, protected accounts.
    if not is_partial or name in AUTHORITIES:
        return generation, {}
    skipped_to = {p: offset for p, offset in highest([point or {}, earliest]).items() if offset}
    return replace(generation, skipped_to=skipped_to), skipped_to


def _newest_before(
    backend: Backend, name: str, generation: Generation, point: Offsets
) -> Manifest | None:
    for manifest in backend.snapshots.newest_first(backend.log.log_id):
        copy = manifest.projections.get(name)
        if (
            copy is not None
            and len(copy.shards) == generation.shards
            and not copy.skipped_to
            and all(copy.reaches.get(partition, 0) <= at for partition, at in point.items())
            and why_unusable(backend, manifest, name, generation.version) is None
        ):
            return manifest
    return None
