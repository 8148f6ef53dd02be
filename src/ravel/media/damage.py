"""Noticing the parts of a video that are lost, and putting them into words."""

import math
from collections import deque
from collections.abc import Iterable
from typing import Any

Span = tuple[float, float]  # seconds of playing time

_MIN_BYTES, _MIN_SECONDS = 4096, 1.0  # of a loss: less is padding, or an uneven frame rate
_OVERHEAD = 2  # bytes of a file, at most, for each byte of its packets
_PADDING = 188  # bytes: a transport stream rounds each packet up to a multiple of this
_JOIN = 1.0  # seconds between two spans that are told as one
_MAX_TOLD = 3


class LossDetector:
    """Detects where a demuxer silently skipped damage: time passes, and so do unread bytes."""

    def __init__(self, container: Any, stream: Any) -> None:
        from av.format import Flags

        # A file that is read by a table of samples has its bytes in any order, and skips none.
        self._applies = not Flags(container.format.flags) & Flags.no_byte_seek
        self._index, self._tick = stream.index, float(stream.time_base)
        self._last: tuple[int, float] | None = None
        self._position = 0
        # Positions and sizes: a demuxer returns the packets of different streams out of order.
        self._read: deque[tuple[int, int]] = deque()

    def update(self, packet: Any) -> bool:
        """Take the next packet of any stream, and tell whether video was lost just before it."""
        if not self._applies:
            return False
        lost, stamp = False, packet.pts if packet.dts is None else packet.dts
        if packet.stream_index == self._index and None not in (packet.pos, stamp):
            pause = max(_MIN_SECONDS, 2 * (packet.duration or 0) * self._tick)
            if self._last and stamp * self._tick - self._last[1] > pause:
                read = sum(size for position, size in self._read if position >= self._last[0])
                lost = packet.pos - self._last[0] > _OVERHEAD * read + _MIN_BYTES
            self._last = packet.pos, stamp * self._tick
            while self._read and self._read[0][0] < packet.pos:
                self._read.popleft()
        self._position = self._position if packet.pos is None else packet.pos
        self._read.append((self._position, packet.size + _PADDING))
        return lost


def describe(spans: Iterable[Span], start: float, end: float) -> str | None:
    """Say which spans between `start` and `end` are damaged, as in `damaged from 0:04 to 0:10`."""
    joined: list[Span] = []
    for first, last in sorted(span for span in spans if span[1] > start and span[0] < end):
        if joined and first <= joined[-1][1] + _JOIN:
            joined[-1] = joined[-1][0], max(last, joined[-1][1])
        else:
            joined.append((first, last))
    told = [f"from {clock(first)} to {clock(math.ceil(last))}" for first, last in joined]
    if len(told) > _MAX_TOLD:
        return f"damaged in {len(told)} places, first {told[0]}"
    return "damaged " + " and ".join(told) if told else None


def clock(seconds: float) -> str:
    """Format seconds as `m:ss` or `h:mm:ss`."""
    minutes, second = divmod(int(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}" if hours else f"{minute}:{second:02}"
