"""Telling a JPEG that only lacks its end marker from one that is cut off."""

import io
import re
from pathlib import Path

from PIL import Image

_END = b"\xff\xd9"
_ZEROS = 4  # bytes that may belong to the picture at its end
_PADDING = 64  # bytes
_FINAL_SCAN = re.compile(rb"\xff\xda\x00\x08\x01(.)..\x3f[\x00\x10]", re.DOTALL)
# Any marker but a restart, a table or another scan. Phones append whole videos to a JPEG.
_TRAILER = re.compile(rb"(?<!\xff)\xff++(?![\x00\xd0-\xd7\xc4\xda\xdb\xdd])")
_BASELINE_TRAILER = re.compile(rb"(?<!\xff)\xff++(?![\x00\xd0-\xd7])")
# Each restart marker is there, since a decoder at the end of an interval skips ahead to its own.
_FILLER = b"".join(bytes(range(37, 250, 7)) + bytes([0xFF, 0xD0 + n]) for n in range(8)) * 2


def is_padded(path: str | Path) -> bool:
    """Tell whether a file ends in zeros, as an unfinished copy does. They decode as pixels."""
    with Path(path).open("rb") as file:
        file.seek(-_PADDING, io.SEEK_END)
        return not any(file.read())


def decode_if_whole(data: bytes, side: int) -> Image.Image:
    """Decode a JPEG that may lack its end marker, at a scale that suits `side`.

    A decoder that has all of its data reads no further, so what follows cannot change a pixel.
    If it does, the file is cut off, and this raises `OSError`.
    """
    with Image.open(file := io.BytesIO(data), formats=["JPEG"]) as header:
        progressive, bands = "progressive" in header.info, len(header.getbands())
        first_scan = file.tell()
    trailer = (_TRAILER if progressive else _BASELINE_TRAILER).search(data, first_scan)
    if trailer and data.startswith(_END, trailer.end() - 1):
        return _decode(data, side)
    data = data[: trailer.start()] if trailer else data
    data = data[: len(data.rstrip(b"\0")) + _ZEROS]
    if not progressive or _finished_bands(data, first_scan) >= bands:
        closed, filled = (_decode(data + tail + _END, side) for tail in (b"", _FILLER))
        if closed.tobytes() == filled.tobytes():
            return closed
    raise OSError("part of the picture is missing")


def _finished_bands(data: bytes, start: int) -> int:
    """Count the bands for which a progressive JPEG has a scan of the finest detail's last bit."""
    return len({scan[1] for scan in _FINAL_SCAN.finditer(data, start)})


def _decode(data: bytes, side: int) -> Image.Image:
    image = Image.open(io.BytesIO(data), formats=["JPEG"])
    image.draft(None, (side, side))
    image.load()
    return image
