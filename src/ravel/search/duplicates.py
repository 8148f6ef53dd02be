"""Folding copies, bursts and broken tracks into one result."""

import io
from collections.abc import Sequence
from datetime import datetime
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ravel.dialogue import Floats
from ravel.index.catalog import Item
from ravel.index.thumbnails import Thumbnails
from ravel.media.zones import is_zone_apart

_MIN_COSINE = 0.9  # the least cosine of two items that are folded, but for a dated Live Photo
_BURST, _SAME_SCENE, _TRACK_GAP = 2.0, 30.0, 3.0  # seconds between photos, frames and tracks
_LIVE = 6.0  # seconds: the longest video of a Live Photo

_GRID = 64  # pixels to a side, at which thumbnails are compared
_SAME_PIXELS = 6  # of 255: a root mean square, at a quarter of that side
_SAME_COLOUR = 32  # of 255, in any channel: more than resizing and compression make
_BINS = 32  # to a channel
_NEAR_BINS = np.float32(
    np.abs(np.subtract.outer(range(_BINS), range(_BINS))) <= _SAME_COLOUR * _BINS // 256
)
_PATCH = 3  # pixels that differ side by side
_OTHER_CLOTHES = 0.25  # of the middle of a person's crop

_Mask = NDArray[np.bool_]


def fold(
    items: Sequence[Item], vectors: Floats, count: int, thumbnails: Thumbnails
) -> list[list[int]]:
    """Group ranked `items` that show the same thing, and return the first `count` groups.

    Each group lists indexes into `items`, best first. An encoder alone cannot tell two views from
    two lookalikes, nor two people before one background, so times and pixels must agree with it.
    """
    pixels = cache(lambda i: _pixels(thumbnails.path(items[i].entry.digest, items[i].locations[0])))

    def is_copy(i: int, j: int) -> bool:
        a, b = items[i], items[j]
        if a.entry.digest == b.entry.digest or a.time is not None or b.time is not None:
            return (a.entry.digest, a.locations) == (b.entry.digest, b.locations)
        if _at_one_moment(a, b, _BURST) is False:
            return False
        first, second = pixels(i), pixels(j)
        return first is not None and second is not None and _same_picture(first, second)

    def same_subject(i: int, j: int) -> bool:
        if (first := pixels(i)) is None or (second := pixels(j)) is None:
            return True
        return (_same_clothes if items[i].box else _same_things)(first, second)

    def joins(i: int, member: int, leader: int) -> bool:
        a, b = items[member], items[i]
        if _is_live_photo(a, b):
            if a.box:
                return bool(alike[i]) and same_subject(member, i)
            return bool(alike[i] or _at_one_moment(a, b, _LIVE))
        return bool(alike[i]) and (
            (member == leader and is_copy(leader, i))
            or (_follows(a, b) and same_subject(member, i))
        )

    groups: list[list[int]] = []
    free = np.ones(len(items), bool)
    starts, ends = np.array([*map(_span, items)]).reshape(-1, 2).T
    in_video = np.array([item.time is not None for item in items], bool)
    places = np.array([hash(item.path if item.time is not None else None) for item in items])
    stems = np.array([hash(_stem(item)) for item in items])
    while len(groups) < count and free.any():
        group = [leader := int(free.argmax())]
        free[leader] = False
        alike = vectors @ vectors[leader] >= _MIN_COSINE
        for member in group:  # which grows: a burst is a chain
            gaps = np.maximum(starts - ends[member], starts[member] - ends)
            near = (member == leader) | ((places == places[member]) & (gaps <= _SAME_SCENE))
            namesakes = (stems == stems[member]) & (in_video != in_video[member])
            for i in np.flatnonzero(free & ((alike & near) | namesakes)).tolist():
                if joins(i, member, leader) and not (
                    items[i].box and any(_side_by_side(items[i], items[j]) for j in group)
                ):
                    group.append(i)
                    free[i] = False
        groups.append(sorted(group))
    return groups


def _stem(item: Item) -> str:
    return item.path.rpartition(".")[0].lower() or item.path


def _at_one_moment(a: Item, b: Item, within: float) -> bool | None:
    """Tell whether two items' own clocks agree, in any two zones. None if one has no clock."""
    if not (a.taken and b.taken and a.entry.clock == b.entry.clock == "file"):
        return None
    return is_zone_apart(a.taken - b.taken, within)


def _is_live_photo(a: Item, b: Item) -> bool:
    """Tell whether two items are in a still and in the short video that was taken with it."""
    if (a.time is None) == (b.time is None) or (a.box is None) != (b.box is None):
        return False
    is_short = max(a.end or 0, b.end or 0) <= _LIVE
    return is_short and _stem(a) == _stem(b) and _at_one_moment(a, b, _LIVE) is not False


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


def _same_picture(a: Floats, b: Floats) -> bool:
    """Tell whether two pictures agree as a whole, and also in every small part."""
    coarse = (a - b).reshape(_GRID // 4, 4, _GRID // 4, 4, 3).mean(axis=(1, 3))
    return bool(np.square(coarse).mean() <= _SAME_PIXELS**2) and not _has_patch(_changed(a, b))


def _same_things(a: Floats, b: Floats) -> bool:
    """Tell whether what differs between two views of a scene has only moved."""
    gain = float(np.median((a + 8) / (b + 8)))  # the exposure may differ, and clip the highlights
    a, b = np.minimum(a, 255 * gain), np.minimum(b * gain, 255)
    changed = _changed(a, b)
    around = _neighbours(_neighbours(changed) > 0) > 0
    return not any(_has_patch(_unmatched(p, changed, q[around])) for p, q in ((a, b), (b, a)))


def _same_clothes(a: Floats, b: Floats) -> bool:
    """Tell whether the middle of each crop of a person has the colours of the other's."""
    middle = np.zeros((_GRID, _GRID), bool)
    middle[_GRID // 8 : -_GRID // 8 : 2, _GRID // 3 : -_GRID // 3 : 2] = True
    most = _OTHER_CLOTHES * middle.sum()
    return all(_unmatched(p, middle, q[middle]).sum() <= most for p, q in ((a, b), (b, a)))


def _changed(a: Floats, b: Floats) -> _Mask:
    return np.asarray(np.abs(a - b).max(axis=-1) > _SAME_COLOUR)


def _unmatched(pixels: Floats, where: _Mask, colours: Floats) -> _Mask:
    """Mark the pixels, of those `where` marks, whose colour is far from all of `colours`."""
    unmatched = where.copy()
    if where.any():
        present = np.zeros((_BINS,) * 3, np.float32)
        present[_bins(colours)] = 1
        for _ in range(3):  # spread each colour along red, green and blue in turn
            present = np.tensordot(present, _NEAR_BINS, (0, 0))
        unmatched[where] = present[_bins(pixels[where])] == 0
    return unmatched


def _bins(colours: Floats) -> tuple[NDArray[np.intp], ...]:
    return tuple((colours.T.clip(0, 255) * (_BINS / 256)).astype(np.intp))


def _has_patch(mask: _Mask) -> bool:
    return bool(mask.any() and _neighbours(mask)[mask].max() >= _PATCH)


def _neighbours(mask: _Mask) -> NDArray[np.uint8]:
    """Count the marked pixels in the 3 by 3 square around each pixel."""
    padded = np.pad(mask, 1).astype(np.uint8)
    rows = padded[:-2] + padded[1:-1] + padded[2:]
    return rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]


def _pixels(thumbnail: Path) -> Floats | None:
    if not thumbnail.exists():
        return None
    with Image.open(io.BytesIO(thumbnail.read_bytes())) as image:
        image.draft("RGB", (2 * _GRID, 2 * _GRID))
        small = image.convert("RGB").resize((_GRID, _GRID), Image.Resampling.BILINEAR)
    return np.asarray(small, np.float32)
