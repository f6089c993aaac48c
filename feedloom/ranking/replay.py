"""A deployment of its own that is given a history up to each split, and asked for For You there.

So features are serving's own, and cannot know the future: it has not been appended yet.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice, takewhile
from pathlib import Path

from feedloom.data_directory import open_backend
from feedloom.publishing.publisher import prepare
from feedloom.ranking.baselines import TOP, Act, Baselines
from feedloom.ranking.history import History, Split
from feedloom.settings import ALL_SETTINGS, Settings
from flows.backend import Backend
from flows.registry import PROJECTIONS
from flows.runtime.worker import Worker
from schemas import times
from schemas.errors import FeedloomError
from schemas.events import Event, PostPublished, Relationship
from serving.context import ReadContext
from serving.for_you.page import FOR_YOU
from serving.for_you.ranking import rank_at
from serving.for_you.request import ForYou
from serving.service import Service

_NEEDED = (*FOR_YOU.needs, "counters", "engagements")
# For You does without it, where a deployment does.
_OPTIONAL = "trends"
_APPENDED_EVENTS = 2_048
# A source has a deadline, which a busy machine can miss.
_TRIES = 5


@dataclass
class Moment:
    """The deployment as it stood at a split. It is good until the next one is asked for."""

    split: Split
    service: Service
    baselines: Callable[[], Baselines]

    def ranked(self, reader_id: str) -> ForYou:
        """The reader's first page, with all that was scored for it."""

        def read(context: ReadContext) -> ForYou:
            return rank_at(context, self.split.at, TOP)

        for _ in range(_TRIES):
            request = self.service.read(read, reader_id)
            if request.fallback is None and not request.failed:
                return request
        cause = ", ".join(f"the source {name} failed" for name in request.failed)
        raise FeedloomError(f"For You could not rank in the replay: {cause or request.fallback}")


class Replay:
    def __init__(
        self, history: History, backend: Backend, workers: list[Worker], settings: Settings
    ) -> None:
        self._history = history
        self._backend = backend
        self._workers = workers
        self._settings = settings
        self._reached = times.EARLIEST
        self._follows: defaultdict[str, set[str]] = defaultdict(set)
        self._written: list[Act] = []

    def moments(self, *, held_out: bool) -> Iterator[Moment]:
        """Those to fit on come first in time, so ask for them first."""
        for split in self._history.splits:
            if split.is_held_out != held_out:
                continue
            self._advance(split.at)
            # Nobody could be recommended a post that the log lacks.
            known = {act.post_id for act in self._written}
            wanted = {reader_id: posts & known for reader_id, posts in split.wanted.items()}
            split.wanted = {reader_id: posts for reader_id, posts in wanted.items() if posts}
            # A new one each time, as a server keeps trends for a while.
            with closing(Service(self._backend, self._settings.for_service())) as service:
                yield Moment(split, service, partial(self._baselines, split.at))

    def _advance(self, until: int) -> None:
        assert until >= self._reached, "a replay cannot forget"
        events = self._history.between(self._reached, until)
        while batch := list(islice(events, _APPENDED_EVENTS)):
            self._backend.log.append([prepare(self._backend.codec, each).record for each in batch])
            for event in batch:
                self._note(event)
        for worker in self._workers:
            worker.run(threading.Event(), once=True)
            worker.finish()
        self._reached = until

    def _note(self, event: Event) -> None:
        if isinstance(event, PostPublished):
            self._written.append(Act(event.at, event.author_id, event.post_id, is_writing=True))
        elif isinstance(event, Relationship) and event.type == "follow.created":
            self._follows[event.actor_id].add(event.target_id)
        elif isinstance(event, Relationship) and event.type == "follow.removed":
            self._follows[event.actor_id].discard(event.target_id)

    def _baselines(self, until: int) -> Baselines:
        acts = takewhile(lambda act: act.at < until, self._history.acts)
        return Baselines([*self._written, *acts], self._follows)


@contextmanager
def open_replay(
    history: History, scratch: Path, settings: Settings, built: Collection[str]
) -> Iterator[Replay]:
    """With the settings of the real deployment, which has the projections in `built`."""
    names = [*_NEEDED, *{_OPTIONAL}.intersection(built)]
    own = ALL_SETTINGS.model_validate(
        {
            "data": scratch / "replay",
            "for_you": settings.for_you.model_copy(update={"trial_version": None}),
            "reads": settings.reads.model_copy(update={"deadline_seconds": 60}),
            **{name: settings.projection(name).model_copy(update={"shards": 1}) for name in names},
        }
    )
    with closing(open_backend(own)) as backend, ExitStack() as stack:
        workers = [
            stack.enter_context(
                Worker(PROJECTIONS[name], own.projection(name), backend, own.data / "state")
            )
            for name in names
        ]
        yield Replay(history, backend, workers, own)
