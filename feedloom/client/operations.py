"""The routes for operators. Their answers come as plain JSON."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from feedloom.client.session import Session, given
from feedloom.client.transport import api_path

Json = dict[str, Any]


class Operations(Session):
    async def status(self) -> Json:
        return await self._ask(api_path("status"))

    async def lag_history(self, *, limit: int | None = None) -> Json:
        return await self._ask(api_path("status", "history"), limit=limit)

    async def hot_keys(self) -> Json:
        return await self._ask(api_path("status", "hot-keys"))

    async def dead_letters(self, *, limit: int | None = None, cursor: str | None = None) -> Json:
        return await self._ask(api_path("status", "dead-letters"), limit=limit, cursor=cursor)

    async def trace_post(
        self,
        post_id: str,
        *,
        viewer: str | None = None,
        query: str | None = None,
        sort: Literal["latest", "top", "relevance"] = "latest",
        feed: str | None = None,
        for_you: bool = False,
    ) -> Json:
        """Why it is in the viewer's home or not, or else in that search, feed or For You."""
        asked = {"viewer": viewer, "q": query, "sort": sort, "feed": feed, "for_you": for_you}
        return await self._read(Json, api_path("trace", "posts", post_id), **asked)

    async def trace_account(self, name: str, *, is_id: bool = False) -> Json:
        """By its id or @handle, whatever its status."""
        return await self._read(Json, api_path("trace", "accounts", name), is_id=is_id)

    async def regions(self) -> Json:
        return await self._ask(api_path("status", "regions"))

    async def health(self) -> Json:
        return await self._ask("/healthz")

    async def ready(self) -> Json:
        """Raises `ApiError` with the reason if the server is still not ready after the retries."""
        return await self._ask("/readyz")

    async def metrics(self) -> str:
        return (await self._transport.request(bytes, "GET", "/metrics")).decode()

    async def policy(self) -> Json:
        return await self._ask(api_path("admin", "policy"))

    async def audit(self, *, before: int | None = None, limit: int | None = None) -> Json:
        return await self._ask(api_path("admin", "audit"), before=before, limit=limit)

    async def hold(self, name: str, reason: str) -> Json:
        return await self._put(api_path("admin", "holds", name), {"reason": reason})

    async def release_hold(self, name: str) -> Json:
        return await self._remove(api_path("admin", "holds", name))

    async def withhold(
        self, kind: Literal["posts", "accounts"], id: str, countries: Sequence[str], reason: str
    ) -> Json:
        body = {"countries": countries, "reason": reason}
        return await self._put(api_path("admin", "withheld", kind, id), body)

    async def stop_withholding(self, kind: Literal["posts", "accounts"], id: str) -> Json:
        return await self._remove(api_path("admin", "withheld", kind, id))

    async def denials(self) -> Json:
        return await self._ask(api_path("admin", "trends", "denied"))

    async def deny_term(self, term: str, reason: str | None = None) -> Json:
        return await self._put(api_path("admin", "trends", "denied", term), {"reason": reason})

    async def allow_term(self, term: str) -> Json:
        return await self._remove(api_path("admin", "trends", "denied", term))

    async def report_relay(
        self,
        name: str,
        *,
        waiting_rows: int,
        age_seconds: float,
        set_aside_rows: int = 0,
        trouble: str | None = None,
    ) -> Json:
        rows = {"waiting_rows": waiting_rows, "set_aside_rows": set_aside_rows}
        body = {**rows, "age_seconds": age_seconds, "trouble": trouble}
        return await self._put(api_path("events", "relays", name), body)

    async def forget_relay(self, name: str) -> Json:
        return await self._remove(api_path("events", "relays", name))

    async def _ask(self, path: str, **parameters: Any) -> Json:
        return await self._transport.request(Json, "GET", path, params=given(parameters))

    async def _put(self, path: str, body: Mapping[str, Any]) -> Json:
        return await self._transport.request(Json, "PUT", path, json=given(body))

    async def _remove(self, path: str) -> Json:
        return await self._transport.request(Json, "DELETE", path)
