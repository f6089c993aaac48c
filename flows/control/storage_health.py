"""What the log's scrub and the scheduled storage jobs have found, for the status to show."""

from msgspec import Struct

from flows.control.documents import ControlDocument, Documents


class Scrub(Struct, frozen=True):
    """A pass reads the embedded log's rows, and then its archive's chunks."""

    # The pass under way has found the rows up to this one intact, and this many chunks.
    sequence: int = 0
    chunks: int = 0
    began_at: int = 0
    # Of the last pass that found no corruption.
    finished_at: int | None = None
    rest_until: int = 0
    # The pass waits here, and reads the place again until it is repaired.
    corruption: str | None = None
    format_version: int = 1


SCRUB = ControlDocument("storage/scrub", Scrub)
JOBS = ("snapshot", "trim", "expiry")


def failure_of(job: str) -> ControlDocument[str]:
    return ControlDocument(f"storage/{job}/failure", str)


def scrub_of(documents: Documents) -> Scrub:
    return SCRUB.read(documents) or Scrub()


def failed_jobs(documents: Documents) -> dict[str, str]:
    """Why each scheduled job failed, if its last try did."""
    return {job: cause for job in JOBS if (cause := failure_of(job).read(documents))}


def storage_problems(documents: Documents) -> list[str]:
    corruption = scrub_of(documents).corruption
    failures = [f"the scheduled {job} failed: {why}" for job, why in failed_jobs(documents).items()]
    return [f"the log is damaged: {corruption}", *failures] if corruption else failures
