"""The example in docs/guide/python.md, as another package would install it."""

import re
import subprocess
import sys
from pathlib import Path

from tests.support.deployment import edge, follow, ndjson

PAGE = (Path(__file__).parents[2] / "docs/guide/python.md").read_text()


def test_the_documented_projection_runs_verifies_and_answers(real_cli, monkeypatch):
    *_clients, module, script = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    group, name, value = re.search(r'points\."(.*)"\]\n(\w+) = "(.*)"', PAGE).groups()
    (site := real_cli.directory / "site").mkdir()
    (site / "first_fans.py").write_text(module)
    (info := site / "first_fans-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: first-fans\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[{group}]\n{name} = {value}\n")
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=":")
    events = [
        follow("cy", "ada", 5),
        follow("bo", "ada", 2),
        edge("follow.removed", "bo", "ada", 9),
    ]
    (real_cli.directory / "events.jsonl").write_bytes(ndjson(events))
    real_cli.run("ingest", "events.jsonl")
    real_cli.run("verify", name)
    real_cli.up().running([name, "posts", "graph"])
    monkeypatch.setenv("FEEDLOOM_DATA", str(real_cli.data))
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert printed.stdout == "bo\n", printed.stderr
