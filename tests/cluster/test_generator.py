"""The feed generator on real Kafka and Redis, with no canonical store and two API processes."""

from contextlib import closing

import httpx2
import pytest

from tests.cluster.rig import free_addresses
from tests.feedloom.bluesky.rig import KEY, PROJECTIONS, PUBLISHER, feed_uri
from tests.support.atproto import HOSTNAME, INTERACTIONS, SKELETON, Directory
from tests.support.deployment import event, ids
from tests.support.processes import wait_until

pytestmark = [pytest.mark.cluster, pytest.mark.long, pytest.mark.timeout(600)]


def test_a_real_capture_is_served_and_interactions_count(make_cluster, shared_data):
    with closing(Directory()) as directory:
        own = {"hostname": HOSTNAME, "publisher": PUBLISHER, "plc_url": directory.url}
        settings = {f"bluesky.{name}": value for name, value in own.items()}
        settings |= {"auth.api_key": KEY, "safety.max_lag_seconds": 600}
        cluster = make_cluster(settings, projections=PROJECTIONS)
        cluster.start_workers(free_addresses(1))
        server = cluster.node("server").up("serve", "--workers", 2)
        server.http.headers["Authorization"] = f"Bearer {KEY}"
        cluster.client.run("ingest", shared_data / "bluesky-firehose-2023/as_jetstream.jsonl")
        for order in ("latest", "for_you"):
            document = {"include": [{"query": "the OR a OR I"}], "order": order}
            about = {"actor_id": "ada", "feed_id": order, "document": document, "public": True}
            server.send([event("feed.updated", **about)])
        cluster.caught_up(server)
        reader = directory.add("reader")

        def call(method, name, **request):
            """Each on a new connection, so that both processes answer."""
            url, headers = f"{server.url}/xrpc/{name}", reader.headers(name)
            response = httpx2.request(method, url, headers=headers, timeout=60, **request)
            assert response.status_code == 200, response.text
            return response.json()

        def posts_of(feed_id):
            posts, page = [], {"cursor": ""}
            while "cursor" in page:
                asked = {"feed": feed_uri(feed_id), "limit": 10, "cursor": page["cursor"]}
                page = call("GET", SKELETON, params=asked)
                posts += [item["post"] for item in page["feed"]]
            return posts

        latest = posts_of("latest")
        assert len(latest) > 50
        assert latest == ids(server.traverse("/v1/feeds/latest/timeline", viewer=reader.did))
        less = {"item": posts_of("for_you")[0], "event": "app.bsky.feed.defs#requestLess"}
        call("POST", INTERACTIONS, json={"interactions": [less]})
        wait_until(lambda: less["item"] not in posts_of("for_you"), "the feedback to count")
        assert len(posts_of("for_you")) > 10
        assert len(directory.asked) <= 2
