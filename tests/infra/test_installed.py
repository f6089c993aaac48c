"""Feedloom installed outside the checkout. It downloads packages, so it runs with the servers."""

import subprocess
import sys
import tarfile
import venv
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.model.test_real_data import check_pheme
from tests.support.processes import Cli

CHECKOUT = Path(__file__).parents[2]
PACKAGES = ("schemas", "connectors", "flows", "serving", "feedloom")


def wheel(directory):
    """Built by way of the sdist, from a checkout in which a user has left a file."""
    clone = directory / "clone"
    subprocess.run(["git", "clone", "--quiet", CHECKOUT, clone], check=True)
    tracked = set(subprocess.check_output(["git", "ls-files"], cwd=clone, text=True).splitlines())
    (clone / "events.jsonl").write_text("private")
    subprocess.run([sys.executable, "-m", "build", "--outdir", directory, clone], check=True)
    with tarfile.open(next(directory.glob("*.tar.gz"))) as sdist:
        assert {name.partition("/")[2] for name in sdist.getnames()} == tracked | {"PKG-INFO"}
    with zipfile.ZipFile(built := next(directory.glob("*.whl"))) as archive:
        installed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert installed == {name for name in tracked if name.partition("/")[0] in PACKAGES}
    assert installed >= {f"{package}/py.typed" for package in PACKAGES}
    return built


def git_url(directory):
    return f"git+{CHECKOUT.as_uri()}"


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """One environment for both, as its dependencies take most of the time."""
    venv.create(directory := tmp_path_factory.mktemp("venv"))
    return directory / "bin"


@pytest.mark.cluster
@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_serves_real_data(source, programs, tmp_path, shared_data):
    pip = sys.executable, "-m", "pip", "--python", programs / "python"
    subprocess.run([*pip, "uninstall", "--quiet", "--yes", "feedloom"], check=True)
    options = ["--quiet", "--no-compile", "--constraint", CHECKOUT / "constraints.txt"]
    subprocess.run([*pip, "install", *options, source(tmp_path)], check=True)
    with closing(Cli(tmp_path / "elsewhere", program=[programs / "feedloom"])) as cli:
        if source is wheel:
            check_pheme(cli, shared_data / "pheme")
        else:
            cli.run("ingest", shared_data / "mastodon" / "api_statuses.jsonl")
            assert cli.json("search", "#hoot")["items"]
