import struct

import av
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from ravel.media.pictures import UnreadablePicture, read_picture
from ravel.media.views import read_scene

RED = (200, 40, 40)
# That red in BT.2020 by the formulas of BT.2100, with white at 203 cd/m².
PQ_RED, HLG_RED = (122, 80, 68), (156, 65, 47)
PQ, HLG = 16, 18


def centre(image):
    return pytest.approx(image.getpixel((16, 16)), abs=12)


def coded_video(path, colour, primaries=2, curve=2, matrix=6):
    with av.open(str(path), "w") as out:
        stream = out.add_stream("libx264", 5)
        coder = stream.cctx
        coder.width = coder.height = 32
        coder.color_primaries, coder.color_trc, coder.colorspace = primaries, curve, matrix
        frame = av.VideoFrame.from_image(Image.new("RGB", (32, 32), colour))
        frame = frame.reformat(format="yuv420p", dst_colorspace="bt2020" if matrix == 9 else None)
        out.mux(stream.encode(frame) + stream.encode())
    return str(path)


def profile(space, tags):
    """An ICC profile for this colour space, of these tags."""
    tags, table, body = tags | {b"wtpt": xyz(0.9642, 1, 0.8249)}, b"", b""
    start = 132 + 12 * len(tags)
    for name, data in tags.items():
        table += struct.pack(">4sII", name, start + len(body), len(data))
        body += data
    kinds = b"prtrCMYKLab " if space == "CMYK" else b"mntrRGB XYZ "
    header = struct.pack(">I4xB3x12s12x4s88xI", start + len(body), 2, kinds, b"acsp", len(tags))
    return header + table + body


def xyz(*values):
    return struct.pack(">4s4x3i", b"XYZ ", *(round(65536 * value) for value in values))


def test_hdr_video_and_stills_keep_their_red(tmp_path):
    for curve, colour in [(PQ, PQ_RED), (HLG, HLG_RED)]:
        assert (
            centre(read_scene(coded_video(tmp_path / "a.mp4", colour, 9, curve, 9), 0, 32)) == RED
        )
    still = Image.new("RGB", (32, 32), PQ_RED)
    coding = {"color_primaries": 9, "transfer_characteristics": PQ, "matrix_coefficients": 9}
    pillow_heif.from_pillow(still).save(tmp_path / "a.heic", save_nclx_profile=True, **coding)
    still.save(avif := tmp_path / "a.avif")
    avif.write_bytes(avif.read_bytes().replace(b"nclx\0\1\0\x0d", b"nclx\0\x09\0\x10"))
    assert centre(read_picture(tmp_path / "a.heic")) == RED and centre(read_picture(avif)) == RED


@pytest.mark.parametrize(("name", "mode"), [("a.jpg", "RGB"), ("a.png", "RGBA")])
def test_a_wide_gamut_profile_is_applied(tmp_path, name, mode):
    curve = struct.pack(">4s4xIH2x", b"curv", 1, round(1.8 * 256))
    primaries = xyz(0.7977, 0.2880, 0), xyz(0.1352, 0.7119, 0), xyz(0.0313, 0.0001, 0.8249)
    tags = dict(zip((b"rXYZ", b"gXYZ", b"bXYZ"), primaries, strict=True))
    prophoto = profile("RGB", tags | dict.fromkeys((b"rTRC", b"gTRC", b"bTRC"), curve))
    Image.new(mode, (32, 32), (135, 65, 39)).save(tmp_path / name, icc_profile=prophoto)
    assert centre(read_picture(tmp_path / name)) == RED


def test_a_cmyk_profile_is_applied(tmp_path):
    """On this press the cyan plate holds red ink."""
    ramp, paper, red, black = bytes(range(256)), [255, 128, 128], [114, 190, 171], [0, 128, 128]
    corners = [black if n & 7 else red if n else paper for n in range(16)]
    table = struct.pack(">4s4x3Bx9i", b"mft1", 4, 3, 2, *(65536 * np.eye(3, dtype=int).ravel()))
    table += 4 * ramp + np.uint8(corners).tobytes() + 3 * ramp
    ink = Image.new("CMYK", (32, 32), (255, 0, 0, 0))
    ink.save(tmp_path / "a.jpg", icc_profile=profile("CMYK", {b"A2B0": table}))
    assert centre(read_picture(tmp_path / "a.jpg")) == RED


def test_a_damaged_profile_is_ignored(tmp_path):
    Image.new("RGB", (32, 32), RED).save(tmp_path / "a.jpg", icc_profile=b"no profile")
    assert centre(read_picture(tmp_path / "a.jpg")) == RED


@pytest.mark.parametrize(("matrix", "reason"), [(8, "YCgCo"), (14, "ICtCp"), (12, "colour")])
def test_a_rare_colour_matrix_is_named(tmp_path, matrix, reason):
    with pytest.raises(UnreadablePicture, match=reason):
        read_scene(coded_video(tmp_path / "a.mp4", RED, matrix=matrix), 0, 32)
