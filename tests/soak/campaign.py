"""A seeded campaign of faults under steady load. `./dev soak` runs the long one."""

import os
import time
from collections import Counter
from contextlib import closing
from itertools import chain, count, product
from random import Random

import pytest

from tests.processes import wait_until
from tests.scenarios import assert_same
from tests.soak.sites import Clustered, Embedded

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(4 * 3_600)]

SEED = int(os.environ.get("SOAK_SEED", 0))
FAULTS_BETWEEN_CHECKS = 50
MOST_RESIDENT_MIB = 1_024


def faults_for(kind):
    """Each kind of fault comes once, and then as many more as it takes."""
    return int(os.environ.get(f"SOAK_{kind.__name__.upper()}", 1 if kind is Embedded else 0))


@pytest.mark.parametrize("kind", [it for it in (Embedded, Clustered) if faults_for(it)])
def test_nothing_acknowledged_is_lost_and_nothing_hidden_is_shown(kind, tmp_path, monkeypatch):
    random, done, began_at, peak_mib = Random(SEED), Counter(), time.monotonic(), 0
    with closing(kind(tmp_path, monkeypatch, random)) as site:
        site.start(tmp_path, SEED)
        weights = site.faults()
        drawn = (random.choices(list(weights), weights.values())[0] for _ in count())
        faults, wanted = chain(weights, drawn), max(faults_for(kind), len(weights))
        while done.total() < wanted:
            with site.clients.busy() as raise_what_they_found:
                for _ in range(min(FAULTS_BETWEEN_CHECKS, wanted - done.total())):
                    fault = next(faults)
                    print(f"{time.monotonic() - began_at:6.0f} s: {fault.__name__}", flush=True)
                    fault()
                    peak_mib = max(peak_mib, site.resident_mib())
                    site.recover()
                    raise_what_they_found()
                    done[fault.__name__] += 1
            check(site)
        assert peak_mib < MOST_RESIDENT_MIB
        events = sum(site.servers[0].get("/v1/status")["log"]["offsets"].values())
    print(f"{done.total()} faults in {time.monotonic() - began_at:.0f} s: {dict(done)}")
    print(f"{events:,} events; answers: {dict(site.clients.statuses)}; largest: {peak_mib} MiB")


def check(site):
    def is_whole():
        found = site.servers[0].get("/v1/status")["projections"]
        return all(
            (found[it]["state"], found[it]["lag_events"]) == ("running", 0)
            for it in site.projections
        )

    def is_right():
        try:
            for server, account in product(site.servers, site.clients.accounts):
                assert_same(server.home(account, limit=200), model.home(account), account)
                assert_same(
                    server.user_posts(account, limit=200), model.user_posts(account), account
                )
        except AssertionError as error:
            # A read may be the first to meet a flipped byte. Its shard is then built again.
            if '"status":503' not in str(error):
                raise
            time.sleep(1)
            return False
        return True

    model = site.clients.model
    wait_until(lambda: is_whole() and is_right(), "the projections to catch up")
