"""Times as people and programs write them. What could mean two times is refused."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from decimal import Decimal

from connectors.files.options import Options
from connectors.read_summary import ReadSummary
from schemas import times

_NUMBER = re.compile(r"-?\d{1,25}(?:[.,]\d{1,25})?", re.ASCII)
_PLAIN_TIME = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d", re.ASCII)
_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d\d?)([/.-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)", re.ASCII)
_YEAR_FIRST = re.compile(r"(?<!\d)(\d{4})[/.年-] ?(\d\d?)[/.月-] ?(\d\d?)(?!\d)日?", re.ASCII)
# In "GMT+0100" the sign is the usual one, though POSIX and dateutil would turn it round.
_NAME_BEFORE_OFFSET = re.compile(r"(?:GMT|UTC)(?=[+-]\d)")
_DOTTED_CLOCK = re.compile(r"(?<=\d[ T])(\d\d?)\.(\d\d)(?:\.(\d\d))?(?![\d.])")
_OFFSET = re.compile(r" ?([+-]\d\d?(?::?\d\d)?)(?: ?\(.*\)| UTC)?$")
_ORDERS = ("dmy", "mdy", "ymd")
_MICROSECONDS = {"seconds": 10**6, "milliseconds": 10**3}
_EXCEL_EPOCH = datetime(1899, 12, 30)
# 1973 to 2128 in seconds. No number is within these years in two units.
_FIRST_EPOCH, _LAST_EPOCH = 10**8, 5 * 10**9
_PER_SECOND = (1, 10**3, 10**6, 10**9)
_MAX_CHARACTERS = 80


class TimeParser:
    """Reads one file's times, and learns from them whether its day or its month comes first."""

    def __init__(self, options: Options, summary: ReadSummary, *, needs_zone: bool = False) -> None:
        self._zone = options.timezone
        self._format = options.date_format
        self._summary = summary
        self._needs_zone = needs_zone
        self._orders = {self._format} if self._format in _ORDERS else set(_ORDERS)
        # Those seen so far that the orders still open would read differently.
        self._ambiguous: dict[tuple[str, ...], str] = {}

    def learn(self, values: Iterable[object]) -> None:
        for value in values:
            if isinstance(value, str) and (found := _YEAR_LAST.search(value[:_MAX_CHARACTERS])):
                readings = self._readings(parts := found.group(1, 3, 4))
                if readings and readings.keys() != self._orders:
                    self._orders = set(readings)
                    ambiguous = self._ambiguous.items()
                    self._ambiguous = {
                        seen: text for seen, text in ambiguous if self._is_ambiguous(seen)
                    }
                if self._is_ambiguous(parts):
                    self._ambiguous.setdefault(parts, value)

    @property
    def is_settled(self) -> bool:
        return not self._ambiguous

    def doubt(self) -> str | None:
        """Why the dates that it has learnt from cannot be read yet."""
        if self._format is None or self._format in _ORDERS:
            for parts, text in self._ambiguous.items():
                return self._ambiguity(text, parts)
        return None

    def read(self, value: object, in_id: int | None = None) -> int:
        """`in_id` is the time in a tweet's id, which is better than a guess at the zone."""
        try:
            moment = self._read(value)
            return moment if isinstance(moment, int) else self._to_micros(moment, in_id)
        except OverflowError:
            raise ValueError(f"{str(value)[:40]!r} is outside the years 1 to 9999") from None

    def _read(self, value: object) -> int | datetime:
        if isinstance(value, datetime):
            return value
        if isinstance(value, date):
            return datetime(value.year, value.month, value.day)
        text = " ".join(str(value).split())
        if self._format and "%" in self._format:
            with suppress(ValueError, re.error):
                return datetime.strptime(text, self._format)
            raise ValueError(f"{text[:40]!r} does not fit --date-format {self._format!r}")
        if _PLAIN_TIME.fullmatch(text):  # The usual way, which needs none of the searches below.
            with suppress(ValueError):
                return datetime.fromisoformat(text)
        if _NUMBER.fullmatch(text):
            return self._from_number(text)
        with suppress(ValueError):
            return times.parse_time(text)
        is_text = isinstance(value, str) and len(text) <= _MAX_CHARACTERS
        if not (is_text and any(map(str.isdigit, text))):
            raise ValueError(f"{text[:40]!r} is not a time")
        return self._from_text(text)

    def _from_number(self, text: str) -> int | datetime:
        number = Decimal(text.replace(",", "."))
        if self._format == "excel":
            # A spreadsheet keeps about ten decimals of a day, and shows milliseconds at most.
            elapsed = timedelta(milliseconds=round(number * 86_400_000))
            return _EXCEL_EPOCH + elapsed
        if self._format in _MICROSECONDS:
            return int(number * _MICROSECONDS[self._format])
        compact = None
        if len(text) in (8, 10, 12, 14) and text.startswith(("19", "20")):
            with suppress(ValueError):
                compact = datetime.strptime(text.ljust(14, "0"), "%Y%m%d%H%M%S")
        units = [unit for unit in _PER_SECOND if _FIRST_EPOCH <= number / unit < _LAST_EPOCH]
        if units and compact is None:
            return int(number * times.SECOND / units[0])
        if compact is not None and not units:
            return compact
        raise ValueError(
            f"{text!r} is a number in no clear unit: pass --date-format with seconds, milliseconds,"
            " excel (days since 1900) or a strptime pattern"
        )

    def _from_text(self, text: str) -> datetime:
        plain = _NAME_BEFORE_OFFSET.sub("", self._with_iso_date(text))
        if ":" not in plain:
            plain = _DOTTED_CLOCK.sub(
                lambda match: f"{match[1]:0>2}:{match[2]}:{match[3] or '00'}", plain
            )
        if ":" in plain and (offset := _OFFSET.search(plain)) and ":" in plain[: offset.start()]:
            plain = plain[: offset.start()] + offset[1]
        try:
            moment, zone_name = datetime.fromisoformat(plain.replace(" UTC", "Z")), None
        except ValueError:
            moment, zone_name = _parse_words(plain, text)
        if zone_name is None:
            return moment
        for fold in (0, 1):
            if (placed := moment.replace(tzinfo=self._zone, fold=fold)).tzname() == zone_name:
                return placed
        raise ValueError(
            f"{text!r}: several zones may be called {zone_name}; pass --timezone with the place"
            " that is meant, such as America/New_York"
        )

    def _with_iso_date(self, text: str) -> str:
        if found := _YEAR_FIRST.search(text):
            days = {_day("ymd", found.groups())} - {None}
        elif found := _YEAR_LAST.search(text):
            days = set(self._readings(parts := found.group(1, 3, 4)).values())
            if len(days) > 1:
                raise ValueError(self._ambiguity(text, parts))
        else:
            return text
        if not days:
            order = f" in the order {' or '.join(sorted(self._orders))}"
            raise ValueError(f"{text!r} is not a real date{order * (found.re is _YEAR_LAST)}")
        return f"{text[: found.start()]}{days.pop()}{text[found.end() :]}"

    def _readings(self, parts: tuple[str, ...]) -> dict[str, date]:
        return {order: day for order in sorted(self._orders) if (day := _day(order, parts))}

    def _is_ambiguous(self, parts: tuple[str, ...]) -> bool:
        return len(set(self._readings(parts).values())) > 1

    def _ambiguity(self, text: str, parts: tuple[str, ...]) -> str:
        choices = (f"{order} for {day:%d %B %Y}" for order, day in self._readings(parts).items())
        return f"the date {text[:40]!r} is ambiguous: pass --date-format {', or '.join(choices)}"

    def _to_micros(self, moment: datetime, in_id: int | None) -> int:
        if moment.tzinfo is None:
            if self._zone is None and self._needs_zone:
                raise ValueError(
                    f"'{moment}' has no time zone: end it with Z or an offset like +02:00,"
                    " or pass --timezone"
                )
            if self._zone is None:
                as_utc = times.from_datetime(moment.replace(tzinfo=UTC))
                if in_id and abs(in_id - as_utc) < times.DAY:
                    return in_id
                self._summary.warn("times with no zone were read as UTC; --timezone names another")
            moment = moment.replace(tzinfo=self._zone or UTC)
            if moment.utcoffset() != moment.replace(fold=1).utcoffset():
                self._summary.warn(
                    "times within a change of the clocks were read as from before it"
                )
        return times.from_datetime(moment)


def _day(order: str, parts: tuple[str, ...]) -> date | None:
    day, month, year = (parts[order.index(letter)] for letter in "dmy")
    if len(year) == 1 or len(day) > 2:
        return None
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
    try:
        return date(century + int(year), int(month), int(day))
    except ValueError:
        return None


def _parse_words(plain: str, text: str) -> tuple[datetime, str | None]:
    """The time, and the name of its zone if that alone is given."""
    from dateutil.parser import parse  # Slow to import, and seldom needed.

    names: list[str] = []

    def zone(name: str | None, offset: int | None) -> tzinfo | None:
        if offset is not None:
            return timezone(timedelta(seconds=offset))
        if name:
            names.append(name)
        return None

    # What the text leaves out is taken from the default, so two of them show whether it does.
    with suppress(ValueError, OverflowError, ArithmeticError):
        defaults = datetime(2000, 1, 1), datetime(2004, 3, 15)
        first, second = (parse(plain, default=default, tzinfos=zone) for default in defaults)
        if first == second:
            return first, names[0] if names else None
    raise ValueError(
        f"{text[:40]!r} is not a whole date that is known: pass --date-format with a strptime"
        " pattern, or write it like 2026-01-05T10:00:00Z"
    )
