"""Each alert against its fault in a real deployment: silent before, firing in it, silent after."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import psutil
import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from connectors.filesystem.disk import free_bytes
from connectors.log import Record
from connectors.postgres.app_outbox import AppOutbox
from connectors.truncation import Loss
from feedloom.rebuild import stages
from feedloom.relay import outbox_relay
from feedloom.relay.outbox_relay import OutboxRelay
from feedloom.storage.expiry.rounds import expire_now, take_step
from feedloom.storage.scheduled_jobs import do_job
from feedloom.storage.scrubbing import scrub_now
from flows.control.losses import record_loss
from flows.control.plans import Rebuild, plan_of
from flows.registry import AUTHORITIES, PROJECTIONS
from flows.runtime.cluster.topology import Topology
from flows.runtime.worker import Worker
from schemas import times
from schemas.errors import FeedloomError
from tests.cluster.rig import Cluster
from tests.docs.app_database import AppDatabase
from tests.feedloom.regions.conftest import make_world  # noqa: F401
from tests.feedloom.storage.rig import flip_a_byte_in_a_record
from tests.feedloom.webhook.rig import Receiver, Sender, now
from tests.infra.monitoring.promtool import ALERTS
from tests.infra.monitoring.replay import Replay, alert, change, look, no_answer, unwell
from tests.support.api import EVERYTHING, pause
from tests.support.clock import appending_at
from tests.support.deployment import Deployment, follow, post
from tests.support.disks import small_disk
from tests.support.logs import admin_of, done
from tests.support.metrics import scrape
from tests.support.processes import wait_until
from tests.support.streams import Live

pytestmark = pytest.mark.cluster

MIB = 2**20
DEFAULT_LIMIT = {"safety.max_lag_seconds": None}
# Only a jump of the clock makes a stall, and never a busy machine.
NO_STALLS = {"monitoring.stall_seconds": 600}


@pytest.fixture
def replay():
    return Replay()


@pytest.fixture
def site(deploy):
    def make(settings=None):
        make.deployment = deploy(NO_STALLS | (settings or {}), projections=EVERYTHING)
        return make.deployment

    return make


@pytest.fixture
def later(site, monkeypatch):
    """Moves the clock of every part of the site on by so many seconds."""
    real, jumps = times.now, []
    monkeypatch.setattr(times, "now", lambda: real() + sum(jumps) * times.SECOND)

    def jump(seconds):
        jumps.append(seconds)
        for worker in site.deployment.workers.values():
            worker._heartbeat.report_now()  # Or it would look dead for a moment.

    return jump


def but(*names):
    return [name for name in EVERYTHING if name not in names]


def burning(objective, speed="Fast"):
    return alert(f"ObjectiveBurning{speed}", objective=objective)


def test_every_alert_has_a_fault_here():
    named = re.findall(r'alert\(\s*"(\w+)"', Path(__file__).read_text())
    named += ["ObjectiveBurningFast", "ObjectiveBurningSlowly"]
    assert {f"Feedloom{name}" for name in named} == ALERTS


def test_a_slow_start_whose_first_read_fails_is_silent(deploy, replay, tmp_path):
    api = deploy(NO_STALLS | DEFAULT_LIMIT, projections=())
    replay.hold(look(api, **dict.fromkeys(EVERYTHING, "stopped")), 0.5)
    with appending_at(times.now() - times.HOUR):  # An import, made while nothing ran.
        api.send([post("1", "ada")])
    for name in EVERYTHING:
        api.start(name)
    replay.hold(look(api, **dict.fromkeys(EVERYTHING, "catching up")), 1 / 6)
    assert api.http.get("/v1/posts/1").status_code == 503
    api.catch_up()
    replay.hold(look(api), 10)
    replay.check(tmp_path)


def test_a_real_start_rebuild_and_cut_over_are_silent_and_a_partial_one_is_not(
    cli, replay, tmp_path
):
    cli.settings = NO_STALLS | {"log.partitions": 1}
    api = cli.up()
    replay.hold(look(api), 2)
    api.send([post(str(number), "ada", number) for number in range(4)])
    api.caught_up()
    replay.hold(look(api), 2)
    cli.run("rebuild", "author", "--canary", 10)
    replay.hold(look(api, lambda found: found["rebuild_up", "author"], author="rebuilding"), 40)
    cli.run("rebuild", "author", "--promote")
    replay.hold(look(api), 20)
    cli.run("rebuild", "author", "--from-offset", 3, "--partial")
    replay.hold(look(api), 1, alert("ProjectionPartial", projection="author"))
    cli.run("rollback", "author")
    replay.hold(look(api), 1)
    replay.check(tmp_path)


def test_projections_that_stop_crash_stall_trail_or_stay_paused(site, later, replay, tmp_path):
    api = site()
    replay.hold(well := look(api), 2)
    api.stop("trends")
    stopped, page = look(api, trends="stopped"), alert("ProjectionStopped", projection="trends")
    replay.hold(stopped, 2, page)
    for _ in range(3):  # It keeps crashing.
        replay.hold(well, 1, page)
        replay.hold(stopped, 2, page)
    api.start("trends")
    replay.hold(look(api), 3)

    with appending_at(times.now() - 400 * times.SECOND):
        api.send([post("1", "ada")])
    api.catch_up(*but("counters"))
    behind = look(api, counters="catching up")
    replay.hold(behind, 17, alert("ProjectionBehind", projection="counters"))
    wait_until(lambda: later(601) or unwell(scrape(api)) == {"counters": "stalled"})
    replay.hold(look(api, counters="stalled"), 2, alert("ProjectionStalled", projection="counters"))
    api.catch_up()
    replay.hold(look(api), 1)

    pause(api, "search")
    replay.hold(paused := look(api, search="paused"), 25)
    replay.hold(paused, 10, alert("ProjectionLeftPaused", projection="search"))
    replay.check(tmp_path)


def test_an_authority_that_lags_pages_before_reads_fail_whatever_the_limit(
    site, later, replay, tmp_path
):
    api, page = site({"safety.max_lag_seconds": 600}), alert("AuthorityLagging", projection="graph")
    api.apply([post("1", "ada")])
    pause(api, "graph")
    api.send([follow("bo", "ada")])
    api.catch_up(*but("graph"))
    later(20)
    replay.hold(look(api, graph="paused"), 2)
    later(290)
    replay.hold(look(api, graph="paused"), 2, page)
    assert api.post("1")

    later(300)
    before = look(api, graph="paused")
    assert {api.http.get("/v1/posts/1").status_code for _ in range(5)} == {503}
    after = look(api, graph="paused")
    missed = map(burning, ["read_latency", "home_freshness", "search_freshness"])
    replay.hold(after, 12, page, *missed, gains=change(before, after, "request"))
    replay.check(tmp_path)


def test_home_is_stale_for_a_minute_in_every_twenty(site, replay, tmp_path):
    api = site()
    well = look(api)
    with appending_at(times.now() - 3 * times.SECOND):
        api.send([post("1", "ada")])
    api.catch_up(*but("home"))
    stale = look(api, home="catching up")
    for _ in range(11):
        replay.pass_through(stale, 1)
        replay.pass_through(well, 19)
    replay.hold(stale, 1, burning("home_freshness", "Slowly"))
    replay.hold(well, 45)
    replay.check(tmp_path)


def test_a_standby_and_a_rebuild_without_their_workers(site, later, replay, tmp_path):
    api = site()
    own, standby = api.settings.projection("author"), Topology(replica="standby")
    with Worker(PROJECTIONS["author"], own, api.backend, tmp_path / "standby", topology=standby):
        replay.hold(look(api, lambda found: found.get(("replica_up", "author", "standby"))), 10)
    lone = look(api, lambda found: not found["replica_up", "author", "standby"])
    replay.hold(lone, 8, ticket := alert("ReplicaDown", projection="author", replica="standby"))

    new = stages.next_generation("home", plan_of("home").read(api.backend.documents()))
    stages.begin_rebuild(api.backend.control, "home", Rebuild(new, times.now()))
    later(600)
    stuck = look(api, lambda found: not found["rebuild_up", "home"], home="rebuilding")
    replay.hold(stuck, 18, ticket, alert("RebuildStuck", projection="home"))
    stages.cancel(api.backend.control, "home")
    replay.hold(look(api), 3, ticket)
    replay.check(tmp_path)


def test_a_record_that_is_no_event(site, command, replay, tmp_path):
    api = site()
    api.backend.log.append([Record(b"ada", b"no event")])
    api.catch_up()
    pages = [alert("AuthorityDeadLetters", projection=name) for name in AUTHORITIES]
    tickets = [alert("DeadLetters", projection=name) for name in but(*AUTHORITIES)]
    replay.hold(set_aside := look(api), 1, *pages)
    replay.hold(set_aside, 11, *pages, *tickets)
    command(api.flags, "dead-letters", "skip", "--all")
    replay.hold(look(api), 1)
    replay.check(tmp_path)


def test_a_disk_that_takes_a_second_copy_then_fills(replay, tmp_path):
    def use(mib):
        (disk / uuid4().hex).write_bytes(bytes(round(mib * MIB)))
        wanted = free_bytes(disk)
        return look(api, lambda found: found["storage_free_bytes", "main/0"] <= wanted + MIB / 8)

    settings, nodes = NO_STALLS | {"storage.min_free_bytes": 16 * MIB}, ("server", "main/0")
    with (
        small_disk(tmp_path / "disk", 128) as disk,
        closing(Deployment(disk / "data", settings, EVERYTHING)) as api,
    ):
        replay.hold(look(api), 60)
        replay.hold(before := use(40), 60)
        after = use(0.5)
        tickets = [alert("DiskFilling", node=node) for node in nodes]
        replay.hold(after, 75, *tickets, gains=change(before, after, "storage_free"))
        replay.check(tmp_path)

        before, full = use(free_bytes(disk) / MIB - 8), Replay()
        full.hold(before, 1, *(pages := [alert("DiskFull", node=node) for node in nodes]))
        for _ in range(10):
            api.command("POST", "posts", {"author_id": "ada", "text": "hi"}, 503)
        after = look(api)
        refused = change(before, after, "request")
        full.hold(after, 6, *pages, burning("publish_acknowledgement"), gains=refused)
        full.check(tmp_path)


def test_a_damaged_log_which_fails_the_scheduled_snapshot(site, replay, tmp_path):
    api = site()
    api.apply([post("1", "ada", text="unrepeatable2")])
    scrub_now(api.settings, api.backend)
    replay.hold(look(api), 2)
    flip_a_byte_in_a_record(api)
    scrub_now(api.settings, api.backend)
    replay.hold(look(api), 2, page := alert("LogDamaged"))
    with pytest.raises(FeedloomError, match="fails its checksum"):
        do_job(api.settings, api.backend, "snapshot")
    replay.hold(look(api), 17, page, alert("StorageJobFailed", kind="snapshot"))
    flip_a_byte_in_a_record(api)
    scrub_now(api.settings, api.backend)
    do_job(api.settings, api.backend, "snapshot")
    replay.hold(look(api), 1)
    replay.check(tmp_path)


def test_a_round_of_expiry_that_never_ends(site, later, replay, tmp_path):
    api = site({"storage.expire_after_seconds": 86_400})
    api.apply([post("1", "ada")])
    take_step(api.settings, api.backend)
    later(80_000)
    replay.hold(look(api, lambda found: found["expiry_waiting_projections",]), 20)
    later(7_000)
    replay.hold(look(api), 17, alert("ExpiryOverdue"))
    for name in EVERYTHING:
        api.stop(name)
    expire_now(api.settings, api.backend)
    api.restart()
    api.catch_up()
    replay.hold(look(api, lambda found: found["expiry_kept_seconds",] >= 86_400), 20)
    replay.check(tmp_path)


def test_a_webhook_whose_endpoint_fails_and_then_whose_sender_ends(site, later, replay, tmp_path):
    with closing(Receiver()) as receiver:
        api = site(receiver.settings | {"webhook.give_up_seconds": 600})
        receiver.answer = lambda message: 500
        with closing(Sender(api)):
            replay.hold(look(api), 5)
            api.apply([now("follow.created", actor_id="bo", target_id="ada")])
            wait_until(lambda: receiver.tried)
            later(130)
            waiting = look(api, lambda found: found["webhook_up",] and found["webhook_waiting",])
            replay.hold(waiting, 4, alert("WebhookBehind"))
            later(600)
            dropped = look(
                api, lambda found: found["webhook_up",] and found["webhook_dropped_total",]
            )
            replay.hold(dropped, 2, alert("WebhookDropping"))
            replay.hold(dropped, 15)
        later(31)
        replay.hold(look(api), 2, alert("WebhookDown"))
    replay.check(tmp_path)


def test_a_relay_with_a_locked_row_then_a_refused_one_and_then_none(
    site, later, postgres, replay, tmp_path, monkeypatch
):
    def relay_gives(condition):
        return look(api, lambda found: found.get(("relay_up", "app")) and condition(found))

    api, app, stopping = site(), AppDatabase(postgres).with_outbox(), threading.Event()
    monkeypatch.setattr(outbox_relay, "_REPORT_SECONDS", 0.1)
    clock = SimpleNamespace(monotonic=lambda: times.now() / times.SECOND)
    monkeypatch.setattr(outbox_relay, "time", clock)
    with closing(AppOutbox(app.url("feed_relay"))) as outbox, ThreadPoolExecutor(1) as thread:
        try:
            # Another relay has the turn, and has frozen.
            with closing(AppOutbox(app.url("feed_relay"))) as other:
                app.as_owner("INSERT INTO feed_outbox (event) VALUES ('{}')")
                with other.oldest(1, MIB):
                    running = thread.submit(OutboxRelay("app", outbox, api.http).run, stopping)
                    replay.hold(relay_gives(lambda found: found["relay_waiting_rows", "app"]), 1)
                    later(11)
                    old = relay_gives(lambda found: found["relay_age_seconds", "app"] > 10)
                    replay.hold(old, 1, alert("RelayBehind", relay="app"))
            refused = relay_gives(lambda found: not found["relay_waiting_rows", "app"])
            replay.hold(refused, 1, alert("RelayRowsSetAside", relay="app"))
            app.as_owner("DELETE FROM feed_outbox")
            replay.hold(relay_gives(lambda found: not found["relay_set_aside_rows", "app"]), 1)
        finally:
            stopping.set()
        running.result()
    later(31)
    replay.hold(look(api), 1, alert("RelayDown", relay="app"))
    replay.check(tmp_path)


def test_a_server_that_has_no_room_for_another_stream(site, replay, tmp_path):
    api, path = site({"streams.max_per_server": 2}), "/v1/users/ada/home/stream"
    with closing(Live(api)) as live:
        live.listen(path)
        replay.hold(look(api), 7)
        last = live.listen(path)
        live.listen(path, status=503)
        replay.hold(look(api), 7, alert("StreamsFull", instance="a"))
        last.close()
        replay.hold(look(api, lambda found: found["open_streams",] == 1), 1)
    replay.check(tmp_path)


def test_servers_that_give_no_metrics(site, replay, tmp_path):
    api = site()
    a, b, other = look(api), look(api, instance="b"), look(api, job="other")
    replay.hold(a | b | other, 1)
    replay.hold(a | no_answer(instance="b") | other, 7, alert("ServerDown", instance="b"))
    replay.hold(a | b | other, 1)
    replay.hold(no_answer() | no_answer(instance="b") | other, 3, alert("Unwatched"))
    replay.hold(a | b | other, 1)
    replay.hold({}, 3, alert("Unwatched", job=None))
    replay.check(tmp_path)


def test_a_region_that_loses_its_witness_and_then_its_majority(make_world, replay, tmp_path):  # noqa: F811
    def sees(*peers, is_writable):
        wanted = {("region_peer_up", peer): peer in peers for peer in ("us", "w")}
        wanted["region_writable",] = is_writable
        return look(world["eu"], lambda found: wanted.items() <= found.items())

    world = make_world(projections=EVERYTHING, own={"eu": NO_STALLS})
    replay.hold(sees("us", "w", is_writable=True), 7)
    world.cut.add("w")
    replay.hold(sees("us", is_writable=True), 7, ticket := alert("RegionPeerDown", peer="w"))
    world.cut.add("us")
    replay.hold(sees(is_writable=False), 2, ticket, alert("RegionRefusesWrites"))
    replay.check(tmp_path)


@contextmanager
def frozen(server):
    family = psutil.Process(server.pid)
    family.suspend()
    processes = [family, *family.children()]
    try:
        for process in processes[1:]:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
        yield
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.resume()


def all_up_but(*down):
    wanted = {(f"{part}_up",): part not in down for part in ("log", "control", "canonical")}
    return lambda found: wanted.items() <= found.items()


def test_kafka_redis_and_postgresql_go_away(
    site, later, kafka, redis_server, postgres, replay, tmp_path
):
    store = {"postgres.url": postgres.url, "postgres.schema_name": f"test_{uuid4().hex}"}
    api = site(Cluster(tmp_path / "cluster", kafka, redis_server, store).settings)
    api.server.start()
    replay.hold(look(api, all_up_but()), 1)
    with frozen(redis_server):
        replay.hold(look(api, all_up_but("control")), 1.5, alert("ControlPlaneDown"))
    postgres.stop()
    try:
        replay.hold(look(api, all_up_but("canonical")), 1.5, alert("CanonicalStoreDown"))
    finally:
        postgres.start()
    replay.hold(look(api, all_up_but()), 1)

    with frozen(kafka):
        replay.hold(look(api, all_up_but("log")), 1, page := alert("LogDown"))
        api.write("ada")
        later(11)
        waiting = look(api, all_up_but("log"), **dict.fromkeys(EVERYTHING, "catching up"))
        replay.hold(waiting, 0.5, page, alert("OutboxWaiting"))
    wait_until(lambda: not api.get("/v1/status")["outbox"]["events"])
    api.catch_up()
    replay.hold(look(api, lambda found: all_up_but()(found) and not found["log_problems",]), 0.5)
    replay.check(tmp_path)


def test_a_loss_that_a_worker_has_found_in_kafka(site, replay, tmp_path):
    """Causing one takes three brokers, as in tests/cluster/test_replicated_log.py."""
    api = site()
    record_loss(api.backend.control, Loss(0, 5, 9, 0, 1))
    replay.hold(look(api), 6, alert("LogAtRisk"))
    replay.check(tmp_path)


@pytest.mark.long
def test_a_topic_that_one_broker_could_lose(site, kafka_cluster, redis_server, replay, tmp_path):
    api = site(Cluster(tmp_path / "cluster", kafka_cluster, redis_server).settings)
    replay.hold(look(api, lambda found: all_up_but()(found) and not found["log_problems",]), 6)
    alone = ConfigEntry("min.insync.replicas", "1", incremental_operation=AlterConfigOpType.SET)
    topic = ConfigResource("topic", api.settings.kafka.topic, incremental_configs=[alone])
    admin = admin_of(kafka_cluster)
    done(admin.incremental_alter_configs([topic]))
    at_risk = look(api, lambda found: all_up_but()(found) and found["log_problems",])
    replay.hold(at_risk, 6, alert("LogAtRisk"))
    replay.check(tmp_path)
