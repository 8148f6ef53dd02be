"""Naming the time zone in which a folder's capture times are shown."""

import re
from datetime import timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from ravel.errors import RavelError

CAMERA = "camera"  # the videos' `creation_time` is local time, though it claims to be UTC
_OFFSET = re.compile(r"(?:utc|gmt)?([+-])(\d\d?)(?::?([0-5]\d))?", re.IGNORECASE)
_MAX_OFFSET, _STEP = timedelta(hours=14), timedelta(minutes=15)


def check_zone(zone: str) -> str:
    """Normalise a zone to an IANA name, an offset such as `+02:00`, or `camera`."""
    text = zone.strip().lower()
    if text == CAMERA:
        return CAMERA
    if offset := parse_offset(text):
        return offset.tzname(None).removeprefix("UTC") or "UTC"
    if name := next((name for name in available_timezones() if name.lower() == text), None):
        return name
    raise RavelError(
        f"{zone!r} is not a time zone: give a name such as Europe/Paris, "
        f"an offset such as +02:00, or {CAMERA}"
    )


def parse_offset(text: str) -> timezone | None:
    """Parse an offset from UTC, such as `-0400` or `+5:30`. None if it is not one."""
    if not (match := _OFFSET.fullmatch(text.strip("\0 "))):
        return None
    offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
    return timezone(-offset if match[1] == "-" else offset) if offset <= _MAX_OFFSET else None


@cache
def tzinfo_of(zone: str | None) -> tzinfo | None:
    """Return the zone of this name. None stands for this machine's."""
    if zone is None or (zone := check_zone(zone)) == CAMERA:
        return None
    return parse_offset(zone) or ZoneInfo(zone)


def is_zone_apart(difference: timedelta, within: float) -> bool:
    """Tell whether two clocks show one moment, to `within` seconds, though in any two zones."""
    offset = round(difference / _STEP) * _STEP
    return abs(offset) <= _MAX_OFFSET and abs(difference - offset).total_seconds() <= within
