"""The boards of links and posts against plain counting, in any order and with repeats."""

from collections import defaultdict
from random import Random

from tests.serving.trends.boards import AT, HOUR, PROJECTIONS, board, like
from tests.support.api import delete, edit, update
from tests.support.deployment import event, post, repost

ACCOUNTS = [f"a{n}" for n in range(40)]
SILENT = {"a0": {"protected": True}, "a1": {"status": "suspended"}}


def traffic(rng):
    """An hour's events, and who in the end shares each link and engages with each post."""
    events = [update(name, 5, **fields) for name, fields in SILENT.items()]
    sharers, engagers = defaultdict(set), defaultdict(set)
    for post_id in map(str, range(40)):
        author, page, fate = rng.choice(ACCOUNTS), rng.randrange(8), rng.random()
        events.append(post(post_id, author, rng.randrange(99), f"a.com/{page}?utm_id={post_id}"))
        if fate < 0.15:
            events.append(delete(post_id, author, 200))
        elif fate < 0.3:
            page = rng.randrange(8)
            events.append(edit(post_id, author, 200, text=f"a.com/{page}"))
        likers, reposters = (set(rng.sample(ACCOUNTS, rng.randrange(8))) for _ in range(2))
        for actor in sorted(likers):
            events.append(like(actor, post_id, rng.randrange(100, HOUR)))
        for actor in sorted(reposters):
            events.append(repost(actor, post_id, rng.randrange(100, HOUR)))
        for kind, actors in (("like", likers), ("repost", reposters)):
            for actor in sorted(actors)[::4]:
                events.append(event(f"{kind}.removed", HOUR, actor_id=actor, post_id=post_id))
                actors.remove(actor)
        if fate >= 0.15 and author not in SILENT:
            sharers[f"https://a.com/{page}"] |= {author, *reposters} - SILENT.keys()
            engagers[post_id] = (likers | reposters) - {author, *SILENT}
    return events, {"link": sharers, "post": engagers}


def test_boards_match_exact_counts_whatever_the_order_repeats_and_shards(deploy):
    rng = Random(24)
    events, exact = traffic(rng)
    answers = []
    for shards in (1, 3):
        api = deploy(projections=PROJECTIONS, shards=shards)
        sent = events + rng.sample(events, len(events) // 2)
        rng.shuffle(sent)
        for part in range(3):
            api.apply(sent[part::3])
        for kind, accounts in exact.items():
            counts = {term: len(own) for term, own in accounts.items() if len(own) >= 3}
            assert len(counts) > 5 and board(api, kind, limit=50) == counts
        answers.append([api.get("/v1/trends", kind=kind, at=AT)["items"] for kind in exact])
    assert answers[0] == answers[1]
