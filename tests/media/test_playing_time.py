"""Footage whose timestamps jump or are missing, and footage that is damaged."""

import io
import re
import struct
from contextlib import suppress
from datetime import datetime

import av
import numpy as np
import pytest
from filming import record

from ravel.media.dates import stated_times
from ravel.media.kinds import kind_of
from ravel.media.pictures import UnreadablePicture
from ravel.media.video import Video
from ravel.media.views import read_scene

LEVELS = range(20, 220, 2)  # frame n shows 20 + 2n
FINE = {"qmin": "1", "qmax": "1"}
B_FRAMES = {"bf": "2", "x264-params": "b-adapt=0:scenecut=0"}
FORMATS = {
    "a.ts": ("libx264", "mpegts", B_FRAMES),
    "a.mpg": ("mpeg2video", "mpeg", FINE | {"bf": "2"}),
    "program-stream.mp4": ("libx264", "vob", B_FRAMES),
    "a.h264": ("libx264", "h264", B_FRAMES),
    "a.flv": ("libx264", "flv", B_FRAMES),
    "a.wmv": ("wmv2", "asf", FINE),
    "a.mjpeg": ("mjpeg", "mjpeg", {}),
}


def number(frame):
    return pytest.approx((frame.cells(1).mean() - 20) / 2, abs=0.99)


def written(path, data):
    path.write_bytes(data)
    return str(path)


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_plays_and_seeks_by_one_clock(tmp_path, name):
    codec, format, options = FORMATS[name]
    path = written(tmp_path / name, record(codec, format, LEVELS, rate=25, options=options))
    assert kind_of(path) == "video"
    with Video(path) as video:
        frames = list(video.frames(5))
        assert (video.seconds, len(frames), video.damage()) == (
            pytest.approx(4, abs=0.05),
            20,
            None,
        )
        for frame in frames[::-3]:
            assert 25 * frame.time == number(frame)
            assert (video.frame_at(frame.time).cells(8) == frame.cells(8)).all()
    assert read_scene(path, 1.0, 48).size == (64, 48)


@pytest.mark.parametrize("format", ["mpegts", "vob"])
@pytest.mark.parametrize("clocks", [(0, 0), (3600, 0), (0, 3600)])
def test_footage_plays_on_across_a_change_of_clock(tmp_path, format, clocks):
    halves = zip((LEVELS[:50], LEVELS[50:]), clocks, strict=True)
    data = b"".join(record("libx264", format, half, first=first) for half, first in halves)
    with Video(written(tmp_path / "a.mts", data)) as video:
        assert video.seconds == pytest.approx(10, abs=0.01)
        assert number(video.frame_at(7.5)) == 75
        frames = list(video.frames(1))
        assert [int(frame.time) for frame in frames] == list(range(10))
        assert all(10 * frame.time == number(frame) for frame in frames)
        assert video.damage() is None
        clip = list(av.open(io.BytesIO(video.clip(4, 6))).decode(video=0))
    assert clip[-1].time == pytest.approx(2)


def test_a_dahua_export_is_dated_and_plays_on_across_a_pause(tmp_path):
    stream = av.open(io.BytesIO(record("libx264", "h264", LEVELS, options={"bf": "0"})))
    data, coding = b"", bytes([0x80, 0, 64 // 8, 48 // 8, 0x81, 0, 8, 10])
    for n, packet in enumerate(packet for packet in stream.demux() if packet.size):
        date = 26 << 26 | 5 << 22 | 1 << 17 | 14 << 12 | (n // 50 * 20) << 6 | n // 10
        kind, length = 0xFD if packet.is_keyframe else 0xFC, packet.size + 40
        data += struct.pack("<4sB3xIIIHBx", b"DHAV", kind, n, length, date, 100 * n, len(coding))
        data += coding + bytes(packet) + struct.pack("<4sI", b"dhav", length)
    path = written(tmp_path / "export", data)
    assert kind_of(path) == "video"
    assert stated_times(path, video=True) == [datetime(2026, 5, 1, 14)]
    with Video(path) as video:
        assert [int(frame.time) for frame in video.frames(1)] == list(range(10))
        assert (video.damage(), 75) == (None, number(video.frame_at(7.5)))


def test_a_clock_that_steps_back_in_an_indexed_file_is_named(tmp_path):
    with Video(written(tmp_path / "a.mkv", 2 * record("libx264", "matroska", LEVELS))) as video:
        list(video.frames(2))
        assert video.damage() == "partly read: its clock steps back at 0:09"


@pytest.mark.parametrize("format", ["mp4", "matroska", "mpegts", "avi"])
def test_a_damaged_middle_is_named_and_the_rest_is_read(tmp_path, format):
    data = bytearray(record("mpeg4", format, LEVELS, rate=5, options=FINE))
    first, last = len(data) * 3 // 10, len(data) * 6 // 10
    data[first:last] = bytes(last - first)
    with Video(written(tmp_path / "a", data)) as video:
        final = list(video.frames(1))[-1]
        assert (final.time, 95) == (19, number(final))
        assert re.fullmatch("damaged from 0:0[4-6] to 0:1[2-4]", video.damage())
        assert video.damage(0, 3) is None and video.damage(16, 20) is None


@pytest.mark.parametrize("format", ["matroska", "flv", "avi"])
def test_a_cut_off_file_says_where_it_ends(tmp_path, format):
    data = record("flv" if format == "flv" else "mpeg4", format, LEVELS, rate=5, options=FINE)
    with Video(written(tmp_path / "a", data[: len(data) // 2])) as video:
        list(video.frames(1))
        assert video.damage().startswith("cut off: its picture ends after ")
        assert video.damage().endswith(" s of 20 s") and video.damage(0, 3) is None


@pytest.mark.parametrize("format", ["mpegts", "flv", "matroska"])
def test_sound_with_no_picture_is_no_damage(tmp_path, format):
    with av.open(path := str(tmp_path / "a"), "w", format) as out:
        picture, sound = out.add_stream("libx264", 1), out.add_stream("aac", 8000, layout="mono")
        picture.cctx.width = picture.cctx.height = 32
        for second in range(14):
            noise = np.random.default_rng(second).normal(0, 0.1, (1, 8000)).astype(np.float32)
            heard = av.AudioFrame.from_ndarray(noise, "fltp", "mono")
            seen = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))
            heard.sample_rate, heard.pts, seen.pts = 8000, 8000 * second, second
            shown = picture.encode(seen) if second in (0, 1, 2, 3, 8, 9) else []
            out.mux(sound.encode(heard) + shown + (picture.encode() if second == 9 else []))
    with Video(path) as video:
        assert [frame.time for frame in video.frames(1)] == [0, 1, 2, 3, 8, 9]
        assert video.damage() is None


def test_a_late_first_timestamp_is_no_damage(tmp_path):
    with Video(written(tmp_path / "a", record("mpeg4", "matroska", LEVELS, first=60))) as video:
        assert len(list(video.frames(0.1))) == 1
        assert (video.seconds, video.damage()) == (10, None)


@pytest.mark.parametrize("format", ["mp4", "matroska", "mpegts", "vob", "flv", "h264"])
def test_garbled_bytes_raise_no_other_error(tmp_path, format):
    random, whole = np.random.default_rng(0), record("libx264", format, LEVELS[:20])
    for _ in range(12):
        data = np.frombuffer(whole, np.uint8).copy()
        data[random.integers(len(data), size=20)] = random.integers(256, size=20)
        path = written(tmp_path / "a.mp4", data.tobytes())
        kind_of(path), stated_times(path, video=True)
        with suppress(UnreadablePicture), Video(path) as video:
            [frame.image(32) for frame in video.frames(2)]
            video.damage(), video.frame_at(1.5)
