import io
import struct
from datetime import datetime

import av
import numpy as np
import pytest
from filming import crossing, film, scene
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from ravel.media.dates import capture_time
from ravel.media.pictures import UnreadablePicture, read_picture
from ravel.media.video import Video
from ravel.media.views import Location, read_view, split_view, view_name


def grey(level):
    return Image.new("RGB", (64, 48), (level,) * 3)


@pytest.mark.parametrize("name", ["a.mp4", "a.MOV", "a.mkv", "a.avi", "a.mts"])
def test_the_frame_on_show_at_any_moment_in_any_order(tmp_path, name):
    codec = "mpeg4" if name == "a.avi" else "libx264"
    path = film(tmp_path / name, {n / 10: grey(5 * n) for n in range(50)}, codec=codec)
    with Video(str(path)) as video:
        assert [frame.time for frame in video.frames(2, 1, 3)] == [1, 1.5, 2, 2.5, 3]
        for time in (4.25, 0, 2.3, 1.19, 99):
            level = video.frame_at(time).image(48).getpixel((9, 9))[1]
            assert level == pytest.approx(5 * min(int(time * 10 + 1e-6), 49), abs=3)


def test_frames_that_are_passed_over_undecoded_shift_no_time(tmp_path):
    path = film(tmp_path / "a.mp4", {n / 10: grey(5 * n) for n in range(50)}, b_frames=3)
    with Video(str(path)) as video:
        frames = list(video.frames(2))
        assert [int(2 * frame.time) for frame in frames] == list(range(10))
        for frame in frames:
            assert frame.cells(2)[0, 0, 1] == pytest.approx(50 * frame.time, abs=3)
            assert video.frame_at(frame.time).time == frame.time


def test_a_variable_frame_rate_keeps_its_own_clock(tmp_path):
    times = [0, 0.04, 0.08, 3, 3.02, 3.6, 9]
    path = film(tmp_path / "a.mkv", {time: grey(30 * n) for n, time in enumerate(times)})
    with Video(str(path)) as video:
        assert [frame.time for frame in video.frames(2)] == [0, 3, 3.6, 9]
        assert video.frame_at(8).time == 3.6


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
def test_a_phones_rotation_and_mirroring_are_applied(tmp_path, rotation, mirrored):
    upright = scene(red=0.1)
    stored = (ImageOps.mirror(upright) if mirrored else upright).rotate(-rotation, expand=True)
    path = film(tmp_path / "a.mp4", {0: stored}, rotation=rotation, mirrored=mirrored)
    with Video(str(path)) as video:
        frame = video.frame_at(0)
    assert np.abs(np.asarray(frame.image(512), int) - np.asarray(upright)).mean() < 2
    assert np.abs(frame.cells(8) - np.asarray(upright.resize((8, 8), 4))).mean() < 3


def test_a_playlist_is_not_followed(tmp_path):
    film(tmp_path / "secret.mkv", {0: grey(0)})
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile secret.mkv\n")
    (tmp_path / "empty.avi").touch()
    for name in ("list.mp4", "empty.avi"):
        with pytest.raises(UnreadablePicture, match="not a video"):
            Video(str(tmp_path / name))


def test_a_clip_starts_at_its_moment(tmp_path):
    with Video(str(crossing(tmp_path / "a.mp4"))) as video:
        frames = list(av.open(io.BytesIO(video.clip(4, 6))).decode(video=0))
    assert (frames[0].time, frames[-1].time) == (0, pytest.approx(2, abs=0.11))
    assert np.abs(np.asarray(frames[0].to_image(), int) - scene(red=0.5, blue=5 / 6)).mean() < 4


_share = st.integers(0, 10_000).map(lambda n: n / 10_000)


@given(
    st.none() | st.integers(0, 10**8).map(lambda n: n / 1000), st.none() | st.tuples(*[_share] * 4)
)
def test_a_views_name_says_its_spot(time, box):
    path, location = split_view(view_name(__file__, Location(time, box)))
    assert (str(path), location) == (__file__, (time, box))


def test_a_view_is_its_crop_and_a_file_of_such_a_name_is_itself(tmp_path):
    name = view_name(str(crossing(tmp_path / "a.mp4")), Location(4, (0.47, 0.3, 0.53, 0.5)))
    assert read_view(name).getpixel((5, 9)) == pytest.approx((220, 30, 30), abs=12)
    grey(7).save(tmp_path / "@t=1.000", "PNG")
    assert read_view(tmp_path / "@t=1.000").getpixel((0, 0)) == (7, 7, 7)


def raw_file(path, preview):
    """A DNG whose sensor saw an even grey, from a camera held on its side."""
    jpeg, sensor = io.BytesIO(), np.full((64, 96), 20_000, "<u2").tobytes()
    scene(red=0.1).save(jpeg, "JPEG", quality=95)
    data = b"Maker\0Model\0" + b"2026:05:01 14:30:00\0" + sensor + jpeg.getvalue()

    def directory(*tags):
        entries = (struct.pack("<HHII", *tag) for tag in sorted(tags))
        return struct.pack("<H", len(tags)) + b"".join(entries) + bytes(4)

    def image(width, height, bits, packing, colours, samples, start, size):
        values = {256: width, 257: height, 258: bits, 259: packing, 262: colours, 273: start}
        return [
            (tag, 4, 1, v) for tag, v in (values | {277: samples, 278: height, 279: size}).items()
        ]

    camera = [
        (271, 2, 6, 8),
        (272, 2, 6, 14),
        (274, 3, 1, 6),
        (306, 2, 20, 20),
        (50706, 1, 4, 1025),
    ]
    mosaic = [(254, 4, 1, 0), (33421, 3, 2, 0x20002), (33422, 1, 4, 0x02010100)]
    mosaic += image(96, 64, 16, 1, 32803, 1, 40, len(sensor))
    small = [(254, 4, 1, 1), (330, 4, 1, 8 + len(data))]
    small += image(192, 128, 8, 7, 6, 3, 40 + len(sensor), jpeg.tell())
    inner, first = directory(*mosaic), directory(*camera, *(small if preview else mosaic))
    path.write_bytes(b"II*\0" + struct.pack("<I", 8 + len(data + inner)) + data + inner + first)
    return path


def test_a_raw_file_is_read_through_its_preview(tmp_path):
    picture = read_picture(path := raw_file(tmp_path / "a.DNG", preview=True))
    assert np.abs(np.asarray(picture, int) - scene(red=0.1).rotate(-90, expand=True)).mean() < 2
    assert capture_time(str(path), video=False) == datetime(2026, 5, 1, 14, 30)
    assert read_picture(raw_file(tmp_path / "b.dng", preview=False)).size == (32, 48)
    (tmp_path / "c.nef").write_bytes(b"II*\0" + bytes(500))
    with pytest.raises(UnreadablePicture, match="unknown camera"):
        read_picture(tmp_path / "c.nef")
