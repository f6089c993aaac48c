"""Records this version for all later ones to honour: `python -m tests.releases.record`.

Run it just before a release. A folder that has been released is never changed again.
"""

import json
import os
import socket
import sys
import tarfile
import tempfile
import tomllib
from contextlib import ExitStack, closing
from io import BytesIO
from itertools import islice
from pathlib import Path

from connectors.bluesky.record_index import Cursor, Gap, RecordIndex
from connectors.log import Record, read_through
from feedloom.data_directory import BLUESKY
from feedloom.traffic.network import Traffic
from flows.registry import PROJECTIONS
from schemas import times
from schemas.catalog import catalog
from tests.feedloom.webhook.rig import Receiver
from tests.releases import contents, surface
from tests.releases.recordings import FOLDER, Release, answer
from tests.support.deployment import PATIENT, START, ndjson
from tests.support.processes import Cli, wait_until
from tests.support.rebuilding import backend_of
from tests.support.streams import Listener

ROOT = FOLDER.parents[1]
HOST = "feedloom"
# Two shards pin the hashes that choose one. The rest lets little traffic fill blocks and segments.
SETTINGS = {f"{name}.shards": 2 for name in PROJECTIONS} | {
    "home.buffer_refs": 200,
    "home.inbox_size": 30,
    "search.fresh_posts": 32,
    # Or images' addresses would have the server's port.
    "media.base_url": "https://images.example",
}


def ingest(cli, events):
    cli.run("ingest", "-", input=ndjson(events).decode())


def has_applied_the_log(server):
    status = server.get("/v1/status")
    return all(
        each["offsets"] == status["log"]["offsets"] for each in status["projections"].values()
    )


def follow_bluesky(cli):
    """Gives the place and the gap that `follow-stream` would have left."""
    ingest(cli, contents.JETSTREAM)
    cursor, gap = Cursor(START, "jetstream.example", 7), Gap(START - 9, START - 1)
    with RecordIndex(cli.data / BLUESKY) as index:
        index.save(("all", cursor))
        index.set_gaps("all", [gap])
    return {"stream": "all", "cursor": cursor, "gaps": [gap]}


def archive_and_expire(cli):
    """Gives the horizon."""
    age = (times.now() - START) / times.SECOND - contents.LONG_AGO / 2
    cli.settings |= {"storage.retention_seconds": 0.001, "storage.expire_after_seconds": age}
    assert cli.json("trim")["archived_records"]
    return cli.json("expire")["expired_before"]


def stream_id(server, path, position):
    with closing(Listener(server.url, f"/v1/{path}", min_position=position)) as stream:
        assert stream.status == 200, stream.start
        return stream.last_id


def take_relays_turn(backend, held):
    """While it is taken, a command stays in the outbox, as after a kill."""
    with ExitStack() as tried:
        is_ours = tried.enter_context(backend.canonical.sql.try_lock("relay"))
        return is_ours and held.push(tried.pop_all())


def assert_has_every_type(backend):
    batches = read_through(backend.log, backend.log.head())
    headers = {value[:10] for batch in batches for value in batch.values}
    lacking = [name for name, each in catalog().latest.items() if each.header not in headers]
    assert not lacking, f"add to contents.py: {lacking}"


def fill(cli, traffic, receiver):
    """Gives what a client would have kept."""
    events = list(islice(traffic.events(START, 1), 400))
    ingest(cli, contents.purged_events())
    cli.run("settings", "set", "trends.denied_terms", '["scam"]')
    with closing(backend_of(cli)) as backend, ExitStack() as held:
        server = cli.up().caught_up()
        assert cli.json("purge")["deleted_posts"]
        rare = [*contents.rare_events(traffic.account_ids), *contents.expiring_events()]
        ingest(cli, [*traffic.setup_events(START), *rare, *events[:250]])
        kept = {"bluesky": follow_bluesky(cli)}
        backend.log.append([Record(b"ann", b"no event")])
        server.caught_up()
        kept["expired_before"] = archive_and_expire(cli)
        kept["position"] = server.send(events[250:-10])
        position = f"{kept['position']},{contents.save_feed(server)}"
        server.caught_up()
        kept["stream_ids"] = {path: stream_id(server, path, position) for path in contents.STREAMS}
        kept["media"] = contents.write_by_command(server)
        server.caught_up()
        assert_has_every_type(backend)
        kept["webhook"] = wait_until(lambda: refused_messages(receiver), "the webhook")
        wait_until(lambda: take_relays_turn(backend, held), "the relay's turn")
        body = {"author_id": "ann", "text": "still in the outbox"}
        receipt = server.command("POST", "posts", body, Idempotency_Key="key")
        kept["command"] = {"body": body, "key": "key", "receipt": receipt}
        cli.run("snapshot")
        # These are only in the shards' write-ahead logs.
        kept["after_snapshot"] = list(map(json.loads, ndjson(events[-10:]).splitlines()))
        server.send(events[-10:])
        wait_until(lambda: has_applied_the_log(server), "the last events")
        server.process.terminate()
        assert server.wait() == 0, server.log
    return kept


def refused_messages(receiver):
    """One of each kind that the commands cause, or None until each has been tried."""
    tried = {message["data"]["kind"]: message for message in list(receiver.tried)}
    found = [tried.get(kind) for kind in ("like", "mention", "follow_accepted")]
    return list(map(lasting_part, found)) if all(found) else None


def lasting_part(message):
    """Each try reads the actor and the post anew."""
    data = message["data"]
    actor = {"account_id": data["actor"]["account_id"]}
    post = data["post"] and {"post_id": data["post"]["post_id"]}
    signed = {name: message[name] for name in ("id", "type", "timestamp")}
    return signed | {"data": data | {"actor": actor, "post": post}}


def pack(data, target):
    with tarfile.open(target, "w:xz") as archive:
        for path in sorted(data.rglob("*"), key=lambda it: (it.suffix, it)):
            # RocksDB's diary names paths, and nothing reads it.
            if path.is_file() and not path.name.startswith("LOG"):
                content = path.read_bytes()
                # The control plane notes where the last snapshot went, and copes with a move.
                scratch = [] if path.name == "control.sqlite" else [data.parent]
                for local in (*scratch, ROOT, sys.prefix):
                    assert os.fsencode(local) not in content, f"{path} names {local}"
                entry = tarfile.TarInfo(str(path.relative_to(data)))
                entry.size = len(content)
                archive.addfile(entry, BytesIO(content))


def whole_answer(server, address):
    """On a busy machine a page may go without its counts, or one of its sources."""

    def twice_the_same():
        first, second = (answer(server, address) for _ in range(2))
        return first == second and '"counts": null' not in json.dumps(first) and first

    return wait_until(twice_the_same, address)


def resumed(server, path, last_id):
    with closing(Listener(server.url, f"/v1/{path}", {"Last-Event-ID": last_id})) as stream:
        return stream.take(2)


def record(release, scratch):
    traffic = Traffic(seed=1, accounts=24, mean_follows=6)
    release.path("").mkdir(exist_ok=True)
    with closing(Receiver()) as receiver:
        receiver.answer = lambda message: 503  # So that the checkpoint holds them.
        with closing(Cli(scratch / "made", SETTINGS | PATIENT | receiver.settings)) as cli:
            kept = fill(cli, traffic, receiver)
            pack(cli.data, release.path("data.tar.xz"))
    # The answers come from the archive itself, in another place.
    with closing(Cli(scratch / "opened", SETTINGS | PATIENT)) as cli:
        release.unpack(cli.data)
        kept["projections"] = {
            name: {field: state[field] for field in ("version", "generation", "shards", "offsets")}
            for name, state in cli.json("status")["projections"].items()
        }
        server = cli.up().caught_up()
        server.running(PROJECTIONS)
        assert cli.json("verify")["ok"]
        assert server.stats("search")["segments"] and server.stats("home")["jobs_completed"]
        addresses = contents.addresses(server, traffic.example_reader, kept)
        answers = [(address, whole_answer(server, address)) for address in addresses]
        kept["streams"] = [
            {"path": path, "last_id": last_id, "events": resumed(server, path, last_id)}
            for path, last_id in kept.pop("stream_ids").items()
        ]
        document = server.get("/openapi.json")
        # An editable install goes on giving the version that it was made with.
        document["info"]["version"] = release.name
        files = {
            "facts.json": [json.dumps(kept | {"settings": SETTINGS, "at": times.now()}, indent=1)],
            "answers.jsonl": [json.dumps(pair, separators=(",", ":")) for pair in answers],
            "openapi.json": [json.dumps(document, separators=(",", ":"))],
            "surface.txt": surface.listing(),
        }
    for name, lines in files.items():
        release.path(name).write_text("\n".join(lines) + "\n")


def main():
    # RocksDB writes the host's name into its tables, under their checksums.
    if socket.gethostname() != HOST:
        script = f'hostname {HOST} && exec "$0" -m tests.releases.record'
        os.execvp(
            "unshare", ["unshare", "--map-root-user", "--uts", "sh", "-c", script, sys.executable]
        )
    release = Release(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"])
    with tempfile.TemporaryDirectory() as scratch:
        record(release, Path(scratch))
    for path in sorted(release.path("").iterdir()):
        print(f"{path.stat().st_size:9,} {path.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
