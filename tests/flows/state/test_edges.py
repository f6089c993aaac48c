"""What is made for a batch of edges at once is what each would get alone."""

from flows.notifications.edges import offered_edges
from flows.notifications.origins import PROMPT, origin_of
from flows.state.edges import edge_stamp, edge_stamps, packed, signed, stamp_time
from flows.state.keys import signed_part
from schemas.events import Engagement
from schemas.times import EARLIEST, LATEST

ACTS = [
    Engagement(type=type, at=at, actor_id="a", post_id="p")
    for type in ("like.created", "like.removed")
    for at in (EARLIEST, -1, 0, 256, 1 << 50, LATEST)
]


def test_stamps_and_ranks():
    stamps = edge_stamps(ACTS)
    expected = [edge_stamp(act).to_bytes(8) + signed_part(-act.at) for act in ACTS]
    assert packed(stamps, signed(-stamp_time(stamps))) == expected
    assert packed(edge_stamps([])) == []


def test_origins():
    for arrived in (256 + PROMPT, 257 + PROMPT):
        assert offered_edges(ACTS, [arrived] * len(ACTS)) == [
            edge_stamp(act).to_bytes(8) + origin_of(act.at, arrived) * (act.type == "like.created")
            for act in ACTS
        ]
