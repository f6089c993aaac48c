"""An item is joined from JSON that `posts` rendered and JSON that the read adds."""

import pytest

from flows.posts.rendering import PostFields
from serving.paging.items import Item, ReadFields
from tests.support.api import SEARCH, edit, update
from tests.support.deployment import TIMELINES, follow, post

AWKWARD = 'a "quote", a } and a \\ \x01 \u2028 🧵'


def test_the_two_parts_have_the_documented_fields_once_each():
    parts = [*PostFields.__struct_fields__, *ReadFields.__struct_fields__]
    added = ["x", "explanation", "highlights", "pinned"]
    assert sorted(parts + added) == sorted(Item.__struct_fields__)


@pytest.mark.parametrize("rendered_bytes", [32_768, 0], ids=["by the shard", "by the server"])
def test_text_stays_text_on_every_route(deploy, monkeypatch, rendered_bytes):
    monkeypatch.setattr("flows.posts.rendering._MAX_RENDERED_BYTES", rendered_bytes)
    api = deploy(projections={*TIMELINES, *SEARCH})
    api.apply([follow("ada", "bo"), update("bo", handle='b"o}'), post("1", "bo", text=AWKWARD)])
    for text in (AWKWARD, f"{AWKWARD} again"):
        [found] = api.get("/v1/search", q="quote")["items"]
        assert found.pop("highlights") == [[3, 8]]
        assert (found["text"], found["author_handle"]) == (text, 'b"o}')
        alone = api.post("1")
        del alone["freshness"]
        assert [found] == api.home("ada") == [alone]
        api.send([edit("1", "bo", 1, text=f"{AWKWARD} again")])
