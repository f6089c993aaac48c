"""Decides for each post whether it is pushed to inboxes or left for readers to pull."""

from flows.home.settings import HomeSettings

# Used until a block has been timed. It errs low, as too much pull costs less than too much push.
_ASSUMED_REFS_PER_SECOND = 10_000_000
# A smaller block's time is mostly overhead, and says little about the rate.
_SMALLEST_TIMED_REFS = 100_000
_NEW_MEASURE_WEIGHT = 0.25


class Planner:
    def __init__(self, settings: HomeSettings) -> None:
        self._settings = settings
        self.refs_per_second = float(_ASSUMED_REFS_PER_SECOND)

    def record_write(self, refs: int, seconds: float) -> None:
        if refs >= _SMALLEST_TIMED_REFS and seconds > 0:
            self.refs_per_second += _NEW_MEASURE_WEIGHT * (refs / seconds - self.refs_per_second)

    def should_push(self, followers: int) -> bool:
        if self._settings.mode != "adaptive":
            return self._settings.mode == "push"
        return followers / self.refs_per_second <= self._settings.push_budget_seconds
