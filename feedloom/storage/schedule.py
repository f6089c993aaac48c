"""Starts storage jobs when they are due, in a child of low priority, away from the API."""

from functools import partial

from feedloom.data_directory import DataDirectory
from feedloom.periodic import PeriodicJob
from feedloom.processes.child import ChildProcess
from feedloom.settings import Settings
from feedloom.storage.scrubbing import scrub_if_due
from flows.backend import Backend
from flows.control.cluster_state import ClusterState
from flows.control.documents import ControlDocument, Documents
from flows.control.expiry import expiry_of
from flows.control.storage_health import failed_jobs, failure_of
from flows.maintenance.expiry_progress import awaited_projections
from schemas import times
from schemas.errors import FeedloomError

_POLL_SECONDS = 1.0
_RETRY_SECONDS = 300


def time_of(job: str, what: str) -> ControlDocument[int]:
    return ControlDocument(f"storage/{job}/{what}", int)


def _periods(settings: Settings) -> dict[str, float | None]:
    storage = settings.storage
    return {
        "snapshot": storage.snapshot_every_seconds,
        "trim": None if storage.retention_seconds is None else storage.trim_every_seconds,
        # Once an age. Any more often, and a small server under a firehose would always rebuild.
        "expiry": storage.expire_after_seconds,
    }


def _next_step_of_expiry(documents: Documents, period: float) -> float | None:
    """None while a round waits for projections."""
    expiry = expiry_of(documents)
    if expiry.wanted is None:
        return expiry.began_at + period * times.SECOND
    return None if awaited_projections(documents) else expiry.began_at


def due_job(settings: Settings, backend: Backend, now: int) -> str | None:
    """The most overdue job. The times are in the control plane, to outlast restarts."""
    documents, due_at = backend.documents(), {}
    for job, seconds in _periods(settings).items():
        if seconds is not None:
            done, tried = (time_of(job, what).read(documents) or 0 for what in ("done", "tried"))
            at: float | None = done + seconds * times.SECOND
            if job == "expiry":
                at = _next_step_of_expiry(documents, seconds)
            pause = min(seconds, _RETRY_SECONDS) if tried > done else 0
            if at is not None:
                due_at[job] = max(at, tried + pause * times.SECOND)
    return min((job for job in due_at if due_at[job] <= now), key=due_at.__getitem__, default=None)


class Schedule:
    """Every `up` and `run` has one, to watch its disk and scrub an embedded log.

    Only the leader's starts jobs.
    """

    def __init__(self, settings: Settings, backend: Backend, names: list[str]) -> None:
        self._settings = settings
        self._backend = backend
        self._names = names
        self._directory = DataDirectory(settings.data)
        self._child: ChildProcess | None = None
        self._poller = PeriodicJob(self._poll, _POLL_SECONDS)
        scrub = partial(scrub_if_due, settings, backend)
        self._scrub = None if backend.is_remote else PeriodicJob(scrub, _POLL_SECONDS)

    def _poll(self) -> None:
        settings, backend = self._settings, self._backend
        topology = settings.cluster.topology
        self._directory.remove_abandoned_scratch()
        backend.disk_space.publish_shortage(f"{topology.replica} worker {topology.process_id}")
        if not topology.is_leader or (self._child and self._child.process.poll() is None):
            return
        for failed in failed_jobs(backend.documents()):
            if _periods(settings)[failed] is None:  # It has been turned off since.
                failure_of(failed).write(backend.control, None)
        if (job := due_job(settings, backend, times.now())) is None:
            if settings.storage.expire_after_seconds is not None:
                self._renew_projections()
            return
        cluster = ClusterState(backend)
        states = {cluster.of(name).state for name in self._names}
        if job == "snapshot" and states & {"stopped", "joining"}:
            return  # They are starting.
        time_of(job, "tried").write(backend.control, times.now())
        if self._child is not None:
            self._child.stop()
        self._child = ChildProcess("feedloom.storage.scheduled_jobs", settings, job)

    def _renew_projections(self) -> None:
        from feedloom.storage.expiry.rounds import renew_projections  # Few deployments need it.

        backend, failure, cause = self._backend, failure_of("expiry"), None
        if not awaited_projections(documents := backend.documents()):
            return
        try:
            renew_projections(backend, self._names)
        except FeedloomError as error:
            cause = str(error)
        if cause != failure.read(documents):
            failure.write(backend.control, cause)

    def close(self) -> None:
        self._poller.close()
        if self._scrub is not None:
            self._scrub.close()
        if self._child is not None:
            self._child.stop()
