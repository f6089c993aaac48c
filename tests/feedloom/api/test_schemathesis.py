"""Schemathesis's own command, in all its phases, against a server on loopback.

CI runs a short form of it, in tests/serving/access/test_routes.py.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from feedloom.api.openapi.examples import PARAMETERS
from tests.support.deployment import follow, post

KEY = "correct-horse"
CONFIG = f"""
seed = 1
hooks = "hooks.py"
continue-on-failure = true
headers = {{ Authorization = "Bearer {KEY}" }}
generation.max-examples = {os.environ.get("SCHEMATHESIS_EXAMPLES", 5)}

# It would wait for their end.
[[operations]]
include-path-regex = "/stream$"
enabled = false

[checks]
# No schema can say that a cursor must be one that we made, or that a key is used once.
positive_data_acceptance.enabled = false
negative_data_rejection.expected-statuses = [400, 403, 404, 405, 409, 413, 415, 422, 431]
"""
HOOKS = """
import schemathesis
schemathesis.serializer.alias("application/x-ndjson", "text/plain")
"""


@pytest.mark.long
@pytest.mark.timeout(1_800)
def test_it_finds_no_fault(cli, tmp_path):
    cli.settings = {"auth.api_key": KEY}
    server = cli.up()
    server.http.headers["Authorization"] = f"Bearer {KEY}"
    server.send([post(PARAMETERS["posts"], "ada"), follow("bo", "ada")])
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    (tmp_path / "hooks.py").write_text(HOOKS)
    program = Path(sys.executable).with_name("schemathesis")
    command = [program, "run", f"{server.caught_up().url}/openapi.json"]
    assert subprocess.run(command, cwd=tmp_path).returncode == 0
