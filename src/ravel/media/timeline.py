"""Finding the playing time of each packet of a stream whose timestamps jump or are missing."""

import os
from array import array
from dataclasses import dataclass, field
from threading import Lock
from typing import Any, NamedTuple

from cachetools import LRUCache, cached

from ravel.media.container import open_container, read_packets, video_stream
from ravel.media.damage import LossDetector, Span

_JUMP = 10.0  # seconds: a longer step is a change of clock, as it is to FFmpeg's own tools
_JITTER = 0.5  # seconds: a shorter step back is made up for by the next packets
_MAX_LOSS = 3600.0  # seconds: the longest step that is put down to damage
_DEFAULT_RATE = 25


class Landmark(NamedTuple):
    """A packet that can be known again by its `position` and `size`, after a seek to `lead_in`."""

    number: int
    position: int
    size: int
    lead_in: int


class Keyframe(NamedTuple):
    """A packet at which decoding can start, and the last landmark up to it."""

    time: float
    number: int
    landmark: Landmark | None


@dataclass
class Timeline:
    """The playing `times` of a video's packets, in the file's order, and the spans `lost`.

    If `reordered`, each time is some frame's, but not that of the frame in its own packet.
    """

    times: array[float] = field(default_factory=lambda: array("d"))
    keyframes: list[Keyframe] = field(default_factory=list)
    lost: list[Span] = field(default_factory=list)
    seconds: float = 0
    skipped: float = 0  # seconds of its clock with no picture: jumps, and sound at the end
    reordered: bool = False


def needs_timeline(container: Any) -> bool:
    """Tell whether a file's own timestamps and length cannot be relied on."""
    return (
        _clock_may_jump(container)
        or not container.duration
        or container.duration_estimation_method == "bitrate"
    )


def _clock_may_jump(container: Any) -> bool:
    from av.format import Flags

    streamed = Flags.ts_discont | Flags.no_timestamps
    return bool(Flags(container.format.flags) & streamed) or container.format.name == "flv"


def _version(path: str) -> tuple[int, ...]:
    stat = os.stat(path)  # noqa: PTH116
    return stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


@cached(LRUCache(16), key=_version, lock=Lock())
def read_timeline(path: str) -> Timeline:
    """Read a file's packets once, without decoding them, and lay them end to end."""
    timeline, clock, delays = Timeline(), array("d"), array("d")
    with open_container(path) as container:
        stream = video_stream(container)
        tick, losses = float(stream.time_base), LossDetector(container, stream)
        jump = _JUMP if _clock_may_jump(container) else _MAX_LOSS
        now, stamp, step, sound = 0.0, None, 0.0, 0.0
        usual, unstamped = 1 / float(stream.guessed_rate or _DEFAULT_RATE), False
        landmark: Landmark | None = None
        for packet in read_packets(container):
            lost = losses.update(packet)
            if packet.stream_index != stream.index:
                sound = sound if packet.dts is None else float(packet.dts * packet.time_base)
                continue
            expected = None if stamp is None else stamp + step
            stamp = expected if packet.dts is None else packet.dts * tick
            if stamp is not None and expected is not None:
                gap = stamp - expected
                longest = _MAX_LOSS if lost else max(jump, 4 * step)
                moves_on = -_JITTER <= step + gap <= step + longest and abs(step + gap) > tick / 2
                step += gap if moves_on else 0
                timeline.skipped += 0 if moves_on else max(gap, 0)
            if lost:
                timeline.lost.append((now, now + step))
            now += step
            delay = 0 if None in (packet.pts, stamp) else packet.pts * tick - stamp
            if packet.pos is not None and (not landmark or packet.pos != landmark.position):
                lead_in = landmark.position if landmark else packet.pos
                landmark = Landmark(len(clock), packet.pos, packet.size, lead_in)
            if packet.is_keyframe:
                timeline.keyframes.append(Keyframe(0, len(clock), landmark))
            clock.append(now)
            delays.append(delay if abs(delay) <= max(jump, 16 * step) else 0)
            unstamped |= packet.pts is None
            step = packet.duration * tick if (packet.duration or 0) > 0 else usual
        timeline.skipped += max(sound - (stamp or 0), 0)
        timeline.reordered = unstamped and stream.cctx.has_b_frames
    shown = clock if timeline.reordered else array("d", map(float.__add__, clock, delays))
    first = min(shown, default=0)
    timeline.times = array("d", (round(time - first, 3) for time in shown))
    timeline.keyframes = [k._replace(time=timeline.times[k.number]) for k in timeline.keyframes]
    timeline.seconds = round(max(timeline.times, default=0) + step, 3)
    return timeline
