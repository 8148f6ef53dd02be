"""Reading a picture as a viewer would show it."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from ravel.errors import RavelError

_RAW_SUFFIXES = frozenset(
    {".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".iiq", ".mrw", ".nef", ".nrw", ".orf"}
    | {".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".3fr"}
)
SUFFIXES = _RAW_SUFFIXES | (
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


def looks_like_picture(path: str) -> bool:
    """Tell whether a file is a picture, by its suffix or else by its first bytes."""
    if Path(path).suffix.lower() in SUFFIXES:
        return True
    try:
        Image.open(path, formats=_FORMATS).close()
    except Exception:  # whatever a reader makes of a file that is no picture
        return False
    return True


def check_size(path: str | Path, size: int) -> None:
    """Refuse a file that is empty or larger than `MAX_BYTES`."""
    if size == 0:
        raise UnreadablePicture(path, "empty file")
    if size > MAX_BYTES:
        raise UnreadablePicture(path, f"larger than {MAX_BYTES >> 20} MB")


def read_picture(path: str | Path, side: int = WORKING_SIDE) -> Image.Image:
    """Read a picture's first frame as upright 8-bit RGB, with transparency shown as white.

    A large picture is reduced until its short side is less than twice `side`.
    """
    with _opened(path) as image:
        image.draft(None, (side, side))
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        if max(image.size) > MAX_ASPECT * min(image.size):
            raise UnreadablePicture(path, f"one side is over {MAX_ASPECT} times the other")
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return _to_rgb(image, side)


def capture_time(path: str) -> datetime | None:
    """Read when a picture was taken, by the camera's clock. None if EXIF has no valid time."""
    with suppress(UnreadablePicture), _opened(path) as image:
        # A PNG would be decoded whole, in search of EXIF at its end.
        exif = Image.Image.getexif(image)
        tags = exif.get_ifd(ExifTags.IFD.Exif) | dict(exif)
        for tag in (_TAKEN, ExifTags.Base.DateTimeDigitized):
            with suppress(ValueError):
                return datetime.strptime(str(tags.get(tag))[:19], _EXIF_TIME)
    return None


def as_jpeg(image: Image.Image, side: int | None = None, quality: int = 85) -> bytes:
    """Encode a picture as a JPEG with no metadata, and no side longer than `side`."""
    small, jpeg = image.copy(), io.BytesIO()
    small.thumbnail((side, side) if side else small.size)
    small.info.clear()
    small.save(jpeg, "JPEG", quality=quality)
    return jpeg.getvalue()


@contextmanager
def _opened(path: str | Path) -> Iterator[Image.Image]:
    """Open a picture without decoding it, and report any failure as `UnreadablePicture`."""
    try:
        check_size(path, Path(path).stat().st_size)
        is_raw = Path(path).suffix.lower() in _RAW_SUFFIXES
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


def _to_rgb(image: Image.Image, side: int) -> Image.Image:
    """Convert any mode to 8-bit RGB, and reduce the short side to less than twice `side`."""
    factor = max(min(image.size) // side, 1)
    if image.mode.startswith(("I", "F")):  # `convert` would clip these to white
        levels = np.nan_to_num(np.asarray(image)[::factor, ::factor].astype(np.float32))
        peak = float(levels.max())
        # Cameras put 12 bits in 16, and float files run to 1: take the least depth that fits.
        white = next((top for top in (1, 255, 4095, 65535) if peak <= top), peak)
        grey = (levels.clip(0) * (255 / white)).round().astype(np.uint8)
        return Image.fromarray(grey).convert("RGB")
    mode = "RGBA" if image.has_transparency_data else "RGB"
    small = (image if image.mode == mode else image.convert(mode)).reduce(factor)
    if mode == "RGBA":
        small = Image.alpha_composite(Image.new("RGBA", small.size, "white"), small).convert("RGB")
    return small
