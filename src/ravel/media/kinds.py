"""Telling pictures and videos from other files, by their content."""

import os
import re
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from ravel.media import pictures
from ravel.media.container import (
    MJPEG_SUFFIXES,
    decode_packets,
    open_container,
    read_packets,
    video_stream,
)
from ravel.media.pictures import UnreadablePicture, has_picture_header

Kind = Literal["picture", "video", "other media"]

_VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".mkv", ".webm", ".avi", ".divx", ".dv"}
    | {".mts", ".m2ts", ".m2t", ".mpg", ".mpeg", ".m2v", ".vob", ".tod", ".wmv", ".asf", ".flv"}
    | {".f4v", ".ogv", ".mxf", ".rmvb", ".wtv", ".dav", ".h264", ".264", ".h265", ".265", ".hevc"}
    | {*MJPEG_SUFFIXES}
)
_OTHER_SUFFIXES = frozenset(
    {".psd", ".psb", ".xcf", ".kra", ".ora", ".afphoto", ".svg", ".svgz", ".jxl", ".jxr", ".jp2"}
    | {".j2k", ".exr", ".tga", ".pcx", ".dds", ".qoi", ".bpg", ".ppm", ".pgm", ".pbm", ".pnm"}
    | {".dcm", ".x3f", ".gpr", ".braw", ".r3d", ".ari", ".crm", ".nev", ".bik", ".rm"}
    | {".g64", ".g64x", ".cva", ".irf", ".n3r", ".ubv", ".bvr", ".h3r", ".arv", ".v264"}
)
_TYPESCRIPT = (".ts", ".mts")

_HEAD = 4096  # bytes
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_SVG = re.compile(rb"(\xef\xbb\xbf)?\s*(<[?!][^>]*>\s*)*<svg\b")
_STILL_BRAND = re.compile(rb".{4}ftyp(hei[cxms]|mif1|avif|crx )", re.DOTALL)
_OTHER_MAGIC = re.compile(
    rb"8BPS\x00|gimp xcf |\xff\x0a|\x00\x00\x00\x0c(JXL |jP  )|\xff\x4f\xff\x51|v/1\x01|II\xbc\x01"
    rb"|qoif|FOVb|BPG\xfb|#\?RADIANCE|.{128}DICM",
    re.DOTALL,
)
# Documents, archives, programs and sound, which FFmpeg would search for an embedded video.
_NOT_MEDIA = re.compile(
    rb"%PDF|PK\x03\x04|\xd0\xcf\x11\xe0|\x1f\x8b|7z\xbc\xaf|Rar!|\xfd7zXZ|BZh|\x28\xb5\x2f\xfd"
    rb"|\x7fELF|MZ|\xcf\xfa\xed\xfe|\xca\xfe\xba\xbe|SQLite format|\x93NUMPY|PAR1|bplist|wOF[F2]"
    rb"|ID3|fLaC|RIFF.{4}WAVE|FORM.{4}AIF|\xff\xfe|\xfe\xff|.{257}ustar",
    re.DOTALL,
)
_APPLE_DOUBLE = b"\x00\x05\x16\x07"  # the attributes that macOS keeps in `._IMG_1.jpg`
_PROBE_BYTES, _PROBE_PACKETS = 2**16, 600
_LIKELY, _SURE = 25, 100  # FFmpeg's scores for a format


def kind_of(path: str) -> Kind | None:
    """Tell whether a file is a picture, a video, media that cannot be read, or none of these.

    A damaged or empty file is what its suffix says, so that reading it can report the reason.
    """
    suffix = os.path.splitext(path)[1].lower()  # noqa: PTH122
    named = _kind_by_suffix(suffix)
    if not (head := _head(path)):
        return named
    if head.startswith(_APPLE_DOUBLE) or suffix == ".thm":  # a camcorder's thumbnail of a video
        return None
    if not _BINARY.search(head) and not head.startswith((b"YUV4MPEG2", b"#?RADIANCE")):
        if suffix in _TYPESCRIPT:
            return None
        return named or ("other media" if _SVG.match(head) else None)
    if suffix in pictures.RAW_SUFFIXES or _STILL_BRAND.match(head):  # which can pass for MP4
        return "picture"
    if suffix not in MJPEG_SUFFIXES and has_picture_header(path):
        return "picture"
    if _OTHER_MAGIC.match(head):
        return named or "other media"
    if _NOT_MEDIA.match(head):
        return named
    return _probe(path, "video" if suffix == ".ts" else named)


def _kind_by_suffix(suffix: str) -> Kind | None:
    if suffix in pictures.SUFFIXES:
        return "picture"
    if suffix in _VIDEO_SUFFIXES:
        return "video"
    return "other media" if suffix in _OTHER_SUFFIXES else None


def _head(path: str) -> bytes:
    """Read a file's first bytes. There are none if it is unreadable, or a pipe or a device."""
    try:
        if not Path(path).is_file():
            return b""
        with Path(path).open("rb", buffering=0) as file:
            return file.read(_HEAD)
    except OSError:
        return b""


def _probe(path: str, named: Kind | None) -> Kind | None:
    """Ask FFmpeg what a file holds. Unless its name says video, a frame must decode."""
    try:
        with open_container(path, probe_bytes=_PROBE_BYTES) as container:
            stream, sure = video_stream(container), container.probe_score >= _SURE
            if stream is None:
                only_sound = container.streams.audio and (sure or not container.streams.data)
                return None if only_sound else named
            if named == "video":
                return named
            if container.probe_score >= _LIKELY and _decodes(container, stream):
                return "video"
            return named or ("other media" if sure else None)
    except UnreadablePicture:
        return named


def _decodes(container: Any, stream: Any) -> bool:
    """Tell whether a frame can be decoded from the first packets of a stream."""
    packets = (p for p in islice(read_packets(container), _PROBE_PACKETS) if p.stream is stream)
    return stream.cctx is not None and any(
        frame is not None for frame in decode_packets(stream, packets)
    )
