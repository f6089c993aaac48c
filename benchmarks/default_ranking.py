"""`python -m benchmarks.default_ranking PUBLIC_DATA` fits For You's built-in weights again.

It is `feedloom rank train` on two public sets together, each cut off so that a benchmark has
later splits to report on. Neither has a follow graph that foretells much, so a smaller sample of
synthetic readers, from a seed that no benchmark uses, joins them for the weights of the network.
"""

import json
import sys
from collections.abc import Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path

from benchmarks import tastes
from benchmarks.product import encoded
from benchmarks.real_engagements import ciao_ratings, follows_in, twitter_shares
from connectors.filesystem.scratch import scratch_directory
from feedloom.configuration import load_settings
from feedloom.data_directory import open_backend
from feedloom.ranking.fitting import Choice, choices_in, fit
from feedloom.ranking.history import History
from feedloom.ranking.replay import open_replay
from schemas.events import Event
from schemas.times import LATEST, parse_time
from serving.for_you_settings import BUILT_IN

_ACTS, _READERS, _SYNTHETIC_READERS = 300_000, 200, 70
# A quiet day, and one with five times the traffic.
_ENDS_OF_SHARES = ("2010-09-24T00:00:00Z", "2010-09-25T18:00:00Z")
_SEED = 101


def _choices(events: Sequence[Event], until: int, readers: int) -> list[Choice]:
    with scratch_directory() as scratch:
        settings = load_settings({"data": scratch / "data"})
        with closing(open_backend(settings)) as backend:
            backend.log.append(list(encoded(events)))
            history = History(backend, scratch, until=until, max_acts=_ACTS, readers=readers)
        with closing(history), open_replay(history, scratch, settings, ()) as replay:
            moments = chain(replay.moments(held_out=False), replay.moments(held_out=True))
            return list(choices_in(moments))


def main(data: Path) -> None:
    ratings = ciao_ratings(data)
    trust = follows_in(data / "ciao/trust.tsv.gz", ratings[0].at)
    shares = twitter_shares(data)
    choices = [
        choice for end in _ENDS_OF_SHARES for choice in _choices(shares, parse_time(end), _READERS)
    ]
    choices += _choices([*trust, *ratings], parse_time("2008-07-01T00:00:00Z"), _READERS)
    choices += _choices(tastes.generate(_SEED, 2_000).past, LATEST, _SYNTHETIC_READERS)
    print(json.dumps(fit(choices, BUILT_IN["1"]), indent=4))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
