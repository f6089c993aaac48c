"""`engagements` against a naive model, whatever the order, the repeats and the shards."""

from contextlib import closing
from random import Random

import pytest

from connectors.shard_store import ShardStore, StoreTuning
from flows.engagements import PROJECTION
from flows.engagements.clock import Clock, clock_of
from flows.engagements.links import joined
from flows.engagements.shard import EngagementsShard
from flows.shard import Delivery, ProjectionSettings
from flows.state.checkpoint import ShardIdentity
from flows.state.keys import id_hash, shard_of
from schemas.events import AccountUpdated, Engagement, PostDeleted, PostEdited, PostPublished
from schemas.times import HOUR, LATEST
from tests.support.deployment import START

ACCOUNTS = [f"a{number}" for number in range(12)]
POSTS = [f"p{number}" for number in range(40)]
CLOCK = Clock(START + 30 * HOUR, 3 * HOUR, START + 16 * HOUR)


class Shards:
    def __init__(self, path, count):
        self.path, self.count, self.all = path, count, []
        self.reopen()

    def reopen(self):
        self.close()
        self.all = [
            EngagementsShard(
                ShardStore(self.path / str(number), StoreTuning()),
                ShardIdentity("engagements", 1, 1, number, self.count, "log"),
                ProjectionSettings(),
            )
            for number in range(self.count)
        ]

    def close(self):
        for shard in self.all:
            shard.store.close()

    def apply(self, events):
        for number, shard in enumerate(self.all):
            own = [
                event
                for event in events
                if (owners := PROJECTION.owners(event)) is None
                or number in [shard_of(owner, self.count) for owner in owners]
            ]
            shard.reapply(Delivery(number, {}, {}, own, [LATEST] * len(own), []))
            shard.maintain()

    def links(self, query, ids, until=LATEST, each=1_000):
        links = joined([getattr(shard, query)(ids, until, each) for shard in self.all], each)
        found = {name: [] for name in ids}
        for asked, other, at in zip(links.asked, links.others, links.times, strict=True):
            found[ids[asked]].append((at, links.ids[other]))
        return found

    def popular(self, languages=(), until=LATEST):
        parts = [shard.popular(list(languages), until, CLOCK, 100) for shard in self.all]
        return {post.post_id: post.momentum for part in parts for post in part}


def history(rng):
    def at():
        return START + rng.randrange(30) * HOUR

    authors, events = {post_id: rng.choice(ACCOUNTS) for post_id in POSTS}, []
    for post_id, author_id in authors.items():
        ids, written = {"post_id": post_id, "author_id": author_id}, at()
        fields = rng.choice([{}, {}, {"reply_to": "p0"}, {"quote_of": rng.choice(POSTS)}])
        audience = rng.choice(["public"] * 5 + ["followers"])
        lang = rng.choice([None, "en", "EN-gb", "de"])
        events += [
            PostPublished(at=written, text="", lang=lang, audience=audience, **ids, **fields)
        ]
        events += rng.choice(
            [
                *[[]] * 6,
                [PostDeleted(at=at(), **ids)],
                [PostDeleted(at=at(), post_id=post_id, author_id="forger")],
                [PostEdited(at=written + 1, audience=rng.choice(["public", "followers"]), **ids)],
            ]
        )
    kinds = ["like.created"] * 3 + ["repost.created", "like.removed", "repost.removed"]
    for _ in range(400):
        ids = {"actor_id": rng.choice(ACCOUNTS), "post_id": rng.choice([*POSTS, "unknown"])}
        events.append(Engagement(type=rng.choice(kinds), at=at(), **ids))
    for account_id in ACCOUNTS[:3] * 2:
        status = rng.choice(["active", "suspended", "deleted"])
        events.append(AccountUpdated(at=at(), account_id=account_id, status=status))
    return events


def naive_acts(events):
    """By account and post, the time of the first act that stands."""
    posts, edges, statuses, audiences, deleted = {}, {}, {}, {}, set()
    for event in sorted(events, key=lambda each: (each.at, each.type.endswith("removed"))):
        if isinstance(event, PostPublished):
            posts[event.post_id] = event
        if isinstance(event, PostPublished | PostEdited):
            audiences[event.post_id] = event.audience
        elif isinstance(event, PostDeleted):
            deleted.add((event.post_id, event.author_id))
        elif isinstance(event, Engagement):
            edges[event.type[0], event.actor_id, event.post_id] = event
        else:
            statuses.setdefault(event.account_id, []).append((event.at, event.status != "active"))
    inactive = {name for name, changes in statuses.items() if max(changes)[1]}
    gone = {
        name
        for name, post in posts.items()
        if (name, post.author_id) in deleted
        or audiences[name] == "followers"
        or post.author_id in inactive
    }
    acts = [(e.at, e.actor_id, e.post_id) for e in edges.values() if e.type.endswith("created")]
    for name in posts.keys() - gone:
        post = posts[name]
        targets = post.reply_to or name, post.quote_of
        acts += [(post.at, post.author_id, target) for target in targets if target]
    return posts, {
        (account_id, post_id): at
        for at, account_id, post_id in sorted(acts, reverse=True)
        if account_id not in inactive and post_id not in gone
    }


def shuffled_into(shards, events, rng):
    events = rng.sample(events * 2, 2 * len(events))
    for start in range(0, len(events), 150):
        shards.apply(events[start : start + 150])
        if rng.random() < 0.2:
            shards.reopen()


@pytest.mark.parametrize(("seed", "count"), [(1, 1), (2, 1), (3, 3), (4, 3)])
def test_answers_are_those_of_the_naive_model(tmp_path, monkeypatch, seed, count):
    monkeypatch.setattr("flows.engagements.shard._MAX_BLOCKS", 3)
    posts, acts = naive_acts(events := history(rng := Random(seed)))
    with closing(Shards(tmp_path, count)) as shards:
        shuffled_into(shards, events, rng)
        for until, each in ((LATEST, 1_000), (START + 17 * HOUR, 4)):
            past = {pair: at for pair, at in acts.items() if at <= until}
            for query, ids, side in (("acts_of", ACCOUNTS, 0), ("acts_on", POSTS, 1)):
                for name, found in shards.links(query, [*ids, "nobody"], until, each).items():
                    own = [(at, pair[1 - side]) for pair, at in past.items() if pair[side] == name]
                    assert found == sorted(own, key=lambda act: (act[0], id_hash(act[1])))[-each:]
            momenta = {}
            for (account_id, post_id), at in past.items():
                if (post := posts.get(post_id)) is None or post.reply_to is None:
                    weight = 1 / 8 if post and post.author_id == account_id else 1
                    weight *= 0.5 ** ((CLOCK.now - at) / CLOCK.half_life)
                    momenta[post_id] = momenta.get(post_id, 0) + weight
            assert shards.popular(until=until) == pytest.approx(momenta)
            for post_id in POSTS:
                author_id = posts[post_id].author_id if post_id in posts else None
                burst = sum(
                    0.5 ** (max(CLOCK.finer_now - at, 0) / (HOUR / 4))
                    / (8 if account_id == author_id else 1)
                    for (account_id, acted_on), at in past.items()
                    if acted_on == post_id
                )
                [found] = max(shard.attention([post_id], until, CLOCK) for shard in shards.all)
                assert found.burst == pytest.approx(burst)
            english = {name for name, post in posts.items() if post.lang in ("en", "EN-gb")}
            assert shards.popular(["en"], until).keys() == english & momenta.keys() != set()


def test_only_the_newest_are_kept_and_the_same_in_any_order(tmp_path, monkeypatch):
    monkeypatch.setattr("flows.engagements.facts.MAX_ENGAGEMENTS", 60)
    events, kept = history(Random(5)), []
    for seed in range(3):
        with closing(Shards(tmp_path / str(seed), 1)) as shards:
            shuffled_into(shards, events, Random(seed))
            [shard] = shards.all
            kept.append((shard.refresh().facts.encode(), shards.links("acts_of", ACCOUNTS)))
            assert len(list(shard.store.scan(b"B"))) <= 1
            assert 60 < len(shard.refresh().facts) <= 60 + 30 + 30 + 15
    assert kept[0] == kept[1] == kept[2]


def likes(count, every, start=START):
    return [
        Engagement(type="like.created", at=start + n * every, actor_id=f"a{n}", post_id="p")
        for n in range(count)
    ]


def test_the_clock_follows_the_pace_of_the_data_and_not_a_stray_act(tmp_path):
    with closing(Shards(tmp_path, 2)) as shards:

        def clock():
            return clock_of(shard.newest(LATEST).times for shard in shards.all)

        assert clock().half_life == 3 * HOUR
        shards.apply(likes(1_000, 24 * HOUR, START - 2_000 * 24 * HOUR))
        assert 600 < clock().half_life / (24 * HOUR) < 1_200
        shards.apply([like for like in likes(3_000, HOUR // 1_000) if int(like.actor_id[1:]) > 999])
        shards.apply(
            [Engagement(type="like.created", at=START + 9_999 * HOUR, actor_id="z", post_id="p")]
        )
        assert clock() == Clock(START + 3 * HOUR, 3 * HOUR, START + 35 * HOUR // 12)


def test_a_large_index_is_renewed_between_batches_and_not_by_queries(tmp_path, monkeypatch):
    monkeypatch.setattr("flows.engagements.shard._FEW_FACTS", 10)
    monkeypatch.setattr("flows.engagements.shard._REST", 1e9)
    with closing(Shards(tmp_path, 1)) as shards:
        shards.apply(likes(100, 1))
        assert len(shards.links("acts_on", ["p"])["p"]) == 100
        shards.apply(likes(105, 1)[100:])
        [shard] = shards.all
        assert len(shards.links("acts_on", ["p"])["p"]) == 100
        assert shard.gauges() == {"unindexed": 5}
        monkeypatch.setattr(shard, "_rests_until", 0)
        shard.maintain()
        assert len(shards.links("acts_on", ["p"])["p"]) == 105
