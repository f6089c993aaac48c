"""Each step of a rebuild is one atomic change of the plan, so a kill between two loses nothing."""

from collections.abc import Callable

from msgspec.structs import replace

from connectors.control import Control
from flows.control.cluster_state import ClusterState
from flows.control.plans import Generation, Plan, Rebuild, Stage, plan_of
from flows.registry import PROJECTIONS
from schemas import times
from schemas.errors import FeedloomError

# A generation this close to the log's head may serve.
_FRESH_SECONDS = 1.0


def _change(control: Control, name: str, edit: Callable[[Plan], Plan]) -> Plan:
    def edit_present(plan: Plan | None) -> Plan:
        if plan is None:
            raise FeedloomError(f"{name} has never run")
        return edit(plan)

    changed = plan_of(name).change(control, edit_present)
    assert changed is not None
    return changed


def next_generation(name: str, plan: Plan, shards: int | None = None) -> Generation:
    number = max(plan.last_number, plan.live.number) + 1
    version, live = PROJECTIONS[name].version, plan.live
    return Generation(number, version, shards or live.shards, 1 - live.slot, horizon=live.horizon)


def begin_rebuild(control: Control, name: str, rebuild: Rebuild) -> Plan:
    """It takes the place of the previous generation, if there still is one."""

    def begin(plan: Plan) -> Plan:
        new = rebuild.generation
        if plan.rebuild is not None or new.number <= plan.last_number or new.slot == plan.live.slot:
            raise FeedloomError(f"another rebuild or rollback of {name} has just begun")
        return replace(plan, rebuild=rebuild, previous=None, last_number=new.number)

    return _change(control, name, begin)


def advance(control: Control, name: str, seen: Rebuild, to: Rebuild) -> None:
    """Nothing happens if an operator has changed it meanwhile."""
    _change(control, name, lambda plan: replace(plan, rebuild=to) if plan.rebuild == seen else plan)


def cut_over(control: Control, name: str, seen: Rebuild, window_seconds: float) -> None:
    def cut(plan: Plan) -> Plan:
        if plan.rebuild != seen:
            return plan
        is_alike = seen.shadowed is not None and not seen.shadowed.differences
        return replace(
            plan,
            live=seen.generation,
            rebuild=None,
            previous=plan.live,
            retire_at=times.now() + round(window_seconds * times.SECOND),
            shadowed=seen.shadowed,
            can_fall_back=is_alike and not plan.live.skipped_to,
        )

    _change(control, name, cut)


def retire_previous(control: Control, name: str, number: int) -> None:
    def retire(plan: Plan) -> Plan:
        is_previous = plan.previous is not None and plan.previous.number == number
        return replace(plan, previous=None) if is_previous else plan

    _change(control, name, retire)


def promote(control: Control, name: str) -> Plan:
    def release(plan: Plan) -> Plan:
        rebuild = _under_way(name, plan)
        stage: Stage = "ready" if rebuild.stage in ("canary", "held") else rebuild.stage
        released = replace(rebuild, stage=stage, canary_percent=0, is_strict=False)
        return replace(plan, rebuild=released)

    return _change(control, name, release)


def cancel(control: Control, name: str) -> Plan:
    def drop(plan: Plan) -> Plan:
        version = _under_way(name, plan).generation.version
        return replace(plan, rebuild=None, declined_version=version)

    return _change(control, name, drop)


def drop_expiring(control: Control, name: str) -> Plan:
    """Drops the rebuild under way if expiry began it. That begins it again when it may."""

    def drop(plan: Plan) -> Plan:
        return replace(plan, rebuild=None) if plan.rebuild and plan.rebuild.is_expiring else plan

    return _change(control, name, drop)


def _under_way(name: str, plan: Plan) -> Rebuild:
    if plan.rebuild is None:
        raise FeedloomError(f"no rebuild of {name} is under way")
    return plan.rebuild


def roll_back(control: Control, name: str, to: Generation, window_seconds: float) -> Plan:
    """Swaps the live and previous generations, so a second rollback undoes the first."""

    def swap(plan: Plan) -> Plan:
        if plan.previous != to:
            raise FeedloomError(f"generation {to.number} of {name} has just been retired")
        return replace(
            plan,
            live=to,
            previous=plan.live,
            retire_at=times.now() + round(window_seconds * times.SECOND),
            can_fall_back=False,
            declined_version=plan.live.version,
        )

    return _change(control, name, swap)


def can_serve(cluster: ClusterState, name: str, generation: Generation) -> bool:
    """Whether it is as good as the live generation, on every replica where that one is up."""
    others = {copy.replica: copy for copy in cluster.replicas(name, generation.number)}
    wanted = [copy for copy in cluster.replicas(name) if copy.is_alive] or [cluster.of(name)]
    for live in wanted:
        other = others.get(live.replica)
        if other is None or not other.is_alive or other.state == "joining":
            return False
        if other.lag_seconds > _FRESH_SECONDS and not other.state == live.state == "paused":
            return False
        if other.stats.get("recounts") and not live.stats.get("recounts"):
            return False
    return True
