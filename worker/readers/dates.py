"""Reads dates in their usual spellings, as naive UTC."""

import re
from calendar import month_abbr, month_name
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, timedelta
from functools import cache, lru_cache
from typing import Any

from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.options import DATE_ORDERS
from dupwatch.worker.readers.names import plain
from dupwatch.worker.readers.table import Row, Unreadable
from dupwatch.worker.readers.values import BadValue, as_text

NO_DATE = {"", "-", "na", "n/a", "nan", "nat", "none", "null", "\\n", "0", "0000-00-00", "0000-00-00 00:00:00"}
NO_DATE |= {"0000-00-00 00:00:00.000000", "infinity", "-infinity"}
ENGLISH_MONTHS = frozenset((*month_abbr, *month_name))
LANGUAGES = "fr es de pt it nl pl ru sv tr ja zh ko".split()
MONTH_BETWEEN = re.compile(r"^(\d\d?)(?:\.? de |[./ -]+)(\d*[^\W\d_]+)(?: de |[./ -]+)(?=\d\d)")
NUMBER = re.compile(r"\d+(\.\d+)?")
YEAR_LAST = re.compile(r"(\d\d?)([/.-]) ?(\d\d?)\2 ?(\d{4}|\d\d)\b")
YEAR_FIRST = re.compile(r"^(\d{4})[./年년] ?(\d\d?)[./月월] ?(\d\d?)[.日일]?")
MINUTES = re.compile(r"(?<=\d):([0-5]\d)(?::([0-5]\d))?")
ZONE_HOURS = {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
ZONE_HOURS |= {"BST": 1, "CET": 1, "CEST": 2, "JST": 9, "KST": 9}


class DateColumn:
    """Whether 01/02/2024 is in January is settled by the whole column, which `scan` reads if need be."""

    def __init__(self, order: str | None, scan: Callable[[], Iterator[Row]]) -> None:
        if order not in (None, *DATE_ORDERS):
            raise Refused(f"--date-order is {' or '.join(DATE_ORDERS)}, not {order!r}.")
        self._order = order
        self._scan = scan

    def read(self, cell: Any, line: int) -> datetime | None:
        try:
            moment = self._moment(cell, line)
            return moment.astimezone(UTC).replace(tzinfo=None) if moment and moment.tzinfo else moment
        except ValueError, ArithmeticError:
            raise BadValue(f"{as_text(cell)[:40]!r} is not a date") from None

    def _moment(self, cell: Any, line: int) -> datetime | None:
        if isinstance(cell, date):
            return cell if isinstance(cell, datetime) else datetime(cell.year, cell.month, cell.day)
        text = as_text(cell).strip()
        if text.lower() in NO_DATE:
            return None
        if len(text) > 80:
            raise ValueError(text)
        if NUMBER.fullmatch(text):
            return _from_number(text)
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            return _from_words(self._year_first(_in_english(text), line))

    def _year_first(self, text: str, line: int) -> str:
        if not (found := YEAR_LAST.search(text)) or text[: found.start()][-1:].isdigit():
            return YEAR_FIRST.sub(r"\1-\2-\3", text)
        first, mark, second, year = found.groups()
        if self._order is None and mark != "." and int(first) != int(second):
            self._order = self._order_of_column(text, line)
        day, month = (second, first) if self._order == "mdy" and mark != "." else (first, second)
        if len(year) == 2:
            year = ("20" if year < "69" else "19") + year
        return f"{text[: found.start()]}{date(int(year), int(month), int(day))}{text[found.end() :]}"

    def _order_of_column(self, text: str, line: int) -> str:
        orders = set()
        for _, cells in self._scan():
            found = None if isinstance(cells, Unreadable) else YEAR_LAST.search(f" {cells[0]}"[:80])
            if found and found[2] != "." and not found.string[found.start() - 1].isdigit():
                first, second = int(found[1]), int(found[3])
                if min(first, second) <= 12 < max(first, second) <= 31:
                    orders.add("dmy" if first > 12 else "mdy")
        if len(orders) != 1:
            raise Refused(
                f"line {line}: the date {text!r} may have the day or the month first, and the other dates "
                f"{'disagree' if orders else 'do not settle it'}. Say which with --date-order dmy or mdy."
            )
        return orders.pop()


def _in_english(text: str) -> str:
    """Trackers write `03/mars/25 9:10 AM` in their user's language."""
    found = MONTH_BETWEEN.match(text)
    if not found or found[2].title() in ENGLISH_MONTHS:
        return text
    months, halves = _foreign_words()
    if not (month := months.get(found[2].casefold())):
        return text
    rest = re.sub(r"(?<=\d) ?(\D+)$", lambda half: " " + halves.get(plain(half[1]), half[1]), text[found.end() :])
    return f"{found[1]}/{month_abbr[month]}/{rest}"


@cache
def _foreign_words() -> tuple[dict[str, int], dict[str, str]]:
    """The numbers of months, and AM or PM for the halves of a day."""
    from babel import Locale

    months: dict[str, int] = {}
    halves: dict[str, str] = {}
    for locale in map(Locale, LANGUAGES):
        for context in ("format", "stand-alone"):
            for width in ("abbreviated", "wide"):
                months |= {plain(name): number for number, name in locale.months[context][width].items()}
        names = locale.day_periods["format"]["abbreviated"]
        halves |= {plain(names[half]): half.upper() for half in ("am", "pm") if half in names}
    return months | {"sep": 9, "mär": 3, "mrz": 3}, halves


def _from_number(text: str) -> datetime:
    number = float(text)
    if len(text) == 4:
        return datetime(int(text), 1, 1)
    if len(text) in (8, 14) and text.isdigit():
        return datetime.strptime(text.ljust(14, "0"), "%Y%m%d%H%M%S")
    if 10_000 < number < 100_000:  # a spreadsheet's count of days
        return datetime(1899, 12, 30) + timedelta(seconds=round(number * 86_400))
    if number < 1e8:
        raise ValueError(text)
    while number > 1e11:  # Unix time in milliseconds or finer
        number /= 1000
    return datetime(1970, 1, 1) + timedelta(seconds=number)


def _from_words(text: str) -> datetime:
    """dateutil is slow, so it sees each hour once and the minutes are added."""
    if not (found := MINUTES.search(text)):
        return _parsed(text)
    hour = _parsed(f"{text[: found.start()]}:00:00{text[found.end() :]}")
    return hour + timedelta(minutes=int(found[1]), seconds=int(found[2] or 0))


@lru_cache(maxsize=100_000)
def _parsed(text: str) -> datetime:
    from dateutil import parser

    # To dateutil, as to POSIX, GMT+2 is behind UTC. To browsers and people it is ahead.
    text = re.sub(r"(GMT|UTC)(?=[+-]\d)| \(.*\)$", "", text)
    moment = parser.parse(text, default=datetime.min, tzinfos=_zone_seconds)
    if moment.year == datetime.min.year:
        raise ValueError(text)
    return moment


def _zone_seconds(name: str | None, offset: int | None) -> int | None:
    if offset is not None or name is None:
        return offset
    if name not in ZONE_HOURS:
        raise ValueError(name)
    return ZONE_HOURS[name] * 3600
