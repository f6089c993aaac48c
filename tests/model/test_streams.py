"""Streams against the naive model, while connections, servers and workers come and go."""

from random import Random
from urllib.parse import quote

import pytest

from tests.cluster.conftest import make_cluster  # noqa: F401
from tests.model.scenarios import ACCOUNTS, essentials
from tests.model.social import SocialModel
from tests.model.test_social import history
from tests.support.deployment import TIMELINES
from tests.support.processes import Revivable, wait_until
from tests.support.streams import Listener, Live

PROJECTIONS = (*TIMELINES, "counters", "notifications")


class Client:
    """Keeps what an app would show. It reads only until that is right, so it is often behind."""

    def __init__(self, reader):
        self.path = f"/v1/users/{quote(reader, safe='')}/{self.route}/stream"
        self.reader = reader
        self.shown, self.listener, self.received, self.removed = {}, None, 0, 0

    def connect(self, url):
        """The stream takes back only what this connection is sent."""
        headers = {"Last-Event-ID": self.listener.last_id} if self.listener else {}
        self.close()
        self.listener, self.watched = Listener(url, self.path, headers), set()
        assert self.listener.status == 200, self.listener.start

    def read(self, models):
        """One event. `models` are the states that the server may have seen."""
        event = next(self.listener)
        key = event.data[self.key]
        if event.name == "remove":
            self.watched.remove(key)
            del self.shown[key]
            self.removed += 1
            return
        assert event.name == "item"
        self.check(event.data, models)
        self.shown[key] = event.data
        self.watched.add(key)
        self.received += 1

    def catch_up(self, models):
        expected = self.expected(models[-1])
        while True:
            held = {key: self.summary(item) for key, item in self.shown.items()}
            missing = expected - set(held.values())
            stale = {held[key] for key in self.watched} - expected
            if not missing and not stale:
                return
            try:
                self.read(models)
            except TimeoutError:
                pytest.fail(f"{self.path} lacks {missing} and still has {stale}")

    def close(self):
        if self.listener is not None:
            self.listener.close()


class HomeClient(Client):
    route, key = "home", "post_id"

    def summary(self, item):
        return item["post_id"]

    def expected(self, model):
        return {item["post_id"] for item in model.home(self.reader)}

    def check(self, item, models):
        assert item["post_id"] not in self.shown, "it came twice"
        assert any(model.is_shown(item["post_id"], self.reader) for model in models), item
        if len(models) == 1:
            assert essentials(item) in map(essentials, models[0].home(self.reader))


class NotificationsClient(Client):
    route, key = "notifications", "id"

    def summary(self, item):
        actors = tuple(actor["account_id"] for actor in item["actors"])
        return item["at"], item["kind"], item["post"]["post_id"] if item["post"] else "", actors

    def expected(self, model):
        groups = model.notifications(self.reader, 0)
        return {(at, kind, post_id, tuple(actors)) for at, kind, post_id, _, actors, _ in groups}

    def check(self, item, models):
        _, _, post_id, actors = self.summary(item)
        assert not post_id or any(model.is_shown(post_id, self.reader) for model in models), item
        for actor_id in actors:
            assert not all(model._hidden(actor_id, self.reader) for model in models), item


def run(rng, site, steps):
    """`site` sends events, waits for them, breaks something, and gives a server's address."""
    events = history(rng)
    clients = [kind(reader) for reader in ACCOUNTS for kind in (HomeClient, NotificationsClient)]
    models, size = [SocialModel()], -(-len(events) // steps)
    try:
        for client in clients:
            client.connect(site.url())
        for step in range(steps):
            models = [*models[-1:], SocialModel(events[: (step + 1) * size])]
            site.send(events[step * size : (step + 1) * size])
            is_cut = site.disturb(step)
            for client in clients:
                if is_cut or rng.random() < 0.2:
                    client.connect(site.url())
                elif client.expected(models[-1]) - set(map(client.summary, client.shown.values())):
                    client.read(models)
                    if rng.random() < 0.3:  # In the middle of its burst.
                        client.connect(site.url())
                client.catch_up(models)
    finally:
        for client in clients:
            client.close()
    assert sum(client.received for client in clients) > 200
    assert sum(client.removed for client in clients) > 5


class InProcess:
    def __init__(self, api):
        self.api, self.live, self.send = api, Live(api), api.send

    def url(self):
        return self.live.server.url

    def disturb(self, step):
        api = self.api
        if step % 4 == 1:
            api.catch_up(finish=False)
            for name in PROJECTIONS[step // 4 % 2 :: 2]:
                api.stop(name)
                api.start(name)
        if is_cut := step % 4 == 3:
            self.live.close()
            api.restart()
            self.live.start()
        api.catch_up()
        return is_cut


@pytest.mark.parametrize(
    ("seed", "shards"),
    [(0, 2), *(pytest.param(seed, 1 + seed % 3, marks=pytest.mark.long) for seed in range(1, 13))],
)
def test_streams_equal_the_model(deploy, seed, shards):
    site = InProcess(deploy(projections=PROJECTIONS, shards=shards))
    try:
        run(Random(seed), site, 8)
    finally:
        site.live.close()


class Killed:
    """Real processes, of which one is killed just after events are sent."""

    def __init__(self, rng, servers, kill_workers):
        self._rng, self._servers, self._kill_workers = rng, servers, kill_workers

    def url(self):
        return self._rng.choice(self._servers).running.url

    def send(self, events):
        self._position = self._servers[0].send(events)

    def disturb(self, step):
        if is_cut := step == 1:
            self._servers[0].running.kill()
            self._servers[0].revive()
        elif step == 2:
            self._kill_workers()
        for server in self._servers:
            for route in ("home", "notifications"):
                path, wanted = f"/v1/users/a/{route}", {"min_position": self._position}
                wait_until(lambda: server.http.get(path, params=wanted).is_success)  # noqa: B023
        return is_cut


@pytest.mark.long
def test_streams_of_several_api_processes_equal_the_model_through_kills(cli):
    cli.settings["server.workers"] = 2
    server, rng = Revivable(cli, "up"), Random(20)

    def kill_workers():
        for name in ("posts", "home", "notifications"):
            server.running.workers(name)[0].kill()

    server.running.caught_up()
    run(rng, Killed(rng, [server], kill_workers), 5)


@pytest.mark.cluster
def test_streams_equal_the_model_on_a_cluster(make_cluster, deploy):  # noqa: F811
    """The workers and one server run in this process, and a client goes to either server."""
    cluster, rng = make_cluster(), Random(21)
    api = deploy(cluster.settings, projections=PROJECTIONS).keep_running()
    other, live = Revivable(cluster.node("server"), "serve"), Live(api)
    try:
        api.running = live.server
        run(rng, Killed(rng, [other, api], bool), 4)
    finally:
        live.close()
