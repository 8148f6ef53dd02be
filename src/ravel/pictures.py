"""Reading a picture as a viewer would show it."""

import warnings
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import Image, ImageOps, UnidentifiedImageError

from ravel.errors import RavelError

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif"}
    | {".heic", ".heif", ".hif", ".avif"}
)
MAX_BYTES = 512 * 2**20
MAX_PIXELS = 128_000_000  # as decoded: a JPEG is decoded at down to an eighth of its sides
MAX_ASPECT = 100
WORKING_SIDE = 512  # no encoder needs a longer short side

# Pillow has more readers, and some of them start other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "HEIF", "AVIF")

pillow_heif.register_heif_opener()
# Pillow's own limit counts pixels before the reduced decoding, and refuses a 200 MP phone photo.
Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or 0, 2 * MAX_PIXELS)
warnings.filterwarnings("ignore", module=r"PIL\.")  # we say what is wrong with a file ourselves


class UnreadablePicture(RavelError):
    def __init__(self, path: str | Path, reason: str) -> None:
        super().__init__(f"{path}: {reason}")
        self.reason = reason


def looks_like_picture(path: str) -> bool:
    """By its suffix, or else by its first bytes."""
    if Path(path).suffix.lower() in SUFFIXES:
        return True
    try:
        Image.open(path, formats=_FORMATS).close()
    except Exception:  # whatever a reader makes of a file that is no picture
        return False
    return True


def check_size(path: str | Path, size: int) -> None:
    if size == 0:
        raise UnreadablePicture(path, "empty file")
    if size > MAX_BYTES:
        raise UnreadablePicture(path, f"larger than {MAX_BYTES >> 20} MB")


def read_picture(path: str | Path) -> Image.Image:
    """The first frame: upright, 8-bit RGB on white, and not much larger than an encoder needs."""
    try:
        check_size(path, Path(path).stat().st_size)
        with Image.open(path, formats=_FORMATS) as image:
            image.draft(None, (WORKING_SIDE, WORKING_SIDE))
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if max(image.size) > MAX_ASPECT * min(image.size):
                raise UnreadablePicture(path, f"one side is over {MAX_ASPECT} times the other")
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            return _to_rgb(image)
    except UnreadablePicture:
        raise
    except UnidentifiedImageError:
        raise UnreadablePicture(path, "not a picture in a supported format") from None
    except Image.DecompressionBombError:
        raise UnreadablePicture(path, f"over {MAX_PIXELS // 10**6} megapixels") from None
    except Exception as error:  # decoders raise many kinds on damaged data
        reason = getattr(error, "strerror", None) or f"damaged or cut off ({str(error).strip()})"
        raise UnreadablePicture(path, reason) from None


def _to_rgb(image: Image.Image) -> Image.Image:
    factor = max(min(image.size) // WORKING_SIDE, 1)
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
