"""The sender as real servers run it."""

import pytest

from tests.cluster.rig import Cluster
from tests.feedloom.webhook.conftest import NEEDED
from tests.feedloom.webhook.rig import PATH, SECRET, now, settled, webhook_of
from tests.support.processes import wait_until

SENDER = "feedloom.processes.webhook.sender_process"


def follow(api, actor_id):
    api.send([now("follow.created", actor_id=actor_id, target_id="ada")])


def followers(receiver):
    return [actor_id for _, _, actor_id in receiver.acts()]


@pytest.mark.slow
def test_a_rebuild_and_a_restore_send_nothing_again(cli, receiver, tmp_path):
    cli.settings = receiver.settings | {"storage.location": tmp_path / "store"}
    up = cli.up("up", "--workers", 2)
    follow(up, "bo")
    settled(up)
    cli.run("rebuild", "notifications")
    receiver.answer = lambda message: 500
    follow(up, "cy")
    settled(up, waiting=1)
    cli.run("snapshot")
    printed = cli.run("status").stdout
    assert "1 waiting, 1 delivered" in printed and "the endpoint answered 500" in printed
    receiver.answer = lambda message: 200
    settled(up)
    shown = [cli.run("settings", "list", "--json").stdout, printed, up.log]
    shown += [up.http.get(path).text for path in ("/v1/status", "/metrics", "/openapi.json")]
    assert not any(PATH in text or SECRET[6:] in text for text in shown)
    up.process.terminate()
    assert up.wait() == 0

    cli.data = tmp_path / "restored"
    cli.run("restore", "latest")
    up = cli.up()
    follow(up, "di")
    settled(up)
    assert followers(receiver) == ["bo", "cy", "di"]
    up.kill()

    cli.settings = {}
    off = cli.up("serve")
    assert webhook_of(off) is None and not off.workers(SENDER)


@pytest.mark.cluster
@pytest.mark.long
def test_a_cluster_has_one_sender_and_a_kill_loses_nothing(
    tmp_path, kafka, redis_server, receiver, request
):
    cluster = Cluster(tmp_path, kafka, redis_server, receiver.settings, NEEDED)
    request.addfinalizer(cluster.close)
    cluster.node("worker").start("run", *NEEDED)
    first = cluster.serve("first")
    follow(first, "bo")
    settled(first)
    second = cluster.serve("second")
    wait_until(lambda: second.workers(SENDER))
    receiver.answer = lambda message: 500
    follow(second, "cy")
    settled(second, waiting=1)

    first.kill()
    receiver.answer = lambda message: 200
    follow(second, "di")
    assert settled(second)["up"]
    assert followers(receiver) == ["bo", "cy", "di"]
