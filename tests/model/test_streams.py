"""Streams against the naive model, while connections, servers and workers come and go."""

from collections import defaultdict
from contextlib import closing
from functools import partial
from random import Random
from urllib.parse import quote

import httpx2
import pytest

from tests.cluster.conftest import make_cluster  # noqa: F401
from tests.model.feeds import NO_OWNER, FeedsModel, random_document
from tests.model.listings import history_with_listings
from tests.model.scenarios import ACCOUNTS, essentials, shuffled_with_repeats
from tests.model.test_social import history
from tests.support.deployment import TIMELINES, event
from tests.support.processes import Revivable, wait_until
from tests.support.streams import Listener, Live

PROJECTIONS = (*TIMELINES, "notifications", "counters", "search")


class Step:
    """The states before and after some events. A server may see a mix of the two."""

    def __init__(self, earlier, events):
        self.after = FeedsModel(events)
        self.models = (earlier.after, self.after) if earlier else (self.after,)
        authors = defaultdict(set)
        for each in events:
            if each["type"] == "post.published":
                authors[each["post_id"]].add(each["author_id"])
        # Between the two states, a post that several accounts claim may be a third one's.
        self._contested = {post_id for post_id, names in authors.items() if len(names) > 1}

    def may_show(self, post_id, reader):
        return post_id in self._contested or any(m.is_shown(post_id, reader) for m in self.models)


class Client:
    """Keeps what an app would show. It reads only until that is right."""

    pinned = ()

    def __init__(self, reader):
        self.path = f"/v1/users/{quote(reader or '', safe='')}/{self.route}/stream"
        self.reader, self.parameters = reader, {}
        self.shown, self.listener, self.counts = {}, None, {"item": 0, "remove": 0}

    def connect(self, url):
        headers = {"Last-Event-ID": self.listener.last_id} if self.listener else {}
        self.close()
        self.listener = Listener(url, self.path, headers, **self.parameters)
        assert self.listener.status == 200, self.listener.start

    def read_page(self, url):
        """As an app does that is opened again, if one page has it all."""
        route = "/timeline" if self.parameters else ""
        asked = {name: value for name, value in self.parameters.items() if value} | {"limit": 100}
        address = url + self.path.removesuffix("/stream") + route
        page = httpx2.get(address, params=asked).raise_for_status().json()
        if page["next_cursor"] is None and page["newer_cursor"] is not None:
            items = (item for item in page["items"] if not item.get("pinned"))
            self.shown = {item[self.key]: item for item in items}
            self.listener.last_id = page["newer_cursor"]
            self.connect(url)

    def follow(self, step, url, reconnects_after):
        """After that many events. The step is applied, so what it gets from then on is exact."""
        expected, read = self.expected(step.after), 0
        while True:
            if read == reconnects_after:
                self.connect(url)
            held = {key: self.summary(item) for key, item in self.shown.items()}
            missing = expected.keys() - held.values()
            stale = set(held.values()) - expected.keys()
            if not missing and not stale:
                return
            try:
                event = next(self.listener)
            except TimeoutError:
                pytest.fail(f"{self.path} lacks {missing} and still has {stale}")
            if event.name == "gap":  # Something went while it was away, as a page would show.
                assert stale, "nothing that it has is gone"
                self.shown = {k: item for k, item in self.shown.items() if held[k] not in stale}
                continue
            if (key := event.data[self.key]) in self.pinned:
                assert event.name == "remove"
                continue
            self.counts[event.name] += 1
            if event.name == "remove":
                del self.shown[key]
            else:
                self.check(event.data, step)
                if read >= reconnects_after:
                    assert self.details(event.data) == expected[self.summary(event.data)]
                self.shown[key] = event.data
            read += 1

    def close(self):
        if self.listener is not None:
            self.listener.close()


class HomeClient(Client):
    route, key, details = "home", "post_id", staticmethod(essentials)

    def summary(self, item):
        return item["post_id"]

    def expected(self, model):
        return {item["post_id"]: essentials(item) for item in model.home(self.reader)}

    def check(self, item, step):
        assert item["post_id"] not in self.shown, "it came twice"
        assert step.may_show(item["post_id"], self.reader), item


class FeedClient(HomeClient):
    def __init__(self, reader, feed_id, document):
        super().__init__(reader)
        self.path, self.parameters = f"/v1/feeds/{feed_id}/stream", {"viewer": reader}
        self.pinned = document.get("pinned", ())
        self._feed = document | {"owner_id": NO_OWNER, "public": True}

    def expected(self, model):
        _, items = model.feed_timeline(self._feed, self.reader)
        return {item["post_id"]: essentials(item) for item in items}


class NotificationsClient(Client):
    route, key = "notifications", "id"

    def summary(self, item):
        actors = tuple(actor["account_id"] for actor in item["actors"])
        return item["at"], item["kind"], item["post"]["post_id"] if item["post"] else "", actors

    def details(self, item):
        return item["actor_count"]

    def expected(self, model):
        groups = model.notifications(self.reader, 0)
        return {(*group[:3], tuple(group[4])): group[3] for group in groups}

    def check(self, item, step):
        _, _, post_id, actors = self.summary(item)
        assert not post_id or step.may_show(post_id, self.reader), item
        for actor_id in actors:
            assert not all(model._hidden(actor_id, self.reader) for model in step.models), item


def clients_of(readers):
    return [kind(reader) for reader in readers for kind in (HomeClient, NotificationsClient)]


def clients_of_feeds(api, rng, count):
    clients = []
    for feed_id in map(str, range(count)):
        document = random_document(rng, NO_OWNER)
        saved = {"feed_id": feed_id, "document": document, "public": True}
        api.apply([event("feed.updated", actor_id=NO_OWNER, **saved)])
        viewers = None, rng.choice(ACCOUNTS)
        clients += [FeedClient(viewer, feed_id, document) for viewer in viewers]
    return clients


def shuffled_history(rng):
    return shuffled_with_repeats(rng, history_with_listings(rng))


def run(rng, clients, url, steps, history=history):
    """Each of `steps` takes events, and returns once they are applied: True if it cut clients."""
    events, step = history(rng), None
    size = -(-len(events) // len(steps))
    try:
        for client in clients:
            client.connect(url())
        for number, take in enumerate(steps):
            step = Step(step, events[: (number + 1) * size])
            is_cut = take(events[number * size : (number + 1) * size])
            for client in clients:
                client.follow(step, url(), 0 if is_cut else rng.choice([0, 1, 2, 999, 999, 999]))
                if rng.random() < 0.3:
                    client.read_page(url())
    finally:
        for client in clients:
            client.close()
    assert sum(client.counts["item"] for client in clients) > 5 * len(clients)
    assert sum(client.counts["remove"] for client in clients) > 0


def embedded_steps(api, live):
    def plainly(events):
        api.apply(events)

    def with_a_restart(events):
        api.send(events)
        live.close()
        api.restart()
        api.catch_up()
        live.start()
        return True

    def with_workers_killed(events):
        api.apply(events, finish=False)
        for name in ("posts", "home", "notifications", "search"):
            api.stop(name)
            api.start(name)
        api.catch_up()

    return [plainly, with_a_restart, with_workers_killed, plainly]


@pytest.mark.parametrize(
    ("seed", "readers", "rounds"),
    [(0, 4, 1), *(pytest.param(seed, 7, 3, marks=pytest.mark.long) for seed in range(1, 7))],
)
def test_streams_equal_the_model(deploy, seed, readers, rounds):
    api = deploy(projections=PROJECTIONS, shards=1 + (seed + 1) % 3)
    with closing(Live(api)) as live:
        steps = embedded_steps(api, live) * rounds
        run(Random(seed), clients_of(ACCOUNTS[:readers]), lambda: live.server.url, steps)


@pytest.mark.parametrize(
    ("seed", "feeds"),
    [(0, 3), *(pytest.param(seed, 8, marks=pytest.mark.long) for seed in range(1, 4))],
)
def test_streams_of_feeds_equal_the_model(deploy, seed, feeds):
    rng, api = Random(seed), deploy(projections=PROJECTIONS)
    clients = clients_of_feeds(api, rng, feeds)
    with closing(Live(api)) as live:
        run(rng, clients, lambda: live.server.url, embedded_steps(api, live), shuffled_history)


def wait_for(server, position):
    for route in ("home", "notifications"):
        get = partial(server.http.get, f"/v1/users/a/{route}", params={"min_position": position})
        wait_until(lambda: get().is_success)  # noqa: B023


@pytest.mark.long
def test_streams_of_several_api_processes_equal_the_model_through_kills(cli):
    cli.settings["server.workers"] = 2
    server = Revivable(cli, "up")
    server.running.caught_up()

    def step(killed, events):
        position = server.send(events)
        if killed == "all":
            server.running.kill()
            server.revive()
        elif killed:
            server.running.workers(killed)[0].kill()
        wait_for(server, position)
        return killed == "all"

    steps = [partial(step, killed) for killed in (None, "all", "posts", "notifications", None)]
    run(Random(20), clients_of(ACCOUNTS), lambda: server.running.url, steps)


@pytest.mark.cluster
@pytest.mark.parametrize("of_feeds", [False, pytest.param(True, marks=pytest.mark.long)])
def test_streams_equal_the_model_on_a_cluster(make_cluster, deploy, of_feeds):  # noqa: F811
    """The workers and one server run in this process, and a client goes to either server."""
    cluster, rng = make_cluster({"safety.max_lag_seconds": 3_600}), Random(21)
    api = deploy(cluster.settings, projections=PROJECTIONS)
    other = Revivable(cluster.node("server"), "serve")

    def step(is_killed, events):
        position = api.send(events)
        if is_killed:
            other.running.kill()
            other.revive()
        api.catch_up()
        wait_for(other, position)
        return is_killed

    clients = clients_of_feeds(api, rng, 4) if of_feeds else clients_of(ACCOUNTS[:3])
    with closing(Live(api)) as live:
        steps = [partial(step, is_killed) for is_killed in (False, True, False)]
        run(
            rng,
            clients,
            lambda: rng.choice([other.running, live.server]).url,
            steps,
            shuffled_history if of_feeds else history,
        )
