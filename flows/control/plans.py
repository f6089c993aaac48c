"""Which generations of a projection exist, and which of them serves whom."""

from functools import cache
from typing import Literal

from msgspec import Struct, field

from connectors.log import Offsets
from flows.control.documents import ControlDocument, Documents
from flows.state.keys import id_hash
from schemas.horizon import Horizon

# It catches up and is compared. It may wait for an operator, as a canary or held. It cuts over.
Stage = Literal["building", "shadowing", "canary", "held", "ready"]


class Seed(Struct, frozen=True):
    """What does not expire is taken from an earlier generation, by each shard that finds a copy."""

    generation: int
    # Where the archive ends. Past that, the log may yet be truncated and get other records.
    archived_to: Offsets


class Generation(Struct, frozen=True):
    """One build of a projection from the log, with its own shards, checkpoints and workers."""

    number: int
    version: int
    shards: int
    # Two generations run at most, and each slot has its own ports.
    slot: int = 0
    # The snapshot that its shards begin as.
    snapshot: str | None = None
    # A partial generation begins here, and lacks all that came before.
    skipped_to: Offsets = field(default_factory=dict)
    # It applies no event that has expired by this, whenever that comes.
    horizon: Horizon | None = None
    seed: Seed | None = None


class Shadowed(Struct, frozen=True):
    """What the same reads gave on the live generation and on the new one."""

    reads: int
    differences: int
    examples: tuple[str, ...] = ()


class Rebuild(Struct, frozen=True):
    generation: Generation
    started_at: int
    stage: Stage = "building"
    canary_percent: int = 0
    is_strict: bool = False
    events_per_second: float | None = None
    shadowed: Shadowed | None = None
    # Expiry began it. It is meant to answer differently, and is not kept for a rollback.
    is_expiring: bool = False


class Plan(Struct, frozen=True):
    live: Generation
    rebuild: Rebuild | None = None
    # It keeps up until `retire_at`, so that a rollback is immediate.
    previous: Generation | None = None
    retire_at: int = 0
    # No number is used twice. A generation up to this one that the plan does not name is retired.
    last_number: int = 0
    # Of the last cut-over.
    shadowed: Shadowed | None = None
    # The previous generation read alike, so it may answer while the live one is down.
    can_fall_back: bool = False
    # An operator has turned this version down, so no rebuild to it starts by itself.
    declined_version: int = 0

    @property
    def generations(self) -> list[Generation]:
        other = self.rebuild.generation if self.rebuild else self.previous
        return [self.live] if other is None else [self.live, other]

    @property
    def serves_partial(self) -> bool:
        canary = self.rebuild if self.rebuild and self.rebuild.stage == "canary" else None
        return bool(self.live.skipped_to or (canary and canary.generation.skipped_to))

    def is_retired(self, number: int) -> bool:
        planned = [generation.number for generation in self.generations]
        return number <= self.last_number and number not in planned

    def canary_for(self, viewer_id: str | None) -> Generation | None:
        rebuild = self.rebuild
        if rebuild is None or rebuild.stage != "canary" or viewer_id is None:
            return None
        is_chosen = id_hash(f"canary {viewer_id}") % 100 < rebuild.canary_percent
        return rebuild.generation if is_chosen else None


@cache
def plan_of(projection: str) -> ControlDocument[Plan]:
    return ControlDocument(f"plan/{projection}", Plan)


def planned_projections(documents: Documents) -> list[str]:
    return [key.removeprefix("plan/") for key in documents if key.startswith("plan/")]
