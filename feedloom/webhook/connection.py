"""One kept HTTP/1.1 connection, for POSTs whose answers matter only by their heads.

`httpx2` would take as much CPU as all the rest of a delivery. This also follows no redirect, uses
no proxy and logs no address.
"""

import asyncio
import time

import httptools

# A longer answer is not read to its end, which costs its connection.
_MAX_ANSWER_BYTES = 64 * 1024
# Less than most servers leave an idle connection open.
_IDLE_SECONDS = 3


class Answer:
    """The parser calls its `on_` methods."""

    def __init__(self) -> None:
        # Set once the head is whole.
        self.status: int | None = None
        self.retry_after = b""
        self.is_whole = self.keeps_alive = False
        self.parser = httptools.HttpResponseParser(self)

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"retry-after":
            self.retry_after = value

    def on_headers_complete(self) -> None:
        if self.status is None and (status := self.parser.get_status_code()) >= 200:
            self.status = status

    def on_message_complete(self) -> None:
        self.is_whole, self.keeps_alive = self.status is not None, self.parser.should_keep_alive()


class Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._used_at = 0.0

    @property
    def is_usable(self) -> bool:
        is_over = self._writer.is_closing() or self._reader.at_eof()
        return not is_over and time.monotonic() - self._used_at < _IDLE_SECONDS

    async def exchange(self, request: bytes, answer: Answer) -> None:
        """Fills in as much of the answer as comes."""
        left = _MAX_ANSWER_BYTES
        try:
            self._writer.write(request)
            while not answer.is_whole and (received := await self._reader.read(left)):
                answer.parser.feed_data(received)
                left -= len(received)
        except (OSError, httptools.HttpParserError, httptools.HttpParserUpgrade):
            answer.keeps_alive = False
        finally:
            self._used_at = time.monotonic()
            if not (answer.is_whole and answer.keeps_alive):
                self.close()

    def close(self) -> None:
        self._writer.transport.abort()
