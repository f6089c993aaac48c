"""Feedloom installed outside the checkout. It downloads packages, so it runs with the servers."""

import subprocess
import sys
import venv
from contextlib import closing
from pathlib import Path

import pytest

from tests.processes import Cli
from tests.test_real_data import check_pheme

CHECKOUT = Path(__file__).parents[1]


def wheel(directory):
    build = [sys.executable, "-m", "build", "--wheel", "--outdir", directory, CHECKOUT]
    subprocess.run(build, check=True)
    return next(directory.glob("*.whl"))


def git_url(directory):
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.cluster
@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_serves_real_data(source, tmp_path, shared_data):
    venv.create(tmp_path / "venv", with_pip=True)
    programs = tmp_path / "venv" / "bin"
    pins = ["--constraint", CHECKOUT / "constraints.txt"]
    subprocess.run([programs / "pip", "install", "--quiet", *pins, source(tmp_path)], check=True)
    with closing(Cli(tmp_path / "elsewhere", program=[programs / "feedloom"])) as cli:
        check_pheme(cli, shared_data / "pheme")
