"""A client that writes and reads without pause while generations change under it."""

from concurrent.futures import ThreadPoolExecutor
from itertools import count, cycle

from feedloom.configuration import load_settings
from feedloom.data_directory import open_backend
from flows.control.plans import plan_of
from serving.tokens import write_position
from tests.cluster.writer import Writer
from tests.model.scenarios import assert_same
from tests.support.deployment import ids, post
from tests.support.processes import wait_until


class Client:
    """Any read that fails, or differs from the model, raises."""

    def __init__(self, server, has_search=True):
        self._server = server
        self._has_search = has_search
        self._writer = Writer([server])
        self._readers = cycle(self._writer.traffic.account_ids[:12])
        self._serial = count()
        self.turns = 0
        # Accounts that generated traffic never touches, so that their pages stay as they are.
        position = server.send([post(f"old-{n}", "still", n, "olden") for n in range(9)])
        reads = [("/v1/users/still/home", {}), ("/v1/users/still/posts", {})]
        self._open_cursors = [
            (path, query, server.get(path, limit=4, min_position=position, **query)["next_cursor"])
            for path, query in reads + [("/v1/search", {"q": "olden"})] * has_search
        ]

    def turn(self):
        server, model, number = self._server, self._writer.model, next(self._serial)
        self._writer.send(4)
        server.send([post(f"new-{number}", "busy", number, f"word{number}")])
        log = server.get("/v1/status")["log"]  # A write's own position has only its partitions.
        position = write_position(log["id"], {int(p): it for p, it in log["offsets"].items()})
        reader, wait = next(self._readers), {"min_position": position, "limit": 30}
        home = server.get(f"/v1/users/{reader}/home", **wait)["items"]
        assert_same(home, model.home(reader)[:30], f"home of {reader}")
        posts = server.get(f"/v1/users/{reader}/posts", **wait)["items"]
        assert_same(posts, model.user_posts(reader, None, False)[:30], f"posts of {reader}")
        if self._has_search:
            found = server.get("/v1/search", q=f"word{number}", **wait)["items"]
            assert ids(found) == [f"new-{number}"]
            assert server.get("/v1/trends", at="latest", **wait)["latest"] is not None
        for path, query, cursor in self._open_cursors:
            rest = server.get(path, cursor=cursor, **query)["items"]
            assert ids(rest) == [f"old-{n}" for n in range(4, -1, -1)]
        self.turns += 1

    def until(self, condition):
        while not condition():
            self.turn()

    def during(self, command):
        self.until(lambda: command.process.poll() is not None)
        assert command.process.returncode == 0, command.log
        self.turn()


def backend_of(cli):
    return open_backend(load_settings({"data": cli.data, **cli.settings}))


def plan(backend, name):
    return plan_of(name).read(backend.documents())


def generations(server):
    projections = server.get("/v1/status")["projections"]
    return {name: (it["generation"], it["shards"]) for name, it in projections.items()}


def rebuild_everything(cli, server, names):
    """Two at a time, from one shard to four."""
    client = Client(server, has_search="search" in names)
    for first in range(0, len(names), 2):
        pair = names[first : first + 2]
        for command in [cli.start("rebuild", name, "--shards", 4) for name in pair]:
            client.during(command)
            assert "\n  " not in command.log, "shadow reads differed"
    assert {generations(server)[name] for name in names} == {(2, 4)}
    client.during(cli.start("rollback", "posts"))
    assert generations(server)["posts"] == (1, 1)
    assert client.turns > len(names)


def rebuild_under_kills(cli, client, backend, name, kill):
    """`kill` is called on first seeing each step, and so is a SIGKILL of the waiting command."""

    def stage():
        now = plan(backend, name)
        return now.rebuild.stage if now.rebuild else "live" if now.live.number > before else "none"

    def operate():
        command = cli.start("rebuild", name, "--canary", 50)
        stages = ["none", "building", "shadowing", "canary", "ready", "live"]
        for number, wanted in enumerate(stages[1:], 1):
            if wanted == "ready":
                command = cli.start("rebuild", name, "--promote")
            wait_until(lambda number=number: stages.index(stage()) >= number, wanted)
            command.kill()
            kill(before + 1)

    before = plan(backend, name).live.number
    with ThreadPoolExecutor(1) as pool:
        operator = pool.submit(operate)
        client.until(operator.done)
        operator.result()
    for _ in range(10):
        client.turn()
    assert plan(backend, name).live.number == before + 1


def kill_worker(supervisor, name, generation):
    """Once it is there."""

    def found():
        workers = supervisor.workers(name)
        return [it for it in workers if f'"number":{generation},' in " ".join(it.cmdline())]

    wait_until(found, "the new generation's worker")[0].kill()
