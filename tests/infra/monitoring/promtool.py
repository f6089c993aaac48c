"""The shipped rules, and Prometheus's own tool for evaluating them."""

import json

import yaml

from infra.references import DOCS
from infra.services import programs
from tests.infra.deployment_tools import call

FOLDER = DOCS.parent / "infra" / "monitoring"
RULE_FILES = [FOLDER / "alerts.yaml", FOLDER / "objectives.yaml"]
RULES = [
    rule
    for path in RULE_FILES
    for group in yaml.safe_load(path.read_text())["groups"]
    for rule in group["rules"]
]
ALERTS = {rule["alert"] for rule in RULES if "alert" in rule}


def promtool(*arguments, **options):
    return call(programs.install("promtool"), *arguments, **options)


def evaluate(tests, step_seconds, directory):
    suite = {
        "rule_files": list(map(str, RULE_FILES)),
        "evaluation_interval": f"{step_seconds}s",
        "tests": tests,
    }
    (path := directory / "rule-tests.yaml").write_text(json.dumps(suite))
    promtool("test", "rules", path)
