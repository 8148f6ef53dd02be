"""Reading the dates, times and ages that a user gives, by the local clock."""

import re
from datetime import date, datetime, time, timedelta

from ravel.errors import error_context
from ravel.index.time_words import read_period

_HOURS = {"h": 1, "hour": 1, "d": 24, "day": 24, "w": 168, "week": 168, "month": 732}
_HOURS |= {"y": 8766, "year": 8766}


def local_time(told: str | date, *, day_end: bool = False) -> datetime:
    """Convert a date or a time, or its ISO text, to local time.

    A date alone stands for its first second, or with `day_end` for its last.
    """
    if not isinstance(told, date):
        text = str(told).strip().upper()
        try:
            told = (date if len(text) <= len("2026-01-31") else datetime).fromisoformat(text)
        except ValueError:
            raise ValueError(f"write {told!r} as 2026-01-31, or as 2026-01-31 14:30") from None
    if not isinstance(told, datetime):
        told = datetime.combine(told, time.max if day_end else time.min)
    return (told.astimezone() if told.tzinfo else told).replace(tzinfo=None, microsecond=0)


def time_limit(told: str | date, *, end: bool = False) -> datetime:
    """Convert a date, a time or words such as `last week` to its first second, or its `end`."""
    try:
        return local_time(told, day_end=end)
    except ValueError:
        if (period := read_period(str(told))) and (limit := period.end if end else period.start):
            return limit
        raise ValueError(
            f"write {told!r} as 2026-01-31, as 2026-01-31 14:30, or in words such as 'last week'"
        ) from None


def cutoff(age: str | timedelta | date) -> datetime:
    """Convert an age (`30d`, `12 hours`) or a date to the moment before which things are old."""
    with error_context("older than"):
        if isinstance(age, str) and (
            told := re.fullmatch(r"(\d{1,5}) *([a-z]*?)s?", age.strip().lower())
        ):
            if told[2] not in _HOURS:
                raise ValueError(f"give {age!r} in hours, days, weeks, months or years, as in 30d")
            age = timedelta(hours=int(told[1]) * _HOURS[told[2]])
        if not isinstance(age, timedelta):
            return local_time(age)
        return (now := datetime.now()) - min(age, now - datetime.min)
