"""Two regions and a witness of 0.1.0, upgraded one at a time."""

import json
from itertools import count

import pytest

from feedloom.regions.ownership.partition_map import partition_of
from infra.services import free_port
from tests.releases.upgrade.history import SETTINGS, as_user, signed_in, stop
from tests.support.deployment import TIMELINES, follow, ids
from tests.support.processes import FEEDLOOM, Cli, wait_until

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]
REGIONS = "eu", "us"
# An account that each region writes for.
AUTHORS = {
    name: next(f"a{n}" for n in count() if partition_of(f"a{n}") // 32 == half)
    for half, name in enumerate(REGIONS)
}


class Region:
    def __init__(self, cli, name):
        self.cli, self._has_data = cli, name in REGIONS
        self._start()

    def _start(self):
        self._workers = self.cli.start("run", *TIMELINES) if self._has_data else None
        self.api = self.cli.start("serve", "--json")

    def upgrade(self):
        for running in filter(None, (self.api, self._workers)):
            stop(running)
        self.cli.program = list(FEEDLOOM)
        self._start()
        signed_in(self.api.listening())

    def try_to(self, method, path, body=None, **headers):
        """None if it is refused for now."""
        response = self.api.http.request(method, f"/v1/{path}", json=body, headers=headers)
        assert response.is_success or response.status_code == 503, response.text
        return response.json() if response.is_success else None

    def do(self, *arguments, **headers):
        return wait_until(lambda: self.try_to(*arguments, **headers), str(arguments))

    def home(self):
        return set(ids(self.do("GET", "users/reader/home?limit=200")["items"]))


def test_regions_lose_nothing_while_they_refuse_each_other(earlier, tmp_path, keep):
    ports = {name: free_port() for name in (*REGIONS, "tie")}
    shared = SETTINGS | {
        "region.peers": json.dumps({n: f"http://127.0.0.1:{port}" for n, port in ports.items()}),
        "region.witnesses": "tie",
        "region.secret": "a secret for the regions' tests",
        "region.recovery_point_seconds": 20,
    }
    eu, us, tie = (
        Region(
            keep(Cli(tmp_path / n, shared | {"region.name": n, "server.port": port}, earlier)), n
        )
        for n, port in ports.items()
    )
    for region in (eu, us, tie):
        signed_in(region.api.listening())
    bodies = {name: {"author_id": author, "text": "hi"} for name, author in AUTHORS.items()}

    def publish(through, writer, key):
        return through.do("POST", "posts", bodies[writer], **{"Idempotency-Key": key})["post_id"]

    eu.do("PATCH", "users/shy", {"protected": True})
    us.cli.run("region", "promote", "--partitions", "32-63")
    for author in AUTHORS.values():
        eu.do("POST", "events", follow("reader", author))
    shown = {publish(us, "eu", "first"), publish(eu, "us", "first")}
    doomed = publish(us, "us", "doomed")
    wait_until(lambda: eu.home() == us.home() == shown | {doomed}, "replication")

    # The other two are still a majority, so `us` writes until its recovery point.
    stop(eu.api)
    shown.add(waiting := publish(us, "us", "waiting"))
    us.do("DELETE", f"posts/{doomed}")
    us.do("PUT", f"users/{AUTHORS['us']}/following/shy", **as_user(AUTHORS["us"]))
    eu.upgrade()
    assert eu.try_to("POST", "posts", bodies["eu"]) is None
    assert waiting not in eu.home()
    wait_until(lambda: us.try_to("PUT", f"users/{AUTHORS['us']}/mutes/x") is None, "a refusal")

    us.upgrade()
    shown |= {publish(us, "eu", "second"), publish(eu, "us", "second")}
    tie.upgrade()
    wait_until(lambda: eu.home() == us.home() == shown, "what was written meanwhile")

    # What 0.1.0 had queued for `eu` has come too.
    eu.cli.run("region", "promote", "--from", "us")
    assert publish(eu, "us", "waiting") == waiting
    [request] = eu.do("GET", "users/shy/follow-requests")["items"]
    assert request["follower_id"] == AUTHORS["us"]
    for region in (eu, us):
        assert region.cli.json("verify", *TIMELINES)["ok"]
