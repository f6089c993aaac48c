import json

import fastavro
import pyarrow.parquet as pq

from connectors.log import Record
from tests.support.api import edit, update
from tests.support.deployment import Deployment, edge, event, follow, post, repost


def test_both_formats_hold_what_stands_at_the_stated_position(cli, keep):
    api = keep(Deployment(cli.data, projections=("posts", "graph")))
    api.apply(
        [
            post("1", "ada"),
            edit("1", "ada", 1, text="=1+1 é", tags=["a", "b"], data={"n": 2**70}),
            post("2", "bo", 2, reply_to="1", quote_of="3"),
            post("3", "bo", audience="unlisted"),
            post("4", "bo"),
            *(follow("bo", "ada"), follow("cy", "ada"), edge("follow.removed", "cy", "ada", 1)),
            *(
                repost("bo", "1"),
                repost("bo", "1"),
                event("like.created", actor_id="cy", post_id="3"),
            ),
        ]
    )
    api.command("PUT", "admin/withheld/posts/4", {"reason": "an order", "countries": ["de"]})
    manifest = cli.json("export", "p")
    assert manifest["rows"] == {"posts.parquet": 2, "follows.parquet": 1, "engagement.parquet": 1}
    assert sum(manifest["offsets"].values()) == 11
    assert json.loads((cli.directory / "p/manifest.json").read_text()) == manifest
    assert "not empty" in cli.run("export", "p", status=2).stderr

    cli.run("export", "a", "--format", "avro")
    for table in ("engagement", "follows", "posts"):
        rows = pq.read_table(cli.directory / f"p/{table}.parquet").to_pylist()
        with (cli.directory / f"a/{table}.avro").open("rb") as file:
            assert list(fastavro.reader(file)) == rows
    found = [(it["text"], it["reply_to"], it["quote_of"]) for it in rows]
    assert found == [("=1+1 é", None, None), ("post 2", "1", None)]
    later = [(row["tags"], row["data"]) for row in rows]
    assert later == [(["a", "b"], f'{{"n":{2**70}}}'), ([], None)]


def test_an_export_refuses_records_that_only_the_workers_may_be_able_to_read(cli, keep):
    api = keep(Deployment(cli.data, projections=("posts",)))
    api.apply([post("1", "ada")])
    api.backend.log.append([Record(b"ada", b"\0\0\0\0\7 its delete, in a registered schema")])
    assert "set schema_registry.url" in cli.run("export", "p", status=2).stderr
    assert list((cli.directory / "p").iterdir()) == []
    api.catch_up()  # These workers cannot read it either.
    assert cli.json("export", "p")["rows"]["posts.parquet"] == 1


def test_an_export_has_no_viewer_and_no_detached_quote(cli, keep):
    api = keep(Deployment(cli.data, projections=("posts", "graph")))
    api.send(
        [post("1", "ada"), post("2", "bo"), post("3", "bo", quote_of="2"), follow("bo", "ada")]
    )
    api.apply([update("ada", labels=["!no-unauthenticated"]), edit("3", "bo", quote_detached=True)])
    assert cli.json("export", "p")["rows"]["follows.parquet"] == 0
    rows = pq.read_table(cli.directory / "p/posts.parquet").to_pylist()
    assert [(row["post_id"], row["quote_of"]) for row in rows] == [("2", None), ("3", None)]
