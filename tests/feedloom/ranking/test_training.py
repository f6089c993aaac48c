"""`rank train` and `rank evaluate`, on readers whose taste no built-in ranking expects."""

import json
import sys
from contextlib import closing

import numpy as np
import pytest
from typer.testing import CliRunner

from feedloom.cli import app
from feedloom.ranking.fitting import FITTED, Choice, choices_in, fit
from feedloom.ranking.history import History
from feedloom.ranking.replay import open_replay
from feedloom.shared_settings import with_shared
from schemas import times
from schemas.errors import FeedloomError
from serving.for_you_settings import BUILT_IN, DEFAULT_VERSION
from tests.support.api import delete, update
from tests.support.deployment import START, TIMELINES, edge, event, follow, post

PROJECTIONS = (*TIMELINES, "counters", "engagements")
READERS = [f"r{n}" for n in range(10)]
HOUR = 3_600


def history():
    """Each reader works through their own authors' posts, oldest first."""
    events = []
    for n, reader in enumerate(READERS):
        for k in range(40):
            author = f"a{n}.{k}"
            events += [follow(reader, author), post(f"p{n}.{k}", author, k * HOUR)]
        events += [
            event("like.created", (50 + k) * HOUR + n, actor_id=reader, post_id=f"p{n}.{k}")
            for k in range(20)
        ]
    return events


def rank(api, *arguments):
    arguments = ["rank", *arguments, "--data", str(api.settings.data)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def test_a_trained_version_wins_on_later_splits_and_serves_in_a_trial(deploy):
    api = deploy(projections=PROJECTIONS)
    api.apply(history())
    trained = json.loads(rank(api, "train", "--json"))
    present, new, *baselines = trained["evaluation"]["results"]
    assert (present["name"], new["name"]) == (DEFAULT_VERSION, "trained-1")
    assert new["difference"] > new["margin"] and new["ndcg"] > 0.8
    assert all(each["is_baseline"] and each["ndcg"] < 0.5 for each in baselines)
    assert trained["weights"]["less"] == BUILT_IN[DEFAULT_VERSION]["less"]
    assert not list(api.settings.data.glob("*scratch*"))

    lines = rank(api, "evaluate", "trained-1", "1").splitlines()
    assert lines[2].split() == ["trained-1", "version", f"{new['ndcg']:.3f}"]
    assert lines[3].startswith("1 ") and lines[-2].startswith("neighbours")
    with pytest.raises(FeedloomError, match="already a version trained-1"):
        rank(api, "train", "trained-1")

    saved = with_shared(api.settings, api.backend.documents()).for_you.weights
    trial = {"weights": saved, "trial_version": "trained-1", "trial_mode": "serve"}
    api.restart({f"for_you.{name}": value for name, value in trial.items()})
    page = api.get("/v1/users/r0/for-you", explain=True)
    assert (page["ranking"]["version"], page["items"][0]["post_id"]) == ("trained-1", "p0.20")
    for explained in (item["explanation"] for item in page["items"]):
        parts = {
            name: each * explained["features"][name] for name, each in trained["weights"].items()
        }
        assert explained["contributions"] == pytest.approx(parts)
        assert explained["score"] == pytest.approx(sum(parts.values()))


def test_features_are_servings_own_and_nothing_after_a_split_shapes_them(deploy, tmp_path):
    split_second = 62 * HOUR
    split = times.format_time(START + split_second * times.SECOND)
    past = [each for each in history() if each["at"] < split]
    future = [each for each in history() if each["at"] >= split]
    future += [
        delete("p0.30", "a0.30", split_second),
        update("a1.31", split_second, protected=True),
    ]
    future += [
        edge("mute.created", "r2", "a2.32", split_second),
        post("late", "a3.0", split_second),
    ]
    future += [event("feedback.created", split_second, actor_id="r4", post_id="p4.33", kind="less")]
    everything, then = deploy(projections=()), deploy(projections=PROJECTIONS)
    everything.send(future + past + past)  # The log's order and repeats do not matter either.
    then.apply(past)

    read = History(everything.backend, tmp_path, until=times.LATEST, max_acts=10_000, readers=10)
    with closing(read), open_replay(read, tmp_path, everything.settings, ()) as replay:
        moment = next(moments := replay.moments(held_out=False))
        assert times.format_time(moment.split.at) == split
        assert moment.split.wanted == {each: {f"p{each[1]}.12"} for each in READERS}
        for reader in READERS:
            replayed = {each.place.post_id: each.features for each in moment.ranked(reader).scored}
            items = then.get(f"/v1/users/{reader}/for-you", limit=10, explain=True)["items"]
            assert all(
                replayed[each["post_id"]] == each["explanation"]["features"] for each in items
            )
            assert {f"p{reader[1]}.{k}" for k in range(12, 40)} <= replayed.keys() - {"late"}
        assert len(list(choices_in([moment]))) == len(READERS) and "late" not in replayed
        moments.close()
    fitted_on, held_out = (
        [each.at for each in read.splits if each.is_held_out == is_held]
        for is_held in (False, True)
    )
    assert max(fitted_on) < min(held_out)


def test_only_the_newest_acts_and_their_readers_edges_are_kept(deploy, tmp_path):
    api = deploy(projections=())
    api.send([*history(), *(follow(f"lurker{n}", "a0.0") for n in range(50))])
    with closing(
        History(api.backend, tmp_path, until=times.LATEST, max_acts=100, readers=2)
    ) as read:
        assert len(read.acts) == 100 and read.acts[0].at == START + 60 * times.HOUR
        assert all(len(split.wanted) <= 2 for split in read.splits)
        events = list(read.between(times.EARLIEST, times.LATEST))
    assert not any(getattr(each, "actor_id", "").startswith("lurker") for each in events)


def test_the_fit_finds_planted_weights_and_leaves_what_it_cannot_see():
    rng, planted = np.random.default_rng(1), np.zeros(len(FITTED))
    planted[:2] = 1.5, -1
    choices = []
    for _ in range(1_000):
        features = rng.normal(size=(20, len(FITTED)))
        features[:, FITTED.index("trending")] = 0
        chosen = np.argmax(features @ planted + rng.gumbel(size=20))
        choices.append(Choice(features, np.arange(20) == chosen))
    weights = fit(choices, {"trending": 0.5, "less": -3})
    assert (weights.pop("less"), weights["trending"]) == (-3, 0.5)
    found = np.array([(weights | {"trending": 0})[name] for name in FITTED])
    assert found * 1.5 / found[0] == pytest.approx(planted, abs=0.15) and 1.5 < found[0] < 3
    with pytest.raises(FeedloomError, match="only 5 readers"):
        fit(choices[:5], {})


def test_what_cannot_be_done_is_refused_with_its_cause(deploy, monkeypatch):
    api = deploy(projections=())
    for arguments, cause in (
        (["train"], "too little to judge by"),
        (["evaluate"], "too little to judge by"),
        (["evaluate", "fitted1"], "did you mean 'fitted-1'"),
        (["train", "1"], "already a version"),
        (["train", "--until", "soon"], "--until"),
    ):
        with pytest.raises(FeedloomError, match=cause):
            rank(api, *arguments)
    monkeypatch.setitem(sys.modules, "scipy", None)
    with pytest.raises(FeedloomError, match=r"feedloom\[rank\]"):
        rank(api, "train")
