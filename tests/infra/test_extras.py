"""The `s3` and `traces` extras, added to an installed wheel as the README says."""

import os
import subprocess
import sys
import venv
from io import BytesIO

import pytest
from PIL import Image

from tests.feedloom.monitoring.test_tracing import collector  # noqa: F401
from tests.feedloom.storage.test_object_store import bucket, metadata  # noqa: F401
from tests.infra.test_installed import CHECKOUT, wheel
from tests.support.deployment import ids
from tests.support.processes import Cli

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]
# From before `metadata` takes the proxies away.
ENVIRONMENT = dict(os.environ)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return wheel(tmp_path_factory.mktemp("wheel"))


def test_each_is_asked_for_by_name_and_then_works(built, bucket, collector, tmp_path, keep):  # noqa: F811
    def install(what):
        pip = sys.executable, "-m", "pip", "--python", tmp_path / "venv/bin/python"
        options = "--quiet", "--no-compile", "--constraint", CHECKOUT / "constraints.txt"
        subprocess.run([*pip, "install", *options, what], env=ENVIRONMENT, check=True)

    venv.create(tmp_path / "venv")
    install(built)
    program = [tmp_path / "venv/bin/feedloom"]
    tracing = {"monitoring.traces_url": collector.url, "monitoring.traced_read_share": 1}
    cli = keep(Cli(tmp_path / "first", bucket | tracing, program))
    for extra in ("s3", "traces"):
        assert f"feedloom[{extra}]" in cli.run("serve", "--port", 0, status=2).stderr
        install(f"feedloom[{extra}]")

    server = cli.up()
    Image.new("RGB", (8, 8)).save(image := BytesIO(), "PNG")
    media_id = server.command("POST", "media", {"owner_id": "ada"})["media_id"]
    media = server.http.put(f"/v1/media/{media_id}", content=image.getvalue()).json()["reference"]
    post_id = server.write("ada", media=[media])
    assert ids(server.caught_up().home("ada")) == [post_id]
    assert server.http.get(f"/v1/media/{media}").status_code == 200
    cli.run("snapshots", "--check", cli.json("snapshot")["id"])
    server.process.terminate()
    assert server.wait() == 0, server.log
    assert not (cli.data / "storage").exists()
    assert {"command", "read"} <= {span.name.split()[0] for span in collector.spans}

    restored = Cli(tmp_path / "second", bucket, program)
    restored.run("restore", "latest")
    assert ids(restored.json("home", "ada")["items"]) == [post_id]
