"""Resolving a phrase such as `last week` or `July 2019` to the period that it stands for."""

import re
from datetime import datetime, time, timedelta
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

SECOND = timedelta(seconds=1)
# The hours of each part of a day overlap, as people's use of the words does.
PARTS = {"morning": (4, 13), "afternoon": (12, 19), "evening": (16, 24), "night": (18, 30)}
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "winter": 12}  # first months, in the north
_UNITS = {
    "time": relativedelta(hours=1),
    "day": relativedelta(days=1),
    "week": relativedelta(weeks=1),
    "month": relativedelta(months=1),
    "year": relativedelta(years=1),
}
_AGO = re.compile(r" ago$|^hace |^il y a |^vor |前$")


class Period(NamedTuple):
    """A stretch of local time that includes both its ends. None leaves an end open."""

    start: datetime | None
    end: datetime | None


Closed = tuple[datetime, datetime]


def resolve(phrase: str, language: str, now: datetime) -> Closed | None:
    """Return the first and last second of what a phrase names, or None if it names no time.

    The phrase is as the rewrites of `time_words.toml` leave it: `~` marks a vague number.
    """
    if part := re.fullmatch(rf"(.+) ({'|'.join(PARTS)})", phrase):
        day = resolve(part[1], language, now)
        return day and part_of(day, part[2])
    if phrase in ("last weekend", "this weekend"):
        ongoing = now.weekday() >= 5 and phrase == "this weekend"
        monday = _calendar(now, "week")[0] + timedelta(weeks=ongoing)
        return monday - timedelta(days=2, hours=6), monday - SECOND
    if past := re.fullmatch(r"the (?:last|past) (.+)", phrase):
        since = resolve(f"{past[1]} ago" if " " in past[1] else f"1 {past[1]} ago", language, now)
        return since and (since[0], now)
    if named := re.fullmatch(r"(.+?) (?:of )?(last|this) (year|week)", phrase):
        start = _calendar(now - _UNITS[named[3]] * (named[2] == "last"), named[3])[0]
        if named[3] == "week":
            return resolve(named[1], language, start + _UNITS["week"])
        return resolve(f"{named[1]} {start.year}", language, now)
    if season := re.fullmatch(rf"(last |this )?({'|'.join(_SEASONS)})(?: of)?( \d{{4}})?", phrase):
        return _season(_SEASONS[season[2]], season[3], now, over=season[1] == "last ")
    return _parsed(phrase, language, now) or _latest_month(phrase, now)


def part_of(day: Closed, part: str) -> Closed:
    """Narrow a day to a part of it. A longer period stays as it is."""
    if day[1] - day[0] >= timedelta(days=1):
        return day
    first, last = (day[0] + timedelta(hours=hour) for hour in PARTS[part])
    return first, last - SECOND


def around_clock(day: Closed, clock: str) -> Closed:
    """Narrow a day to an hour on either side of a time such as `3pm` or `14:30`."""
    told = re.search(r"(\d+)(?:[:.](\d+))? ?([ap](?=\.?m))?", clock.lower())
    hour, minute = (int(told[1]), int(told[2] or 0)) if told else (12, 0)
    if told and told[3]:
        hour = hour % 12 + 12 * (told[3] == "p")
    if hour > 23 or minute > 59 or day[1] - day[0] >= timedelta(days=1):
        return day
    moment = datetime.combine(day[0], time(hour, minute))
    return moment - _UNITS["time"], moment + _UNITS["time"]


def _parsed(phrase: str, language: str, now: datetime) -> Closed | None:
    """Ask dateparser for a moment, and widen it to the unit that the phrase speaks in."""
    from dateparser.date import DateDataParser  # 0.1 s, which a text with no time never pays

    settings = {"RELATIVE_BASE": now, "PREFER_DATES_FROM": "past", "RETURN_TIME_AS_PERIOD": True}
    # `now` is local already. Naming a zone keeps dateparser from looking for the machine's.
    parser = DateDataParser([language], settings=settings | {"TIMEZONE": "UTC"})
    found = parser.get_date_data(phrase.replace("~", "").strip())
    if found.date_obj is None or found.period not in _UNITS or found.date_obj.year < 1900:
        return None
    moment, unit = found.date_obj.replace(tzinfo=None, microsecond=0), found.period
    if not _AGO.search(phrase):
        return _calendar(moment, unit)
    # `Three weeks ago` is a guess: allow a quarter of the distance, and half a unit at least.
    half = (moment + _UNITS[unit] - moment) / 2
    slack = max((now - moment) * (0.7 if "~" in phrase else 0.25), half)
    first, last = moment - slack, min(moment + slack, now)
    if unit == "time":
        return first.replace(microsecond=0), last.replace(microsecond=0)
    return _calendar(first, "day")[0], _calendar(last, "day")[1]


def _latest_month(phrase: str, now: datetime) -> Closed | None:
    """Resolve `last July` and `this July`, which dateparser does not read."""
    told = re.fullmatch(r"(last|this) (\w+)", phrase)
    before = _calendar(now, "month")[0] - SECOND
    return told and _parsed(told[2], "en", before if told[1] == "last" else now)


def _season(month: int, year: str | None, now: datetime, *, over: bool) -> Closed:
    """Return a year's season, or the latest that has begun or is `over`.

    It runs to the solstice or equinox. The winter of a year is either that touches it.
    """

    def of(year: int) -> Closed:
        start = datetime(year, month, 1)
        return start, start + relativedelta(months=3, days=22) - SECOND

    if year:
        return of(int(year) - (month == 12))[0], of(int(year))[1]
    seasons = (of(now.year - back) for back in range(3))
    return next(s for s in seasons if s[0] + relativedelta(months=3 * over) <= now)


def _calendar(moment: datetime, unit: str) -> Closed:
    """Return the hour, day, week, month or year in which a moment lies."""
    day = datetime.combine(moment, time.min)
    start = {
        "time": day.replace(hour=moment.hour),
        "day": day,
        "week": day - timedelta(days=day.weekday()),
        "month": day.replace(day=1),
        "year": day.replace(month=1, day=1),
    }[unit]
    return start, start + _UNITS[unit] - SECOND
