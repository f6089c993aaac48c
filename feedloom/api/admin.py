"""Policy and the audit log. The guard lets only the admin scope in."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from msgspec import Struct
from msgspec.structs import replace
from pydantic import Field, PlainValidator

from connectors.canonical.store import AuditRecord, CanonicalStore
from feedloom.api.bodies import documented, parse_body
from feedloom.api.writing import Writer
from feedloom.server import Server
from feedloom.writes.commands.bodies import Body
from flows.trends.shard import TrendsSettings
from schemas.times import format_time
from serving.access.callers import CALLER, COUNTRY, Caller
from serving.access.denials import Denials, allow, deny, list_denials
from serving.access.policy import (
    EVERYWHERE,
    MAX_REASON_CHARACTERS,
    Policy,
    change_policy,
    read_policy,
)
from serving.canonical_reader import store_of
from serving.http.parameters import PathId, PathTerm
from serving.http.responses import Documentation, json_response
from serving.paging.pages import DEFAULT_LIMIT
from serving.reads.declaration import Limit

Kind = Literal["posts", "accounts"]
_Code = Annotated[str, Field(pattern=f"^{COUNTRY.pattern}$")]


def _check_country(value: object) -> str:
    if not isinstance(value, str) or not (value == EVERYWHERE or COUNTRY.fullmatch(value)):
        raise ValueError("give a two-letter code, or * for everywhere")
    return value


_Country = Annotated[
    str, PlainValidator(_check_country, json_schema_input_type=Literal["*"] | _Code)
]


class Reasoned(Body):
    reason: str = Field(min_length=1, max_length=MAX_REASON_CHARACTERS)


class Denying(Body):
    reason: str | None = Field(None, min_length=1, max_length=MAX_REASON_CHARACTERS)


class Withholding(Reasoned):
    countries: list[_Country] = Field(
        min_length=1,
        max_length=300,
        fail_fast=True,
        description="Two-letter codes, or `*` to take it down for every reader.",
    )


class AuditEntry(Struct):
    number: int
    at: str
    caller: str
    action: str
    details: dict[str, Any]


class AuditPage(Struct):
    items: list[AuditEntry]


def _with(table: str, key: str, value: object) -> Callable[[Policy], Policy]:
    """A value of None takes the key out."""

    def edit(policy: Policy) -> Policy:
        entries = getattr(policy, table) | {key: value}
        kept = {name: entry for name, entry in entries.items() if entry is not None}
        return replace(policy, **{table: kept})

    return edit


def admin_routes(server: Server, write: Writer, docs: Documentation) -> APIRouter:
    router = APIRouter(prefix="/v1/admin", tags=["administration"])
    gives_policy = docs.returns(Policy)

    def store_to_change() -> CanonicalStore:
        server.backend.first_write.announce()
        return store_of(server.backend)

    def changed_to(policy: Policy) -> Response:
        server.reads.policy.take(policy)
        return json_response(policy)

    def change(by: Caller, edit: Callable[[Policy], Policy], action: str, **facts: Any) -> Response:
        why = AuditRecord(by.name, action, facts)
        return changed_to(change_policy(store_to_change(), edit, why))

    def denied_in_settings() -> tuple[str, ...]:
        return server.reads.settings.of("trends", TrendsSettings).denied_terms

    @router.get("/policy", responses=gives_policy)
    def get_policy() -> Response:
        """The legal holds, denied terms, and what is withheld where."""
        store = store_of(server.backend)
        store.audit(AuditRecord(CALLER.get().name, "policy.read"))
        return json_response(read_policy(store))

    @router.put("/holds/{name}", responses=gives_policy, openapi_extra=documented(Reasoned))
    async def hold(request: Request, name: PathId) -> Response:
        """Place a legal hold. While any stands, `purge` and `trim` refuse to run."""

        def work(by: Caller, content: bytes) -> Response:
            reason = parse_body(request, content, Reasoned).reason
            return change(by, _with("holds", name, reason), "hold", name=name, reason=reason)

        return await write(request, work)

    @router.delete("/holds/{name}", responses=gives_policy)
    async def release_hold(request: Request, name: PathId) -> Response:
        """Release a legal hold."""
        edit = _with("holds", name, None)
        return await write(request, lambda by, _: change(by, edit, "hold.release", name=name))

    @router.put(
        "/withheld/{kind}/{id}", responses=gives_policy, openapi_extra=documented(Withholding)
    )
    async def withhold(request: Request, kind: Kind, id: PathId) -> Response:
        """Withhold a post or an account. These countries replace any earlier ones."""

        def work(by: Caller, content: bytes) -> Response:
            body = parse_body(request, content, Withholding)
            countries = sorted({country.upper() for country in body.countries})
            countries = [EVERYWHERE] if EVERYWHERE in countries else countries
            edit = _with(f"withheld_{kind}", id, countries)
            return change(
                by, edit, f"withhold.{kind}", id=id, countries=countries, reason=body.reason
            )

        return await write(request, work)

    @router.delete("/withheld/{kind}/{id}", responses=gives_policy)
    async def stop_withholding(request: Request, kind: Kind, id: PathId) -> Response:
        """Stop withholding a post or an account."""
        edit = _with(f"withheld_{kind}", id, None)
        return await write(request, lambda by, _: change(by, edit, f"restore.{kind}", id=id))

    @router.get("/trends/denied", responses=docs.returns(Denials))
    def get_denials() -> Response:
        """The terms that are kept out of trends. Those of `trends.denied_terms` are among them."""
        store = store_of(server.backend)
        store.audit(AuditRecord(CALLER.get().name, "policy.read"))
        return json_response(list_denials(read_policy(store), denied_in_settings()))

    @router.put(
        "/trends/denied/{term}",
        responses=gives_policy,
        openapi_extra=documented(Denying, is_required=False),
    )
    async def deny_term(request: Request, term: PathTerm) -> Response:
        """Keep a term or a link out of trends. Its whole story goes with it."""

        def work(by: Caller, content: bytes) -> Response:
            reason = parse_body(request, content, Denying).reason
            return changed_to(deny(store_to_change(), term, reason, by.name))

        return await write(request, work)

    @router.delete("/trends/denied/{term}", responses=gives_policy)
    async def allow_term(request: Request, term: PathTerm) -> Response:
        """Let a term trend again."""

        def work(by: Caller, _: bytes) -> Response:
            return changed_to(allow(store_to_change(), term, denied_in_settings(), by.name))

        return await write(request, work)

    @router.get("/audit", responses=docs.returns(AuditPage))
    def get_audit(
        before: Annotated[int | None, Query(ge=1, le=1 << 62)] = None, limit: Limit = DEFAULT_LIMIT
    ) -> Response:
        """The audit log. Newest first, from below the number `before`."""
        store = store_of(server.backend)
        store.audit(AuditRecord(CALLER.get().name, "audit.read"))
        entries = [
            AuditEntry(number, format_time(at), record.caller, record.action, record.details)
            for number, at, record in store.audit_log(before, limit)
        ]
        return json_response(AuditPage(entries))

    return router
