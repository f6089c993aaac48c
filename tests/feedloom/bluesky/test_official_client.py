"""Bluesky's own client and tokens, against a real socket. It downloads npm packages."""

import json
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from feedloom.processes.api_server import ApiServer
from infra.services import programs
from tests.connectors.bluesky.captures import ADA, BO, CY, create, uri
from tests.feedloom.bluesky.rig import PUBLISHER, feed_uri
from tests.support.atproto import PASSWORD, SERVICE, Pds, document, plc
from tests.support.deployment import edge, event, ndjson, post
from tests.support.processes import wait_for_workers

READERS = {curve: plc(curve) for curve in ("k256", "p256")}
OUTCOMES = {
    "wrongKey": "401 BadJwtSignature",
    "othersAccount": "401 BadJwtSignature",
    "expired": "401 JwtExpired",
    "foreign": "401 BadJwtAudience",
    "noMethod": "401 BadJwtLexiconMethod",
    "wrongMethod": "401 BadJwtLexiconMethod",
    "interaction": "accepted",
}


def fill(site, cli):
    """Gives the feed's items, and its record. The reader with the k256 key blocks BO."""
    authors = [(ADA, BO)[n % 2] for n in range(40)]
    messages = [create(did, "post", str(n), n, text="#cats") for n, did in enumerate(authors)]
    messages.append(create(ADA, "post", "dog", 50, text="a dog"))
    messages.append(create(CY, "repost", "r", 60, subject={"uri": uri(ADA, "dog")}))
    (capture := cli.directory / "capture.jsonl").write_bytes(ndjson(messages))
    site.send(
        [
            post("not-a-uri", ADA, 20, "#cats"),
            edge("block.created", READERS["k256"], BO),
            event("list.updated", actor_id=ADA, list_id="cy", public=True),
            event("list.member_added", actor_id=ADA, list_id="cy", target_id=CY),
        ]
    )
    site.save("cats", "#cats", {"list": "cy", "owner": ADA}, pinned=[uri(ADA, "0")])
    site.keep_running()
    cli.data, cli.settings = site.settings.data, site.flags
    cli.run("ingest", capture)
    with closing(Pds(PUBLISHER)) as pds:
        cli.run("feeds", "publish", "cats", "--pds", pds.url, input=PASSWORD)
    pin = {"$type": "app.bsky.feed.defs#skeletonReasonPin"}
    repost = {"$type": "app.bsky.feed.defs#skeletonReasonRepost", "repost": uri(CY, "r", "repost")}
    items = [{"post": uri(ADA, "0"), "reason": pin}, {"post": uri(ADA, "dog"), "reason": repost}]
    items += [{"post": uri(authors[n], n)} for n in range(39, 0, -1)]
    return items, pds.records["cats"]


@pytest.mark.cluster
@pytest.mark.timeout(900)
def test_it_pages_a_feed_to_its_end_and_bad_tokens_are_refused(site, cli, tmp_path):
    for name in ("package.json", "official_client.js"):
        shutil.copy(Path(__file__).with_name(name), tmp_path)
    quietly = "--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock"
    subprocess.run([programs.install("npm"), "install", *quietly], cwd=tmp_path, check=True)
    items, record = fill(site, cli)
    wait_for_workers(site, site.projections)

    any_port = {"server": site.settings.server.model_copy(update={"port": 0})}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        closing(ApiServer(site.server, site.settings.model_copy(update=any_port))) as server,
        subprocess.Popen(["node", "official_client.js"], cwd=tmp_path, **pipes) as node,
    ):
        server.start()
        for curve, key in json.loads(node.stdout.readline()).items():
            did = READERS[curve]
            site.directory.answers[did] = 200, document(did, key.removeprefix("did:key:"))
        task = {"url": server.url, "service": SERVICE, "feed": feed_uri("cats"), "record": record}
        printed, _ = node.communicate(json.dumps(task | {"readers": READERS}) + "\n")
    assert node.returncode == 0
    assert json.loads(printed) == {
        "described": {"did": SERVICE, "feeds": [{"uri": feed_uri("cats")}]},
        "unknown": "400 UnknownFeed",
        "anonymous": items,
        "k256": {"items": [item for item in items if BO not in item["post"]], "outcomes": OUTCOMES},
        "p256": {"items": items, "outcomes": OUTCOMES},
    }
