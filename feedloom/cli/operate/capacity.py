"""`capacity`."""

from typing import Annotated, Any

from msgspec.structs import replace
from typer import Option

from feedloom.capacity.measuring import NEEDS, measure
from feedloom.capacity.model import Plan, Speeds, Workload, plan
from feedloom.cli.deployment import open_deployment
from feedloom.cli.options import Data, Json
from feedloom.cli.querying import open_service
from feedloom.shared_settings import with_shared
from feedloom.terminal import counted, print_json, print_rows
from schemas.errors import FeedloomError

_MAX_AMOUNT = 10**12


def _amount(help: str, most: float = _MAX_AMOUNT, least: float = 0) -> Any:
    return Option(min=least, max=most, help=help)


def capacity(
    live: Annotated[
        bool,
        Option(
            "--live",
            help="Measure this deployment, and use that in place of the defaults. Figures that you"
            " give still win.",
        ),
    ] = False,
    posts_per_second: Annotated[
        float | None, _amount("Posts a second, on average. Default: 8,000.")
    ] = None,
    peak_posts_per_second: Annotated[
        float | None, _amount("Posts a second at the peak. Default: four times the average.")
    ] = None,
    post_bytes: Annotated[
        float | None,
        _amount(
            "Bytes stored for one post, in the log and all projections, apart from inboxes."
            " Default: 1,228.8."
        ),
    ] = None,
    followers: Annotated[
        float | None, _amount("How many inboxes a pushed post goes to, on average. Default: 280.")
    ] = None,
    pushed_share: Annotated[
        float | None,
        _amount(
            "The share of posts that are pushed to inboxes, from 0 to 1. The rest are pulled"
            " when read. Default: 1.",
            1,
        ),
    ] = None,
    pulled_followers: Annotated[
        float | None,
        _amount("How many followers the author of a pulled post has, on average. Default: 0."),
    ] = None,
    reference_bytes: Annotated[
        float | None, _amount("Bytes that one reference to a post takes in an inbox. Default: 24.")
    ] = None,
    replication: Annotated[
        int | None, _amount("How many copies of the stored posts are kept. Default: 3.", 100, 1)
    ] = None,
    regions: Annotated[
        int | None, _amount("How many regions hold data, witnesses aside. Default: 1.", 16, 1)
    ] = None,
    utilisation: Annotated[
        float, _amount("How busy a worker may be at the peak, as a share of one core.", 1, 0.01)
    ] = 0.5,
    sample: Annotated[
        int, _amount("How many of the log's newest events --live measures.", 500_000, 100)
    ] = 50_000,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Work out storage growth, reference writes, and the workers and partitions needed."""
    stated: dict[str, Any] = {
        "posts_per_second": posts_per_second,
        "peak_posts_per_second": peak_posts_per_second,
        "post_bytes": post_bytes,
        "followers": followers,
        "pushed_share": pushed_share,
        "pulled_followers": pulled_followers,
        "reference_bytes": reference_bytes,
        "replication": replication,
        "regions": regions,
    }
    if any(amount != amount for amount in (*stated.values(), utilisation)):
        raise FeedloomError("nan is not an amount")
    workload, speeds = Workload(), Speeds()
    if live:
        with (
            open_deployment(data) as (settings, backend),
            open_service(settings, backend, NEEDS) as service,
        ):
            workload, speeds = measure(with_shared(settings, backend.documents()), service, sample)
    if posts_per_second is not None and peak_posts_per_second is None:
        peak_factor = workload.peak_posts_per_second / workload.posts_per_second
        stated["peak_posts_per_second"] = posts_per_second * peak_factor
    given = {name: amount for name, amount in stated.items() if amount is not None}
    workload = replace(workload, **given)
    if workload.peak_posts_per_second < workload.posts_per_second:
        raise FeedloomError("--peak-posts-per-second is below the average")
    result = plan(workload, speeds, utilisation)
    if as_json:
        print_json(result)
    else:
        _print(result, utilisation)


def _rounded(number: float) -> str:
    if number >= 1e6:
        return f"{number / 1e6:,.2f} million"
    return f"{number:,.0f}" if number >= 10 else f"{number:.2g}"


def _print(result: Plan, utilisation: float) -> None:
    load, pulled, n = result.workload, result.pulled_share_of_deliveries, _rounded
    headroom = "none: there is no other region"
    if result.failover_headroom is not None:
        headroom = f"{result.failover_headroom:.0%} above a region's own commands, counted above"
    relay = f"{result.relay_utilisation:.0%} busy at the peak"
    if result.relay_utilisation > 1:
        relay += ": it falls behind, so send some posts as events"
    average, peak = n(load.posts_per_second), n(load.peak_posts_per_second)
    stored, replicated = n(result.post_gib_per_day), n(result.replicated_post_gib_per_day)
    reference_mib = n(result.reference_mib_per_second)
    workers = ", ".join(f"{count:,} {name}" for name, count in result.workers.items())
    rows = {
        "posts": f"{average} a second, {peak} at the peak",
        "post storage": f"{stored} GiB a day at {n(load.post_bytes)} bytes each",
        f"  with replication {load.replication}": f"{replicated} GiB a day",
        "pushed": f"{load.pushed_share:.1%} of posts, to {n(load.followers)} inboxes each",
        "pulled": f"{1 - load.pushed_share:.1%} of posts, {pulled:.1%} of deliveries",
        "reference writes": f"{n(result.reference_writes_per_second)} a second",
        "  at the peak": f"{n(result.peak_reference_writes_per_second)} a second",
        "reference storage": f"{reference_mib} MiB/s at {n(load.reference_bytes)} bytes each",
        "  until inboxes are full": f"{n(result.reference_tib_per_day)} TiB a day",
        f"workers, {utilisation:.0%} busy": workers,
        "log partitions": f"{result.partitions:,}, as {result.busiest} needs the most",
        "servers for commands": f"{result.command_servers:,}, if every post comes as one",
        "  their one PostgreSQL": counted(result.postgres_cores, "core"),
        "  their one relay": relay,
        "failover headroom": headroom,
    }
    print_rows(("in each region", ""), rows.items())
