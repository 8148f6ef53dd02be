"""Reading when a picture or video was taken, from the file and from its sidecars."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path
from typing import NamedTuple

from defusedxml import ElementTree
from PIL import ExifTags, Image

from ravel.media.container import open_container, video_stream
from ravel.media.pictures import open_picture
from ravel.media.sidecars import sidecars_of
from ravel.media.zones import CAMERA, check_zone, is_zone_apart, parse_offset, tzinfo_of

__all__ = ["capture_time", "check_zone", "sidecars_of", "stated_times"]

MAX_SIDECAR_BYTES = 4 * 2**20

_EXIF_TAGS = (
    (ExifTags.Base.DateTimeOriginal, ExifTags.Base.OffsetTimeOriginal),
    (ExifTags.Base.DateTimeDigitized, ExifTags.Base.OffsetTimeDigitized),
)
_XMP_TAGS = (
    "{http://ns.adobe.com/exif/1.0/}DateTimeOriginal",
    "{http://ns.adobe.com/photoshop/1.0/}DateCreated",
    "{http://ns.adobe.com/xap/1.0/}CreateDate",
    "{http://ns.adobe.com/exif/1.0/}DateTimeDigitized",
)
_TIME = re.compile(
    r"(\d{4})(?:[-:/](\d\d)(?:[-:/](\d\d)"
    r"(?:[T ](\d\d):(\d\d)(?::(\d\d)(?:[.,]\d+)?)? ?(Z|[+-]\d\d:?(?:\d\d)?)?)?)?)?(?![-:/\d])"
)
_UNSET = (datetime(1904, 1, 1), datetime(1970, 1, 1))  # what a camera with no clock writes
_GOPRO_IN_UTC = re.compile(r"H(2[2-9]|[3-9]\d)\.")  # the firmware of HERO11 and later
_SAME_MOMENT = 2.0  # seconds


class _Stated(NamedTuple):
    """A time as written. An `instant` is in UTC, and says nothing of the clock where it was."""

    time: datetime
    instant: bool = False


def capture_time(path: str, *, video: bool, zone: str | None = None) -> datetime | None:
    """Read when a picture was taken or a video began, by the local clock. None if undated.

    A sidecar outranks the file. A time in UTC is shown in the zone that the file states, or else
    in `zone`, or else in this machine's.
    """
    return next(iter(stated_times(path, video=video, zone=zone)), None)


def stated_times(path: str, *, video: bool, zone: str | None = None) -> list[datetime]:
    """List each capture time that a file and its sidecars state, the most trusted first."""
    inside = _readable(_in_video(path, zone == CAMERA) if video else _in_picture(path))
    beside = [stated for sidecar in sidecars_of(path) for stated in _readable(_in_sidecar(sidecar))]
    clocks = [stated.time for stated in (*beside, *inside) if not stated.instant]
    shown_in = next((time.tzinfo for time in clocks if time.tzinfo), tzinfo_of(zone))
    times = []
    for stated in (*beside, *inside):
        with suppress(ValueError, OverflowError, OSError):  # a year at the calendar's very end
            times.append(_wall_clock(stated, clocks, shown_in))
    return list(dict.fromkeys(times))


def _wall_clock(stated: _Stated, clocks: list[datetime], zone: tzinfo | None) -> datetime:
    """Show a time by the local clock. A clock that agrees with an instant tells its zone."""
    time = stated.time.replace(tzinfo=None)
    if not stated.instant:
        return time
    for clock in clocks:
        if not clock.tzinfo and is_zone_apart(clock - time, _SAME_MOMENT):
            return clock
    return stated.time.astimezone(zone).replace(tzinfo=None)


def _readable(times: Iterable[_Stated | None]) -> list[_Stated]:
    """Collect the valid times that come before any failure to read."""
    found = []
    with suppress(Exception):  # parsers raise many kinds on damaged data
        for stated in times:
            if stated and stated.time.replace(tzinfo=None) not in _UNSET:
                found.append(stated)
    return found


def _parse(text: object) -> _Stated | None:
    """Parse a time as EXIF, XMP or FFmpeg writes it. XMP allows a year or a month alone."""
    text = text.decode(errors="replace") if isinstance(text, bytes) else str(text)
    if not (match := _TIME.match(text.strip())):
        return None
    year, month, day, hour, minute, second, offset = match.groups()
    zone = UTC if offset == "Z" else parse_offset(offset or "")
    try:
        date = datetime(int(year), int(month or 1), int(day or 1), tzinfo=zone)
        time = date.replace(hour=int(hour or 0), minute=int(minute or 0), second=int(second or 0))
    except ValueError:
        return None
    return _Stated(time, instant=offset == "Z")


def _in_sidecar(path: str) -> Iterator[_Stated | None]:
    if not Path(path).is_file() or Path(path).stat().st_size > MAX_SIDECAR_BYTES:
        return
    data = Path(path).read_bytes()
    if not path.endswith(".json"):
        yield from _in_xmp(data)
    else:  # its `creationTime` is that of the upload
        seconds = int(json.loads(data)["photoTakenTime"]["timestamp"])
        yield _Stated(datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds), instant=True)


def _in_xmp(packet: str | bytes | None) -> Iterator[_Stated | None]:
    if not packet or len(packet) > MAX_SIDECAR_BYTES:
        return
    data = packet.encode() if isinstance(packet, str) else packet
    is_utf16 = b"\0" in data[:4]
    root = ElementTree.fromstring(data if is_utf16 else data.strip(b"\0 \r\n"), forbid_dtd=True)
    for tag in _XMP_TAGS:
        for element in root.iter():
            if text := element.text if element.tag == tag else element.get(tag):
                yield _parse(text)


def _in_picture(path: str) -> Iterator[_Stated | None]:
    with open_picture(path) as image:
        yield from _readable(_in_exif(image))
        yield from _in_xmp(image.info.get("xmp"))


def _in_exif(image: Image.Image) -> Iterator[_Stated | None]:
    exif = Image.Image.getexif(image)  # a PNG's own method decodes it, in search of EXIF at its end
    tags = exif.get_ifd(ExifTags.IFD.Exif) | dict(exif)
    for time_tag, offset_tag in _EXIF_TAGS:
        if stated := _parse(tags.get(time_tag)):
            zone = parse_offset(str(tags.get(offset_tag))) or stated.time.tzinfo
            yield _Stated(stated.time.replace(tzinfo=zone))


def _in_video(path: str, is_local: bool) -> Iterator[_Stated | None]:
    with open_container(path, xmp=True) as container:
        tags = {
            key.lower(): value
            for holder in (video_stream(container), container)
            for key, value in (holder.metadata if holder else {}).items()
        }
        seconds = (container.duration or 0) // 10**6
        stamp = container.start_time if container.format.name == "dhav" else None
    if stamp:  # a Dahua recorder stamps its frames with its own clock
        yield _Stated(datetime(1970, 1, 1) + timedelta(seconds=stamp // 10**6))
    yield _parse(tags.get("com.apple.quicktime.creationdate"))
    yield from _readable(_in_xmp(tags.get("xmp")))
    yield _creation_time(tags, seconds, is_local)
    if len(date := tags.get("date", "")) > len("2026-05-01"):  # a bare date is a release's
        yield _parse(date)


def _creation_time(tags: dict[str, str], seconds: int, is_local: bool) -> _Stated | None:
    """Read a container's `creation_time` as its maker meant it. By the standard it is in UTC."""
    stated = _parse(tags.get("creation_time"))
    if not stated or stated.time.year <= 1970:
        return None
    time = stated.time
    if any(key.startswith("com.android.") for key in tags):  # it is written when recording stops
        time -= timedelta(seconds=seconds)
    if not stated.instant:
        return _Stated(time)
    offsets = (parse_offset(value) for key, value in tags.items() if key.endswith("utc_offset"))
    if offset := next(filter(None, offsets), None):
        return _Stated(time.astimezone(offset))
    is_nikon = "niko" in tags.get("compatible_brands", "")
    is_gopro = "GoPro" in tags.get("handler_name", "")
    if is_local or is_nikon or (is_gopro and not _GOPRO_IN_UTC.match(tags.get("firmware", ""))):
        return _Stated(time.replace(tzinfo=None))
    return _Stated(time, instant=True)
