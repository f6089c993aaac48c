"""The guide's commands as they stand, with a stand-in in place of each outside address."""

import re
from contextlib import closing

import pytest

from infra.services import free_port
from schemas import times
from tests.connectors.bluesky.captures import ADA, Replayer, create, uri
from tests.docs.guides import blocks, run_shell
from tests.support.atproto import PASSWORD, SERVICE, Directory, Pds, plc
from tests.support.deployment import START

UNTIL_IT_HAS_COME = "until feedloom search kitten | grep kitten; do sleep 0.2; done\n"


@pytest.mark.long
def test_the_guide_ends_with_a_published_feed(tmp_path):
    port, did, now = free_port(), plc("you"), (times.now() - START) / times.SECOND
    stream = Replayer([create(ADA, "post", "1", now, text="a kitten")])
    with closing(Directory()) as directory, closing(Pds(did)) as pds, stream.serving() as url:
        directory.add("you", pds=pds.url)
        directory.answers["xrpc/com.atproto.identity.resolveHandle"] = 200, {"did": did}
        script = "".join(blocks("guide/bluesky.md", "sh"))
        for written, here in {
            "https://public.api.bsky.app": directory.url,
            "wss://jetstream2.us-east.bsky.network/subscribe": url,
            "https://feeds.example.com": "127.0.0.1:8080",
            "127.0.0.1:8080": f"127.0.0.1:{port}",
            "feedloom feeds preview": f"{UNTIL_IT_HAS_COME}feedloom feeds preview",
            "feedloom feeds publish": f"echo {PASSWORD} | feedloom feeds publish",
        }.items():
            assert written in script
            script = script.replace(written, here)
        assert not re.search(r"^[^#].*(https|wss)://", script, re.M)
        own = {"FEEDLOOM_SERVER__PORT": str(port), "FEEDLOOM_BLUESKY__PLC_URL": directory.url}
        printed = run_shell(script, tmp_path, **own)
    for line in (*re.findall(r"^# (.*)", script, re.M), uri(ADA, "1")):
        assert line in printed, printed
    assert (pds.records["cats"]["did"], pds.records["cats"]["displayName"]) == (SERVICE, "Cats")
