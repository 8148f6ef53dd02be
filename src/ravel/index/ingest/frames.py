"""Finding a video's distinct frames, and the people in videos and photos."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image
from scipy.ndimage import binary_dilation

from ravel.dialogue import Floats
from ravel.index.ingest.tracking import Tracker, detections
from ravel.index.parts import FileSettings, Part
from ravel.media.pictures import WORKING_SIDE
from ravel.media.video import Frame, Video
from ravel.media.views import DETAIL_SIDE, Box, Location

Detect = Callable[[Image, int], Floats]  # a picture and the detector's input size -> [people, 5]

# A person in a photo has one chance to be found, and in a video many.
PHOTO_SIDE, FRAME_SIDE = 576, 480
_MIN_PHOTO_SCORE = 0.85
_CLOSE_UP = 0.5  # of a picture's area: whoever fills this much needs no cutting out

_GRID = 96  # cells to a side
_CHANGE = 16  # of 255, in a cell's mean colour: more than noise and compression make
_MOVING_CELLS = 4
_RESTLESS, _RESTLESS_SHARE, _MEMORY = 0.15, 0.02, 0.95
_DISTINCT, _CUT = 0.02, 0.6  # shares of the cells
_FRAME_GAP = 3.0  # seconds between distinct frames, unless there is a cut

_Cells = NDArray[np.int16]


def people_in(image: Image, detect: Detect) -> list[Part]:
    """Detect the people in a photo. One person who fills it is left out: the photo serves."""
    detected = [
        s for s in detections(0, image, detect(image, PHOTO_SIDE)) if s.score >= _MIN_PHOTO_SCORE
    ]
    if len(detected) == 1 and math.prod(detected[0].image.size) > _CLOSE_UP * math.prod(image.size):
        return []
    return [Part((Location(None, one.box),), images=(one.image,)) for one in detected]


def extract_parts(
    video: Video, settings: FileSettings, detect: Callable[[float, Image], Floats]
) -> Iterator[tuple[float, list[Part]]]:
    """Yield the time of each sampled frame, and the keyframes and tracks complete by then."""
    tracker, motion, keyframes, time = (
        Tracker(settings.fps),
        _Motion(),
        _Keyframes(),
        settings.start,
    )
    for frame in video.frames(settings.fps, settings.start, settings.end or math.inf):
        time, cells = frame.time, frame.cells(_GRID)
        parts = keyframes.update(frame, cells)
        if settings.people and motion.has_moved(cells):
            image = frame.image(DETAIL_SIDE)
            detected = detections(time, image, detect(time, image))
            motion.settle(cells, [one.box for one in detected])
            parts += tracker.update(time, detected)
        else:
            parts += tracker.hold(time)
        yield time, parts
    yield time, tracker.finish()


class _Keyframes:
    """Picks the frames that differ enough from the last one picked."""

    def __init__(self) -> None:
        self._kept: tuple[float, _Cells] | None = None
        self._previous: _Cells | None = None

    def update(self, frame: Frame, cells: _Cells) -> list[Part]:
        previous, self._previous = self._previous, cells
        if self._kept and previous is not None:
            time, kept = self._kept
            gap = _FRAME_GAP / 3 if _changed(cells, previous).mean() > _CUT else _FRAME_GAP
            if frame.time - time < gap or _changed(cells, kept).mean() < _DISTINCT:
                return []
        self._kept = frame.time, cells
        return [Part((Location(frame.time),), images=(frame.image(WORKING_SIDE),))]


class _Motion:
    """Detects motion since the last frame that the detector saw, so slow movement adds up.

    A few cells that keep changing with nobody in them, such as a clock or leaves, do not count.
    """

    def __init__(self) -> None:
        self._settled: _Cells | None = None
        self._previous: _Cells | None = None
        self._unrest = np.zeros((_GRID, _GRID))

    def has_moved(self, cells: _Cells) -> bool:
        previous, self._previous = self._previous, cells
        if self._settled is None or previous is None:
            return True
        self._unrest = _MEMORY * self._unrest + (1 - _MEMORY) * _changed(cells, previous)
        changed, restless = _changed(cells, self._settled), self._unrest > _RESTLESS
        if restless.mean() < _RESTLESS_SHARE:
            changed &= ~binary_dilation(restless)
        return bool(changed.sum() >= _MOVING_CELLS)

    def settle(self, cells: _Cells, boxes: list[Box]) -> None:
        self._settled = cells
        for box in boxes:
            left, top, right, bottom = (int(side * _GRID) for side in box)
            self._unrest[top : bottom + 1, left : right + 1] = 0


def _changed(cells: _Cells, before: _Cells) -> NDArray[np.bool_]:
    difference = np.abs(cells - before)
    return np.asarray(np.logical_or.reduce([difference[..., i] > _CHANGE for i in range(3)]))
