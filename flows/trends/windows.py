"""Event-time buckets, and which of them make up a window and its baselines."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from schemas.times import DAY, SECOND

FIVE_MINUTES = 300 * SECOND
HOUR = 12 * FIVE_MINUTES
# A bucket tells this many parts of itself apart, so a window need not end where a bucket does.
SLOTS = 12
ALL_LOCALES = "all"

WindowName = Literal["5m", "1h", "24h"]
WINDOW_LENGTHS: dict[WindowName, int] = {"5m": FIVE_MINUTES, "1h": HOUR, "24h": DAY}

_SEASONAL_DAYS = 7
_SEASONAL_HALF_LIFE_DAYS = 3
# With fewer five-minute buckets left before a window, hourly ones serve it better.
_FEWEST_FINE_BUCKETS = 3


class Bucket(Struct, array_like=True, frozen=True, gc=False):
    span: int
    start: int
    locale: str


# Buckets, each with its weight.
Baseline = list[tuple[Bucket, float]]


class Window(Struct, array_like=True):
    """From `start` up to but not including `end`, both on the edge of a slot."""

    locale: str
    span: int
    start: int
    end: int
    # A term must stand out against every one of these.
    baselines: list[Baseline]
    # Earlier five-minute buckets are gone, and are read as slots of their hours.
    fine_from: int

    def buckets(self) -> list[Bucket]:
        starts = range(floor_to(self.start, self.span), self.end, self.span)
        return [Bucket(self.span, start, self.locale) for start in starts]

    def parts(self) -> range:
        """Its twelfths. Where five-minute buckets are gone, that window has only the last."""
        return range(0 if self.end - self.start >= self.span else SLOTS - 1, SLOTS)

    def parts_of(self, bucket: Bucket) -> list[int]:
        """For each slot of the bucket, the twelfth of the window that it is in, or -1."""
        slot = self.span // SLOTS
        count = (self.end - self.start) // slot
        first = (bucket.start - self.start) // slot
        return [
            (SLOTS * index + SLOTS - 1) // count if 0 <= index < count else -1
            for index in range(first, first + SLOTS)
        ]

    def times_of(self, part: int) -> tuple[int, int]:
        length = self.end - self.start
        if length < self.span:  # It is a single slot.
            return self.start, self.end
        return self.start + part * length // SLOTS, self.start + (part + 1) * length // SLOTS


def floor_to(at: int, step: int) -> int:
    return at - at % step


def plan_window(locale: str, name: WindowName, at: int, horizons: Mapping[int, int]) -> Window:
    """The window that ends at `at`. For each span, buckets before its horizon are gone."""
    length = WINDOW_LENGTHS[name]
    fine_needed_from = at - (1 + _FEWEST_FINE_BUCKETS) * FIVE_MINUTES
    is_fine = name == "5m" and horizons[FIVE_MINUTES] <= fine_needed_from
    span = FIVE_MINUTES if is_fine else HOUR
    end = -floor_to(-at, span // SLOTS)
    start = end - length
    # Or a window would be compared with a past that ends up to an hour before it.
    last_minutes = [
        (Bucket(FIVE_MINUTES, start_at, locale), 1.0)
        for start_at in range(floor_to(start, HOUR), floor_to(start, FIVE_MINUTES), FIVE_MINUTES)
    ]
    if name == "24h":
        baselines = [last_minutes + _recent(locale, HOUR, start, count=72, half_life=24)]
    else:
        baselines = [
            last_minutes + _recent(locale, HOUR, start, count=24, half_life=6),
            _same_time_of_day(locale, start, end),
        ]
    if name == "5m":
        baselines.append(_recent(locale, FIVE_MINUTES, start, count=24, half_life=6))
    oldest = {HOUR: horizons[HOUR], FIVE_MINUTES: min(horizons.values())}
    kept = [
        [(bucket, weight) for bucket, weight in baseline if bucket.start >= oldest[bucket.span]]
        for baseline in baselines
    ]
    return Window(locale, span, start, end, kept, horizons[FIVE_MINUTES])


def _recent(locale: str, span: int, before: int, *, count: int, half_life: int) -> Baseline:
    newest = floor_to(before, span) - span
    return [
        (Bucket(span, newest - age * span, locale), 0.5 ** (age / half_life))
        for age in range(count)
    ]


def _same_time_of_day(locale: str, start: int, end: int) -> Baseline:
    overlaps = {
        hour: (min(end, hour + HOUR) - max(start, hour)) / (end - start)
        for hour in range(floor_to(start, HOUR), end, HOUR)
    }
    weights = [0.5 ** (age / _SEASONAL_HALF_LIFE_DAYS) for age in range(_SEASONAL_DAYS)]
    return [
        (Bucket(HOUR, hour - days * DAY, locale), overlap * weight)
        for days, weight in enumerate(weights, 1)
        for hour, overlap in overlaps.items()
    ]
