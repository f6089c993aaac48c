"""The routes that stream."""

from feedloom.client.answers import Item, Notification, StreamTicket
from feedloom.client.session import Session
from feedloom.client.streaming import SILENCE_SECONDS, AsyncStream
from feedloom.client.transport import api_path


class Live(Session):
    """`cursor` is a first page's `newer_cursor`, or another stream's. With none, it starts now."""

    def home_stream(
        self, reader_id: str, *, cursor: str | None = None, silence_seconds: float = SILENCE_SECONDS
    ) -> AsyncStream[Item]:
        path = api_path("users", reader_id, "home", "stream")
        return self._stream(Item, path, cursor, silence_seconds)

    def notifications_stream(
        self, reader_id: str, *, cursor: str | None = None, silence_seconds: float = SILENCE_SECONDS
    ) -> AsyncStream[Notification]:
        path = api_path("users", reader_id, "notifications", "stream")
        return self._stream(Notification, path, cursor, silence_seconds)

    def feed_stream(
        self,
        feed_id: str,
        *,
        viewer: str | None = None,
        cursor: str | None = None,
        silence_seconds: float = SILENCE_SECONDS,
    ) -> AsyncStream[Item]:
        path = api_path("feeds", feed_id, "stream")
        return self._stream(Item, path, cursor, silence_seconds, viewer=viewer)

    async def stream_ticket(self, account_id: str) -> StreamTicket:
        """For a browser, whose `EventSource` cannot send a token."""
        path = api_path("users", account_id, "stream-tickets")
        return await self._transport.request(StreamTicket, "POST", path)
