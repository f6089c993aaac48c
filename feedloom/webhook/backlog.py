"""What to send next, and when. It is given the time, and does no I/O.

A message that fails waits by itself, and the others go on. Once several recipients' messages fail
with no success between, the endpoint is taken to be down: then one message at a time probes it,
and the rest stay in the log.
"""

import random
from bisect import insort
from collections import deque
from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple

from msgspec.structs import replace

from connectors.log import Offsets
from feedloom.webhook.checkpoint import Act

MAX_REQUESTS = 64
FIRST_PAUSE_SECONDS, MAX_PAUSE_SECONDS = 1.0, 60.0
# With so many waiting, new messages are held back as if the endpoint were down.
MAX_WAITING = 1_000
_DOWN_AFTER_RECIPIENTS = 8
# That takes two minutes or more. Only such a message is ever dropped to make room.
_MAX_REFUSALS = 8
# The longest `Retry-After` that is honoured.
_MAX_ASKED_SECONDS = 3_600


class Fresh(NamedTuple):
    act: Act
    partition: int
    offset: int


def _pause(failures: int) -> float:
    whole = min(FIRST_PAUSE_SECONDS * 2.0 ** min(failures - 1, 16), MAX_PAUSE_SECONDS)
    return whole * random.uniform(0.75, 1)


class Backlog:
    def __init__(self, delivered: int = 0, failed: int = 0, dropped: int = 0) -> None:
        self.delivered, self.failed, self.dropped = delivered, failed, dropped
        # In the log's order. They have not been tried, and the checkpoint stays before them.
        self.fresh: deque[Fresh] = deque()
        # By when each is due.
        self._waiting: list[tuple[float, Act]] = []
        self._under_way: list[Act] = []
        # Since the last success.
        self._failed_recipients: set[str] = set()
        self._failed_probes = 0
        self._probe: Act | None = None
        self._probe_at = 0.0

    @property
    def is_full(self) -> bool:
        return len(self._waiting) >= MAX_WAITING

    @property
    def _is_down(self) -> bool:
        return len(self._failed_recipients) >= _DOWN_AFTER_RECIPIENTS

    def unsent(self) -> list[Act]:
        """All but the fresh."""
        return self._under_way + [act for _, act in self._waiting]

    def first_offsets(self) -> Offsets:
        return {partition: offset for _, partition, offset in reversed(self.fresh)}

    def hold(self, act: Act, until: float) -> None:
        insort(self._waiting, (until, act), key=itemgetter(0))

    def due(self, now: float) -> Iterator[Act]:
        """Those to start. Each must then be given to `settle`, `fail` or `put_back`."""
        while len(self._under_way) < MAX_REQUESTS and (act := self._next(now)) is not None:
            self._under_way.append(act)
            yield act

    def _next(self, now: float) -> Act | None:
        is_retry_due = bool(self._waiting) and self._waiting[0][0] <= now
        if is_retry_due and not self._is_down:
            # Those that time out may not take every place.
            retries = sum(act.failures > 0 for act in self._under_way)
            if retries < MAX_REQUESTS // 2:
                return self._waiting.pop(0)[1]
        if not (self._is_down or self.is_full):
            return self.fresh.popleft().act if self.fresh else None
        if self._probe is not None or now < self._probe_at:
            return None
        self._probe = self._pick_probe(is_retry_due and self._is_down)
        return self._probe

    def _pick_probe(self, may_retry: bool) -> Act | None:
        """A recipient who has not failed shows best whether the endpoint is to blame."""
        if self.fresh and not (may_retry and self._failed_probes % 2):
            failed = self._failed_recipients
            untried = (n for n, fresh in enumerate(self.fresh) if fresh.act.recipient not in failed)
            act = self.fresh[index := next(untried, 0)].act
            del self.fresh[index]
            return act
        return self._waiting.pop(0)[1] if may_retry else None

    def _end(self, act: Act) -> bool:
        """Whether it was the probe."""
        self._under_way.remove(act)
        if was_probe := act is self._probe:
            self._probe = None
        return was_probe

    def settle(self, act: Act, now: float, *, is_delivered: bool) -> None:
        """If it was not delivered, there was nothing to send."""
        was_probe = self._end(act)
        if is_delivered:
            self.delivered += 1
            self._failed_recipients.clear()
            self._failed_probes = 0
            self._probe_at = now + FIRST_PAUSE_SECONDS if was_probe else min(self._probe_at, now)
            if self.is_full:
                self._keep([pair for pair in self._waiting if pair[1].refusals < _MAX_REFUSALS])

    def fail(self, act: Act, now: float, asked_seconds: float = 0) -> None:
        self.failed += 1
        if self._end(act):
            self._failed_probes += 1
            self._probe_at = now + _pause(self._failed_probes)
        was_down = self._is_down
        if not act.failures:  # To fail again says nothing of the endpoint.
            self._failed_recipients.add(act.recipient)
        if not was_down:  # And to fail in an outage says nothing of the message.
            refusals = act.refusals + (act.failures > 0 and self.delivered > act.others_delivered)
            act = replace(
                act, failures=act.failures + 1, refusals=refusals, others_delivered=self.delivered
            )
        self.hold(act, now + max(_pause(act.failures), min(asked_seconds, _MAX_ASKED_SECONDS)))

    def put_back(self, act: Act, now: float) -> None:
        """It could not be tried, through no fault of the endpoint's."""
        self._end(act)
        self.hold(act, now + FIRST_PAUSE_SECONDS)

    def drop_before(self, appended_at: int) -> None:
        self._keep([pair for pair in self._waiting if pair[1].appended_at >= appended_at])
        while self.fresh and self.fresh[0].act.appended_at < appended_at:
            self.fresh.popleft()
            self.dropped += 1

    def _keep(self, waiting: list[tuple[float, Act]]) -> None:
        self.dropped += len(self._waiting) - len(waiting)
        self._waiting = waiting
