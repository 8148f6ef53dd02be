"""Opening a local video file with FFmpeg, and reading its packets past any damage."""

import errno
import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

from ravel.media.pictures import UnreadablePicture

# FFmpeg also reads playlists, which can name other files and addresses, and takes text for video.
_DEMUXERS = (
    "mov,matroska,avi,mpegts,mpeg,asf,flv,live_flv,ogg,mxf,rm,nut,wtv,dv,gxf,lxf,nsv,nuv,pva,ty,"
    "ivf,ivr,swf,cine,mlv,r3d,ser,bink,smk,yuv4mpegpipe,mpjpeg,mjpeg,smjpeg,"
    "dhav,hxvs,ifv,iv8,lmlm4,luodat,lvf,mxg,nc,sdr2,ingenient,"  # of surveillance recorders
    "h261,h263,h264,hevc,vvc,evc,av1,obu,apv,m4v,mpegvideo,vc1,cavsvideo,avs2,avs3,dirac,dnxhd"
)
_OPTIONS = {"format_whitelist": _DEMUXERS, "protocol_whitelist": "none"}
_OPTIONS["fflags"] = "+sortdts"  # an AVI is read by its index, so frames keep their times at a hole
MJPEG_SUFFIXES = (".mjpg", ".mjpeg")  # only its name tells a row of JPEGs from one JPEG
_MAX_STALLS = 64  # errors in a row at one place in a file


class _Nameless(io.FileIO):
    """A file with no name, so that FFmpeg goes by its content."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.name = ""


@contextmanager
def open_container(path: str, *, probe_bytes: int = 2**20, xmp: bool = False) -> Iterator[Any]:
    """Open a video file, and report any failure while it is open as `UnreadablePicture`.

    The format is sought in the first `probe_bytes`. With `xmp`, an MP4's tags include its XMP.
    """
    import av

    with reporting(path, "not a video, or cut off before its index"), _Nameless(path) as file:
        head, options = file.read(8), _OPTIONS | {"formatprobesize": str(probe_bytes)}
        file.seek(0)
        if xmp and head[4:] == b"ftyp":
            options["export_xmp"] = "1"
        is_mjpeg = path.lower().endswith(MJPEG_SUFFIXES) and head.startswith(b"\xff\xd8")
        format = "mjpeg" if is_mjpeg else None
        with av.open(file, "r", format, container_options=options) as container:
            yield container


@contextmanager
def reporting(path: str, reason: str) -> Iterator[None]:
    """Report any failure as `UnreadablePicture`: the file system's in its words, else `reason`."""
    try:
        yield
    except UnreadablePicture:
        raise
    except Exception as error:  # demuxers and decoders raise many kinds on damaged data
        raise UnreadablePicture(path, _system_reason(error) or reason) from None


def video_stream(container: Any) -> Any:
    """Return a file's main video stream, or None. An album's cover is not one."""
    from av.stream import Disposition

    stills = Disposition.attached_pic | Disposition.timed_thumbnails
    streams = (container.streams.best("video"), *container.streams.video)
    return next((s for s in streams if s is not None and not s.disposition & stills), None)


def read_packets(container: Any) -> Iterator[Any]:
    """Yield the packets of all streams from the current position, skipping what is unreadable."""
    import av

    stalls, position = 0, -1
    while stalls < _MAX_STALLS:
        try:
            yield from (packet for packet in container.demux() if packet.size)
            return
        except (av.FFmpegError, OSError) as error:
            if _system_reason(error):
                raise
            stalls = stalls + 1 if container.file.tell() == position else 0
            position = container.file.tell()


def decode_packets(stream: Any, packets: Iterator[Any]) -> Iterator[Any]:
    """Yield the frames of these packets, and None for each packet that cannot be decoded."""
    import av

    for packet in chain(packets, [None]):
        try:
            yield from stream.cctx.decode(packet)
        except av.FFmpegError:
            yield None


def _system_reason(error: Exception) -> str | None:
    """Return the file system's words for an error of its own. A bad seek is the file's fault."""
    import av

    if not isinstance(error, OSError) or isinstance(error, av.FFmpegError):
        return None
    return None if error.errno == errno.EINVAL else error.strerror
