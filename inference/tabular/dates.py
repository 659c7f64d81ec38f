"""Reads dates as registries and spreadsheets write them, and never guesses day from month.

The message of a `ValueError` continues a sentence that starts with the cell's text.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta
from enum import Enum, auto

from dateutil import parser

_DAY_ZERO = date(1899, 12, 30)  # Of a spreadsheet's serial numbers
_SERIAL = re.compile(r"([2-6]\d{4})([.,]\d+)?")  # From 1954 to 2091
_TIME = r"(?:[ T,]+\d{1,2}:\d\d.*)?"
_YEAR_FIRST = re.compile(rf"(\d{{4}})(?:[-/.](\d\d?)[-/.](\d\d?)|(\d\d)(\d\d)){_TIME}")
_YEAR_LAST = re.compile(rf"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{{4}}|\d\d){_TIME}")
_NO_DATE = "is not a whole date. Write it as 2024-12-31."


class DateOrder(Enum):
    """Whether the day or the month comes first in a date such as 01/02/2024."""

    DAY_FIRST = auto()
    MONTH_FIRST = auto()


def is_date(text: str) -> bool:
    """Return whether `text` is a date. No duration is as large as a date's serial number."""
    return bool(_readings(text))


def date_order(cells: Iterable[str]) -> DateOrder | None:
    """Return the order that the cells show, or None if they show neither or both."""
    shown = {order for cell in cells if len(readings := _readings(cell)) == 1 for order in readings}
    return shown.pop() if len(shown) == 1 else None


def parse_date(text: str, order: DateOrder | None = None) -> date:
    """Return the date in `text`. Without `order`, one such as 01/02/2024 is refused."""
    readings = _readings(text)
    days = sorted(set(readings.values()))
    if not days:
        raise ValueError(_NO_DATE)
    if len(days) == 1:
        return days[0]
    if order is None:
        raise ValueError(f"may be {days[0]} or {days[1]}. Write dates as 2024-12-31.")
    return readings[order]


def _readings(text: str) -> dict[DateOrder, date]:
    """Return the date that `text` is under each order that can read it."""
    readings = {}
    if match := _YEAR_LAST.fullmatch(text):
        first, separator, second, year = match.groups()
        full_year = int(year) if len(year) == 4 else datetime.strptime(year, "%y").year
        with suppress(ValueError):
            readings[DateOrder.DAY_FIRST] = date(full_year, int(second), int(first))
        if separator != ".":  # No country writes the month first between dots.
            with suppress(ValueError):
                readings[DateOrder.MONTH_FIRST] = date(full_year, int(first), int(second))
        return readings
    with suppress(ValueError, OverflowError):
        return dict.fromkeys(DateOrder, _unambiguous(text))
    return {}


def _unambiguous(text: str) -> date:
    """Read a serial number, a date that starts with its year, or one that names its month."""
    if match := _SERIAL.fullmatch(text):
        return _DAY_ZERO + timedelta(days=int(match[1]))
    if match := _YEAR_FIRST.fullmatch(text):
        year, month, day = (int(part) for part in match.groups() if part)
        return date(year, month, day)
    if not re.search("[A-Za-z]{3}", text) or len(text) > 40:
        raise ValueError(_NO_DATE)
    # The parser fills in what is missing, so a date is whole only if two fillings agree.
    fillings = (datetime(2000, 1, 1), datetime(2004, 3, 3))
    one, other = (parser.parse(text, default=day, dayfirst=True, ignoretz=True) for day in fillings)
    if one != other:
        raise ValueError(_NO_DATE)
    return one.date()
