"""The live streams of all servers. Only its server knows of one, so each reports its own."""

from collections import deque
from collections.abc import Iterator

from msgspec import Struct

from connectors.control import Control
from feedloom.monitoring.reports.board import Author, Board
from flows.control.documents import Documents
from schemas import times

REPORT_SECONDS = 5
GAP_MINUTES = 5


class StreamsStatus(Struct, frozen=True):
    open: int
    # `gap` events of the last five minutes: at each, a client had to read its first page again.
    recent_gaps: int
    # Those that have `streams.max_per_server` open, and refuse more.
    full_servers: int


_REPORTS = Board("streams", StreamsStatus, lifetime_seconds=30)


class StreamReporter:
    def __init__(self, control: Control) -> None:
        self._author = Author(_REPORTS, control)
        # Times, each with the count of gaps by then. The first is the latest before the window.
        self._gaps = deque([(0, 0)])

    def report(self, open_streams: int, gaps: int, max_streams: int) -> None:
        """`gaps` counts from the server's start. Call it every `REPORT_SECONDS`."""
        now, counts = times.now(), self._gaps
        counts.append((now, gaps))
        while counts[1][0] < now - GAP_MINUTES * 60 * times.SECOND:
            counts.popleft()
        own = StreamsStatus(open_streams, gaps - counts[0][1], int(open_streams >= max_streams))
        self._author.say([own] if own.open or own.recent_gaps else [])

    def close(self) -> None:
        self._author.close()


def streams_status(documents: Documents, now: int) -> StreamsStatus:
    servers = _REPORTS.entries(documents, now)
    return StreamsStatus(
        open=sum(server.open for server in servers),
        recent_gaps=sum(server.recent_gaps for server in servers),
        full_servers=sum(server.full_servers for server in servers),
    )


def stream_problems(streams: StreamsStatus) -> Iterator[str]:
    if streams.full_servers:
        yield "a server has streams.max_per_server streams open, and refuses more"
