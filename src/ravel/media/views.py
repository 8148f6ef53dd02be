"""Naming and reading a location in a file: a moment of a video, a box in a picture, or both."""

import re
from pathlib import Path
from typing import NamedTuple

from PIL.Image import Image

from ravel.media.pictures import WORKING_SIDE, read_picture
from ravel.media.video import Video, is_video

DETAIL_SIDE = 1440  # the short side of a picture that people are cut from

Box = tuple[float, float, float, float]  # left, top, right, bottom, as shares of the upright sides
_NUMBER = r"(\d+(?:\.\d+)?)"
_NAME = re.compile(rf"@(?:t={_NUMBER})?(?:,?box={','.join([_NUMBER] * 4)})?")
_MARGIN = 0.04  # of a box's height, on each side: detectors clip hats and bags


class Location(NamedTuple):
    time: float | None = None
    box: Box | None = None

    def __str__(self) -> str:
        time = [] if self.time is None else [f"t={self.time:.3f}"]
        box = [] if self.box is None else ["box=" + ",".join(f"{side:.4f}" for side in self.box)]
        return "@" + ",".join(time + box)


WHOLE = Location()


def view_name(path: str, location: Location) -> str:
    """A file has no children, so `clip.mp4/@t=1.500` can be no other path."""
    return path if location == WHOLE else str(Path(path, str(location)))


def split_view(name: str | Path) -> tuple[Path, Location]:
    path = Path(name)
    if not (match := _NAME.fullmatch(path.name)) or not path.parent.is_file():
        return path, WHOLE
    time, left, top, right, bottom = match.groups()
    box = (float(left), float(top), float(right), float(bottom)) if left else None
    return path.parent, Location(float(time) if time else None, box)


def read_view(name: str | Path) -> Image:
    """The picture of a candidate, whether that is a whole file, a frame or a person in either."""
    path, location = split_view(name)
    return read_location(str(path), location)


def read_location(path: str, location: Location) -> Image:
    return crop(
        read_scene(path, location.time, DETAIL_SIDE if location.box else WORKING_SIDE), location.box
    )


def read_scene(path: str, time: float | None, side: int) -> Image:
    if not is_video(path):
        return read_picture(path, side)
    with Video(path) as video:
        return video.frame_at(time or 0).image(side)


def crop(image: Image, box: Box | None) -> Image:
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
