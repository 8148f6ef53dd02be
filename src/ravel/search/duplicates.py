"""Folding copies, bursts and broken tracks into one result."""

import io
from collections.abc import Sequence
from datetime import datetime
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from ravel.dialogue import Floats
from ravel.index.catalog import Item
from ravel.index.thumbnails import Thumbnails

_MIN_COSINE = 0.9  # the least cosine of any two items that are folded
_SAME_PIXELS = 6  # of 255: a root mean square, at 16 pixels to a side
_BURST, _SAME_SCENE, _TRACK_GAP = 2.0, 30.0, 3.0  # seconds between photos, frames and tracks


def fold(
    items: Sequence[Item], vectors: Floats, count: int, thumbnails: Thumbnails
) -> list[list[int]]:
    """Group ranked `items` that show the same thing, and return the first `count` groups.

    Each group lists indexes into `items`, best first. An encoder alone cannot tell two views from
    two lookalikes, so the capture times or the pixels must agree with it.
    """
    pixels = cache(lambda i: _pixels(thumbnails.path(items[i].entry.digest, items[i].locations[0])))

    def is_copy(i: int, j: int) -> bool:
        a, b = items[i], items[j]
        if a.entry.digest == b.entry.digest or a.time is not None or b.time is not None:
            return (a.entry.digest, a.locations) == (b.entry.digest, b.locations)
        if (first := pixels(i)) is None or (second := pixels(j)) is None:
            return False
        return bool(np.square(first - second).mean() <= _SAME_PIXELS**2)

    groups: list[list[int]] = []
    free = np.ones(len(items), bool)
    starts, ends = np.array([*map(_span, items)]).reshape(-1, 2).T
    places = np.array([hash(item.path if item.time is not None else None) for item in items])
    while len(groups) < count and free.any():
        group = [leader := int(free.argmax())]
        free[leader] = False
        alike = np.flatnonzero(free & (vectors @ vectors[leader] >= _MIN_COSINE))
        for member in group:  # which grows: a burst is a chain
            alike = alike[free[alike]]
            gaps = np.maximum(starts[alike] - ends[member], starts[member] - ends[alike])
            near = (places[alike] == places[member]) & (gaps <= _SAME_SCENE)
            for i in (alike if member == leader else alike[near]).tolist():
                joins = (member == leader and is_copy(leader, i)) or _follows(
                    items[member], items[i]
                )
                if joins and not (
                    items[i].box and any(_side_by_side(items[i], items[j]) for j in group)
                ):
                    group.append(i)
                    free[i] = False
        groups.append(sorted(group))
    return groups


def _span(item: Item) -> tuple[float, float]:
    """Return an item's start and end in seconds: into its video, or by its photo's clock."""
    taken = (item.taken - datetime.min).total_seconds() if item.taken else np.nan
    return (taken, taken) if item.time is None else (item.start or 0, item.end or 0)


def _side_by_side(a: Item, b: Item) -> bool:
    """Tell whether two people are in view at the same time, and so are not one person."""
    if a.path != b.path or not (a.box and b.box):
        return False
    return max(a.start or 0, b.start or 0) <= min(a.end or 0, b.end or 0)


def _follows(a: Item, b: Item) -> bool:
    """Tell whether two items are neighbours in a burst, a scene or a broken track."""
    if (a.box is None) != (b.box is None) or (a.time is None) != (b.time is None):
        return False
    if a.time is None:
        near = a.taken and b.taken and abs(a.taken - b.taken).total_seconds() <= _BURST
        by_camera = a.entry.clock == b.entry.clock == "file"
        return bool(near and by_camera and Path(a.path).parent == Path(b.path).parent) and (
            not (a.box and b.box) or _close(a.box, b.box)
        )
    first, second = sorted((a, b), key=lambda item: item.start or 0)
    gap = (second.start or 0) - (first.end or 0)
    if a.path != b.path or not a.box:
        return a.path == b.path and gap <= _SAME_SCENE
    return gap <= _TRACK_GAP and _close(first.track[-1].box or (), second.track[0].box or ())


def _close(a: Sequence[float], b: Sequence[float]) -> bool:
    return max(abs(p - q) for p, q in zip(a, b, strict=True)) <= (a[3] - a[1]) / 2


def _pixels(thumbnail: Path) -> Floats | None:
    if not thumbnail.exists():
        return None
    with Image.open(io.BytesIO(thumbnail.read_bytes())) as image:
        image.draft("RGB", (64, 64))
        return np.asarray(image.resize((16, 16), Image.Resampling.BOX), np.float32)
