"""Reading video as a player would show it: upright, in square pixels, and by its own clock."""

import io
import math
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ravel.media.pictures import UnreadablePicture

SUFFIXES = (".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".mts", ".m2ts")
MAX_PIXELS = 40_000_000  # of a frame; 8K has 33 million
MAX_SECONDS = 7 * 86_400

# FFmpeg also reads playlists, which can name other files and addresses.
_OPTIONS = {"format_whitelist": "mov,matroska,avi,mpegts", "protocol_whitelist": "none"}
_CLIP_SIDE, _CLIP_FPS = 480, 15


def is_video(path: str) -> bool:
    return path.lower().endswith(SUFFIXES)


@dataclass(frozen=True)
class Frame:
    """One decoded frame. Its `time` is in seconds from the video's start, to the millisecond."""

    time: float
    _decoded: Any
    _pixel_aspect: float
    _reformatter: Any  # shared by all the frames, since it takes longer to set up than to run

    def image(self, side: int) -> Image.Image:
        """Convert the frame to an upright RGB picture, with a short side of at most `side`."""
        width, height = self._decoded.width * self._pixel_aspect, self._decoded.height
        scale = min(side / min(width, height), 1)
        size = {"width": max(round(width * scale), 1), "height": max(round(height * scale), 1)}
        rgb = self._decoded.to_ndarray(format="rgb24", interpolation="BICUBIC", **size)
        return Image.fromarray(rgb).rotate(self._decoded.rotation, expand=True)

    def cells(self, count: int) -> NDArray[np.int16]:
        """Compute the mean colour of each cell of a grid over the frame. -> [count, count, 3]."""
        size = {"width": count, "height": count, "interpolation": "AREA"}
        grid = self._reformatter.reformat(self._decoded, format="rgb24", **size).to_ndarray()
        return np.rot90(np.asarray(grid, np.int16), round(self._decoded.rotation / 90))


class Video:
    """An open video file, to be used as a context manager.

    `read_to` is the latest moment decoded so far, which shows where a cut-off file ends.
    """

    def __init__(self, path: str) -> None:
        import av

        self.path, self.read_to, self._exits = path, 0.0, ExitStack()
        try:
            file = self._exits.enter_context(Path(path).open("rb"))  # noqa: SIM115
            self._container = self._exits.enter_context(
                av.open(file, "r", container_options=_OPTIONS)
            )
            stream: Any = self._container.streams.best("video")
            if stream is None or stream.cctx is None:
                raise UnreadablePicture(path, "it holds no video that can be decoded")
            self.seconds = (self._container.duration or 0) / av.time_base
            if stream.cctx.width * stream.cctx.height > MAX_PIXELS:
                raise UnreadablePicture(path, f"frames of over {MAX_PIXELS // 10**6} megapixels")
            if self.seconds > MAX_SECONDS:
                raise UnreadablePicture(path, f"longer than {MAX_SECONDS // 86_400} days")
        except UnreadablePicture:
            self._exits.close()
            raise
        except (av.FFmpegError, OSError) as error:
            self._exits.close()
            of_file = not isinstance(error, av.FFmpegError) and error.errno != 22
            reason = error.strerror if of_file else "not a video, or cut off before its index"
            raise UnreadablePicture(path, str(reason)) from None
        stream.cctx.thread_type = "AUTO"
        self._stream, self._origin = stream, float((stream.start_time or 0) * stream.time_base)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    @property
    def taken(self) -> datetime | None:
        """When recording began, in the camera's time zone if it is stated, else this machine's."""
        tags = {key.lower(): value for key, value in self._container.metadata.items()}
        for key in ("com.apple.quicktime.creationdate", "creation_time"):
            with suppress(ValueError, OverflowError):
                stated = datetime.fromisoformat(tags.get(key, ""))
                if stated.year > 1970:  # cameras with no clock write the epoch
                    local = stated.astimezone() if key == "creation_time" else stated
                    return local.replace(tzinfo=None, microsecond=0)
        return None

    def frames(self, fps: float, start: float = 0, end: float = math.inf) -> Iterator[Frame]:
        """Yield the first frame at or after each tick of `fps`, even at a variable frame rate."""
        sparse = (self._stream.average_rate or 0) >= 4 * fps  # then B-frames need no decoding
        self._stream.cctx.skip_frame = "NONREF" if sparse else "DEFAULT"
        tick = -1
        for frame in self._from(start):
            if frame.time > end:
                return
            if frame.time >= start and (now := math.floor(frame.time * fps + 1e-6)) > tick:
                tick = now
                yield frame

    def frame_at(self, time: float) -> Frame:
        """Return the frame that a player would show at `time`."""
        shown, self._stream.cctx.skip_frame = None, "DEFAULT"
        for frame in self._from(time):
            if shown and frame.time > time:
                break
            shown = frame
        if shown is None:
            raise UnreadablePicture(self.path, "no frame can be decoded")
        return shown

    def clip(self, start: float, end: float) -> bytes:
        """Encode the span from `start` to `end` as a small silent WebM, whose clock starts at 0."""
        import av

        webm, stream = io.BytesIO(), None
        with av.open(webm, "w", format="webm") as out:
            for frame in self.frames(_CLIP_FPS, start, end):
                picture = av.VideoFrame.from_image(frame.image(_CLIP_SIDE))
                if stream is None:
                    options = {"deadline": "realtime", "cpu-used": "8", "b": "1500k"}
                    stream = out.add_stream("libvpx", _CLIP_FPS, options)
                    stream.cctx.width, stream.cctx.height = picture.width, picture.height
                    stream.time_base = stream.cctx.time_base = Fraction(1, 1000)
                picture.pts, picture.time_base = (
                    round((frame.time - start) * 1000),
                    Fraction(1, 1000),
                )
                out.mux(stream.encode(picture))
            if stream is None:
                raise UnreadablePicture(self.path, "no frame can be decoded")
            out.mux(stream.encode())
        return webm.getvalue()

    def _from(self, time: float) -> Iterator[Frame]:
        """Yield every frame, starting at or before `time`. Seek again if a seek lands late."""
        import av

        back = 0.0
        while True:
            aim = max(time - back, 0)
            if aim or self.read_to:
                with suppress(av.FFmpegError):
                    target = (self._origin + aim - (not aim)) / self._stream.time_base
                    self._container.seek(max(round(target), 0), stream=self._stream)
            frames = self._decode()
            first = next(frames, None)
            if not aim or (first and first.time <= time):
                break
            back = 4 * back or 2
        if first:
            yield first
            yield from frames

    def _decode(self) -> Iterator[Frame]:
        """Decode frames from the current position, skipping damaged packets, until data ends."""
        import av

        pixel_aspect = float(self._stream.sample_aspect_ratio or 1)
        reformatter = av.video.reformatter.VideoReformatter()
        with suppress(av.FFmpegError, OSError):
            for packet in self._container.demux(self._stream):
                with suppress(av.FFmpegError):
                    for frame in packet.decode():
                        if (stamp := frame.best_effort_timestamp) is not None:
                            time = max(
                                round(float(stamp * self._stream.time_base) - self._origin, 3), 0
                            )
                            self.read_to = max(self.read_to, time, 0.001)
                            yield Frame(time, frame, pixel_aspect, reformatter)
