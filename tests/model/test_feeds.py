"""Feeds against the naive model."""

import json
from functools import partial
from random import Random
from urllib.parse import quote

import pytest

from connectors.log import read_through
from feedloom.storage.compaction import Compactor
from schemas.validation import to_json_fields
from tests.model.feeds import (
    FEED_IDS,
    NO_OWNER,
    FeedsModel,
    assert_equals_feeds_model,
    feed_events,
    history_with_feeds,
)
from tests.model.scenarios import ACCOUNTS, shuffled_with_repeats
from tests.model.test_timelines import MODES, cramped
from tests.support.deployment import TIMELINES
from tests.support.verifying import differences

PROJECTIONS = (*TIMELINES, "search", "counters")
LONG = [pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 40)]


@pytest.mark.parametrize("seed", [0, 1, *LONG])
def test_hostile_history_gives_the_models_feeds_through_kills(deploy, seed):
    rng = Random(seed)
    events = shuffled_with_repeats(rng, history_with_feeds(rng))
    settings = cramped(rng, MODES[seed % 3]) | {"search.fresh_posts": 16}
    api = deploy(settings, projections=PROJECTIONS, shards=1 + seed % 2 * 2)
    half = len(events) // 2
    check = partial(assert_equals_feeds_model, has_budget=settings["reads.max_candidates"] > 4)
    api.apply(events[:half], finish=False)
    check(api, FeedsModel(events[:half]), rng, viewers=1)
    api.restart()
    api.apply(events[half:], finish=False)
    assert check(api, FeedsModel(events), rng, viewers=2 if seed < 2 else 5) > 30
    assert differences(api, "graph") == []


def test_exports_and_a_compacted_log_each_give_the_same_feeds_again(deploy, monkeypatch, tmp_path):
    monkeypatch.setattr("serving.listings.export._STEP_POSTS", 2)
    rng = Random(0)
    events = feed_events(rng)
    api = deploy(projections=(*TIMELINES, "counters"), shards=2)
    api.apply(shuffled_with_repeats(rng, events))

    def feeds_after(events):
        return [FeedsModel(events).feed(feed_id, None) for feed_id in FEED_IDS]

    answers = (f"/v1/users/{quote(owner, safe='')}/export" for owner in (*ACCOUNTS[:4], NO_OWNER))
    exported = [json.loads(line) for path in answers for line in api.http.get(path).iter_lines()]
    assert feeds_after(exported) == feeds_after(events)

    log, codec, compactor = api.backend.log, api.backend.codec, Compactor(tmp_path)
    compactor.scan(codec, read_through(log, log.head()))
    kept = [v for batch in read_through(log, log.head()) for v in compactor.compact(batch).values]
    compactor.close()
    assert feeds_after([to_json_fields(codec.decode(v)) for v in kept]) == feeds_after(events)
    assert len(kept) < len(events) / 2
