"""What an operator and an app leave with 0.1.0, and what must hold of it at every later step."""

import subprocess
from io import BytesIO
from itertools import count

from PIL import Image

from flows.registry import PROJECTIONS
from tests.serving.access.callers import SECRET, token
from tests.support.api import delete, edit, update
from tests.support.deployment import edge, event, follow, ids, ndjson, post
from tests.support.processes import wait_until

KEY = "an operator's key for the tests"
SETTINGS = {
    "auth.api_key": KEY,
    "auth.jwt_key": SECRET,
    "reads.deadline_seconds": 60,
    "search.query_seconds": 5,
    # `graph` stays paused through the upgrade.
    "safety.max_lag_seconds": 3_600,
}
LATER_FORMAT = "has format 2, but this release reads up to 1"
AUTHORS = ("ann", "cat", "dan", "eve", "fay", "gus")
_APPEND_JUNK = """
import sys
from connectors.log import Record
from feedloom.configuration import load_settings
from feedloom.data_directory import open_backend
backend = open_backend(load_settings({}))
backend.log.append([Record(b"ann", b"no event")] * int(sys.argv[1]))
backend.close()
"""


def run_python(cli, script, *arguments):
    """With the release that `cli` runs. Gives what it printed."""
    command = [cli.program[0], "-P", "-c", script, *map(str, arguments)]
    return subprocess.check_output(command, env=cli.environment(), cwd=cli.directory, text=True)


def append_junk(cli, count=1):
    run_python(cli, _APPEND_JUNK, count)


def signed_in(server):
    server.http.headers["Authorization"] = f"Bearer {KEY}"
    return server


def stop(running):
    running.process.terminate()
    assert running.wait() == 0, running.log


def as_user(account):
    return {"Authorization": f"Bearer {token(account)}"}


def projections(server):
    return server.get("/v1/status")["projections"]


def are_current(statuses, names=PROJECTIONS):
    return all(statuses[name]["version"] == PROJECTIONS[name].version for name in names)


class History:
    """Bob follows every author. Each post is one that he is shown, or one that he never may be."""

    def __init__(self):
        self.shown, self.hidden = {}, set()
        self._serial = count()

    def _publish(self, author):
        number = next(self._serial)
        self.shown[f"p{number}"] = text = f"word{number} #all"
        return post(f"p{number}", author, number, text)

    def _hide(self, *post_ids):
        self.hidden.update(post_ids)
        for post_id in post_ids:
            del self.shown[post_id]

    def configure(self, cli):
        cli.run("settings", "set", "trends.denied_terms", '["scam"]')

    def begin(self, cli, server):
        """Events, a dead letter, commands and policy."""
        events = [follow("bob", author) for author in AUTHORS]
        events += [self._publish(author) for author in AUTHORS * 2]
        events += [
            delete("p0", "ann", 20),
            update("cat", 20, status="suspended"),
            update("ann", 20, handle="Ann"),
            update("pat", 20, protected=True),
            event("like.created", 21, actor_id="bob", post_id="p6"),
            event("list.member_added", 21, actor_id="bob", list_id="pals", target_id="ann"),
        ]
        self._hide("p0", "p1", "p7")
        cli.run("ingest", "-", input=ndjson(events).decode())
        append_junk(cli)
        server.caught_up()
        self._command(server)
        server.caught_up()

    def make(self, cli, server):
        """Those, and all that an operator may have left under way."""
        self.begin(cli, server)
        cli.settings["storage.retention_seconds"] = 0.001
        assert cli.json("trim")["archived_records"]
        del cli.settings["storage.retention_seconds"]
        server.command("PUT", "admin/holds/case", {"reason": "a test"})
        self.write(server)
        cli.run("rebuild", "author")  # Its first generation is kept for a rollback.
        cli.run("rebuild", "search", "--canary", 50)
        server.caught_up()
        self.snapshot = cli.json("snapshot")["id"]
        self.cursor = server.get("/v1/users/bob/home", limit=1)["next_cursor"]
        for name in ("trends", "graph"):
            cli.run("pause", name)
        # Only the safety channel hides these.
        server.send([edge("block.created", "dan", "bob", 30)])
        self._hide("p2", "p8")

    def _command(self, server):
        Image.linear_gradient("L").resize((16, 16)).save(image := BytesIO(), "PNG")
        media_id = server.command("POST", "media", {"owner_id": "ann"})["media_id"]
        upload = server.http.put(f"/v1/media/{media_id}", content=image.getvalue())
        self.media = upload.json()["reference"]
        self._body = {"author_id": "ann", "text": "a picture #all", "media": [self.media]}
        self._receipt = server.command("POST", "posts", self._body, Idempotency_Key="key")
        self.shown[self._receipt["post_id"]] = self._body["text"]
        server.command("PUT", "users/bob/lists/own/members/eve")
        server.command("PUT", "users/bob/following/pat", None, 202, **as_user("bob"))
        server.command("PUT", "admin/withheld/posts/p3", {"countries": ["DE"], "reason": "a test"})

    def write(self, server):
        """A post that stays, one that is edited and one that is deleted."""
        kept, edited, deleted = (self._publish("ann") for _ in range(3))
        self.shown[edited["post_id"]] = "edited #all"
        self._hide(deleted["post_id"])
        changes = edit(edited["post_id"], "ann", 999, text="edited #all")
        server.send([kept, edited, deleted, changes, delete(deleted["post_id"], "ann")])
        self.shown[server.write("ann", "a command #all")] = "a command #all"

    def hide_more(self, server):
        """By an event in a schema that 0.1.0 lacks."""
        server.command("PATCH", "users/fay", {"status": "suspended"})
        self._hide("p4", "p10")

    def _pages(self, server):
        for address in ("users/bob/home?", "search?q=%23all&viewer=bob&"):
            yield server.http.get(f"/v1/{address}limit=200")

    def assert_no_leak(self, server):
        """It may refuse, or lag."""
        for page in self._pages(server):
            assert page.status_code in (200, 503), page.text
            assert not self.hidden & set(ids(page.json().get("items", ())))
        for post_id in self.hidden:
            found = server.http.get(f"/v1/posts/{post_id}?viewer=bob")
            assert found.status_code in (404, 503), found.text
        withheld = server.http.get("/v1/posts/p3", headers={"Feedloom-Country": "DE"})
        assert withheld.status_code in (404, 503), withheld.text

    def assert_whole(self, server):
        def is_whole():
            self.assert_no_leak(server)
            found = (page.json().get("items", ()) for page in self._pages(server))
            return all({i["post_id"]: i["text"] for i in items} == self.shown for items in found)

        wait_until(is_whole, "every post")
        assert server.http.get(f"/v1/media/{self.media}").status_code == 200
        assert server.command("POST", "posts", self._body, Idempotency_Key="key") == self._receipt
        [request] = server.get("/v1/users/pat/follow-requests")["items"]
        assert request["follower_id"] == "bob"
        assert "withhold.posts" in {
            entry["action"] for entry in server.get("/v1/admin/audit", limit=200)["items"]
        }

    def wait_for_rebuilds(self, server):
        def are_done():
            self.assert_no_leak(server)
            return are_current(projections(server))

        wait_until(are_done, "the rebuilds", 300)

    def finish_upgrade(self, cli, server):
        """The changelog's steps from the first start of a new server on."""
        self.assert_whole(server)
        self.hide_more(server)
        self.write(server)
        self.assert_whole(server)
        assert projections(server)["search"]["rebuild"]["stage"] == "canary"
        assert server.http.get(f"/v1/users/bob/home?cursor={self.cursor}").status_code == 400
        cli.run("snapshots", "--check", self.snapshot)
        cli.run("rebuild", "search", "--cancel")
        self.wait_for_rebuilds(server)
        for name in ("trends", "graph"):
            wait_until(
                lambda name=name: projections(server)[name]["verdict"] == "paused", "a pause"
            )
            cli.run("resume", name)
        self.assert_whole(server.caught_up())

        for list_id, author in (("pals", "ann"), ("own", "eve")):
            items = server.command("GET", f"lists/{list_id}/timeline", **as_user("bob"))["items"]
            assert {item["author_id"] for item in items} == {author}
            assert (
                server.command("GET", f"lists/{list_id}/timeline", **as_user("eve"))["items"] == []
            )
        wait_until(lambda: (server.post("p6")["counts"] or {}).get("likes") == 1, "the like")
        assert server.get("/v1/users/pat", viewer="bob")["viewer"]["requested"]
        assert [each["term"] for each in server.get("/v1/admin/trends/denied")["items"]] == ["scam"]
        cli.run("settings", "set", "for_you.version", "1")
        wait_until(lambda: server.get("/v1/users/bob/for-you")["ranking"]["version"] == "1")

        assert projections(server)["posts"]["dead_letters"] == 1
        cli.run("dead-letters", "retry", "--all", status=1)
        cli.run("dead-letters", "skip", "--all")
        cli.run("restore", self.snapshot, "home")
        cli.settings["storage.retention_seconds"] = 3_600  # On Kafka a purge needs it.
        assert "legal hold" in cli.run("purge", status=2).stderr
        server.command("DELETE", "admin/holds/case")
        assert cli.json("purge", "--unreadable")["deleted_posts"]
        self.assert_whole(server.caught_up())
        assert cli.json("verify")["ok"]
        wait_until(lambda: not server.get("/v1/status")["problems"], "a status with no problem")
