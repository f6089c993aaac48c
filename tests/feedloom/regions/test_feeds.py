from tests.feedloom.regions.network import account_in
from tests.support.deployment import ids, post

ADA = account_in(range(20))


def test_a_feed_is_saved_and_hidden_in_every_region_at_once(make_world):
    world = make_world(("eu", "us"), (), projections=("posts", "graph", "author"))
    world.reach("us", world["eu"].send([post("1", ADA)]))
    document = {"owner_id": ADA, "include": [{"accounts": [ADA]}]}
    world["us"].command("PUT", "feeds/f", document | {"public": True})
    assert ids(world["us"].traverse("/v1/feeds/f/timeline", viewer="bo")) == ["1"]
    world["eu"].command("PUT", "feeds/f", document)
    assert world["us"].http.get("/v1/feeds/f/timeline?viewer=bo").status_code == 404
    world["us"].command("DELETE", "feeds/f")
    assert world["us"].traverse("/v1/feeds") == world["eu"].traverse("/v1/feeds") == []
