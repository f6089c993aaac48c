import logging
import time
from importlib.metadata import EntryPoint, EntryPoints

import pytest

from flows.places import Place
from schemas import times
from serving.for_you import ranking
from serving.for_you_settings import BUILT_IN, ForYouSettings
from serving.paging.pages import Candidates
from serving.pipelines.pipeline import Source
from tests.support.api import problem
from tests.support.deployment import TIMELINES, event, follow, ids, post

PROJECTIONS = (*TIMELINES, "counters")
PATH = "/v1/users/ada/for-you"
FRIENDS = ("bo", "cy", "di")


def like(actor_id, post_id, second=50):
    return event("like.created", second, actor_id=actor_id, post_id=post_id)


HISTORY = [
    *(follow("ada", it) for it in FRIENDS),
    *(post(f"{it}{n}", it, 3 * n + k) for k, it in enumerate(FRIENDS) for n in range(12)),
    *(post(f"far{n}", f"far{n}", n) for n in range(12)),
    *(like(FRIENDS[n % 3], f"far{n}") for n in range(12)),
    like("cy", "far0", 51),
    *(like("ada", f"bo{n}") for n in range(3)),
    post("own", "ada", 40),
    post("featured", "editor", 1),
]


@pytest.fixture
def plugged(monkeypatch):
    """Installs objects as another package's entry points would be."""
    installed = {"sources": [], "filters": [], "scorers": []}

    def plug(kind, name, value):
        monkeypatch.setattr(ranking, f"plugged_{name}", value, raising=False)
        installed[kind].append(EntryPoint(name, f"{ranking.__name__}:plugged_{name}", kind))

    monkeypatch.setattr("serving.for_you.plugins._installed", lambda it: EntryPoints(installed[it]))
    yield plug
    ranking._pipeline.cache_clear()


@pytest.fixture
def start(deploy):
    def start(**settings):
        api = deploy({f"for_you.{k}": it for k, it in settings.items()}, projections=PROJECTIONS)
        api.apply(HISTORY)
        return api

    return start


@pytest.mark.parametrize(("version", "top", "outside"), [("1", 4, 4), ("fitted-1", 7, 3)])
def test_a_page_is_ranked_varied_bounded_and_explained(start, version, top, outside):
    page = start(version=version).get(PATH, limit=10, explain=True)
    items, ranking = page["items"], page["ranking"]
    assert (ranking["version"], ranking["fallback"]) == (version, None)
    assert ranking["removed"]["not_engaged_with"] == 3
    assert items[0]["author_id"] == "bo" and "far0" in ids(items)[:top]
    assert next(item["post_id"] for item in items if item["author_id"] not in FRIENDS) == "far0"
    assert sum(it["author_id"] not in FRIENDS for it in items) == outside
    assert sum(it["author_id"] == "bo" for it in items) < 6
    for it in (it["explanation"] for it in items):
        assert it["score"] == pytest.approx(sum(it["contributions"].values()))
    [module] = page["modules"]
    assert module["accounts"][0] == {"account_id": "far0", "handle": None, "engaged_follows": 2}


def test_a_traversal_keeps_its_snapshot_and_version_and_never_repeats(start):
    api = start(weights={"2": {"affinity": -5}})
    page = api.get(PATH, limit=10)
    now = {"at": times.format_time(times.now())}
    api.apply([post("new", "bo") | now, *(like(f"x{n}", "di0") | now for n in range(50))])
    api.restart({"for_you.version": "2"})
    seen = ids(page["items"])
    while cursor := page["next_cursor"]:
        page = api.get(PATH, limit=10, cursor=cursor)
        assert page["ranking"]["version"] == "fitted-1"
        seen += ids(page["items"])
    assert len(seen) == len(set(seen)) == 33 + 11  # One like is not among cy's last four.
    assert api.get(PATH)["items"][0]["author_id"] != "bo"
    assert "new" in ids(api.traverse(PATH))


def test_without_fresh_features_it_is_the_home_and_says_so(start):
    api = start(max_feature_lag_seconds=0.01)
    home = [it for it in ids(api.home("ada")) if it not in ("own", "bo0", "bo1", "bo2")]
    api.send([like("x", "y")])
    api.catch_up(*TIMELINES)
    time.sleep(0.1)
    page = api.get(PATH, limit=20)
    assert (page["ranking"]["fallback"], ids(page["items"])) == ("stale_features", home[:20])
    assert "counters" in page["freshness"]["projections"]
    api.stop("counters")
    page = api.get(PATH, limit=20)
    assert (page["ranking"]["fallback"], ids(page["items"])) == ("source_failed", home[:20])
    assert page["ranking"]["failed_sources"] == ["engaged"]
    page = api.get("/v1/users/ada/home")
    assert page["items"][0]["counts"] is None and not page["freshness"]["stale"]


def test_plugins_add_a_source_a_filter_and_a_scorer(start, plugged):
    def slow(request, after, limit):
        time.sleep(0.02)
        return Candidates([Place(0, "own")], None)

    plugged(
        "sources", "picks", Source("picks", lambda *_: Candidates([Place(0, "featured")], None))
    )
    plugged("sources", "slow", Source("slow", slow, 0.01, "skip"))
    plugged("filters", "no_cy", lambda request, post: post.author_id != "cy")
    plugged("scorers", "longest", lambda post, features: {"length": len(post.text)})
    page = start(sources=["picks", "slow"], filters=["no_cy"], version="longest").get(PATH)
    assert page["items"][0]["post_id"] == "featured"
    assert "cy" not in {it["author_id"] for it in page["items"]}
    assert (page["ranking"]["fallback"], page["ranking"]["failed_sources"]) == (None, ["slow"])


def test_a_broken_scorer_falls_back_and_a_broken_filter_refuses(start, plugged):
    plugged("scorers", "broken", lambda post, features: {"all": float("nan")})
    plugged("filters", "raising", lambda request, post: 1 / 0)
    api = start(version="broken")
    assert api.get(PATH)["ranking"]["fallback"] == "scorer_failed"
    api.restart({"for_you.filters": ["raising"]})
    assert "raising" in problem(api.http.get(PATH), 503)["detail"]
    plugged("sources", "odd", Source("odd", lambda *_: Candidates([Place(0, "")], None)))
    api.restart({"for_you.filters": [], "for_you.sources": ["odd"]})
    assert "the source odd" in problem(api.http.get(PATH), 503)["detail"]


def test_a_setting_that_names_nothing_is_refused(cli):
    refusal = cli.run("settings", "set", "for_you.trial_version", "fited-1", status=2)
    assert "'fited-1' is unknown (did you mean 'fitted-1'?): choose from" in refusal.stderr


def test_a_page_is_refilled_past_what_is_filtered(start):
    api = start()
    api.apply([post(f"own{n}", "ada", 100 + n) for n in range(300)])
    assert len(api.get(PATH, limit=20)["items"]) == 20


@pytest.mark.parametrize(
    ("mode", "served"), [("shadow", {"fitted-1"}), ("serve", {"fitted-1", "2"})]
)
def test_a_trial_reaches_its_share_and_both_rankings_are_logged(start, caplog, mode, served):
    caplog.set_level(logging.INFO, "serving.for_you.trials")
    api = start(weights={"2": {"age": 9}}, trial_version="2", trial_percent=50, trial_mode=mode)
    api.apply([follow(f"r{n}", "bo") for n in range(20)])
    pages = [api.get(f"/v1/users/r{n}/for-you", limit=5) for n in range(20)]
    assert {it["ranking"]["version"] for it in pages} == served
    logged = [it.rankings for it in caplog.records if hasattr(it, "rankings")]
    assert 4 < len(logged) < 16 and logged[0]["fitted-1"] != logged[0]["2"]


def test_a_ranking_differs_from_its_base_or_else_from_the_first_version():
    weights = {"old": {"age": -2}, "new": {"base": "fitted-1", "age": "-2"}}
    settings = ForYouSettings(weights=weights)
    assert settings.weights_of("old") == BUILT_IN["1"] | {"age": -2}
    assert settings.weights_of("new") == BUILT_IN["fitted-1"] | {"age": -2}
    for bad, cause in (
        ({"base": "new"}, "a base is"),
        ({"agee": 1}, "agee"),
        ({"age": "nan"}, "age"),
    ):
        with pytest.raises(ValueError, match=cause):
            ForYouSettings(weights={"bad": bad})
