"""What `verify` compares in `engagements`: the facts that are kept, however they are stored."""

from collections.abc import Iterator

from flows.contents import Comparison, Contents, Difference, Fact, show_stamp
from flows.engagements.facts import Kind
from flows.engagements.shard import EngagementsShard


def _facts(shard: EngagementsShard) -> Iterator[Fact]:
    facts = shard.refresh().facts
    rows = zip(facts.kinds.tolist(), *facts.ids[facts.numbers], facts.stamps.tolist(), strict=True)
    for kind, *ids, stamp in rows:
        yield (Kind(kind).name.lower(), *ids), show_stamp(stamp)


def _differences(comparison: Comparison) -> Iterator[Difference]:
    return comparison.facts("engagement", _facts(comparison.found), _facts(comparison.fresh))


VERIFICATION = Contents(_differences)
