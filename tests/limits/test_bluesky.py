"""Each limit on `follow-stream`, against a local server that ignores the size that is asked for."""

import json
import signal

import pytest
from websockets import http11

from connectors.bluesky.selection import select
from schemas.errors import FeedloomError
from tests.connectors.bluesky.captures import Replayer, create, uri
from tests.limits.rig import KIB, MIB, peak_bytes, settled
from tests.support.deployment import ids
from tests.support.processes import wait_until

pytestmark = pytest.mark.slow

MESSAGE, FRAME, TEXT = 4 * MIB, 32 * MIB, 32_000


def posted(did, rkey, **record):
    return create(did, "post", rkey, 0, **{"text": "hi"} | record)


def padded(did, rkey, size):
    return posted(did, rkey, more="x" * (size - len(json.dumps(posted(did, rkey, more="")))))


def follow_until_posted(server, stream, did, *flags, version=1):
    """Gives the summary and the lines of the log, once the post `last` of that account shows."""
    stream.messages.append(posted(did, "last"))
    with stream.serving(version) as url:
        command = server.cli.start("follow-stream", url, "--json", "--from=now", *flags)

        def has_last():
            assert command.process.poll() is None, command.log[-2_000:]
            assert "connecting again" not in command.log, command.log[-2_000:]
            return uri(did, "last") in ids(server.user_posts(did))

        wait_until(has_last, "the last post")
        assert peak_bytes(command.process) < 512 * MIB
        command.process.send_signal(signal.SIGINT)
        return json.loads(command.process.stdout.read()), command.log.splitlines()


def test_a_message_at_a_limit_goes_in_and_one_past_it_is_refused_alone(server):
    did = "did:plc:limits"
    room = 512 - len(uri(did, ""))
    good = [
        padded(did, "padded", MESSAGE),
        posted(did, "long", text="語" * TEXT),
        posted(did, "k" * room),
        posted(did, "swelling", embed={"images": [{}] * (MESSAGE // 4 - KIB)}),
    ]
    links = [{"features": [{"uri": f"{n}".ljust(TEXT, "x")} for n in range(120)]}]
    bad = [
        *((padded(did, "no", n), "4 MiB") for n in (MESSAGE + 1, FRAME)),
        *((posted(did, "no", text="x" * n), "32,000 characters") for n in (TEXT + 1, 3 * MIB)),
        *((posted(did, "k" * n), "512 bytes") for n in (room + 1, 3 * MIB)),
        (create(did, "follow", "no", 0, subject="x" * 3 * MIB), "512 bytes"),
        (posted("did:" + "x" * 3 * MIB, "no"), "512 bytes"),
        (posted(did, "no", facets=links), "256 KiB"),
        (posted(did, "no") | {"time": "2026-01-05T10:00:00Z", "seq": 1 << 63}, "seq"),
    ]
    summary, log = follow_until_posted(server, Replayer([*good, *(it for it, _ in bad)]), did)
    assert summary["rejected"] == len(bad)
    for (_, limit), line in zip(bad, log[1:], strict=True):
        assert limit in line and len(line) < KIB
    kept = {uri(did, it["commit"]["rkey"]) for it in good}
    assert set(ids(settled(server).user_posts(did))) == kept | {uri(did, "last")}


def test_a_message_too_large_to_step_over_stops_it_by_name_with_the_earlier_ones_kept(server):
    did = "did:plc:stopped"
    with Replayer([posted(did, "first"), padded(did, "no", FRAME + 1)]).serving() as url:
        done = server.cli.run("follow-stream", url, "--from=now", "--seconds=30", status=2)
    assert "over 32 MiB after 2026-01-05T10:00:00" in done.stderr
    assert ids(settled(server).user_posts(did)) == [uri(did, "first")]


def test_100_collections_and_10000_accounts_are_asked_for_and_no_more(server, monkeypatch):
    monkeypatch.setattr(http11, "MAX_LINE_LENGTH", MIB)
    names = ["post", *(f"com.example.c{n}" for n in range(97))]  # And two that `post` brings.
    dids = [f"did:plc:{n:024}" for n in range(10_000)]
    flags = [f"--account={','.join(dids[n::10])}" for n in range(10)]
    stream = Replayer([])
    follow_until_posted(server, stream, dids[0], f"--collections={','.join(names)}", *flags)
    [asked] = stream.queries
    assert (len(asked["wantedCollections"]), asked["wantedDids"]) == (100, dids)
    for too_many in ([*names, "like"], []), ([], [*dids, "did:plc:more"]):
        with pytest.raises(FeedloomError, match="at most 100 collections and 10,000 accounts"):
            select(*too_many)
