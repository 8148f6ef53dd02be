"""Naming and reading a view of a file: a moment of a video, a box in a picture, or both."""

import re
from pathlib import Path
from typing import NamedTuple

from PIL.Image import Image

from ravel.media.pictures import WORKING_SIDE, read_picture
from ravel.media.video import Video

DETAIL_SIDE = 1440  # the short side of a picture that people are cut from

Box = tuple[float, float, float, float]  # left, top, right, bottom, as shares of the upright sides
_NUMBER = r"(\d+(?:\.\d+)?)"
_NAME = re.compile(rf"@(?:t={_NUMBER})?(?:,?box={','.join([_NUMBER] * 4)})?")
_MARGIN = 0.04  # of a box's height, on each side: detectors clip hats and bags


class Location(NamedTuple):
    """A place in a file: a time in a video, a box in the picture, both or neither."""

    time: float | None = None
    box: Box | None = None

    def __str__(self) -> str:
        time = [] if self.time is None else [f"t={self.time:.3f}"]
        box = [] if self.box is None else ["box=" + ",".join(f"{side:.4f}" for side in self.box)]
        return "@" + ",".join(time + box)


WHOLE = Location()


def view_name(path: str, location: Location) -> str:
    """Name a location in a file, as in `clip.mp4/@t=1.500`.

    A file has no children, so no real path can have that name.
    """
    return path if location == WHOLE else str(Path(path, str(location)))


def split_view(name: str | Path) -> tuple[Path, Location]:
    """Split a name made by `view_name` into the file and the location in it."""
    path = Path(name)
    if not (match := _NAME.fullmatch(path.name)) or not path.parent.is_file():
        return path, WHOLE
    time, left, top, right, bottom = match.groups()
    box = (float(left), float(top), float(right), float(bottom)) if left else None
    return path.parent, Location(float(time) if time else None, box)


def read_view(name: str | Path) -> Image:
    """Read a candidate's picture by its name: a whole file, a frame, or a person in either."""
    path, location = split_view(name)
    return read_location(str(path), location)


def read_location(path: str, location: Location) -> Image:
    """Read the pixels at a location in a file."""
    return crop(
        read_scene(path, location.time, DETAIL_SIDE if location.box else WORKING_SIDE), location.box
    )


def read_scene(path: str, time: float | None, side: int) -> Image:
    """Read a whole picture, or a video's whole frame at `time`."""
    if time is None:
        return read_picture(path, side)
    with Video(path) as video:
        return video.frame_at(time).image(side)


def crop(image: Image, box: Box | None) -> Image:
    """Cut `box` out of a picture with a small margin, and reduce the crop if it is large."""
    if box is None:
        return image
    left, top, right, bottom = (s * size for s, size in zip(box, image.size * 2, strict=True))
    margin = max(_MARGIN * (bottom - top), 1)
    near = (max(round(side - margin), 0) for side in (left, top))
    far = (
        min(round(s + margin), size) for s, size in zip((right, bottom), image.size, strict=True)
    )
    cut = image.crop((*near, *far))  # type: ignore[arg-type]
    return cut.reduce(max(min(cut.size) // WORKING_SIDE, 1))
