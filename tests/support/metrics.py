from msgspec import structs
from prometheus_client.parser import text_string_to_metric_families

from connectors.dead_letters import DeadLetter
from feedloom.webhook.checkpoint import turn_on
from flows.control.expiry import EXPIRY, Expiry
from flows.control.plans import Generation, Rebuild, Shadowed, plan_of
from schemas import times
from schemas.horizon import Horizon
from tests.support.api import EVERYTHING
from tests.support.deployment import post
from tests.support.reports import report


def samples(api):
    response = api.http.get("/metrics")
    assert response.status_code == 200, response.text
    return [it for family in text_string_to_metric_families(response.text) for it in family.samples]


def keyed(found):
    """By a sample's name, less `feedloom_`, and the values of its labels in alphabetical order."""
    return {
        (it.name.removeprefix("feedloom_"), *(it.labels[k] for k in sorted(it.labels))): it.value
        for it in found
    }


def scrape(api):
    return keyed(samples(api))


def full_deployment(deploy):
    """With a sealed segment, a rebuild, a standby, a dead letter and so on, it has every metric."""
    settings = {"search.fresh_posts": 64, "log.partitions": 1}
    deployment = deploy(settings, projections=EVERYTHING)
    deployment.apply([post(str(it), "ada") for it in range(70)])
    control = deployment.backend.control
    rebuild = Rebuild(Generation(2, 1, 1, 1), times.now(), shadowed=Shadowed(10, 3))
    plan_of("home").change(control, lambda it: structs.replace(it, rebuild=rebuild))
    control.publish(report({0: 60}, replica="standby", free_bytes=123))
    deployment.backend.dead_letters.add([DeadLetter("graph", 0, 0, "bad", b"", 0)])
    outbox = {"waiting_rows": 0, "age_seconds": 0, "set_aside_rows": 0}
    deployment.command("PUT", "events/relays/app", outbox)
    turn_on(deployment.backend)
    began_at = times.now() - times.HOUR
    EXPIRY.write(control, Expiry(began_at, *(Horizon(began_at - n * times.DAY) for n in (1, 2))))
    return deployment
