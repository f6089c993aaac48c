import shutil
from contextlib import closing, suppress
from random import Random
from unittest.mock import patch

import pytest

from connectors.bluesky import index_expiry
from connectors.bluesky.record_index import IndexedRecord, RecordIndex
from connectors.log import Record
from feedloom.data_directory import BLUESKY
from feedloom.rebuild.starting_points import why_unusable
from feedloom.regions.replication.replay_point import Cursor
from feedloom.regions.replication.sender import PullRequest, Sender
from feedloom.storage.expiry import rounds
from feedloom.storage.log_access import decoded
from feedloom.storage.retention import trim
from feedloom.writes import expiry as server_upkeep
from flows.control.plans import plan_of
from flows.maintenance.expiry_progress import awaited_projections
from flows.registry import PROJECTIONS
from schemas import times
from schemas.errors import FeedloomError
from schemas.horizon import Horizon
from schemas.times import SECOND
from tests.feedloom.media.uploads import picture, upload
from tests.feedloom.plugins.conftest import install, reactions  # noqa: F401
from tests.feedloom.storage.rig import assert_right, found_in, records_of, snapshot_of, stopped
from tests.model.scenarios import random_history, shuffled_with_repeats
from tests.model.timelines import Model
from tests.support.clock import appending_at
from tests.support.deployment import START, event, follow, ids, ndjson, post
from tests.support.processes import wait_until
from tests.support.verifying import differences

AGE = "storage.expire_after_seconds"
ON = {AGE: 3_600}


def at_horizon(before):
    """Within it, a round that begins has that horizon."""
    clock = patch.object(rounds, "times", wraps=times, SECOND=SECOND)
    clock.kwargs["now"] = lambda: before + ON[AGE] * SECOND
    return clock


def expire(deployment, second):
    for name in deployment.projections:
        deployment.stop(name)
    try:
        with at_horizon(START + round(second * SECOND)):
            rounds.expire_now(deployment.settings, deployment.backend)
    finally:
        deployment.restart()
        deployment.catch_up()


def send_at(deployment, second, events):
    with appending_at(START + round(second * SECOND)):
        deployment.send(events)
    deployment.catch_up()


def logged(deployment):
    backend = deployment.backend
    return [decoded(backend.codec, value) for _, value in records_of(backend.log).values()]


def delete(post_id, second):
    return event("post.deleted", second, post_id=post_id, author_id="ada")


def like(post_id, second, type="like.created"):
    return event(type, second, actor_id="bo", post_id=post_id)


def test_answers_are_those_of_the_events_that_are_left_whatever_comes_late(deploy):
    rng = Random(5)
    events, second = random_history(rng, 240), 9
    horizon = Horizon(START + second * SECOND)
    deployment = deploy(ON | {"storage.retention_seconds": 0}, projections=[*PROJECTIONS])
    old = [each for each in events if times.parse_time(each["at"]) < horizon.before]
    send_at(deployment, second - 1, shuffled_with_repeats(rng, old))
    deployment.apply(shuffled_with_repeats(rng, [each for each in events if each not in old]))
    expire(deployment, second)

    assert not [each for each in logged(deployment) if horizon.has_passed(each, 0)]
    deployment.apply([each for each in old if each["type"] != "post.deleted"])
    # A post goes with its first publish, and stays deleted while any publish of it is left.
    ended = {each["post_id"] for each in old if each["type"] == "post.published"}
    left = [
        each
        for each in events
        if each not in old or "post_id" not in each or each["type"] == "post.deleted"
    ]
    left += [
        event("post.deleted", second, post_id=each["post_id"], author_id=each["author_id"])
        for each in left
        if each["type"] == "post.published" and each["post_id"] in ended
    ]
    assert len(ended) > 10
    assert_right(deployment, Model(left), rng)
    trim(deployment.settings, deployment.backend)
    assert [found for name in PROJECTIONS for found in differences(deployment, name)] == []
    assert deployment.workers["graph"].generation.number == 1


def test_nothing_hidden_comes_back(deploy, command, tmp_path):
    deployment = deploy(ON, projections=["posts", "graph", "counters"])
    narrowed = event("post.edited", 2, post_id="narrowed", author_id="ada", audience="followers")
    first = [post(name, "ada", 1, f"secret {name}") for name in ("deleted", "narrowed")]
    ahead = [post("ahead", "ada", 9_000), like("young", 9_000)]
    again = [post(name, "ada", 200) for name in ("deleted later", "narrowed", "withdrawn")]
    send_at(deployment, 3, [*first, *ahead, narrowed, delete("deleted", 2)])
    send_at(deployment, 5, [delete("ahead", 4), delete("deleted later", 4)])
    withdrawn = event("post.edited", 6, post_id="withdrawn", author_id="ada", withdrawn=True)
    send_at(deployment, 6, [like("young", 6, "like.removed"), withdrawn])
    send_at(deployment, 200, [*again, post("young", "ada", 200), post("misdated", "ada", 200)])
    hidden = "deleted", "narrowed", "ahead", "deleted later", "withdrawn", "misdated"

    def check():
        assert [name for name in hidden if deployment.post(name)] == []
        assert deployment.post("young")["counts"]["likes"] == 0

    for second in (100, 150):
        expire(deployment, second)
        send_at(deployment, 300, [*first, *ahead, *again, delete("misdated", 0)])
        check()
    command(deployment.flags, "export", tmp_path / "out", "--format", "avro")
    assert b"secret" not in (tmp_path / "out" / "posts.avro").read_bytes()
    assert '"posts.avro": 1' in (tmp_path / "out" / "manifest.json").read_text()
    with closing(Sender(deployment.backend, "here")) as sender:
        runs = sender.pull("new region", PullRequest(Cursor(), "theirs", {}, ())).runs
    sent = b"".join(message for run in runs for message in run.messages)
    assert b"young" in sent and b"secret" not in sent
    deployment.close()  # The archive alone must know how far posts have expired.
    shutil.rmtree(deployment.settings.data / "state")
    for path in deployment.settings.data.glob("control.sqlite*"):
        path.unlink()
    deployment.restart()
    deployment.catch_up()
    check()


def test_all_that_grows_goes_and_the_rest_stays(deploy, either_log, monkeypatch):
    monkeypatch.setattr(index_expiry, "_ROWS_PER_STEP", 1)
    deployment = deploy(either_log | ON)
    backend, data = deployment.backend, deployment.settings.data
    old = deployment.write("ada", "olden words")
    deployment.command("PUT", "users/bo/following/ada")
    deployment.command("PUT", f"users/bo/bookmarks/{old}")
    deployment.command("POST", "users/bo/feedback", {"kind": "seen", "post_ids": [old]})
    backend.log.append([Record(b"ada", b"no event")])
    deployment.catch_up()
    taken = snapshot_of(deployment, ["posts", "graph"])
    before = times.now() + 1
    wait_until(lambda: times.now() > before + 1_000, "Kafka's next millisecond")
    young = deployment.write("ada", "new words")
    deployment.catch_up()
    with closing(RecordIndex(data / BLUESKY)) as index:
        rows = {"like": 1, "repost": before + 1, "follow": 1}
        for kind, at in rows.items():
            index.put(("did:bo", kind, "r"), IndexedRecord("subject", at=at))
    assert backend.dead_letters.counts()

    expire(deployment, (before - START) / SECOND)
    backend = deployment.backend
    assert ids(deployment.home("bo")) == [young]
    assert sorted(each.type for each in logged(deployment)) == ["follow.created", "post.published"]
    kinds = [subject[0] for subject, _ in backend.canonical.scan(())]
    assert kinds.count("post") == kinds.count("follow") == 1
    assert not {"bookmark", "feedback"} & set(kinds)
    assert not any(backend.dead_letters.counts().values())
    assert found_in(data / "state", ["olden"]) == []
    with closing(RecordIndex(data / BLUESKY)) as index:
        kept = [kind for kind in rows if index.get(("did:bo", kind, "r")).subject]
    assert kept == ["repost", "follow"]
    deployment.command("PUT", f"users/bo/bookmarks/{old}", status=404)
    reasons = [why_unusable(backend, taken, n, PROJECTIONS[n].version) for n in ("posts", "graph")]
    assert reasons == ["posts have expired since it was taken", None]


def test_a_round_waits_for_every_projection_and_a_hold_stops_it(deploy):
    deployment = deploy(ON, projections=["posts", "graph", "author"])
    settings, backend = deployment.settings, deployment.backend
    send_at(deployment, 0, [post("old", "ada"), follow("bo", "ada")])
    send_at(deployment, 1, [post("last", "ada", 200)])

    def step():
        with at_horizon(START + 100 * SECOND):
            rounds.take_step(settings, backend)

    def rebuilding():
        rounds.renew_projections(backend, PROJECTIONS)
        plans = {name: plan_of(name).read(backend.documents()) for name in deployment.projections}
        return [name for name, plan in plans.items() if plan.rebuild]

    assert deployment.get("/v1/status")["expiry"] is None
    deployment.command("PUT", "admin/holds/case", {"reason": "a case"})
    with pytest.raises(FeedloomError, match="legal hold"):
        step()
    deployment.command("DELETE", "admin/holds/case")
    step()
    assert rebuilding() == rebuilding() == ["posts"]
    deployment.command("PUT", "admin/holds/case", {"reason": "a case"})
    with pytest.raises(FeedloomError, match="legal hold"):
        rebuilding()
    assert plan_of("posts").read(backend.documents()).rebuild is None
    deployment.command("DELETE", "admin/holds/case")
    step()
    status = deployment.get("/v1/status")["expiry"]
    assert status["waiting_for"] == ["posts", "author"] and status["expired_before"] is None
    assert len(logged(deployment)) == 3 and differences(deployment, "posts") == []

    expire(deployment, 50)  # The horizon does not go back.
    after = deployment.get("/v1/status")["expiry"]
    assert after["expired_before"] == status["expiring_before"] and after["waiting_for"] == []
    assert len(logged(deployment)) == 2


@pytest.mark.parametrize(
    "step",
    [
        "feedloom.storage.replacing._catch_up",
        "connectors.storage.archive.write_manifest",
        "connectors.storage.archived_log.ArchivedLog.trim",
    ],
)
def test_a_round_that_is_cut_off_is_safe_and_is_finished_by_the_next(deploy, step):
    deployment = deploy(ON, projections=["posts", "graph"])
    send_at(deployment, 0, [post("gone", "ada"), delete("gone", 1), post("old", "ada")])
    send_at(deployment, 200, [post("gone", "ada", 200), post("young", "ada", 200)])
    with patch(step, side_effect=KeyboardInterrupt) as cut, suppress(KeyboardInterrupt):
        expire(deployment, 100)
    assert cut.called and deployment.post("gone") is None and deployment.post("young")
    assert differences(deployment, "posts") == []
    expire(deployment, 100)
    assert [name for name in ("gone", "old", "young") if deployment.post(name)] == ["young"]
    assert awaited_projections(deployment.backend.documents()) == []
    assert min(each.at for each in logged(deployment)) >= START + 100 * SECOND


def test_a_plug_ins_events_about_posts_expire(deploy, reactions):  # noqa: F811
    deployment = deploy(ON, projections=["posts", "graph", "reactions"])
    [kind] = reactions.plugin.event_types
    reacted = event(kind, 1, actor_id="bo", subject_id="p", data={"emoji": "🎉"})
    own = event("x.invoiced", 1, actor_id="bo", subject_id="7")
    send_at(deployment, 1, [reacted, own])
    send_at(deployment, 200, [post("p", "ada", 200)])
    assert deployment.post("p")["x"]["reactions"]["counts"] == {"🎉": 1}
    expire(deployment, 100)
    assert deployment.post("p")["x"]["reactions"]["counts"] == {}
    assert {each.type for each in logged(deployment)} == {"x.invoiced", "post.published"}


def test_an_upload_goes_with_the_last_post_that_names_it(deploy):
    deployment = deploy(ON, projections=["posts", "graph"])
    once, twice, avatar = (upload(deployment, picture(size=(9, 9))) for _ in range(3))
    named = [each["reference"] for each in (once, twice, avatar)]
    profile = event("account.updated", account_id="ada", avatar=avatar["reference"])
    send_at(deployment, 0, [post("old", "ada", media=named), profile])
    send_at(deployment, 200, [post("young", "ada", 200, media=[twice["reference"]])])
    expire(deployment, 100)
    with patch.object(server_upkeep, "_EXPIRY_GRACE", 0):
        server_upkeep.expire(deployment.backend)
    kept = deployment.backend.snapshots.objects.folders("media")
    assert set(kept) == {twice["media_id"], avatar["media_id"]}


def test_a_purge_is_not_forgotten_when_its_delete_expires(deploy, command, tmp_path):
    deployment = deploy(ON | {"storage.location": str(tmp_path / "store")}, projections=["posts"])
    send_at(deployment, 0, [post("p", "ada", 0, "regrettable")])
    taken = snapshot_of(deployment)
    send_at(deployment, 1, [delete("p", 1)])
    for _ in range(2):
        with stopped(deployment) as flags:
            command(flags, "purge")
        expire(deployment, 100)
    command({"data": tmp_path / "new"}, "restore", taken.id, "--from", tmp_path / "store")
    assert found_in(tmp_path / "new", ["regrettable"]) == []


@pytest.mark.slow
@pytest.mark.long
def test_up_goes_on_with_a_round_after_each_kill(cli):
    cli.settings |= ON
    now = {"at": times.format_time(times.now())}
    cli.run("ingest", "-", input=ndjson([post("old", "ada"), post("young", "ada") | now]).decode())
    for done in ("author", "trends"):
        up = cli.up()

        def is_past(up=up, done=done):
            assert up.post("young")
            expiry = up.get("/v1/status")["expiry"]
            return expiry and done not in expiry["waiting_for"]

        wait_until(is_past, f"the rebuild of {done}")
        up.kill()
    up = cli.up().caught_up()
    wait_until(lambda: up.get("/v1/status")["expiry"]["expired_before"], "the end of the round")
    assert ids(up.user_posts("ada")) == ["young"]
    assert "have expired" in cli.run("status").stdout
    cli.run("verify", "posts")
