"""Joining detections in nearby frames into tracks, so that one pass of a person is one item."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from PIL.Image import Image
from scipy.optimize import linear_sum_assignment

from ravel.dialogue import Floats
from ravel.index.ingest.appearance import Appearance, measure_appearance
from ravel.index.parts import Part
from ravel.media.views import Box, Location, crop

BEST_CROPS = 3
MAX_SECONDS = 600.0  # seconds; whoever stays longer starts another track
_MAX_GAP = 2.0  # seconds that a person may be hidden
_SPEED, _SWERVE = 1.3, 0.8  # body heights a second: of a newcomer, and of a change of course
_JITTER = 0.15  # body heights
_SAME, _DIFFERENT = 0.25, 0.46  # appearance distances: usual for one person, and rare for one
_LOST_COST = 0.1  # added for a track that was not in the last frame
_STATIC_SCORE = 0.95  # the usual score needed by a figure that never moves: a bollard gets less
_MIN_SINGLE_QUALITY = 0.05  # the quality that a person who is seen only once must have
_CROP_GAP = 1.0  # seconds between two of a track's best crops


@dataclass(frozen=True, eq=False)
class Detection:
    """A person in one frame.

    `position` is the box's centre and height, in frame heights, as is `frame_width`.
    """

    time: float
    box: Box
    score: float
    quality: float
    position: Floats
    frame_width: float
    appearance: Appearance
    image: Image


def detections(time: float, image: Image, found: Floats) -> list[Detection]:
    """Convert a detector's rows to detections, without duplicates and tiny boxes.

    A crop's quality is high if it is large, confidently detected, whole, and has nobody else in it.
    """
    found = found[((found[:, 2:4] - found[:, :2]) * image.size >= (4, 8)).all(axis=1)]
    found = found[np.argsort(-found[:, 4], kind="stable")]
    shared = _overlaps(found[:, :4])
    areas = shared.diagonal()
    twice = np.tril(shared / (areas + areas[:, None] - shared) > 0.7, -1).any(axis=1)
    frame_width = image.width / image.height
    detected = []
    for i in np.flatnonzero(~twice):
        left, top, right, bottom = (round(float(side), 4) for side in found[i, :4])
        box, score = (left, top, right, bottom), float(found[i, 4])
        hidden = min(shared[i, ~twice].sum() / areas[i] - 1, 0.9)
        at_edge = min(left, top, 1 - right, 1 - bottom) < 0.005
        quality = score * (1 - hidden) ** 2 * (bottom - top) * (0.4 if at_edge else 1)
        centre = ((left + right) / 2 * frame_width, (top + bottom) / 2)
        position = np.array([*centre, bottom - top], np.float32)
        others = found[~twice & (np.arange(len(found)) != i), :4]
        appearance, cut = measure_appearance(image, box, others), crop(image, box)
        detected.append(
            Detection(time, box, score, float(quality), position, frame_width, appearance, cut)
        )
    return detected


@dataclass(eq=False)
class _Track:
    last: Detection
    appearance: Appearance
    until: float
    velocity: Floats | None = None
    best: list[Detection] = field(default_factory=list)
    locations: list[Location] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)

    def add(self, detected: Detection) -> None:
        """Extend the track with a detection.

        Its quality falls with its matching cost: an unexpected box often holds two people, or half
        of one.
        """
        fit = 1 - self.cost(detected) if self.locations else 0.5
        detected = replace(detected, quality=detected.quality * fit)
        if self.locations:
            velocity: Any = (detected.position - self.last.position)[:2] / (
                detected.time - self.until
            )
            self.velocity = velocity if self.velocity is None else (velocity + self.velocity) / 2
            self.appearance = self.appearance.updated(detected.appearance)
        self.last, self.until = detected, detected.time
        self.locations.append(Location(detected.time, detected.box))
        self.scores.append(detected.score)
        ranked, self.best = sorted([*self.best, detected], key=lambda s: -s.quality), []
        for one in ranked:
            if len(self.best) < BEST_CROPS and all(
                abs(one.time - b.time) >= _CROP_GAP for b in self.best
            ):
                self.best.append(one)

    def cost(self, detected: Detection) -> float:
        """Compute the cost of matching a detection, which is below 1 if it can be this person."""
        gap, height = detected.time - self.until, max(self.last.position[2], detected.position[2])
        reach = height * (_JITTER + gap * (_SPEED if self.velocity is None else _SWERVE))
        away = np.linalg.norm(detected.position[:2] - self.expected(detected.time)) / reach
        growth = abs(np.log(detected.position[2] / self.last.position[2]))
        if away**2 / 2 + growth**2 >= 1:  # out of reach, whatever they look like
            return np.inf
        distance = self.appearance.distance(detected.appearance)
        unlike = max(distance - _SAME, 0) / (_DIFFERENT - _SAME)
        return float(np.sqrt((away**2 + unlike**2) / 2 + growth**2))

    def expected(self, time: float) -> Floats:
        """Predict the centre of the person's box at `time`, in frame heights."""
        centre = self.last.position[:2]
        return centre if self.velocity is None else centre + (time - self.until) * self.velocity

    def is_outside(self, time: float) -> bool:
        """Tell whether the person's course has taken them out of the frame by `time`."""
        x, y = self.expected(time)
        return not (0 <= x <= self.last.frame_width and 0 <= y <= 1)

    def is_person(self) -> bool:
        boxes = np.array([location.box for location in self.locations])
        moved = np.ptp(boxes[:, :2] + boxes[:, 2:], axis=0).max() / 2 > self.last.position[2]
        well_detected = len(self.locations) > 1 or self.last.quality >= _MIN_SINGLE_QUALITY
        return bool(well_detected and (moved or np.median(self.scores) >= _STATIC_SCORE))

    def part(self) -> Part:
        best = [detected for detected in self.best if detected.quality >= self.best[0].quality / 2]
        stayed = [Location(self.until, self.last.box)] if self.until > self.last.time else []
        locations = tuple(Location(detected.time, detected.box) for detected in best)
        return Part(
            locations, (*self.locations, *stayed), tuple(detected.image for detected in best)
        )


class Tracker:
    """Matches the detections of successive frames, and returns each track as it ends."""

    def __init__(self, fps: float) -> None:
        self._max_gap = max(_MAX_GAP, 1.5 / fps)
        self._open: list[_Track] = []
        self._in_view: list[_Track] = []

    def update(self, time: float, detected: list[Detection]) -> list[Part]:
        """Match one frame's detections to the open tracks, and return the tracks that ended."""
        ended = self._end(time)
        costs = np.array([[track.cost(one) for one in detected] for track in self._open])
        costs = costs.reshape(len(self._open), len(detected))
        # At the same cost, whoever was in the last frame goes before one who has been hidden.
        lost = np.array([_LOST_COST * (track not in self._in_view) for track in self._open])
        capped = np.minimum(costs + lost[:, None], 1 + _LOST_COST)
        pairs = zip(*linear_sum_assignment(capped), strict=True)
        owners = {column: self._open[row] for row, column in pairs if costs[row, column] < 1}
        self._in_view = [
            owners.get(i) or _Track(one, one.appearance, time) for i, one in enumerate(detected)
        ]
        self._open += [track for track in self._in_view if not track.locations]
        for track, one in zip(self._in_view, detected, strict=True):
            track.add(one)
        return ended

    def hold(self, time: float) -> list[Part]:
        """Advance over a frame in which nothing moved, so that whoever was in view still is."""
        for track in self._in_view:
            track.until, track.velocity = time, None
        return self._end(time, longest=np.inf)

    def finish(self) -> list[Part]:
        return self._end(np.inf)

    def _end(self, time: float, longest: float = MAX_SECONDS) -> list[Part]:
        over = [
            track
            for track in self._open
            if time - track.until > self._max_gap
            or time - (track.locations[0].time or 0) > longest
            # Whoever comes in where someone has just left must not inherit their track.
            or (track not in self._in_view and track.is_outside(time))
        ]
        self._open = [track for track in self._open if track not in over]
        return [track.part() for track in over if track.is_person()]


def _overlaps(boxes: Floats) -> Floats:
    """Compute the area that each pair of boxes shares. [N, 4] -> [N, N]."""
    sides = np.minimum(boxes[:, None, 2:], boxes[:, 2:]) - np.maximum(
        boxes[:, None, :2], boxes[:, :2]
    )
    areas: Floats = sides.clip(0).prod(axis=-1)
    return areas
