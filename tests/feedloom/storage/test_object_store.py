"""On moto's S3 server, started here on a loopback port."""

import os
import socket

import httpx2
import pytest

from connectors.storage.objects import ObjectMissing, StoreUnavailable, checked, upload
from connectors.storage.s3 import S3Objects
from feedloom.configuration import load_settings
from feedloom.storage.retention import trim
from schemas.errors import FeedloomError
from tests.deployment import Deployment, ids, post
from tests.feedloom.storage.rig import snapshot_of


@pytest.fixture
def bucket(monkeypatch):
    from moto.server import ThreadedMotoServer  # Slow to import.

    for variable in list(os.environ):
        if variable.startswith("AWS_") or variable.lower().endswith("_proxy"):
            monkeypatch.delenv(variable)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    try:
        httpx2.put(f"{endpoint}/backups", trust_env=False, timeout=60).raise_for_status()
        yield {
            "storage.location": "s3://backups/feedloom",
            "storage.s3_endpoint": endpoint,
            "storage.s3_access_key_id": "test",
            "storage.s3_secret_access_key": "test",
        }
    finally:
        server.stop()


def test_snapshots_and_the_archive_live_in_a_bucket(bucket, deploy, command, tmp_path, keep):
    deployment = deploy(bucket | {"storage.retention_seconds": 0}, projections=["posts"])
    for number in range(3):
        deployment.apply([post(f"p{number}", "ada", number)])
        trim(deployment.settings, deployment.backend)
    taken = snapshot_of(deployment)
    assert not (deployment.settings.data / "storage").exists()

    target = bucket | {"data": tmp_path / "new"}
    assert [it["id"] for it in command(target, "snapshots")["snapshots"]] == [taken.id]
    command(target, "restore", "latest")
    restored = keep(Deployment(tmp_path / "new", bucket))
    restored.catch_up()
    assert ids(restored.home("ada")) == ["p2", "p1", "p0"]
    assert command(target, "snapshots", "--delete", taken.id)["snapshots"] == []

    objects, several_parts = restored.backend.snapshots.objects, bytes(range(256)) * 24_000
    assert objects.sizes("snapshots") == {}
    (path := tmp_path / "large").write_bytes(several_parts)
    assert b"".join(checked(objects, upload(objects, "large", path))) == several_parts
    with pytest.raises(StoreUnavailable, match="cannot use s3://absent: NoSuchBucket"):
        command(target, "snapshots", "--from", "s3://absent")


def test_a_failure_says_why_and_a_missing_bucket_is_no_missing_object(bucket, tmp_path):
    def read(changes):
        settings = load_settings(bucket | changes | {"data": tmp_path})
        return list(S3Objects(settings.storage).get("key"))

    with pytest.raises(ObjectMissing):
        read({})
    with pytest.raises(StoreUnavailable, match="NoSuchBucket: The specified bucket"):
        read({"storage.location": "s3://absent"})
    with socket.socket() as deaf, pytest.raises(StoreUnavailable, match="Connection refused"):
        deaf.bind(("127.0.0.1", 0))
        read({"storage.s3_endpoint": f"http://127.0.0.1:{deaf.getsockname()[1]}"})


@pytest.mark.parametrize("endpoint", ["127.0.0.1:9000", "http://", "http://127.0.0.1:9000 "])
def test_an_endpoint_must_be_a_url(tmp_path, endpoint):
    with pytest.raises(FeedloomError, match=r"storage\.s3_endpoint.*must be a URL"):
        load_settings({"data": tmp_path, "storage.s3_endpoint": endpoint})


@pytest.mark.parametrize(
    ("location", "complaint"),
    [("s3://backups", "needs storage.s3_access_key_id"), ("ftp://backups", "must be a directory")],
)
def test_a_location_that_cannot_work_is_refused_as_a_setting(tmp_path, location, complaint):
    with pytest.raises(FeedloomError, match=complaint):
        load_settings({"data": tmp_path, "storage.location": location})
