import io
import tarfile

import av
import numpy as np
import pytest
from filming import record, scene

from ravel.media.kinds import kind_of


def picture(format):
    scene(red=0.5).save(data := io.BytesIO(), format)
    return data.getvalue()


def sound(format):
    with av.open(data := io.BytesIO(), "w", format) as out:
        stream = out.add_stream("aac", 8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono")
        frame.sample_rate = 8000
        out.mux(stream.encode(frame) + stream.encode())
    return data.getvalue()


def archive(content):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as tar:
        (member := tarfile.TarInfo("a.ts")).size = len(content)
        tar.addfile(member, io.BytesIO(content))
    return data.getvalue()


@pytest.fixture(scope="module")
def contents():
    stream = record("libx264", "mpegts", range(20))
    return {
        "jpeg": picture("JPEG"),
        "cut heif": picture("HEIF")[:300],
        "stream": stream,
        "program": record("mpeg2video", "vob", range(50), rate=25),
        "archive": archive(stream),
        "sound": sound("mp4"),
        "noise": np.random.default_rng(0).bytes(20_000),
        "text": b"export const a = 1;\n" * 500,
        "playlist": b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\na.ts\n",
        "svg": b'<?xml version="1.0"?>\n<svg xmlns="http://www.w3.org/2000/svg"/>',
        "psd": b"8BPS\0\1" + bytes(99),
        "attributes": b"\0\5\x16\7" + bytes(99),
        "nothing": b"",
    }


@pytest.mark.parametrize(
    ("kind", "files"),
    [
        ("picture", {"a": "jpeg", "a.mp4": "jpeg", "a.JPG": "nothing", "a.png": "noise"}),
        ("picture", {"a.heic": "cut heif", "a.nef": "noise"}),
        ("video", {"a": "stream", "a.jpg": "stream", "a.mod": "program", "a.txt": "program"}),
        ("video", {"a.mp4": "nothing", "a.dav": "noise", "a.ts": "noise", "a.mov": "text"}),
        ("other media", {"a": "psd", "a.xml": "svg", "a.g64": "noise", "a.jxl": "noise"}),
        (None, {"a.ts": "text", "a.mts": "text", "go.mod": "text", "a.nfo": "text"}),
        (None, {"a.bin": "noise", "a.m3u8": "playlist", "a.tar": "archive", "b.ts": "nothing"}),
        (None, {"a.m4a": "sound", "a.mp4": "sound", "._a.jpg": "attributes", "a.THM": "jpeg"}),
    ],
)
def test_a_file_is_what_it_holds_or_else_what_its_name_says(tmp_path, contents, kind, files):
    for name, content in files.items():
        (tmp_path / name).write_bytes(contents[content])
    assert {name: kind_of(str(tmp_path / name)) for name in files} == dict.fromkeys(files, kind)


def test_what_cannot_be_opened_goes_by_its_name(tmp_path):
    assert (kind_of(str(tmp_path / "gone.jpg")), kind_of(str(tmp_path))) == ("picture", None)
