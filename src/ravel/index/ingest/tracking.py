"""Joining sightings in nearby frames into tracks, so that one walk-by is one item."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from PIL.Image import Image, Resampling
from scipy.optimize import linear_sum_assignment

from ravel.dialogue import Floats
from ravel.index.parts import Part
from ravel.media.views import Box, Location, crop

BEST_CROPS = 3
LONGEST = 600.0  # seconds; whoever stays longer starts another track
_PATIENCE = 2.0  # seconds that a person may be hidden
_SPEED, _SURPRISE = 1.3, 0.55  # body heights a second: of a newcomer, and of a change of course
_JITTER = 0.15  # body heights
_UNLIKE = 33  # the mean difference of colours, of 255, at which two people surely differ
_SURE = 0.95  # the usual score that a figure must have if it never moves: a bollard gets less
_GLIMPSE = 0.05  # the quality that a person who is seen only once must have
_APART = 1.0  # seconds between two of a track's best crops


@dataclass(frozen=True, eq=False)
class Sighting:
    """`place` is the box's centre and its height, in heights of the frame."""

    time: float
    box: Box
    score: float
    quality: float
    place: Floats
    colours: Floats
    image: Image


def sightings(time: float, image: Image, found: Floats) -> list[Sighting]:
    """From a detector's rows. A good crop is large, sure, whole, and has nobody else in it."""
    found = found[((found[:, 2:4] - found[:, :2]) * image.size >= (4, 8)).all(axis=1)]
    found = found[np.argsort(-found[:, 4], kind="stable")]
    shared = _overlaps(found[:, :4])
    areas = shared.diagonal()
    twice = np.tril(shared / (areas + areas[:, None] - shared) > 0.7, -1).any(axis=1)
    seen = []
    for i in np.flatnonzero(~twice):
        left, top, right, bottom = (round(float(side), 4) for side in found[i, :4])
        box, score = (left, top, right, bottom), float(found[i, 4])
        hidden = min(shared[i, ~twice].sum() / areas[i] - 1, 0.9)
        at_edge = min(left, top, 1 - right, 1 - bottom) < 0.005
        quality = score * (1 - hidden) ** 2 * (bottom - top) * (0.4 if at_edge else 1)
        centre = ((left + right) / 2 * image.width / image.height, (top + bottom) / 2)
        cut = crop(image, box)
        middle = (cut.width / 4, cut.height / 10, cut.width * 3 / 4, cut.height * 9 / 10)
        colours = np.asarray(cut.resize((1, 6), Resampling.BOX, middle), np.float32)
        place = np.array([*centre, bottom - top], np.float32)
        seen.append(Sighting(time, box, score, float(quality), place, colours, cut))
    return seen


@dataclass(eq=False)
class _Track:
    last: Sighting
    colours: Floats
    until: float
    pace: Floats | None = None
    best: list[Sighting] = field(default_factory=list)
    trail: list[Location] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)

    def add(self, seen: Sighting) -> None:
        """A box that surprises its track often holds two people, or half of one."""
        fit = 1 - self.cost(seen) if self.trail else 0.5
        seen = replace(seen, quality=seen.quality * fit)
        if self.trail:
            pace: Any = (seen.place - self.last.place)[:2] / (seen.time - self.until)
            self.pace = pace if self.pace is None else (pace + self.pace) / 2
            self.colours = 0.7 * self.colours + 0.3 * seen.colours
        self.last, self.until = seen, seen.time
        self.trail.append(Location(seen.time, seen.box))
        self.scores.append(seen.score)
        ranked, self.best = sorted([*self.best, seen], key=lambda s: -s.quality), []
        for one in ranked:
            if len(self.best) < BEST_CROPS and all(
                abs(one.time - b.time) >= _APART for b in self.best
            ):
                self.best.append(one)

    def cost(self, seen: Sighting) -> float:
        """Below 1 where this can be the same person."""
        gap, height = seen.time - self.until, max(self.last.place[2], seen.place[2])
        expected = self.last.place[:2] + (0 if self.pace is None else gap * self.pace)
        reach = height * (_JITTER + gap * (_SPEED if self.pace is None else _SURPRISE))
        away = np.linalg.norm(seen.place[:2] - expected) / reach
        growth = abs(np.log(seen.place[2] / self.last.place[2]))
        unlike = np.abs(seen.colours - self.colours).mean() / _UNLIKE
        return float(np.sqrt((away**2 + unlike**2) / 2 + growth**2))

    def is_person(self) -> bool:
        boxes = np.array([spot.box for spot in self.trail])
        moved = np.ptp(boxes[:, :2] + boxes[:, 2:], axis=0).max() / 2 > self.last.place[2]
        seen_well = len(self.trail) > 1 or self.last.quality >= _GLIMPSE
        return bool(seen_well and (moved or np.median(self.scores) >= _SURE))

    def part(self) -> Part:
        best = [seen for seen in self.best if seen.quality >= self.best[0].quality / 2]
        stayed = [Location(self.until, self.last.box)] if self.until > self.last.time else []
        spots = tuple(Location(seen.time, seen.box) for seen in best)
        return Part(spots, (*self.trail, *stayed), tuple(seen.image for seen in best))


class Tracker:
    """Takes frames in order, and gives each track as it ends."""

    def __init__(self, fps: float) -> None:
        self._patience = max(_PATIENCE, 1.5 / fps)
        self._open: list[_Track] = []
        self._in_view: list[_Track] = []

    def see(self, time: float, seen: list[Sighting]) -> list[Part]:
        ended = self._end(time)
        costs = np.array([[track.cost(one) for one in seen] for track in self._open])
        costs = costs.reshape(len(self._open), len(seen))
        # At the same cost, whoever was in the last frame goes before one who has been hidden.
        lost = np.array([0.2 * (track not in self._in_view) for track in self._open])
        pairs = zip(*linear_sum_assignment(np.minimum(costs + lost[:, None], 1.2)), strict=True)
        owners = {column: self._open[row] for row, column in pairs if costs[row, column] < 1}
        self._in_view = [
            owners.get(i) or _Track(one, one.colours, time) for i, one in enumerate(seen)
        ]
        self._open += [track for track in self._in_view if not track.trail]
        for track, one in zip(self._in_view, seen, strict=True):
            track.add(one)
        return ended

    def hold(self, time: float) -> list[Part]:
        """Nothing has moved: whoever was in view still is."""
        for track in self._in_view:
            track.until, track.pace = time, None
        return self._end(time, longest=np.inf)

    def finish(self) -> list[Part]:
        return self._end(np.inf)

    def _end(self, time: float, longest: float = LONGEST) -> list[Part]:
        over = [
            track
            for track in self._open
            if time - track.until > self._patience or time - (track.trail[0].time or 0) > longest
        ]
        self._open = [track for track in self._open if track not in over]
        return [track.part() for track in over if track.is_person()]


def _overlaps(boxes: Floats) -> Floats:
    """The area that each pair shares: [N, 4] -> [N, N]."""
    sides = np.minimum(boxes[:, None, 2:], boxes[:, 2:]) - np.maximum(
        boxes[:, None, :2], boxes[:, :2]
    )
    areas: Floats = sides.clip(0).prod(axis=-1)
    return areas
