"""A round of expiry: fix a horizon, rebuild each projection behind it, then cut the log.

The log goes last, so it always has all that any generation holds, and `verify` always agrees. Each
step can be repeated, and the next is read from the control plane, so any process can go on.
"""

from collections.abc import Collection, Iterator
from contextlib import closing

from msgspec.structs import replace

from connectors.bluesky.index_expiry import expire_records
from connectors.log import RecordBatch, highest, lowest, read_through
from feedloom.data_directory import BLUESKY
from feedloom.plugins.installed import event_types
from feedloom.rebuild import stages
from feedloom.rebuild.starting_points import require_disk_space
from feedloom.settings import Settings
from feedloom.storage.expiry.seeds import ask_for_seeds, seed_of
from feedloom.storage.expiry.stored_facts import expire_facts
from feedloom.storage.expiry.survey import Survey
from feedloom.storage.lease import StorageLease, is_leased, storage_lease
from feedloom.storage.log_access import append, archived_log, decoded
from feedloom.storage.replacing import replace_live, replaceable
from feedloom.storage.settings_checks import require_schema_registry, require_snapshot_location
from feedloom.store_record import require_policy
from flows.backend import Backend
from flows.control.cluster_state import ClusterState
from flows.control.documents import pause_of
from flows.control.expiry import EXPIRY, Expiry, expiry_of, latest_horizon
from flows.control.plans import Generation, Plan, Rebuild
from flows.maintenance.expiry_progress import awaited_projections
from flows.registry import PROJECTIONS
from schemas import times
from schemas.errors import FeedloomError
from schemas.horizon import Horizon
from serving.access.policy import refuse_under_hold


def take_step(settings: Settings, backend: Backend) -> None:
    """Begins a round, or ends the one under way. Between the two, call `renew_projections`."""
    with storage_lease(settings, backend, "expire") as lease:
        if expiry_of(backend.documents()).wanted is None:
            _begin(settings, lease)
        else:
            _end(settings, lease)


def expire_now(settings: Settings, backend: Backend) -> None:
    """A whole round, which takes the place of one that is under way."""
    with storage_lease(settings, backend, "expire") as lease:
        _begin(settings, lease)
        if (horizon := expiry_of(backend.documents()).wanted) is not None:
            for name in awaited_projections(backend.documents()):
                _require_permission(backend)
                new = _behind(horizon, name, replaceable(settings, backend, name))
                replace_live(settings, backend, name, new, keep_previous=False)
            _end(settings, lease)


def _require_permission(backend: Backend) -> None:
    require_policy(backend)
    refuse_under_hold(backend.canonical, "expiry")


def _begin(settings: Settings, lease: StorageLease) -> None:
    backend, now = lease.backend, times.now()
    horizon = _next_horizon(settings, backend, now)
    _require_permission(backend)
    require_disk_space(backend)
    if archived_log(backend).archives.current() is None:
        require_snapshot_location(backend)  # Or the follows go where no worker looks.
    if backend.log.earliest():
        raise FeedloomError(
            "expiry rebuilds projections, but the log has lost its beginning, and"
            f" {backend.snapshots.objects.location} has no archive of it"
        )
    with closing(Survey(backend, horizon, backend.log.head(), lease.scratch)) as survey:
        for unreadable in filter(None, survey.scan()):
            require_schema_registry(settings, backend, unreadable)
        lease.renew()
        _require_permission(backend)  # A hold may have come during the scan.
        append(settings, backend, survey.withdrawals())
        # Before projections forget: a fact that outlived them would make a command seem done.
        if backend.canonical is not None:
            expire_facts(backend, backend.canonical, horizon, survey)
    last = expiry_of(backend.documents())
    if survey.finds_expired or last.wanted is not None:
        EXPIRY.write(backend.control, Expiry(now, horizon, last.reached))
    else:
        EXPIRY.write(backend.control, replace(last, began_at=now))


def _next_horizon(settings: Settings, backend: Backend, now: int) -> Horizon:
    """It never goes back, whatever the setting, the clock and the plug-ins do."""
    if (age := settings.storage.expire_after_seconds) is None:
        raise FeedloomError("expiry is off: set storage.expire_after_seconds")
    before = now - round(age * times.SECOND)
    about_posts = {name for name, kind in event_types().items() if kind.about == "post"}
    last = latest_horizon(backend.documents(), backend.log) or Horizon(before)
    return replace(last, before=max(before, last.before)).with_types(about_posts)


def _behind(horizon: Horizon, name: str, plan: Plan) -> Generation:
    """An upgrade is not expiry's to decide, so the version stays."""
    return replace(stages.next_generation(name, plan), version=plan.live.version, horizon=horizon)


def renew_projections(backend: Backend, names: Collection[str]) -> None:
    """Starts the round's next rebuild, of one of these, unless one is under way. Call it often."""
    cluster = ClusterState(backend)
    documents, horizon = cluster.documents, expiry_of(cluster.documents).wanted
    plans = {name: plan for name in awaited_projections(documents) if (plan := cluster.plan(name))}
    if horizon is None or not plans or is_leased(documents):
        return
    try:
        _require_permission(backend)
    except FeedloomError:
        for name in plans:
            stages.drop_expiring(backend.control, name)
        raise
    plans = {
        name: plan
        for name, plan in plans.items()
        if cluster.of(name).state == "running" and not pause_of(name).read(documents)
    }
    if any(plan.rebuild and plan.rebuild.is_expiring for plan in plans.values()):
        return
    for name, plan in plans.items():
        # An operator's rebuild, and their time to roll it back, come first.
        if name in names and len(plan.generations) == 1:
            require_disk_space(backend)
            new = replace(_behind(horizon, name, plan), seed=seed_of(backend, name, plan.live))
            if new.seed is None or ask_for_seeds(backend, cluster, name, new.number):
                rebuild = Rebuild(new, times.now(), is_expiring=True)
                stages.begin_rebuild(backend.control, name, rebuild)
            return


def _end(settings: Settings, lease: StorageLease) -> None:
    backend, log = lease.backend, archived_log(lease.backend)
    cluster = ClusterState(backend)
    expiry = expiry_of(cluster.documents)
    if (horizon := expiry.wanted) is None or awaited_projections(cluster.documents):
        return
    _require_permission(backend)
    applied = [cluster.of(name).applied for name in PROJECTIONS if cluster.plan(name)]
    through = lowest([log.live.offsets_at(horizon.before), *applied])
    if (archive := log.archives.current()) is not None:
        through = highest([through, archive.through])

    def kept() -> Iterator[RecordBatch]:
        for batch in read_through(log, through):
            yield _unexpired(settings, backend, horizon, batch)
        lease.renew()
        _require_permission(backend)

    log.trim(log.archives.write(kept(), through, horizon).through)
    expire_records(settings.data / BLUESKY, horizon.before)
    EXPIRY.write(backend.control, Expiry(expiry.began_at, None, horizon))


def _unexpired(
    settings: Settings, backend: Backend, horizon: Horizon, batch: RecordBatch
) -> RecordBatch:
    """Dead letters go before their records, as nothing would find them later."""
    expired, unreadable = set(), {}
    for offset, arrived, value in zip(batch.offsets, batch.appended_at, batch.values, strict=True):
        if horizon.has_passed(event := decoded(backend.codec, value), arrived):
            expired.add(offset)
            if event is None:
                unreadable[batch.partition, offset] = value
    if unreadable:
        require_schema_registry(settings, backend, unreadable.values())
        for name in backend.dead_letters.counts():
            backend.dead_letters.remove(name, list(unreadable))
    return batch.revised(lambda _, offset, value: None if offset in expired else value)
