import struct

import numpy as np
import pytest
from PIL import Image

from ravel.media import pictures
from ravel.media.pictures import UnreadablePicture, read_picture

UPRIGHT = Image.new("RGB", (64, 96), "white")
UPRIGHT.paste("red", (0, 0, 32, 48))
UPRIGHT.paste("blue", (32, 48, 64, 96))


def assert_shows(path, expected, within=6):
    seen = read_picture(path)
    assert (seen.mode, seen.size) == ("RGB", expected.size)
    assert np.abs(np.asarray(seen, int) - np.asarray(expected.convert("RGB"))).mean() < within


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "HEIF", "AVIF"])
def test_each_format_under_a_wrong_suffix(tmp_path, format):
    UPRIGHT.save(tmp_path / "x.JPG", format)
    assert_shows(tmp_path / "x.JPG", UPRIGHT)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize(
    ("orientation", "stored_as"), list(enumerate([None, 0, 3, 1, 5, 2, 6, 4], 1))
)
def test_each_orientation(tmp_path, format, orientation, stored_as):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = UPRIGHT if stored_as is None else UPRIGHT.transpose(stored_as)
    stored.save(tmp_path / "x", format, exif=exif)
    assert_shows(tmp_path / "x", UPRIGHT)


@pytest.mark.parametrize(
    ("mode", "suffix"), [("L", "jpg"), ("CMYK", "jpg"), ("P", "png"), ("LA", "png")]
)
def test_colour_modes(tmp_path, mode, suffix):
    UPRIGHT.convert(mode).save(tmp_path / f"x.{suffix}")
    assert_shows(tmp_path / f"x.{suffix}", UPRIGHT.convert(mode))


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_sixteen_bits_are_scaled_not_clipped(tmp_path, suffix):
    grey = UPRIGHT.convert("L")
    Image.fromarray(np.asarray(grey, np.uint16) * 257).save(tmp_path / f"x.{suffix}")
    assert_shows(tmp_path / f"x.{suffix}", grey, within=1)


def test_transparency_shows_white(tmp_path):
    Image.new("RGBA", (8, 8), (0, 0, 0, 0)).save(tmp_path / "x.png")
    assert_shows(tmp_path / "x.png", Image.new("RGB", (8, 8), "white"))


def test_bad_files_are_refused_with_the_reason(tmp_path, monkeypatch):
    Image.effect_noise((99, 99), 50).save(tmp_path / "whole.jpg")
    whole = (tmp_path / "whole.jpg").read_bytes()
    for content, reason in [(b"", "empty"), (b"hello", "not a picture"), (whole[:2000], "cut off")]:
        (tmp_path / "x.jpg").write_bytes(content)
        with pytest.raises(UnreadablePicture, match=reason):
            read_picture(tmp_path / "x.jpg")
    monkeypatch.setattr(pictures, "MAX_PIXELS", 1000)
    with pytest.raises(UnreadablePicture, match="megapixels"):
        read_picture(tmp_path / "whole.jpg")


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_needs_all_its_rows_but_no_end_marker(tmp_path, options):
    noise = np.random.default_rng(0).integers(256, size=(64, 96, 3), dtype=np.uint8)
    Image.fromarray(noise).save(path := tmp_path / "x.jpg", **options)
    whole, data = read_picture(path), path.read_bytes()[:-2]
    for trailer in (b"", b"\xff\xd9" + bytes(99), b"\0\0\0\x18ftypmp42\xff\xff\xa4" + bytes(99)):
        path.write_bytes(data + trailer)
        assert read_picture(path) == whole
    at_markers = [data.rfind(marker) for marker in (b"\xff\xd1", b"\xff\xc4", b"\xff\xda")]
    for length in {len(data) // 2, len(data) - 60, *at_markers} - {-1}:
        for padding in (b"", bytes(len(data))):
            path.write_bytes(data[:length] + padding)
            with pytest.raises(UnreadablePicture):
                read_picture(path)


@pytest.mark.parametrize("orientation", [(3, 1, b"\6\0"), (2, 2, b"6\0"), (1, 1, b"\6")])
def test_a_wrongly_typed_tag_does_not_stop_a_rotation(tmp_path, orientation):
    resolution_as_text = struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    tags = struct.pack("<HHI4s", 0x0112, *orientation) + resolution_as_text
    exif = b"Exif\0\0II*\0\x08\0\0\0\2\0" + tags + bytes(4)
    UPRIGHT.rotate(90, expand=True).save(tmp_path / "x.jpg", exif=exif)
    assert_shows(tmp_path / "x.jpg", UPRIGHT)


def test_a_heic_preview_serves_only_if_it_is_large_enough(tmp_path):
    Image.new("RGB", (640, 480), "red").save(path := tmp_path / "a.heic", thumbnails=[320])
    assert read_picture(path, 288, preview=224).size == (320, 240)
    assert read_picture(path, 288).size == (640, 480)
