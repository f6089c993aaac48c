import pytest

from connectors.log import Record
from flows.runtime.rejections import FEWEST_REJECTS, TooManyRejects
from schemas.codec import Codec
from schemas.events import Relationship
from tests.deployment import START, post

RUBBISH = Record(b"key", b"rubbish")
OTHER = Record(
    b"key",
    Codec().encode(Relationship(type="follow.created", at=START, actor_id="a", target_id="b")),
)


@pytest.fixture
def deployment(deploy):
    return deploy({"log.partitions": 1}, projections=("posts",))


def take(deployment, records):
    deployment.backend.log.append(records)
    deployment.catch_up()


def test_flow_stops_before_it_commits_and_goes_on_when_told_to(deployment, capfd):
    deployment.apply([post("before", "bo")])
    deployment.backend.log.append([RUBBISH] * FEWEST_REJECTS)
    deployment.send([post("after", "bo")])
    with pytest.raises(
        TooManyRejects, match=r"1,000 of the last 1,002 .* 0:1000: not in Avro.*= 1"
    ):
        deployment.catch_up()
    assert deployment.workers["posts"].applied == {0: 1}
    assert deployment.backend.dead_letters.counts() == {}
    assert "panicked" not in capfd.readouterr().err

    deployment.restart({"posts.max_rejected_share": 1})
    deployment.catch_up()
    assert deployment.workers["posts"].shards[0].counters["posts"] == 2
    assert deployment.backend.dead_letters.counts() == {"posts": FEWEST_REJECTS}


def test_short_log_of_nothing_but_bad_records_goes_on_but_a_restart_forgets_none(deployment):
    take(deployment, [RUBBISH] * (FEWEST_REJECTS - 1))
    deployment.restart()
    take(deployment, [OTHER])
    with pytest.raises(TooManyRejects):
        take(deployment, [RUBBISH])


def test_small_share_never_stops_it_and_a_long_good_past_does_not_excuse_a_large_one(deployment):
    take(deployment, ([OTHER] * 7 + [RUBBISH]) * 2_000)
    with pytest.raises(TooManyRejects):
        take(deployment, [RUBBISH] * 2_300)
