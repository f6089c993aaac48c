"""Puts a new generation in the live one's place, for `restore` and `purge`."""

from contextlib import closing, suppress

from msgspec.structs import replace

from connectors.canonical.sql import CanonicalUnavailable
from feedloom import process
from feedloom.data_directory import DataDirectory, state_of
from feedloom.processes.catching_up import is_run_elsewhere
from feedloom.processes.generation_wait import wait_for_generation
from feedloom.publishing.relay import drain
from feedloom.rebuild import stages
from feedloom.rebuild.starting_points import current_plan
from feedloom.settings import Settings
from feedloom.shared_settings import with_shared
from flows.backend import Backend
from flows.control.documents import pause_of
from flows.control.plans import Generation, Plan, Rebuild, plan_of
from flows.registry import PROJECTIONS
from schemas import times
from schemas.errors import FeedloomError


def replaceable(settings: Settings, backend: Backend, name: str) -> Plan:
    plan = current_plan(settings, backend, name)
    if plan.rebuild is not None and plan.rebuild.is_expiring:
        plan = stages.drop_expiring(backend.control, name)
    if plan.rebuild is not None:
        raise FeedloomError(
            f"a rebuild of {name} is under way: finish it with `feedloom rebuild {name}`, or drop"
            " it with --cancel"
        )
    if pause_of(name).read(backend.documents()):
        raise FeedloomError(f"{name} is paused: `feedloom resume {name}` first")
    return plan


def replace_live(
    settings: Settings, backend: Backend, name: str, new: Generation, *, keep_previous: bool
) -> None:
    """The live generation stays until the new one has caught up, even if this is interrupted."""
    if new not in current_plan(settings, backend, name).generations:
        if not is_run_elsewhere(settings, name):
            _replace_offline(settings, backend, name, new, keep_previous)
            return
        stages.begin_rebuild(backend.control, name, Rebuild(new, times.now()))
    state = state_of(settings, name)
    with closing(wait_for_generation(settings, backend, name, new, {})) as states:
        for cluster in states:
            if (plan := cluster.plan(name)) is None or (plan.rebuild and new in plan.generations):
                continue
            if plan.live != new:
                raise FeedloomError(f"the rebuild of {name} was cancelled")
            if keep_previous:
                return
            if plan.previous is not None:
                stages.retire_previous(backend.control, name, plan.previous.number)
            elif settings.redis.url or state.stored_generations() == [new.number]:
                return


def _replace_offline(
    settings: Settings, backend: Backend, name: str, new: Generation, keep_previous: bool
) -> None:
    directory, state = DataDirectory(settings.data), state_of(settings, name)
    settings = with_shared(settings, backend.documents())
    seconds = settings.rebuild.rollback_window_seconds

    def reserve(plan: Plan | None) -> Plan:
        # Until the switch it counts as retired, so whatever a kill leaves of it is deleted.
        if plan is None or plan.rebuild is not None or new.number <= plan.last_number:
            raise FeedloomError(f"a rebuild of {name} has just begun")
        return replace(plan, last_number=new.number)

    def switch(plan: Plan | None) -> Plan:
        if plan is None or plan.last_number != new.number:
            raise FeedloomError(f"a rebuild of {name} has just begun")
        fresh = Plan(new, last_number=new.number, declined_version=plan.declined_version)
        retire_at = times.now() + round(seconds * times.SECOND)
        return replace(fresh, previous=plan.live, retire_at=retire_at) if keep_previous else fresh

    with closing(directory.supervisor_lock(name)) as claim:
        if not claim.try_acquire():
            raise FeedloomError(f"{name} has just been started: try again")
        plan_of(name).change(backend.control, reserve)
        _catch_up(settings, backend, name, new)
        plan = plan_of(name).change(backend.control, switch)
        assert plan is not None
        for number in filter(plan.is_retired, state.stored_generations()):
            with closing(directory.generation_lock(name, number)) as lock, lock:
                state.remove(number)
        for report in backend.control.reports():
            if report.projection == name and plan.is_retired(report.generation):
                backend.control.forget(report.place)


def _catch_up(settings: Settings, backend: Backend, name: str, new: Generation) -> None:
    from flows.runtime.worker import Worker  # Bytewax is slow to import.

    directory, own = DataDirectory(settings.data), settings.projection(name)
    with suppress(CanonicalUnavailable):
        drain(backend)
    with (
        closing(directory.generation_lock(name, new.number)) as lock,
        lock,
        Worker(PROJECTIONS[name], own, backend, directory.state, new) as worker,
        process.stop_signals() as stopping,
    ):
        worker.run(stopping, once=True)
        if stopping.is_set():
            raise KeyboardInterrupt
        worker.finish()
