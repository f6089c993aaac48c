import time
from collections import Counter

import pytest
from msgspec import msgpack

from connectors.log import LogUnavailable
from connectors.regions.link import PATH, Signer
from feedloom.regions.background import IS_PAUSED
from feedloom.regions.ownership.paxos import PaxosRequest
from feedloom.regions.replication.sender import EXPRESS
from serving.metrics import Metric
from tests.feedloom.regions.network import account_in, logged
from tests.support.deployment import TIMELINES, edge, event, follow, ids, post
from tests.support.metrics import scrape
from tests.support.processes import wait_until

ADA, BO, CY = (account_in(it) for it in (range(20), range(20, 40), range(40, 64)))


def test_each_record_reaches_each_region_once_by_any_way_and_despite_a_crash(
    make_world, monkeypatch
):
    world = make_world(("eu", "us", "ap"), (), projections=())
    world.move("us", range(20, 40))
    log, failures = world["ap"].backend.log, []
    append = log.append

    def append_then_fail(records):
        reached = append(records)
        if len(failures) < 3:
            failures.append(records)
            raise LogUnavailable("the answer was lost")
        return reached

    monkeypatch.setattr(log, "append", append_then_fail)
    for n in range(12):
        world.cut = {frozenset({"eu", "ap"})} if n > 5 else set()
        world["us"].send([post(f"{n}-{it}-{m}", it) for it in (ADA, BO, CY) for m in range(5)])
        time.sleep(0.05)
    wait_until(lambda: all(len(logged(it)) >= 180 for it in world.sites.values()))
    world.cut = set()
    position = world["us"].send([post("last", ADA)])
    places = []
    for name, site in world.sites.items():
        world.reach(name, position)
        records = logged(site)
        assert Counter(Counter(it.post_id for _, _, it in records).values()) == {1: 181}
        places.append(
            {it.post_id: (origin.region, origin.epoch, offset) for origin, offset, it in records}
        )
    assert (places[0], len(failures)) == (places[1], 3) == (places[2], 3)


@pytest.mark.parametrize("as_command", [True, False])
def test_a_block_takes_effect_elsewhere_while_replication_is_held_back(make_world, as_command):
    world = make_world()
    eu, us = world["eu"], world["us"]
    world.reach("us", eu.send([follow(BO, ADA), post("1", ADA)]))
    assert ids(us.home(BO)) == ["1"]
    IS_PAUSED.write(us.backend.control, True)
    eu.send([post("held", CY)])
    if as_command:
        eu.command("PUT", f"users/{ADA}/blocks/{BO}")
    else:
        eu.send([edge("block.created", ADA, BO, 1)])
    assert us.home(BO) == []
    assert [it.type for origin, _, it in logged(us) if origin.log == EXPRESS] == ["block.created"]
    assert len(logged(us)) == 3
    found = scrape(us)
    assert (found["region_peer_up", "eu"], found["region_partitions",]) == (1, 0)
    regional = {it.name.lower() for it in Metric if it.name.startswith("REGION_")}
    assert regional <= {name for name, *_ in found}


def test_bookmarks_filters_and_lists_that_are_made_elsewhere_reach_every_region(make_world):
    world = make_world(projections=(*TIMELINES, "counters"))
    eu, us = world["eu"], world["us"]
    world.reach("us", eu.send([follow(BO, ADA), post("1", ADA), post("2", ADA, 1, "spoiler")]))
    us.command("PUT", f"users/{BO}/bookmarks/1")
    us.command("PUT", f"users/{BO}/filters/spoiler")
    made = us.command("PUT", f"users/{BO}/lists/l", {"name": "Vets"})
    for name, site in (("eu", eu), ("us", us)):
        world.reach(name, made["position"])
        assert [(item["post_id"], item["viewer"]["bookmarked"]) for item in site.home(BO)] == [
            ("1", True)
        ]
        assert [each["name"] for each in site.traverse(f"/v1/users/{BO}/lists")] == ["Vets"]


def test_trends_merge_each_regions_own_counts(make_world, deploy):
    projections = (*TIMELINES[:2], "trends")
    world, alone = make_world(projections=projections), deploy(projections=projections)
    world.move("us", range(32))
    events = [post(str(n), f"a{n}", n, f"#news w{n} x{n} a.com/news") for n in range(40)]
    alone.apply(events)
    position = world["eu"].send(events)
    for name in ("eu", "us"):
        world.reach(name, position)

    def top(site, kind="all"):
        found = site.get("/v1/trends", at="latest", kind=kind)
        [item] = found["items"]
        return *map(item.get, ("term", "uses", "authors", "score")), found["freshness"]["degraded"]

    for kind, term in (("all", "#news"), ("link", "https://a.com/news")):
        assert top(world["eu"], kind) == top(world["us"], kind) == top(alone, kind)
        assert top(alone, kind)[:3] == (term, 40, 40)
    world.cut.add("us")
    _, uses, *_, degraded = top(world["eu"])
    assert (5 < uses < 35, degraded) == (True, ["trends"])


def test_a_term_that_was_edited_away_trends_in_no_region_while_trends_lag(make_world):
    world = make_world(projections=(*TIMELINES[:2], "trends"))
    world.move("us", range(32))
    position = world["eu"].send([post(str(n), f"a{n}", n, "#news") for n in range(20)])
    for name in ("eu", "us"):
        world.reach(name, position)
        world[name].workers["trends"].run = lambda stopping, once: None
    edits = [
        event("post.edited", 50, post_id=str(n), author_id=f"a{n}", text="") for n in range(19)
    ]
    position = world["eu"].send(edits)
    for name in ("eu", "us"):
        world.reach(name, position)
        page = world[name].get("/v1/trends/%23news", at="latest")
        assert (page["uses"], page["freshness"]["projections"]["trends"]["lag_events"] > 0) == (
            1,
            True,
        )
        assert world[name].get("/v1/trends", at="latest")["items"] == []


def test_only_a_region_with_the_secret_and_the_same_terms_is_answered(make_world, monkeypatch):
    world = make_world(projections=())
    own, body = world["us"].settings.region, msgpack.encode(PaxosRequest())

    def status(sent=body, to="eu", call="vote", **changes):
        signer = Signer(type(own).model_validate(own.model_dump() | changes))
        headers = signer.sign_request(to, call, body)
        return world["eu"].http.post(PATH + "vote", content=sent, headers=headers).status_code

    assert status() == 200
    assert world["eu"].http.post(PATH + "vote", content=body).status_code == 401
    for wrong in (
        {"secret": "another secret, just as long"},
        {"lease_seconds": 9},
        {"voters": ("us",)},
        {"to": "w"},
        {"call": "pull"},
        {"sent": msgpack.encode(PaxosRequest(prepare=(99, "a")))},
    ):
        assert status(**wrong) == 401, wrong

    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("connectors.regions.link._VERSION", "1")
        headers = Signer(own).sign_request("eu", "vote", body)
    refusal = world["eu"].http.post(PATH + "vote", content=body, headers=headers)
    assert refusal.status_code == 401 and "another release" in refusal.text


def test_an_edit_of_any_size_takes_effect_elsewhere_while_replication_is_held_back(make_world):
    world = make_world()
    eu, us = world["eu"], world["us"]
    world.reach("us", eu.send([post("1", ADA, data={"old": 1}), post("2", ADA, labels=["old"])]))
    IS_PAUSED.write(us.backend.control, True)
    large = {"new": "x" * 5_000}
    eu.command("PATCH", "posts/1", {"data": large})
    eu.command("PATCH", "posts/2", {"labels": []})
    eu.command("PATCH", f"users/{ADA}", {"bio": "new"})
    assert "old" not in us.http.get(f"/v1/users/{ADA}/posts").text
    us.catch_up()
    assert (us.post("1")["data"], us.post("2")["labels"]) == (large, [])
    assert us.get(f"/v1/users/{ADA}")["bio"] == "new"
