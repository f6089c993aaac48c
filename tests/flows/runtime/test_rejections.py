import pytest

from connectors.log import Record
from flows.runtime.rejections import FEWEST_REJECTS, LETTERS_WITH_MESSAGES, TooManyRejects
from schemas.codec import Codec
from schemas.events import Relationship
from tests.support.deployment import START, post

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


def test_a_flow_stops_at_the_bound_on_letters_and_loses_no_record(deployment):
    deployment.restart({"posts.max_dead_letters": 5})
    take(deployment, [RUBBISH] * 5)
    deployment.apply([post("good", "bo")])
    deployment.backend.log.append([RUBBISH])
    deployment.send([post("after", "bo")])
    for _ in range(2):
        with pytest.raises(
            TooManyRejects, match=r"posts.max_dead_letters \(5\).* 0:6: not in Avro"
        ):
            deployment.catch_up()
        deployment.restart()
    assert deployment.workers["posts"].applied == {0: 6}

    letters = deployment.backend.dead_letters
    letters.remove("posts", [(0, 0)])
    deployment.catch_up()
    assert [each.offset for each in letters.read(10)] == [1, 2, 3, 4, 6]
    assert deployment.workers["posts"].shards[0].counters["posts"] == 2


def test_only_the_first_letters_copy_their_records(deployment):
    deployment.restart({"posts.max_rejected_share": 1})
    take(deployment, [RUBBISH] * (LETTERS_WITH_MESSAGES - 1))
    take(deployment, [RUBBISH] * 3)
    *whole, _, last = deployment.backend.dead_letters.scan()
    assert [each.message for each in whole] == [RUBBISH.value] * LETTERS_WITH_MESSAGES
    assert last.message == b"" and "it has 7 bytes in the log" in last.reason
