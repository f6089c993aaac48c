"""Every kind of task that a command can ask of a worker."""

from functools import partial

from feedloom.processes.tasks import verify_process
from feedloom.settings import Settings
from flows.maintenance import seeding, snapshotting
from flows.runtime import replaying
from flows.runtime.tasks import Handler


def handlers(settings: Settings) -> dict[str, Handler]:
    return {
        "replay": replaying.replay,
        "seed": seeding.leave_seeds,
        "snapshot": snapshotting.snapshot,
        "verify": partial(verify_process.verify, settings),
    }
