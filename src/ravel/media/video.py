"""Reading video as a player would show it: upright, in sRGB, and by its playing time."""

import heapq
import io
import math
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from fractions import Fraction
from itertools import chain, islice
from typing import Any, Self

from ravel.media.container import (
    decode_packets,
    open_container,
    read_packets,
    reporting,
    video_stream,
)
from ravel.media.damage import LossDetector, Span, clock, describe
from ravel.media.frame import Display, Frame
from ravel.media.pictures import UnreadablePicture
from ravel.media.timeline import Timeline, needs_timeline, read_timeline
from ravel.progress import duration

__all__ = ["Frame", "Video"]

SUFFIXES = (".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".mts", ".m2ts")
MAX_PIXELS = 40_000_000  # of a frame; 8K has 33 million
MAX_SECONDS = 7 * 86_400

_CLIP_SIDE, _CLIP_FPS = 480, 15
_MAX_PIXEL_ASPECT = 10
_SLACK = 2.0  # seconds at either end of a whole file that may have no frame
_REORDER = 8  # frames: how far an encoder moves one from its place
_NEARBY = 256  # packets that are searched for a landmark after a seek
_DAMAGED = "damaged, and cannot be decoded"


class Video:
    """An open video file, to be used as a context manager.

    `seconds` is its playing time, and `read_to` the latest moment decoded so far.
    """

    def __init__(self, path: str) -> None:
        self.path, self.read_to = path, 0.0
        self._exits, self._timeline = ExitStack(), None
        self._damaged: list[Span] = []
        self._ends_at: float | None = None  # known once the last packet has been read
        self._restart: float | None = None
        try:
            with reporting(path, _DAMAGED):
                self._open()
                self._origin = float((self._stream.start_time or 0) * self._stream.time_base)
                self.seconds = self._stated = self._stated_length()
                if needs_timeline(self._container):
                    self._timeline = read_timeline(path)
                    self.seconds = self._timeline.seconds
                    self._stated -= self._timeline.skipped
                    self._damaged += self._timeline.lost
            if self.seconds > MAX_SECONDS:
                raise UnreadablePicture(path, f"longer than {MAX_SECONDS // 86_400} days")
        except UnreadablePicture:
            self._exits.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def frames(self, fps: float, start: float = 0, end: float = math.inf) -> Iterator[Frame]:
        """Yield the first frame at or after each tick of `fps`, even at a variable frame rate."""
        sparse = (self._stream.average_rate or 0) >= 4 * fps  # then B-frames need no decoding
        tick = -1
        for frame in self._from(start, sparse):
            if frame.time > end:
                return
            if frame.time >= start and (now := math.floor(frame.time * fps + 1e-6)) > tick:
                tick = now
                yield frame

    def frame_at(self, time: float) -> Frame:
        """Return the frame that a player would show at `time`."""
        shown = None
        for frame in self._from(time):
            if shown and frame.time > time:
                break
            shown = frame
        if shown is None:
            raise UnreadablePicture(self.path, "no frame can be decoded")
        return shown

    def damage(self, start: float = 0, end: float | None = None) -> str | None:
        """Say what `frames` found wrong between `start` and `end`. None if all of it was whole."""
        end = end or math.inf
        faults = [describe(self._damaged, start, end)]
        if self._restart is not None and self._restart < end:
            faults.append(f"partly read: its clock steps back at {clock(self._restart)}")
        if self._ends_at is not None and self._ends_at + _SLACK < min(self._stated, end):
            ends = f"{duration(self._ends_at)} of {duration(self._stated)}"
            faults.append(f"cut off: its picture ends after {ends}")
        return "; ".join(filter(None, faults)) or None

    def clip(self, start: float, end: float) -> bytes:
        """Encode the span from `start` to `end` as a small silent WebM, whose clock starts at 0."""
        import av

        webm, stream = io.BytesIO(), None
        with reporting(self.path, "no clip can be made of it"), av.open(webm, "w", "webm") as out:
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

    def _open(self) -> None:
        """Open the file, or open it again: only that is sure to lead back to the first packet."""
        self._exits.close()
        self._container = self._exits.enter_context(open_container(self.path))
        self._stream, self._at_start = video_stream(self._container), True
        if self._stream is None or self._stream.cctx is None:
            raise UnreadablePicture(self.path, "it holds no video that can be decoded")
        self._check_size(self._stream.cctx)
        self._stream.cctx.thread_type = "AUTO"

    def _check_size(self, frame: Any) -> None:
        if frame.width * frame.height > MAX_PIXELS:
            raise UnreadablePicture(self.path, f"frames of over {MAX_PIXELS // 10**6} megapixels")

    def _stated_length(self) -> float:
        """Return the seconds that the file's header promises, or 0 if it has none."""
        container, stream = self._container, self._stream
        if container.duration_estimation_method != "stream":
            return 0
        seconds = float((container.duration or 0) / 10**6)
        if container.format.name == "avi":  # whose duration FFmpeg shortens to fit a cut-off file
            return max(seconds, float(stream.frames * stream.time_base))
        is_end_time = not stream.duration and seconds > self._origin
        return seconds - self._origin if is_end_time else seconds

    def _from(self, time: float, sparse: bool = False) -> Iterator[Frame]:
        """Yield every frame, starting at or before `time`. Seek again if a seek lands late."""
        with reporting(self.path, _DAMAGED):
            back = 0.0
            while True:
                aim = max(min(time, self.seconds) - back, 0)
                frames = self._decode(aim, sparse)
                first = next(frames, None)
                if not aim or (first and first.time <= time):
                    break
                back = 4 * back or 2
            if first:
                yield first
                yield from frames

    def _decode(self, aim: float, sparse: bool) -> Iterator[Frame]:
        """Decode from the keyframe before `aim` until the data ends, and note what is damaged."""
        if not aim and not self._at_start:
            self._open()
        self._at_start, timeline = False, self._timeline
        packets = self._numbered(timeline, aim) if timeline else self._stamped(aim)
        reordered = timeline and timeline.reordered
        self._stream.cctx.skip_frame = "NONREF" if sparse and not reordered else "DEFAULT"
        aspect = float(self._stream.sample_aspect_ratio or 1)
        aspect = aspect if 1 / _MAX_PIXEL_ASPECT <= aspect <= _MAX_PIXEL_ASPECT else 1
        decoded = decode_packets(self._stream, packets)
        display, whole, since_error, behind = None, None, math.inf, 0
        for frame in _in_order(decoded) if reordered else decoded:
            if frame is None or (time := self._time_of(frame)) is None:
                since_error = 0
                continue
            self._check_size(frame)
            behind = behind + 1 if time < (whole or 0) - _SLACK / 2 else 0
            if behind:  # a few such frames are left over from before a gap
                self._restart = self._restart or (whole if behind > _REORDER else None)
                continue
            if frame.is_corrupt or frame.decode_error_flags:
                since_error = 0
            else:
                # The frames from before a gap can leave the decoder after its errors.
                is_gap = since_error < _REORDER and time > (whole or 0) + _SLACK / 2
                broken = since_error == 0 or is_gap
                # Errors just after a seek, or at the start of a broadcast, are not damage.
                if broken and (whole is not None or (not aim and time > _SLACK)):
                    self._damaged.append((whole or 0, time))
                whole, since_error = time, since_error + 1
            self.read_to = max(self.read_to, time, 0.001)
            yield Frame(time, frame, display := display or Display(self.path, frame, aspect))
        ends_at, broken = self._ends_at or 0, since_error < _REORDER
        if broken and (whole is not None or not aim) and (whole or 0) + _SLACK < ends_at:
            self._damaged.append((whole or 0, ends_at))

    def _time_of(self, frame: Any) -> float | None:
        if self._timeline:
            return None if frame.pts is None else self._timeline.times[frame.pts]
        if (stamp := frame.best_effort_timestamp) is None:
            return None
        return max(round(float(stamp * self._stream.time_base) - self._origin, 3), 0)

    def _stamped(self, aim: float) -> Iterator[Any]:
        """Seek by the file's own index, and return the video's packets from there."""
        import av

        if aim:
            target = round((self._origin + aim) / self._stream.time_base)
            try:
                self._container.seek(max(target, 0), stream=self._stream)
            except av.FFmpegError:
                self._open()
                self._at_start = False
        return self._watched(read_packets(self._container))

    def _watched(self, packets: Iterator[Any]) -> Iterator[Any]:
        """Pass on the video's packets, and note where some are missing and where the file ends."""
        losses, before, reached = LossDetector(self._container, self._stream), 0.0, None
        for packet in packets:
            lost, stamp = losses.update(packet), packet.dts if packet.pts is None else packet.pts
            is_video = packet.stream_index == self._stream.index
            if stamp is not None:
                tick = float(packet.time_base)
                time = stamp * tick - self._origin
                reached = max(reached or 0, time + (packet.duration or 0) * tick)  # sound counts
                if lost:
                    self._damaged.append((before, time))
                before = time if is_video else before
            if is_video:
                yield packet
        self._ends_at = self._ends_at if reached is None else reached

    def _numbered(self, timeline: Timeline, aim: float) -> Iterator[Any]:
        """Seek by the timeline, and return the video's packets, each stamped with its number."""
        import av

        def packets() -> Iterator[Any]:
            return (p for p in read_packets(self._container) if p.stream_index == index)

        def stamped(first: int, rest: Iterator[Any]) -> Iterator[Any]:
            for number, packet in zip(range(first, len(timeline.times)), rest, strict=False):
                packet.pts, packet.dts = number, None
                yield packet
            self._ends_at = timeline.seconds

        index = self._stream.index
        if not aim:
            return stamped(0, packets())
        before = bisect_right(timeline.keyframes, aim, key=lambda keyframe: keyframe.time)
        key = timeline.keyframes[before - 1] if before else None
        if key and (mark := key.landmark) and mark.number:
            with suppress(av.FFmpegError):
                self._container.seek(mark.lead_in, unsupported_byte_offset=True)
                for packet in islice(rest := packets(), _NEARBY):
                    if (packet.pos, packet.size) == (mark.position, mark.size):
                        rest = islice(chain([packet], rest), key.number - mark.number, None)
                        return stamped(key.number, rest)
        self._open()
        self._at_start, first = False, key.number if key else 0
        return stamped(first, islice(packets(), first, None))


def _in_order(frames: Iterator[Any]) -> Iterator[Any]:
    """Deal the stamps of frames out again in rising order, which is the order they are shown in."""
    waiting: deque[Any] = deque()
    stamps: list[int] = []
    for frame in chain(frames, [...] * _REORDER):
        if frame is not ...:
            waiting.append(frame if frame is not None and frame.pts is not None else None)
            if waiting[-1] is not None:
                heapq.heappush(stamps, frame.pts)
        if waiting and (frame is ... or len(waiting) > _REORDER):
            if (oldest := waiting.popleft()) is not None:
                oldest.pts = heapq.heappop(stamps)
            yield oldest
