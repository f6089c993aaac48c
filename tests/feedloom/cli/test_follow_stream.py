"""`follow-stream`, against a local server that drops, repeats and stalls."""

import json
import signal
import threading
from contextlib import closing

import pytest

from connectors.bluesky.record_index import Cursor, RecordIndex
from connectors.bluesky.selection import Selection, select
from connectors.bluesky.stream import Stream, stream_name
from connectors.log import read_through
from schemas.times import SECOND, format_time
from tests.connectors.bluesky.captures import ADA, BO, CY, Replayer, collection, create, delete, uri
from tests.connectors.files.reading import read
from tests.support.deployment import START, ids, ndjson
from tests.support.processes import wait_until


def logged(site):
    log, codec = site.backend.log, site.backend.codec
    return {
        repr(codec.decode(it)) for batch in read_through(log, log.head()) for it in batch.values
    }


def follow_to_the_end(cli, site, url, last, *flags):
    running = cli.start("follow-stream", url, "--json", *flags)
    with closing(RecordIndex(site.settings.data / "bluesky.sqlite")) as record_index:

        def is_saved():
            assert running.process.poll() is None, running.log
            cursor = record_index.cursor(stream_name(Selection()))
            return cursor and cursor.seen_at == last["time_us"]

        wait_until(is_saved, "the cursor to reach the end")
    return running


def stop(running, status=0):
    running.process.send_signal(signal.SIGINT)
    assert running.wait() == status, running.log
    return json.loads(running.process.stdout.read())


@pytest.mark.parametrize("version", [1, 2])
def test_a_stream_that_drops_repeats_and_stalls_loses_nothing(cli, site, shared_data, version):
    capture = shared_data / "bluesky-firehose-2023/as_jetstream.jsonl"
    messages = list(map(json.loads, capture.read_bytes().splitlines()))
    server = Replayer(messages, [("close", 300), ("stall", 400), ("reset", 500), ("close", 0)])
    server.refusals = [(503, "starting")]
    with server.serving(version) as url:
        summary = stop(follow_to_the_end(cli, site, url, messages[-1], "--stall-seconds", 0.5))
    assert summary["reconnects"] >= 5
    assert summary["rows"] > len(messages)
    assert logged(site) == set(map(repr, read(capture).events))
    assert (int(server.queries[2]["cursor"][0]) < 10**15) == (version == 2)


@pytest.mark.parametrize("version", [1, 2])
def test_an_unfollow_after_a_kill_still_finds_its_subject(cli, site, version):
    posts = [create(did, "post", "1", 2, text="hello") for did in (ADA, CY)]
    filler = [create(ADA, "starterpack", "1", 10 * n) for n in range(1, 6)]
    server = Replayer([create(BO, "follow", "f", 1, subject=ADA), *posts, *filler])
    # This follow came in a capture, not by the stream.
    cli.run("ingest", "-", input=ndjson([create(BO, "follow", "g", 0, subject=CY)]).decode())
    with server.serving(version) as url:
        follow_to_the_end(cli, site, url, filler[-1]).kill()
        site.catch_up()
        assert set(ids(site.home(BO))) == {uri(ADA, "1"), uri(CY, "1")}
        server.messages += [delete(BO, "follow", "f", 60), delete(BO, "follow", "g", 61)]
        summary = stop(follow_to_the_end(cli, site, url, server.messages[-1]))
    assert summary["accepted"] == 2
    site.catch_up()
    assert site.home(BO) == []


def test_events_that_the_server_no_longer_has_are_never_missed_in_silence(cli, site):
    server = Replayer([create(ADA, "post", "1", 0, text="")])
    with server.serving() as url:
        stop(follow_to_the_end(cli, site, url, server.messages[0]))
        server.refusals = [(400, '{"error":"CursorTooOld"}')]
        assert "pass --from" in cli.run("follow-stream", url, status=2).stderr
        server.messages, server.reached = [create(ADA, "post", "2", 600, text="")], 0
        running = follow_to_the_end(cli, site, url, server.messages[0])
        assert stop(running, status=1)["gaps"] == 1
        assert "no longer has them: the events from 2026-01-05T10:00:00" in running.log
        gap = [format_time(START), format_time(START + 600 * SECOND)]
        later = cli.run("follow-stream", url, "--seconds=0", "--json")
        assert "blocked or hidden then may still be shown" in later.stderr
        assert json.loads(later.stdout)["missing"] == [gap]

        server.messages = [create(ADA, "post", str(n), n, text="") for n in (0, 300, 600, 601)]
        running = follow_to_the_end(cli, site, url, server.messages[-1], "--from", gap[0])
        assert stop(running)["missing"] == []
        skipping = cli.run("follow-stream", url, "--from=now", "--seconds=0")
        assert "missing, with its deletes and blocks: 2026-01-05T10:10:01" in skipping.stdout


def test_an_outdated_cursor_is_a_gap_however_quiet_the_stream():
    server, warnings = Replayer([create(ADA, "post", "1", 9, text="")]), []
    server.notices = ["OutdatedCursor"]
    with server.serving(2) as url:
        stream = Stream(url, select(accounts=[ADA]), 60, warnings.append)
        stream.cursor = Cursor(START)
        with closing(stream.read(threading.Event())) as messages:
            next(filter(None, messages))
    assert (stream.gaps, stream.missing) == (1, [(START, START + 9 * SECOND)])


@pytest.mark.parametrize(
    ("version", "names"), [(1, ("wantedCollections", "wantedDids")), (2, ("collections", "dids"))]
)
def test_the_stream_is_narrowed_at_both_ends(cli, site, version, names):
    server = Replayer(
        create(did, it, "1", 0, text="", subject=CY)
        for did in (ADA, BO)
        for it in ("post", "block")
    )
    with server.serving(version) as url:
        running = cli.start(
            "follow-stream",
            url,
            "--collections=post",
            "--account",
            BO,
            "--json",
            "--stall-seconds=0.5",
        )
        wait_until(lambda: len(server.queries) > 1 and server.reached == 4)
        summary = stop(running)
    wanted = list(map(collection, ("post", "profile", "postgate")))
    assert [server.queries[0][it] for it in names] == [wanted, [BO]]
    assert summary["skipped"].keys() == {"other accounts", "app.bsky.graph.block"}
    assert logged(site) == set(map(repr, read(ndjson(server.messages[2:3])).events))


def test_a_mistyped_address_or_account_is_refused(cli):
    assert "not a WebSocket's" in cli.run("follow-stream", "127.0.0.1", status=2).stderr
    assert (
        "not a DID" in cli.run("follow-stream", "ws://127.0.0.1", "--account=ada", status=2).stderr
    )


def test_a_run_that_never_connects_fails(cli):
    server = Replayer([])
    server.refusals = [(503, "starting")] * 100
    with server.serving() as url:
        running = cli.start("follow-stream", url)
        wait_until(lambda: server.queries, "a refused connection")
        running.process.send_signal(signal.SIGINT)
        assert running.wait() == 2
    assert "was never reached" in running.log
