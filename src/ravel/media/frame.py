"""Converting a decoded frame of a video to upright sRGB pixels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ravel.media.colour import apply_coding
from ravel.media.container import reporting
from ravel.media.pictures import UnreadablePicture

# Colour matrices that FFmpeg's scaler refuses, by their codes in ITU-T H.273.
_NEAREST_MATRIX = {3: 2, 10: 9}  # reserved as unspecified; BT.2020's two forms as one
_RARE_MATRICES = {8: "YCgCo", 11: "SMPTE 2085", 14: "ICtCp", 15: "IPT", 16: "YCgCo", 17: "YCgCo"}


class Display:
    """How a video's frames are shown: in square pixels, turned and mirrored as `first` states."""

    def __init__(self, path: str, first: Any, pixel_aspect: float) -> None:
        from av.video.reformatter import VideoReformatter

        self._path, self.pixel_aspect = path, pixel_aspect
        self._reformatters = {"AREA": VideoReformatter(), "BICUBIC": VideoReformatter()}
        matrix = first.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        self._swapped = abs(b) > abs(a)
        across, down = (c, b) if self._swapped else (a, d)
        self._flipped = tuple(axis for axis, sign in enumerate((down, across)) if sign < 0)

    def pixels(self, decoded: Any, width: int, height: int, method: str) -> NDArray[np.uint8]:
        """Scale a frame to this size, convert it to RGB, and then turn it upright."""
        decoded.colorspace = _NEAREST_MATRIX.get(decoded.colorspace, decoded.colorspace)
        if name := _RARE_MATRICES.get(decoded.colorspace):
            raise UnreadablePicture(self._path, f"its colour matrix, {name}, is not supported")
        with reporting(self._path, "its colour format is not supported"):
            scaled = self._reformatters[method].reformat(
                decoded, width, height, "rgb24", interpolation=method
            )
            rgb = np.asarray(scaled.to_ndarray(), np.uint8)
        return np.flip(rgb.swapaxes(0, 1) if self._swapped else rgb, self._flipped)


@dataclass(frozen=True)
class Frame:
    """One decoded frame. Its `time` is in seconds of playing time, to the millisecond."""

    time: float
    _decoded: Any
    _display: Display

    def image(self, side: int) -> Image.Image:
        """Convert the frame to an upright sRGB picture, with a short side of at most `side`."""
        decoded = self._decoded
        size = decoded.width * self._display.pixel_aspect, decoded.height
        scale = min(side / min(size), 1)
        width, height = (max(round(length * scale), 1) for length in size)
        return self._in_srgb(self._display.pixels(decoded, width, height, "BICUBIC"))

    def cells(self, count: int) -> NDArray[np.int16]:
        """Compute the mean colour of each cell of a grid over the frame. -> [count, count, 3]."""
        grid = self._display.pixels(self._decoded, count, count, "AREA")
        return np.asarray(self._in_srgb(grid), np.int16)

    def _in_srgb(self, rgb: NDArray[np.uint8]) -> Image.Image:
        decoded = self._decoded
        return apply_coding(Image.fromarray(rgb), decoded.color_primaries, decoded.color_trc)
