"""Thins out a source that repeats a profile with every post, and a post with every repost.

Only recent ones are remembered. A repeat that slips through changes no answer.
"""

from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from connectors.read_summary import Outcomes
from schemas.events import AccountUpdated, PostPublished

_MAX_PROFILES = 25_000


def without_repeats(outcomes: Outcomes, remembered: int = 100_000) -> Outcomes:
    profiles, number = _Profiles(min(remembered, _MAX_PROFILES)), 0
    posts: OrderedDict[int, None] = OrderedDict()
    for number, outcome in outcomes:
        if type(outcome) is AccountUpdated and _is_sighting(outcome):
            for update in profiles.see(outcome):
                yield number, update
        elif type(outcome) is not PostPublished:
            yield number, outcome
        elif (digest := hash(tuple(vars(outcome).values()))) not in posts:
            posts[digest] = None
            if len(posts) > remembered:
                posts.popitem(last=False)
            yield number, outcome
    for update in profiles.held_back():
        yield number, update


class _Profiles:
    """Passes on an account's first sighting at once, and its latest at the end.

    Dropping the repeats outright would lose the latest time, and then a handle from another file,
    dated in between, would win or lose by the order of the lines.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        # For each account, and which fields were given: the latest, and whether it is held back.
        self._latest: OrderedDict[Any, tuple[AccountUpdated, bool]] = OrderedDict()

    def see(self, update: AccountUpdated) -> Iterator[AccountUpdated]:
        key = (
            update.account_id,
            update.handle is None,
            update.display_name is None,
            update.bio is None,
            update.avatar is None,
            # A label may hide the account, so other labels are not held back.
            update.labels,
        )
        known = self._latest.get(key)
        if known is None:
            self._latest[key] = update, False
            yield update
            if len(self._latest) > self._capacity:
                yield from self._forget_oldest()
            return
        self._latest.move_to_end(key)
        if update.at > known[0].at:
            self._latest[key] = update, True
        elif update.at == known[0].at and update != known[0]:  # A tie is settled field by field.
            yield update

    def held_back(self) -> Iterator[AccountUpdated]:
        while self._latest:
            yield from self._forget_oldest()

    def _forget_oldest(self) -> Iterator[AccountUpdated]:
        _, (update, is_held_back) = self._latest.popitem(last=False)
        if is_held_back:
            yield update


def _is_sighting(update: AccountUpdated) -> bool:
    return (update.status, update.protected, update.data) == (None,) * 3
