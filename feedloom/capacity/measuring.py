"""A workload and speeds, from the newest events and the followers that their authors now have."""

import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from operator import attrgetter

from connectors.filesystem.scratch import scratch_directory
from connectors.log import Record
from feedloom.capacity.model import Speeds, Workload
from feedloom.data_directory import open_backend
from feedloom.monitoring.log_records import newest
from feedloom.publishing.publisher import prepare
from feedloom.settings import Settings
from flows.control.cluster_state import ClusterState
from flows.counters.shard import CountersShard
from flows.home.accounts import Author
from flows.home.inbox.buckets import REF_BYTES
from flows.home.inbox.planner import Planner
from flows.home.settings import HomeSettings
from flows.registry import PROJECTIONS
from flows.runtime.worker import Worker
from schemas.errors import FeedloomError
from schemas.events import Event, actor_of
from schemas.times import SECOND
from serving.context import ReadContext
from serving.service import Service

NEEDS = ("posts", "graph", "counters")
_DELIVERED = ("post.published", "repost.created")
_FEWEST_POSTS = 100
_ACCOUNTS_PER_READ = 500


def measure(settings: Settings, service: Service, sample_events: int) -> tuple[Workload, Speeds]:
    """Here a post is a post or repost, and bears its share of the other events' cost."""
    backend, home = service.backend, service.settings.of("home", HomeSettings)
    found = newest(backend, backend.log.head(), sample_events, ())
    events = [record.event for record in found if not isinstance(record.event, str)]
    posts = sorted((event for event in events if event.type in _DELIVERED), key=attrgetter("at"))
    if len(posts) < _FEWEST_POSTS:
        advice = "raise --sample, or " if len(found) >= sample_events else ""
        raise FeedloomError(
            f"the newest {len(events):,} events have only {len(posts)} posts, too few to measure:"
            f" {advice}leave out --live"
        )
    speeds, planner = Speeds(), Planner(home, 1)
    reports = ClusterState(backend).of("home").reports
    shards = (shard for report in reports for shard in report.shards.values())
    rates = (shard.stats.get("refs_per_second") for shard in shards)
    if slowest := min(filter(None, rates), default=None):
        speeds.references_per_second = slowest
        planner.assume(slowest)
    pushed, pulled = _split(posts, _followers(service, {actor_of(post) for post in posts}), planner)
    records = [prepare(backend.codec, event).record for event in events]
    seconds, size_bytes = _trial(settings, records)
    speeds.posts_per_second = {name: len(posts) / max(cpu, 1e-6) for name, cpu in seconds.items()}
    # The middle ones, so that a few with odd times decide nothing.
    first, last = len(posts) // 10, len(posts) * 9 // 10
    rate = (last - first) * SECOND / max(posts[last].at - posts[first].at, 1)
    design = Workload()
    workload = Workload(
        posts_per_second=rate,
        peak_posts_per_second=rate * design.peak_posts_per_second / design.posts_per_second,
        post_bytes=size_bytes / len(posts),
        pushed_share=len(pushed) / len(posts),
        followers=sum(pushed) / max(len(pushed), 1),
        pulled_followers=sum(pulled) / max(len(pulled), 1),
        reference_bytes=REF_BYTES,
        replication=home.replication,
        regions=len(settings.region.data_regions) or 1,
    )
    return workload, speeds


def _followers(service: Service, account_ids: Iterable[str]) -> dict[str, int]:
    def count(batch: list[str], context: ReadContext) -> dict[str, int]:
        shards = context.shards("counters")
        parts = shards.complete(shards.ask_all(CountersShard.follower_counts, batch))
        return {account_id: sum(counts) for account_id, *counts in zip(batch, *parts, strict=True)}

    counts: dict[str, int] = {}
    remaining = iter(account_ids)
    while batch := list(islice(remaining, _ACCOUNTS_PER_READ)):
        counts |= service.read(partial(count, batch), None)
    return counts


def _split(
    posts: Sequence[Event], followers: dict[str, int], planner: Planner
) -> tuple[list[int], list[int]]:
    """The audiences of the posts that the planner would push, and of the others."""
    authors = {account_id: Author(number) for number, account_id in enumerate(followers)}
    pushed: list[int] = []
    pulled: list[int] = []
    for post in posts:
        author, audience = authors[actor_of(post)], followers[actor_of(post)] + 1  # And its own.
        planner.pass_time(author, post.at)
        (pushed if planner.admits(author, audience) else pulled).append(audience)
    return pushed, pulled


def _trial(settings: Settings, records: list[Record]) -> tuple[dict[str, float], int]:
    """Each projection's CPU seconds for the records, and their bytes, less references."""
    seconds = {}
    with (
        scratch_directory(settings.data) as data,
        closing(open_backend(type(settings)(data=data))) as backend,
    ):
        backend.log.append(records)
        size_bytes = sum(len(record.value) + 2 for record in records)
        for name, projection in PROJECTIONS.items():
            with Worker(projection, settings.projection(name), backend, data / "state") as worker:
                began = time.process_time()
                worker.run(threading.Event(), once=True)
                worker.finish()
                seconds[name] = time.process_time() - began
                for number, shard in worker.shards.items():
                    size_bytes -= shard.counters["refs_written"] * REF_BYTES
                    # Taking one writes out all that is in memory.
                    shard.store.checkpoint(copy := data / f"{name}-{number}")
                    files = [*copy.glob("*.sst"), *copy.glob("*.blob")]
                    size_bytes += sum(file.stat().st_size for file in files)
    return seconds, size_bytes
