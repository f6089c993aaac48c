"""Charges a request to each quota that it falls under, or to none."""

import math
from typing import Literal

from connectors.greenlets import in_thread
from connectors.quotas import BURST_SECONDS, Allowances, Charge
from serving.access.callers import Caller
from serving.access.settings import QuotaSettings
from serving.errors import TooManyRequests
from serving.metrics import Metric, ServerMetrics

Quota = Literal["user", "anonymous", "actor", "application", "target"]
# What requests are queued, shed and charged by; metrics call it `lane`. The first three share the
# read threads: timelines and single posts; search and trends; costly searches.
RequestClass = Literal["timelines", "discovery", "costly", "writes", "forwarded"]

READ_COSTS: dict[RequestClass, int] = {"timelines": 1, "discovery": 2, "costly": 10}
# A raw event and a command on an edge or an account cost 1.
POST_COST = 5
UPLOAD_COST = 50
_ACTORS_SHARE_OF_A_TARGET = 0.1
# Whoever asks the feed generator with no token. Nothing tells them apart, so they share a quota.
ANONYMOUS = Caller("anonymous", frozenset())


def charge(
    allowances: Allowances,
    settings: QuotaSettings,
    metrics: ServerMetrics,
    caller: Caller,
    cost: float,
    actor_id: str | None = None,
    target: str | None = None,
) -> None:
    """A refused request spends nothing, so a hot actor cannot use up a quota that it shares."""
    application = caller.name if caller.scopes and not caller.subject else None
    wanted: list[tuple[Quota, str | None, float, float | None]] = [
        ("user", caller.subject, cost, settings.user_per_minute),
        ("anonymous", "all" if caller is ANONYMOUS else None, cost, settings.anonymous_per_minute),
        ("actor", actor_id, cost, settings.actor_per_minute),
        ("application", application, cost, settings.application_per_minute),
    ]
    if target is not None and (limit := settings.target_per_minute) is not None:
        share = limit * _ACTORS_SHARE_OF_A_TARGET
        wanted += [
            ("target", repr(target), 1, limit),
            ("target", repr((target, actor_id)), 1, share),
        ]
    # One that costs more than a whole allowance takes all of it, or it could never pass.
    charges = [
        (quota, Charge(f"{quota}:{key}", BURST_SECONDS * min(amount / per_minute, 1)))
        for quota, key, amount, per_minute in wanted
        if key is not None and per_minute is not None
    ]
    if charges and any(waits := in_thread(allowances.take, [taken for _, taken in charges])):
        seconds, quota = max(zip(waits, (quota for quota, _ in charges), strict=True))
        metrics.count(Metric.OVER_QUOTA_REQUESTS, quota)
        detail = f"quotas.{quota}_per_minute is used up; nothing was done"
        raise TooManyRequests(detail, retry_after_seconds=math.ceil(seconds))
