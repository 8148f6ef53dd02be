"""Telling people apart by the colours of their head, upper body and legs, without a model."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image, Resampling, Transform
from scipy.ndimage import gaussian_filter

from ravel.dialogue import Floats
from ravel.media.views import Box

_REGION_ENDS = (0.16, 0.52)  # of a box's height: where the head and the upper body end
_REGION_WEIGHTS = np.array([0.2, 0.45, 0.35])
_ROWS, _COLUMNS = 48, 32  # pixels sampled from a box and from half its width on either side
_SPREAD = 0.25  # of a box's width: how far from its middle a pixel is likely to be the person's
_SHAPE = (3, 12, 12, 12)  # regions, and bins of Y, Cb and Cr
_CHROMA_RANGE = 32  # either side of grey; stronger colours share the outermost bins
_BLUR = 0.6  # bins, so that a colour on the edge of a bin matches its neighbour
_BACKGROUND_WEIGHT = 4.0  # a colour as common beside a box as in it keeps 1 / (1 + this)
_UPDATE_RATE = 0.35  # the weight of the newest view in a track's histograms
_MIN_VISIBLE = 0.7  # the share of a region that must be in view to update its histogram
_UNSEEN_DISTANCE = 0.4  # says neither that two regions are one person's nor that they are not


@dataclass(frozen=True, eq=False)
class Appearance:
    """A colour histogram for each body region, and the share of that region that was in view."""

    histograms: Floats  # [regions, bins]
    visible: Floats  # [regions]

    def distance(self, other: Self) -> float:
        """Average the regions' Hellinger distances, from 0 to 1, as far as both were in view."""
        similarity = np.sqrt(self.histograms * other.histograms).sum(axis=1)
        distances = np.sqrt((1 - similarity).clip(0))
        seen = np.minimum(self.visible, other.visible)
        return float(_REGION_WEIGHTS @ (seen * distances + (1 - seen) * _UNSEEN_DISTANCE))

    def updated(self, other: Self) -> Self:
        """Blend in a newer view, except for the regions that are occluded in it.

        A region that has never been seen well gives way to any better view.
        """
        gain = (other.visible - self.visible).clip(0) / other.visible.clip(1e-6)
        rate = np.maximum(gain, _UPDATE_RATE * (other.visible >= _MIN_VISIBLE))[:, None]
        histograms = (1 - rate) * self.histograms + rate * other.histograms
        return replace(self, histograms=histograms, visible=np.maximum(self.visible, other.visible))


def measure_appearance(image: Image, box: Box, others: Floats) -> Appearance:
    """Measure the colours of the person in `box`, given the frame's other boxes. [N, 4].

    Pixels inside a nearer person's box are left out: whoever's feet are lower in the frame is
    nearer. Colours that are also common beside the box count for less, as background.
    """
    left, top, right, bottom = box
    width = right - left
    across = (np.arange(_COLUMNS) + 0.5) / _COLUMNS * 2 - 1  # box widths from its middle
    down = (np.arange(_ROWS)[:, None] + 0.5) / _ROWS
    x, y = (left + right) / 2 + across * width, top + down * (bottom - top)
    lefts, tops, rights, bottoms = others.T[..., None, None]
    in_others = (lefts <= x) & (x <= rights) & (tops <= y) & (y <= bottoms)  # [N, rows, columns]
    occluded = in_others[others[:, 3] > bottom].any(axis=0)
    inside = np.abs(across) < 0.5
    beside = ~inside & (x > 0) & (x < 1) & ~in_others.any(axis=0)
    weights = np.tile(inside * np.exp(-((across / _SPREAD) ** 2) / 2), (_ROWS, 1))

    regions = np.searchsorted(_REGION_ENDS, down)
    colours = _sample_colours(image, (left - width / 2, top, right + width / 2, bottom))
    bins = np.ravel_multi_index((regions, *(colours * _SHAPE[1]).astype(int)), _SHAPE, mode="clip")
    person, background = _histograms(bins, weights * ~occluded), _histograms(bins, beside)
    foreground = person / (person + _BACKGROUND_WEIGHT * background).clip(1e-9)
    visible_rows = (weights * ~occluded).sum(axis=1) / weights.sum(axis=1)
    visible = np.bincount(regions.ravel(), visible_rows) / np.bincount(regions.ravel())
    return Appearance(_normalised(person * foreground), visible.astype(np.float32))


def _sample_colours(image: Image, box: Box) -> Floats:
    """Sample a box's Y, Cb and Cr, each scaled to about 0 to 1. -> [3, rows, columns]."""
    extent = [side * size for side, size in zip(box, image.size * 2, strict=True)]
    patch = image.transform((_COLUMNS, _ROWS), Transform.EXTENT, extent, Resampling.BILINEAR)
    colours = np.asarray(patch.convert("YCbCr"), np.float32).transpose(2, 0, 1)
    colours[0] = np.sqrt(colours[0] / 256)  # finer bins for dark clothes, which are the commonest
    colours[1:] = (colours[1:] - 128) / (2 * _CHROMA_RANGE) + 0.5
    return colours


def _histograms(bins: NDArray[np.intp], weights: Floats | NDArray[np.bool_]) -> Floats:
    """Count weighted pixels into a smoothed histogram for each region. -> [regions, bins]."""
    counts = np.bincount(bins.ravel(), weights.ravel(), math.prod(_SHAPE)).reshape(_SHAPE)
    smoothed = gaussian_filter(counts.astype(np.float32), _BLUR, axes=(1, 2, 3))
    return _normalised(smoothed.reshape(len(counts), -1))


def _normalised(histograms: Floats) -> Floats:
    shares: Floats = histograms / histograms.sum(axis=1, keepdims=True).clip(1e-9)
    return shares
