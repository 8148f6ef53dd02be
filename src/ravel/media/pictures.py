"""Reading a picture as a viewer would show it."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError

from ravel.errors import RavelError
from ravel.media.colour import HDR_CURVES, apply_coding, apply_profile
from ravel.media.jpeg import decode_if_whole, is_padded

RAW_SUFFIXES = frozenset(
    {".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".iiq", ".mrw", ".nef", ".nrw", ".orf"}
    | {".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".3fr"}
)
SUFFIXES = RAW_SUFFIXES | (
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif"}
    | {".heic", ".heif", ".hif", ".avif"}
)
MAX_BYTES = 512 * 2**20
MAX_PIXELS = 128_000_000  # as decoded: a JPEG is decoded at down to an eighth of its sides
MAX_ASPECT = 100
WORKING_SIDE = 512  # no encoder needs a longer short side

# Pillow has more readers, and some of them start other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "HEIF", "AVIF")
_EXIF_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # of each of LibRaw's flips
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_AVIF_CODING = re.compile(rb"colrnclx\x00(.)\x00(.)", re.DOTALL)  # which Pillow does not report
_TAKEN, _EXIF_TIME = ExifTags.Base.DateTimeOriginal, "%Y:%m:%d %H:%M:%S"

pillow_heif.register_heif_opener()
# Pillow's own limit counts pixels before the reduced decoding, and refuses a 200 MP phone photo.
Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or 0, 2 * MAX_PIXELS)
warnings.filterwarnings("ignore", module=r"PIL\.")  # we say what is wrong with a file ourselves


class UnreadablePicture(RavelError):
    """The error for a picture or video that cannot be read, with the `reason` to report."""

    def __init__(self, path: str | Path, reason: str) -> None:
        super().__init__(f"{path}: {reason}")
        self.reason = reason


def has_picture_header(path: str) -> bool:
    """Tell whether a file starts as a picture in a supported format, whatever its name."""
    try:
        Image.open(path, formats=_FORMATS).close()
    except Image.DecompressionBombError:
        return True
    except Exception:  # whatever a reader makes of a file that is no picture
        return False
    return True


def check_size(path: str | Path, size: int) -> None:
    """Refuse a file that is empty or larger than `MAX_BYTES`."""
    if size == 0:
        raise UnreadablePicture(path, "empty file")
    if size > MAX_BYTES:
        raise UnreadablePicture(path, f"larger than {MAX_BYTES >> 20} MB")


def read_picture(
    path: str | Path, side: int = WORKING_SIDE, preview: int | None = None
) -> Image.Image:
    """Read a picture's first frame as upright 8-bit sRGB, with transparency shown as white.

    A large picture is reduced until its short side is less than twice `side`. A HEIC's
    embedded preview stands for it, if that has a short side of `preview`, or by default `side`.
    """
    with open_picture(path) as image:
        least = preview if preview and image.format == "HEIF" else side
        image.draft(None, (least, least))
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        if max(image.size) > MAX_ASPECT * min(image.size):
            raise UnreadablePicture(path, f"one side is over {MAX_ASPECT} times the other")
        loaded = _loaded(image, path, side)
        small = _to_srgb(loaded, side, _coding(loaded, path))
        turn = _UPRIGHT.get(_orientation(loaded))
        small.info = {}  # its profile and orientation no longer apply
        return small if turn is None else small.transpose(turn)


def as_jpeg(image: Image.Image, side: int | None = None, quality: int = 85) -> bytes:
    """Encode a picture as a JPEG with no metadata, and no side longer than `side`."""
    small, jpeg = image.copy(), io.BytesIO()
    small.thumbnail((side, side) if side else small.size)
    small.info.clear()
    small.save(jpeg, "JPEG", quality=quality)
    return jpeg.getvalue()


@contextmanager
def open_picture(path: str | Path) -> Iterator[Image.Image]:
    """Open a picture without decoding it, and report any failure as `UnreadablePicture`."""
    try:
        check_size(path, Path(path).stat().st_size)
        is_raw = Path(path).suffix.lower() in RAW_SUFFIXES
        with _preview(path) if is_raw else Image.open(path, formats=_FORMATS) as image:
            yield image
    except UnreadablePicture:
        raise
    except UnidentifiedImageError:
        raise UnreadablePicture(path, "not a picture in a supported format") from None
    except Image.DecompressionBombError:
        raise UnreadablePicture(path, f"over {MAX_PIXELS // 10**6} megapixels") from None
    except Exception as error:  # decoders raise many kinds on damaged data
        reason = getattr(error, "strerror", None) or f"damaged or cut off ({str(error).strip()})"
        raise UnreadablePicture(path, reason) from None


def _preview(path: str | Path) -> Image.Image:
    """Read the preview embedded in a RAW file, or demosaic at half size if there is none."""
    import rawpy

    try:
        with Path(path).open("rb") as file, rawpy.imread(file) as raw:
            turn, taken = _EXIF_ORIENTATIONS[raw.sizes.flip], raw.other.timestamp
            try:
                data = raw.extract_thumb().data
            except (rawpy.LibRawNoThumbnailError, rawpy.LibRawUnsupportedThumbnailError):
                data = raw.postprocess(half_size=True, use_camera_wb=True, user_flip=0)
    except rawpy.LibRawError:
        raise UnreadablePicture(path, "damaged, or from an unknown camera") from None
    if isinstance(data, bytes):
        image: Image.Image = Image.open(io.BytesIO(data), formats=["JPEG"])
    else:
        image = Image.fromarray(data)
    image.getexif()[ExifTags.Base.Orientation] = turn
    if taken.year > 1970:
        image.getexif()[_TAKEN] = taken.strftime(_EXIF_TIME)
    return image


def _loaded(image: Image.Image, path: str | Path, side: int) -> Image.Image:
    """Decode a picture. A JPEG needs all of its rows, but not its end marker."""
    if image.format not in ("JPEG", "MPO") or not getattr(image, "filename", None):
        image.load()
        return image
    if not is_padded(path):
        with suppress(OSError):
            image.load()
            return image
    return decode_if_whole(Path(path).read_bytes(), side)


def _orientation(image: Image.Image) -> int:
    """Read EXIF's orientation, whichever type it was written as. 1, for upright, if it has none."""
    try:
        value = image.getexif().get(ExifTags.Base.Orientation, 1)
        value = value[0] if isinstance(value, tuple | bytes) else value
        return int(value)
    except Exception:  # a damaged EXIF block does not spoil the picture
        return 1


def _coding(image: Image.Image, path: str | Path) -> tuple[int, int] | None:
    """Read the primaries and the curve that a HEIF or AVIF states in place of a profile."""
    if stated := image.info.get("nclx_profile"):
        return stated["color_primaries"], stated["transfer_characteristics"]
    if image.format == "AVIF":
        with Path(path).open("rb") as file:
            if found := _AVIF_CODING.search(file.read(2**16)):
                return ord(found[1]), ord(found[2])
    return None


def _to_srgb(image: Image.Image, side: int, coding: tuple[int, int] | None) -> Image.Image:
    """Convert any mode to 8-bit sRGB, and reduce the short side to less than twice `side`."""
    factor = max(min(image.size) // side, 1)
    if image.mode.startswith(("I", "F")):  # `convert` would clip these to white
        levels = np.nan_to_num(np.asarray(image)[::factor, ::factor].astype(np.float32))
        peak = float(levels.max())
        # Cameras put 12 bits in 16, and float files run to 1: take the least depth that fits.
        white = next((top for top in (1, 255, 4095, 65535) if peak <= top), peak)
        grey = (levels.clip(0) * (255 / white)).round().astype(np.uint8)
        return Image.fromarray(grey).convert("RGB")
    profile, opaque = image.info.get("icc_profile"), not image.has_transparency_data
    mode = "RGBA" if not opaque else image.mode if image.mode in ("L", "CMYK") else "RGB"
    small = (image if image.mode == mode else image.convert(mode)).reduce(factor)
    colours = small if opaque else small.convert("RGB")
    if coding and (not profile or coding[1] in HDR_CURVES):
        colours = apply_coding(colours.convert("RGB"), *coding)
    else:
        colours = apply_profile(colours, profile)
    if opaque:
        return colours
    return Image.composite(colours, Image.new("RGB", small.size, "white"), small.getchannel("A"))
