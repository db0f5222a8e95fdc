"""Dates as people type them."""

import re
from datetime import date, datetime

from dateutil import parser

from orthoseg.errors import OrthosegError


def one_date(text: str, flag: str) -> date:
    found = set(filter(None, date_readings(text)))
    if len(found) != 1:
        fault = "may have the day or the month first" if found else "is not a whole date"
        raise OrthosegError(f"{flag} {text} {fault}. Write it as 2024-05-31.")
    return found.pop()


def date_readings(text: str) -> tuple[date | None, date | None]:
    """The date if the day comes before the month, and if it comes after."""
    try:
        # A part that the text lacks is taken from the default, and so shows as a difference.
        day, again = (parser.parse(text, default=datetime(n, n, n)).date() for n in (1, 3))
        swapped = parser.parse(text, dayfirst=True).date()
    except (ValueError, OverflowError):
        return None, None
    if day != again:
        return None, None
    if not (numbers := re.match(r"(\d\d?)([-/.])\s*\d\d?\2", text)):
        return day, day
    first = int(numbers[1])
    # Only countries that put the day first write dates with full stops.
    month_first = day if day.month == first and numbers[2] != "." else None
    return swapped if swapped.day == first else None, month_first
