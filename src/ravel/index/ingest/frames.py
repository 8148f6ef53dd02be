"""Finding a video's distinct frames, and the people in videos and photos."""

import math
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image
from scipy.ndimage import binary_dilation, label

from ravel.dialogue import Floats
from ravel.index.ingest.detection import PHOTO_SIDE, Detect, DetectLater
from ravel.index.ingest.tracking import Tracker, detections
from ravel.index.parts import FileSettings, Part
from ravel.media.pictures import WORKING_SIDE
from ravel.media.video import Frame, Video
from ravel.media.views import DETAIL_SIDE, Box, Location

_LOOKAHEAD = 8  # sampled frames, which the detector works on before the tracker takes them
_MIN_PHOTO_SCORE = 0.85
_CLOSE_UP = 0.5  # of a picture's area: whoever fills this much needs no cutting out

_GRID = 96  # cells to a side
_CHANGE = 16  # of 255, in a cell's mean colour: more than noise and compression make
_MOVING_CELLS = 4
_RESTLESS, _RESTLESS_SHARE, _MEMORY = 0.15, 0.02, 0.95
_DISTINCT, _CUT = 0.02, 0.6  # shares of the cells
_FRAME_GAP = 3.0  # seconds between distinct frames, unless there is a cut
_CONTRAST = 24  # of 255: what a small thing must differ by, which is more than light drifts
_RESTING_CELLS, _PASSING_CELLS = 6, 28  # the least size of a thing that lies still, or moves
_REST = 1.0  # seconds for which a thing must lie still
_HABIT, _HALF_LIFE = 3.5, 1800.0  # so many recent changes of a cell make its next one no news

_Cells = NDArray[np.int16]


def people_in(image: Image, detect: Detect) -> list[Part]:
    """Detect the people in a photo. One person who fills it is left out: the photo serves."""
    detected = [
        s for s in detections(0, image, detect(image, PHOTO_SIDE)) if s.score >= _MIN_PHOTO_SCORE
    ]
    if len(detected) == 1 and math.prod(detected[0].image.size) > _CLOSE_UP * math.prod(image.size):
        return []
    return [Part((Location(None, one.box),), images=(one.image,)) for one in detected]


class _Sampled(NamedTuple):
    """A sampled frame, with its picture and its people if the detector was given it."""

    time: float
    keyframes: list[Part]
    detecting: tuple[Image, Future[Floats]] | None


def extract_parts(
    video: Video, settings: FileSettings, detect: DetectLater
) -> Iterator[tuple[float, list[Part]]]:
    """Yield the time of each sampled frame, and the keyframes and tracks complete by then."""
    tracker, motion, keyframes = Tracker(settings.fps), _Motion(), _Keyframes()
    waiting: deque[_Sampled] = deque()

    def track(sampled: _Sampled) -> tuple[float, list[Part]]:
        time, parts, detecting = sampled
        if detecting is None:
            return time, parts + tracker.hold(time)
        detected = detections(time, detecting[0], detecting[1].result())
        motion.note_people([one.box for one in detected])
        return time, parts + tracker.update(time, detected)

    time = settings.start
    for frame in video.frames(settings.fps, settings.start, settings.end or math.inf):
        time, cells, detecting = frame.time, frame.cells(_GRID), None
        if settings.people and motion.has_moved(cells):
            detecting = (image := frame.image(DETAIL_SIDE)), detect(time, image)
        waiting.append(_Sampled(time, keyframes.update(frame, cells), detecting))
        if len(waiting) > _LOOKAHEAD:
            yield track(waiting.popleft())
    yield from map(track, waiting)
    yield time, tracker.finish()


class _Keyframes:
    """Picks the frames that differ from the last one picked: in much, or in one small thing."""

    def __init__(self) -> None:
        self._kept: tuple[float, _Cells] | None = None
        self._previous: _Cells | None = None
        self._things: _SmallThings | None = None

    def update(self, frame: Frame, cells: _Cells) -> list[Part]:
        previous, self._previous = self._previous, cells
        is_cut = previous is None or _changed(cells, previous).mean() > _CUT
        if is_cut or not self._things:
            self._things = _SmallThings(frame.time, cells)
        self._things.update(frame.time, cells)
        if self._kept:
            time, kept = self._kept
            if frame.time - time < (_FRAME_GAP / 3 if is_cut else _FRAME_GAP):
                return []
            if _changed(cells, kept).mean() < _DISTINCT and not self._things.differ_from(kept):
                return []
        self._kept = frame.time, cells
        return [Part((Location(frame.time),), images=(frame.image(WORKING_SIDE),))]


class _SmallThings:
    """Notices a small thing that comes to rest in a still scene, leaves it, or passes through.

    Noise makes no patch of cells. A clock, a lamp or leaves do, but always in the same cells, so
    each cell counts its recent changes and is ignored once they are a habit.
    """

    def __init__(self, time: float, cells: _Cells) -> None:
        self._time, self._cells = time, cells
        self._held, self._since = cells.copy(), np.full((_GRID, _GRID), time)
        self._at_rest = cells.copy()  # each cell's colour when it was last still
        self._changes, self._rests = np.zeros((2, _GRID, _GRID))

    def update(self, time: float, cells: _Cells) -> None:
        decay = 0.5 ** ((time - self._time) / _HALF_LIFE)
        self._time, self._cells = time, cells
        moved = _changed(cells, self._held)
        self._held[moved], self._since[moved] = cells[moved], time
        rested = (time - self._since >= _REST) & _changed(self._held, self._at_rest)
        self._at_rest[rested] = self._held[rested]
        self._changes, self._rests = decay * self._changes + moved, decay * self._rests + rested

    def differ_from(self, kept: _Cells) -> bool:
        """Tell whether the latest frame shows a thing that `kept` does not, or lacks one."""
        new = _changed(self._cells, kept, _CONTRAST)
        if new.sum() < _RESTING_CELLS:
            return False
        still = self._time - self._since >= _REST
        resting = new & still & ~binary_dilation(self._rests > _HABIT, iterations=2)
        passing = new & ~binary_dilation(self._changes > _HABIT, iterations=2)
        return _largest(resting) >= _RESTING_CELLS or _largest(passing) >= _PASSING_CELLS


def _largest(mask: NDArray[np.bool_]) -> int:
    """Count the cells of a mask's largest connected patch."""
    return int(np.bincount(label(mask)[0].ravel())[1:].max(initial=0))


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
            self._settled = cells
            return True
        self._unrest = _MEMORY * self._unrest + (1 - _MEMORY) * _changed(cells, previous)
        changed, restless = _changed(cells, self._settled), self._unrest > _RESTLESS
        if restless.mean() < _RESTLESS_SHARE:
            changed &= ~binary_dilation(restless)
        if moved := bool(changed.sum() >= _MOVING_CELLS):
            self._settled = cells
        return moved

    def note_people(self, boxes: list[Box]) -> None:
        for box in boxes:
            left, top, right, bottom = (int(side * _GRID) for side in box)
            self._unrest[top : bottom + 1, left : right + 1] = 0


def _changed(cells: _Cells, before: _Cells, by: int = _CHANGE) -> NDArray[np.bool_]:
    difference = np.abs(cells - before)
    return np.asarray(np.logical_or.reduce([difference[..., i] > by for i in range(3)]))
