"""Where a new generation begins."""

from msgspec.structs import replace

from connectors.log import Offsets
from feedloom.settings import Settings
from flows.runtime.backend import Backend
from flows.runtime.plans import Generation
from schemas.errors import FeedloomError


def starting_point(
    settings: Settings,
    backend: Backend,
    name: str,
    generation: Generation,
    point: Offsets | int | None,
    is_partial: bool,
) -> tuple[Generation, Offsets]:
    """The generation with its beginning filled in, and the offsets that it reads on from.

    `point` is the offsets of some partitions, or a time. Events from there on are applied afresh.
    """
    if not is_partial:
        return generation, {}
    if not isinstance(point, dict):
        raise FeedloomError("--partial needs --from-offset")
    skipped_to = {partition: offset for partition, offset in point.items() if offset}
    return replace(generation, skipped_to=skipped_to), skipped_to
