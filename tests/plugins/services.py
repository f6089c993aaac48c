"""A pytest plugin for the tests that need real servers or are slow, which `--cluster` runs."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from infra.services import Kafka, KafkaCluster, Postgres, Redis


def pytest_addoption(parser):
    parser.addoption(
        "--cluster",
        action="store_true",
        help="only the `cluster`, `slow` and `long` tests; a skip fails",
    )


def _group_of(item):
    """Even idle workers take CPU, so two clusters at once would starve each other."""
    if item.path.parent.name == "dashboard":
        return "dashboard"  # Its files share a browser and a demo.
    return "clusters" if item.path.parent.name == "cluster" else item.nodeid.partition("::")[0]


@pytest.hookimpl(tryfirst=True)  # xdist reads the groups in its own hook.
def pytest_collection_modifyitems(config, items):
    selected, others = [], []
    for item in items:
        is_heavy = any(map(item.get_closest_marker, ("cluster", "slow", "long")))
        if is_heavy:
            item.add_marker(pytest.mark.xdist_group(_group_of(item)))
        (selected if is_heavy == config.getoption("cluster") else others).append(item)
    config.hook.pytest_deselected(items=others)
    items[:] = selected


def _fail_if_skipped(report, config):
    if config.getoption("cluster") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"--cluster allows no skip. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _fail_if_skipped((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _fail_if_skipped((yield), collector.config)


@contextmanager
def private(kind, **options):
    """A running server on a free port. It and its data are gone afterwards."""
    kind.install()
    # Not under tmp_path, which the user that PostgreSQL runs as may not enter.
    with tempfile.TemporaryDirectory(prefix=f"feedloom-{kind.name}-") as directory:
        Path(directory).chmod(0o711)
        server = kind(Path(directory), **options)
        try:
            yield server.start()
        finally:
            server.kill()


@pytest.fixture(scope="session")
def kafka():
    with private(Kafka) as server:
        yield server


@pytest.fixture(scope="module")
def kafka_cluster():
    """Four JVMs, so they do not outlast the module that needs them."""
    with private(KafkaCluster) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def redis_server():
    with private(Redis) as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    with private(Postgres) as server:
        yield server
