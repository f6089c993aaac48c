"""The dashboard's queries, on a real Prometheus that scrapes a running deployment."""

import json
import time

import pytest

from tests.feedloom.webhook.rig import Receiver, now
from tests.infra.monitoring.prometheus import Prometheus
from tests.infra.monitoring.promtool import FOLDER
from tests.plugins.services import private
from tests.support.deployment import post
from tests.support.processes import wait_until
from tests.support.streams import Listener

PANELS = {
    panel["title"]: panel["targets"]
    for panel in json.loads((FOLDER / "dashboard.json").read_text())["panels"]
    if panel["type"] != "row"
}
FANS = 50


@pytest.mark.long
@pytest.mark.timeout(600)
def test_every_panel_has_data_and_two_servers_count_the_pipeline_once(cli, keep):
    def values(title):
        """Of its first line, since the start."""
        lines = prometheus.answer(PANELS[title][0], began_at, time.time())
        points = (point for line in lines for point in line.get("values") or [line["value"]])
        return [float(value) for _, value in points]

    def publish(count):
        fields = {"author_id": "ada", "text": "hello"}
        up.send(
            [now("post.published", post_id=f"p{time.time()}-{n}", **fields) for n in range(count)]
        )

    def empty_panels():
        publish(1)
        up.home("fan0", limit=100)
        up.get("/v1/search", q="hello")
        up.command(
            "PUT", "events/relays/app", {"waiting_rows": 3, "age_seconds": 0, "set_aside_rows": 0}
        )
        return {title for title in PANELS if not values(title)}

    receiver = keep(Receiver())
    cli.settings = receiver.settings | {
        "search.fresh_posts": 64,
        "storage.expire_after_seconds": 86_400,
    }
    up = cli.up()
    servers = up, cli.up("serve")
    up.send(
        [
            post("old", "ada"),
            *(now("follow.created", actor_id=f"fan{n}", target_id="ada") for n in range(FANS)),
        ]
    )
    up.caught_up()
    wait_until(
        lambda: up.get("/v1/status")["expiry"] and not cli.run("expire", status=(0, 2)).returncode
    )
    publish(200)
    up.caught_up()
    for server in servers:
        keep(Listener(server.url, "/v1/users/fan1/notifications/stream"))

    targets = [server.url.removeprefix("http://").rstrip("/") for server in servers]
    with private(Prometheus, targets=targets, scrape_seconds=2) as prometheus:
        began_at = time.time() - 2
        wait_until(lambda: values("References written"))
        # Its counts start over in the next generation, with three shards in place of one.
        cli.run("rebuild", "home", "--shards", 3, "--canary", 1)
        wait_until(lambda: values("Rebuilds"))
        cli.run("rebuild", "home", "--promote")
        samples = len(values("References written"))
        wait_until(lambda: len(values("References written")) > samples + 3)
        assert set(values("References written")) == {0}

        of_regions = {"Replication lag", "Lag of suppressions"}
        wait_until(lambda: empty_panels() - {"Alerts"} == of_regions or time.sleep(1), "data")
        for targets in PANELS.values():
            for target in targets:
                prometheus.answer(target, began_at, time.time())
        assert values("Servers answering") == [2] and values("Servers silent") == [0]
        assert (values("Open streams")[-1], values("Relay backlog")[-1]) == (2, 3)

        for server in servers:
            server.kill()
        wait_until(lambda: values("Servers silent") == [2])
        wait_until(lambda: values("Log") == [], "the last word of the servers to go")
