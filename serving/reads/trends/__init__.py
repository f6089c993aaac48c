"""The reads of trends: a window's board, one term, and the times that have traffic."""

from typing import Any

from flows.registry import AUTHORITIES
from serving.reads.declaration import Read
from serving.reads.trends.boards import trends
from serving.reads.trends.scope import TrendKind
from serving.reads.trends.term import trend_detail
from serving.reads.trends.volume import volume


def _also_needs(kind: TrendKind, **_: object) -> tuple[str, ...]:
    return ("engagements",) if kind == "post" else ()


_SHARED: dict[str, Any] = {
    "route": "trends",
    "needs": (*AUTHORITIES, "trends"),
    "request_class": "discovery",
    "metrics": ("freshness",),
}
TRENDS = Read(trends, "/trends", operation="list_trends", also_needs=_also_needs, **_SHARED)
TREND = Read(trend_detail, "/trends/{term}", key="viewer", operation="one_trend", **_SHARED)
VOLUME = Read(volume, "/volume", viewer=None, operation="get_volume", **_SHARED)
