"""A Jetstream WebSocket as one stream, across drops and stalls. It repeats, but never skips."""

import random
import threading
import time
from collections.abc import Callable, Iterator
from hashlib import sha256
from urllib.parse import urlencode, urlsplit

from websockets.exceptions import ConnectionClosed, InvalidStatus, InvalidURI, WebSocketException
from websockets.frames import CloseCode
from websockets.sync.client import ClientConnection, connect
from websockets.uri import parse_uri

from connectors.bluesky.gaps import describe, still_missing, with_gap
from connectors.bluesky.messages import V2_METHOD, Message, Notice, decode
from connectors.bluesky.record_index import Cursor, Gap
from connectors.bluesky.selection import Selection
from connectors.read_summary import Rejected
from schemas import times
from schemas.errors import FeedloomError

_MAX_MESSAGE_BYTES = 4 * 1024 * 1024
# A server may send larger ones all the same, and the only way past one is to receive it.
_MAX_RECEIVED_BYTES = 32 * 1024 * 1024
# With this many unread, the socket is left alone and the server has to wait.
_MAX_QUEUED = 4
# Times differ between servers, and v1 does not promise their strict order.
REWIND = 5 * times.SECOND
# A longer silence after the cursor is a gap. One server's whole stream is never quiet.
_GAP, _GAP_IN_WHOLE_STREAM = 60 * times.SECOND, times.SECOND
_TICK_SECONDS = 0.25
_FIRST_PAUSE_SECONDS, _MAX_PAUSE_SECONDS = 0.1, 30
_WORTH_RETRYING = (408, 425, 429)


def stream_name(selection: Selection) -> str:
    """Each selection has its own cursor, which serves for any server."""
    return sha256(repr((selection.collections, sorted(selection.accounts))).encode()).hexdigest()


class Stream:
    def __init__(
        self, url: str, selection: Selection, stall_seconds: float, warn: Callable[[str], None]
    ) -> None:
        try:
            parse_uri(url)
        except (InvalidURI, ValueError):
            raise FeedloomError(
                f"{url[:200]!r} is not a WebSocket's address, such as wss://HOST/subscribe"
            ) from None
        address = urlsplit(url)
        self._address = address._replace(path=address.path.rstrip("/") or "/subscribe")
        self._is_v2 = self._address.path.endswith(V2_METHOD)
        self._selection = selection
        self._stall_seconds = stall_seconds
        self._warn = warn
        self.server = address.netloc.rpartition("@")[2]
        # Past every message that has been given out. None is the live end.
        self.cursor: Cursor | None = None
        self.reconnects = 0
        # How many this stream has found, and all that are known.
        self.gaps = 0
        self.missing: list[Gap] = []
        self._unbroken_since: int | None = None

    def read(self, stopping: threading.Event) -> Iterator[Message | Rejected | None]:
        """None comes a few times a second while there is nothing else."""
        pause = _FIRST_PAUSE_SECONDS
        while not stopping.is_set():
            before = self.cursor
            try:
                with self._connect() as socket:
                    yield from self._messages(socket, stopping)
                    return
            except InvalidStatus as refusal:
                trouble = self._retry_or_raise(refusal)
            except (WebSocketException, OSError, EOFError) as error:
                self._raise_if_too_large(error)
                trouble = str(error) or type(error).__name__
            if self.cursor != before:
                pause = _FIRST_PAUSE_SECONDS
            self._warn(f"{self.server}: {trouble[:300]}; connecting again")
            self.reconnects += 1
            yield None
            stopping.wait(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, _MAX_PAUSE_SECONDS)

    def _connect(self) -> ClientConnection:
        names = ("collections", "dids") if self._is_v2 else ("wantedCollections", "wantedDids")
        query: dict[str, object] = {
            names[0]: self._selection.wanted,
            names[1]: sorted(self._selection.accounts),
            "maxMessageSizeBytes": _MAX_MESSAGE_BYTES,
        }
        if cursor := self.cursor:
            has_seq = self._is_v2 and cursor.server == self.server and cursor.seq is not None
            query["cursor"] = cursor.seq if has_seq else max(cursor.seen_at - REWIND, 1)
        parts = filter(None, (self._address.query, urlencode(query, doseq=True)))
        return connect(
            self._address._replace(query="&".join(parts)).geturl(),
            max_size=_MAX_RECEIVED_BYTES,
            max_queue=_MAX_QUEUED,
            # Silence is timed here. A pong would wait behind the messages that are held back.
            ping_interval=None,
            close_timeout=1,
        )

    def _messages(
        self, socket: ClientConnection, stopping: threading.Event
    ) -> Iterator[Message | Rejected | None]:
        resumed_from, connected_at, is_outdated = self.cursor, times.now(), False
        stalls_at = time.monotonic() + self._stall_seconds
        try:
            while not stopping.is_set():
                try:
                    frame = socket.recv(_TICK_SECONDS, decode=False)
                except TimeoutError:
                    if time.monotonic() > stalls_at:
                        raise TimeoutError(f"nothing came for {self._stall_seconds:g} s") from None
                    yield None
                    continue
                try:
                    if len(frame) > _MAX_MESSAGE_BYTES:
                        raise ValueError(f"a message is limited to {_MAX_MESSAGE_BYTES >> 20} MiB")
                    message = decode(frame)
                except ValueError as error:
                    yield Rejected(str(error))
                    continue
                if isinstance(message, Notice):
                    self._warn(f"{self.server} says {message.name}: {message.message}")
                    is_outdated |= message.name == "OutdatedCursor"
                    continue
                if resumed_from and self._is_gap(resumed_from, message, is_outdated):
                    self.add_gap(
                        Gap(resumed_from.seen_at, message.seen_at),
                        f"{self.server} no longer has them",
                    )
                resumed_from = None
                seen_at = max(message.seen_at, self.cursor.seen_at if self.cursor else 0)
                self.cursor = Cursor(seen_at, self.server, message.seq)
                self._unbroken_since = self._unbroken_since or message.seen_at
                if self.missing:
                    self.missing = still_missing(self.missing, self._unbroken_since, seen_at)
                yield message
                stalls_at = time.monotonic() + self._stall_seconds
        finally:
            # Or a quiet stream would lose what came between this connection and the next.
            self.cursor = self.cursor or Cursor(connected_at)

    def _is_gap(self, resumed_from: Cursor, first: Message, is_outdated: bool) -> bool:
        """A cursor with a server is at a message, which a server that has kept it sends again.

        Any other shows a gap only if the server says so, or if all accounts are read: their
        identity and account events come whatever the collections.
        """
        silence, is_whole = first.seen_at - resumed_from.seen_at, self._selection == Selection()
        if is_outdated:
            return silence > 0
        if is_whole and resumed_from.server == self.server:
            return silence > _GAP_IN_WHOLE_STREAM
        return silence > _GAP and (not self._selection.accounts or bool(resumed_from.server))

    def add_gap(self, gap: Gap, cause: str) -> None:
        self.gaps += 1
        self.missing, self._unbroken_since = with_gap(self.missing, gap), gap.until
        self._warn(f"{cause}: {describe(gap)}")

    def _raise_if_too_large(self, error: Exception) -> None:
        """Every new connection would end at the same message."""
        sent = error.sent if isinstance(error, ConnectionClosed) else None
        if sent and sent.code == CloseCode.MESSAGE_TOO_BIG and self.cursor:
            raise FeedloomError(
                f"{self.server} sent a message of over {_MAX_RECEIVED_BYTES >> 20} MiB after"
                f" {times.format_time(self.cursor.seen_at)}: use a server that leaves such"
                " messages out, or pass --from with a later time"
            )

    def _retry_or_raise(self, refusal: InvalidStatus) -> str:
        status = refusal.response.status_code
        body = bytes(refusal.response.body[:300]).decode(errors="replace").strip()
        if status >= 500 or status in _WORTH_RETRYING:
            return f"HTTP {status} {body}"
        if "CursorTooOld" in body and self.cursor:
            raise FeedloomError(
                f"{self.server} no longer has the events after"
                f" {times.format_time(self.cursor.seen_at)} ({body}): use a server that has, or"
                " pass --from with that time to go on from the oldest that this one has. What"
                " was deleted, blocked or hidden in between would then still be shown"
            )
        raise FeedloomError(f"{self.server} refused the stream: HTTP {status} {body}")
