import pytest

from feedloom.ranking.baselines import Act, Baselines, acts_in, ndcg
from schemas.times import HOUR
from schemas.validation import validate
from tests.support.deployment import START, event, post, repost


def test_ndcg_is_one_for_the_best_order_and_ignores_what_is_below_the_top():
    assert ndcg(["a", "b", "x"], {"a", "b"}) == ndcg(list("abc"), set("abcd"), top=3) == 1
    assert ndcg(["x", "y", "a"], {"a"}) == pytest.approx(0.5)
    assert ndcg(["x", "a"], {"a"}, top=1) == ndcg([], {"a"}) == 0


def test_acts_are_writing_and_engaging_but_nothing_private_or_undone():
    events = [post("2", "ada", reply_to="1"), repost("bo", "2")]
    events += [
        event(kind, actor_id="cy", post_id="1") for kind in ("like.removed", "bookmark.created")
    ]
    expected = [Act(START, "ada", "2", True), Act(START, "ada", "1"), Act(START, "bo", "2")]
    assert list(acts_in(map(validate, events))) == expected


def test_each_baseline_prefers_what_its_name_says():
    def shared(post_id, hour, author_id, *others):
        acts = [Act(hour * HOUR + 1, other, post_id) for other in others]
        return [Act(hour * HOUR, author_id, post_id, True), *acts, *acts]

    acts = [
        *shared("classic", 0, "zed", *"abcdefgh"),
        *shared("followed", 1, "friend"),
        *shared("common1", 40, "twin", "ada", "a"),
        *shared("common2", 40, "twin", "ada"),
        *shared("hot", 48, "zed", *"abcd"),
        *shared("twin's", 48, "twin"),
        *shared("newest", 49, "zed"),
        *(Act(49 * HOUR, account_id, "never published") for account_id in "abcdefghijk"),
    ]
    baselines = Baselines(acts, {"ada": {"friend", "unknown"}})
    orders = {name: order("ada") for name, order in baselines.by_name().items()}
    assert {name: order[0] for name, order in orders.items()} == {
        "newest first": "followed",
        "most shared": "classic",
        "most shared lately": "hot",
        "co-engagement": "twin's",
        "neighbours": "twin's",
    }
    assert orders["newest first"][1] == "newest" and len(orders["most shared"]) == 5
    assert baselines.neighbours("stranger") == []
    assert [order("ada") for order in Baselines([]).by_name().values()] == [[]] * 5
