"""What Bluesky's authors chose, from their records to what readers get."""

from itertools import permutations
from random import Random
from urllib.parse import quote

import pytest

from connectors.bluesky.record_index import RecordIndex
from schemas.validation import to_json_fields
from tests.connectors.bluesky.captures import (
    ADA,
    BO,
    CY,
    create,
    delete,
    mapped,
    self_labels,
    sync,
    uri,
)
from tests.model.timelines import Model
from tests.support.api import EVERYTHING
from tests.support.deployment import ids

QUOTED, QUOTE, LIST = uri(ADA, "1"), uri(BO, "q"), uri(CY, "l", "list")
HIDING = self_labels("!no-unauthenticated")


def model_of(messages, **options):
    return Model(map(to_json_fields, mapped(*messages, **options)))


def quoting(second, quoted=QUOTED, operation="create"):
    return create(BO, "post", "q", second, operation, text="", embed={"record": {"uri": quoted}})


def gate(did, second, *quotes):
    return create(did, "postgate", "1", second, post=uri(did, "1"), detachedEmbeddingUris=quotes)


@pytest.mark.parametrize(
    ("gates", "is_detached"),
    [
        ([gate(ADA, 2, QUOTE)], True),
        ([gate(ADA, 2, QUOTE), gate(ADA, 3)], False),
        ([gate(ADA, 2, QUOTE), delete(ADA, "postgate", "1", 2)], False),
        ([gate(ADA, 2, QUOTE), delete(ADA, "postgate", "1", 3), gate(ADA, 4, QUOTE)], True),
        # Another's gate neither detaches it nor undoes that, and nor does a rewrite.
        ([gate(CY, 2, QUOTE)], False),
        ([gate(ADA, 2, QUOTE), gate(BO, 3, QUOTE), gate(BO, 4)], True),
        ([gate(ADA, 2, QUOTE), quoting(3, uri(BO, "1"), "update")], True),
    ],
)
def test_only_the_quoted_posts_latest_gate_detaches_a_quote_in_any_order(gates, is_detached):
    for order in permutations([quoting(1), *gates]):
        for messages in (order, order * 2):
            assert (model_of(messages).post(QUOTE)["quote_of"] is None) == is_detached, order


def shown(model):
    return {
        "posts": [post_id[-4:] for post_id in ids(model.user_posts(ADA, ADA))],
        "follows": set(model.state.edges["follow", ADA]),
        "blocks": set(model.state.edges["block", ADA]),
        "labels": model.profile(ADA)["labels"],
    }


def test_a_sync_voids_what_is_not_sent_again_and_lifts_no_block_meanwhile():
    def records(second, rkey, other):
        return [
            create(ADA, "post", rkey, second, text="", createdAt="2026-01-05T10:00:00Z"),
            *(create(ADA, name, rkey, second, subject=other) for name in ("follow", "block")),
        ]

    history = [*records(1, "kept", BO), *records(1, "lost", CY), sync(ADA, 9)]
    history.append(create(ADA, "profile", "self", 1, labels=HIDING))
    hidden = {"blocks": {BO, CY}, "labels": ["!no-unauthenticated"]}
    resent = {"posts": ["kept"], "follows": {BO}}
    rng = Random(0)
    for more, expected in (
        ([], hidden | {"posts": [], "follows": set()}),
        (records(9, "kept", BO), hidden | resent),
        ([delete(ADA, "like", "1", 700)], resent | {"blocks": {BO}, "labels": []}),
    ):
        history += more
        assert shown(model_of(history)) == expected
        for _ in range(12):
            mixed = rng.sample(history * 2, 2 * len(history))
            assert shown(model_of(mixed)) == expected, mixed


def test_a_sync_leaves_the_collections_that_are_not_read(tmp_path):
    with RecordIndex(tmp_path / "index.sqlite") as index:
        mapped(create(ADA, "follow", "1", 1, subject=BO), record_index=index)
        assert mapped(sync(ADA, 2), record_index=index, collections=["post"]) == []
        assert [event.type for event in mapped(sync(ADA, 2), record_index=index)] == [
            "follow.removed"
        ]


def test_a_block_of_a_list_follows_its_members_in_any_order():
    posts = [create(did, "post", "1", 0, text="") for did in (ADA, BO)]
    blocked = [
        create(ADA, "listblock", "1", 1, subject=LIST),
        create(CY, "listitem", "1", 2, subject=BO, list=LIST),
    ]
    endings = (
        delete(ADA, "listblock", "1", 3),
        delete(CY, "listitem", "1", 3),
        delete(CY, "list", "l", 3),
    )
    for ending in ([], *([each] for each in endings)):
        for order in permutations(blocked + ending):
            model = model_of([*posts, *order])
            seen = model.post(uri(ADA, "1"), BO), model.post(uri(BO, "1"), ADA)
            assert list(map(bool, seen)) == [bool(ending)] * 2


def test_no_route_shows_a_labelled_author_without_a_viewer_until_the_label_goes(shared):
    authors = [f"did:plc:shy{number}" for number in range(8)]
    shy, own = authors[0], uri(authors[0], "1")
    reply = {"parent": {"uri": own}}
    shared.apply(
        mapped(
            *(create(did, "post", "1", 1, text=f"#eclipse secret{did[-1]}") for did in authors),
            create(CY, "post", "r", 2, text="eclipse", reply=reply, embed={"record": {"uri": own}}),
            create(CY, "repost", "r", 2, subject={"uri": own}),
            create(shy, "like", "1", 2, subject={"uri": uri(CY, "r")}),
            create(shy, "follow", "1", 2, subject=CY),
            create(shy, "profile", "self", 2, displayName="secret0"),
        )
    )
    post, answer = (f"/v1/posts/{quote(each, safe='')}" for each in (own, uri(CY, "r")))
    paths = [
        *(post, f"/v1/posts?ids={own}", answer, f"{answer}/thread", f"{answer}/likes"),
        *(f"/v1/users/{shy}", f"/v1/users?ids={shy}", f"/v1/users/{shy}/posts"),
        *(f"/v1/users/{CY}/followers", f"/v1/users/{CY}/posts?include_reposts=true"),
        *(f"/v1/search?q=eclipse&sort={sort}" for sort in ("latest", "top", "relevance")),
        "/v1/search/accounts?q=secret",
        "/v1/trends/%23eclipse?at=latest",
    ]

    def showing(viewer=""):
        added = {
            path: f"{'&' if '?' in path else '?'}viewer={viewer}" * bool(viewer) for path in paths
        }
        return [path for path in paths if "secret0" in shared.http.get(path + added[path]).text]

    assert showing() == paths
    shared.send(mapped(create(shy, "profile", "self", 3, displayName="secret0", labels=HIDING)))
    for _ in ("acknowledged", "applied"):
        assert (showing(), showing(BO)) == ([], paths)
        shared.catch_up("graph")
    shared.apply(mapped(create(shy, "profile", "self", 4, displayName="secret0")))
    assert showing() == paths


def test_a_detached_quote_is_not_shown_listed_or_counted_until_that_is_undone(shared, tmp_path):
    def state():
        listed = ids(shared.traverse(f"/v1/posts/{quote(QUOTED, safe='')}/quotes"))
        notified = [each["kind"] for each in shared.traverse(f"/v1/users/{ADA}/notifications")]
        return bool(shared.post(QUOTE)["quoted"]), listed, notified

    with RecordIndex(tmp_path / "index.sqlite") as index:
        shared.apply(mapped(create(ADA, "post", "1", 0, text=""), quoting(1), record_index=index))
        shared.send(mapped(gate(ADA, 2, QUOTE), record_index=index))
        assert state() == (False, [], [])
        shared.catch_up("posts", "counters")
        assert (state(), shared.post(QUOTED)["counts"]["quotes"]) == ((False, [], []), 0)
        shared.apply(mapped(delete(ADA, "postgate", "1", 3), record_index=index))
    assert (state(), shared.post(QUOTED)["counts"]["quotes"]) == ((True, [QUOTE], ["quote"]), 1)


def test_search_trends_and_for_you_find_a_post_by_its_second_language(deploy):
    api, authors = deploy(projections=EVERYTHING), [f"did:plc:both{n}" for n in range(8)]
    fields = {"text": "good morning / guten Morgen #dawn", "langs": ["en", "de-AT"]}
    likes = [create(did, "like", "1", 2, subject={"uri": uri(authors[0], "1")}) for did in authors]
    api.apply(mapped(*(create(did, "post", "1", 1, **fields) for did in authors), *likes))

    def found(lang):
        answers = [
            api.get("/v1/search", q=f"morgen lang:{lang}")["items"],
            api.get("/v1/trends/%23dawn", locale=lang, at="latest")["posts"],
            api.get("/v1/trends", locale=lang, at="latest", kind="post")["items"],
            api.get("/v1/users/reader/for-you", lang=lang)["items"],
        ]
        return list(map(bool, answers))

    assert (found("en"), found("de"), found("fr")) == ([True] * 4, [True] * 4, [False] * 4)
    assert api.get("/v1/trends/%23dawn", at="latest")["uses"] == len(authors)
    api.apply(mapped(*(delete(did, "post", "1", 3) for did in authors)))
    assert not any(uses for _, uses in api.get("/v1/volume", locale="de")["hours"])
