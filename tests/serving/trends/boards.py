"""Traffic for the boards of links and posts, and how to read one."""

from tests.support.deployment import event, post

PROJECTIONS = ("posts", "graph", "trends", "engagements")
HOUR = 3_600
# The end of the first hour of traffic.
AT = "2026-01-05T11:00:00Z"
TAKEDOWN = {"countries": ["*"], "reason": "an order"}


def like(actor_id, post_id, second=60, verb="created"):
    return event(f"like.{verb}", second, actor_id=actor_id, post_id=post_id)


def likes(post_id, count, second=60, name="fan"):
    return [like(f"{name}{n}", post_id, second + n) for n in range(count)]


def burst(name, count, text, second=0, **fields):
    return [post(f"{name}{n}", f"{name}{n}", second + n, text, **fields) for n in range(count)]


def board(api, kind, at=AT, part="items", **parameters):
    """Each item's accounts, best first."""
    found = api.get("/v1/trends", kind=kind, at=at, **parameters)
    return {item["term"]: item["authors"] for item in found[part]}
