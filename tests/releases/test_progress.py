"""Whatever a release had under way goes on from where it stopped. 0.1.0 had none of these."""

import json
from contextlib import closing

from connectors.bluesky.record_index import RecordIndex
from feedloom.data_directory import BLUESKY, DataDirectory
from feedloom.storage.purge.records import erased_since
from tests.connectors.bluesky import captures
from tests.feedloom.webhook.rig import Receiver, Sender
from tests.releases import contents
from tests.releases.recordings import RELEASES, differences, for_releases
from tests.support.deployment import ndjson
from tests.support.processes import wait_until
from tests.support.streams import Live

pytestmark = for_releases(RELEASES[1:])


def test_its_streams_resume_and_its_webhook_sends_what_waited(facts, data, open_data, keep):
    receiver = keep(Receiver())
    deployment = open_data(data, receiver.settings)
    deployment.catch_up()
    with closing(Live(deployment)) as live:
        for stream in facts["streams"]:
            resumed = live.listen(f"/v1/{stream['path']}", stream["last_id"])
            assert list(map(list, resumed.take(2))) == stream["events"]

    with closing(Sender(deployment)):
        for old in facts["webhook"]:
            [new] = wait_until(lambda old=old: [m for m in receiver.taken if m["id"] == old["id"]])
            assert list(differences(old, new)) == []
    assert deployment.get("/v1/status")["relays"]["app"]["waiting_rows"] == 3


def test_its_horizon_importer_and_purges_still_hold(facts, data, open_data, cli):
    deployment, stream = open_data(data), facts["bluesky"]
    cli.data = data
    cli.run("ingest", "-", input=ndjson([captures.delete(captures.BO, "like", "2", 11)]).decode())
    deployment.apply(contents.expiring_events())
    assert deployment.post("expired") is None
    assert deployment.get("/v1/status")["expiry"]["expired_before"] == facts["expired_before"]

    assert deployment.post(contents.SKEET)["counts"]["likes"] == 0
    with RecordIndex(data / BLUESKY) as index:
        found = index.cursor(stream["stream"]), index.gaps(stream["stream"])
    assert json.loads(json.dumps(found)) == [stream["cursor"], stream["gaps"]]

    erased = erased_since([deployment.backend.snapshots.objects], DataDirectory(data).node_id, 0)
    assert (erased.posts, set(erased.accounts)) == ({("purged", "ann")}, {"gone"})
    assert ("bio", "cat") in {key[:2] for key in erased.edits}
