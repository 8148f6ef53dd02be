"""Converting colours to sRGB, from an ICC profile or from a video's primaries and curve."""

import io
from functools import cache, lru_cache

import numpy as np
from PIL import Image, ImageCms, ImageFilter

# The codes of ITU-T H.273, which video, HEIF and AVIF share.
_BT709, _BT2020, _WIDE_PRIMARIES = 1, 9, (9, 11, 12)
_SRGB, HDR_CURVES = 13, (16, 18)  # PQ and HLG
_LATTICE = 52  # levels to a channel: every fifth


def apply_profile(image: Image.Image, profile: object) -> Image.Image:
    """Convert an RGB, CMYK or grey picture to sRGB. A profile that does not fit is ignored."""
    if isinstance(profile, bytes) and (transform := _transform(profile, image.mode)):
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


def apply_coding(image: Image.Image, primaries: int, curve: int) -> Image.Image:
    """Convert an RGB picture in a wide gamut, or with the PQ or HLG curve, to sRGB."""
    if curve in HDR_CURVES:
        known = primaries in (_BT709, *_WIDE_PRIMARIES)
        return image.filter(_lookup_table(primaries if known else _BT2020, curve))
    if primaries in _WIDE_PRIMARIES:
        return image.filter(_lookup_table(primaries, _SRGB))
    return image


@lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Build a profile's transform to sRGB. None if it is damaged, or changes nothing."""
    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            ImageCms.Intent.RELATIVE_COLORIMETRIC,
            flags=ImageCms.Flags.BLACKPOINTCOMPENSATION | ImageCms.Flags.NOCACHE,  # thread-safe
        )
    except ImageCms.PyCMSError:
        return None
    if mode != "RGB":
        return transform
    colours = _lattice(6, np.uint8)
    moved = np.abs(np.asarray(transform.apply(Image.fromarray(colours)), int) - colours)
    return transform if moved.max() > 2 else None


@cache
def _lookup_table(primaries: int, curve: int) -> ImageFilter.Color3DLUT:
    """Tabulate FFmpeg's conversion to sRGB, which takes seconds to set up for each picture size."""
    import av

    frame = av.VideoFrame.from_ndarray(_lattice(_LATTICE, np.uint16), format="rgb48le")
    frame.color_primaries, frame.color_trc = primaries, curve
    srgb = frame.to_ndarray(format="rgb48le", dst_color_primaries=_BT709, dst_color_trc=_SRGB)
    return ImageFilter.Color3DLUT(_LATTICE, (srgb.reshape(-1, 3) / 65535).astype(np.float32))


def _lattice[T: np.unsignedinteger](levels: int, dtype: type[T]) -> np.typing.NDArray[T]:
    """List evenly spaced colours, with red changing fastest. -> [levels, levels ** 2, 3]."""
    steps = np.linspace(0, np.iinfo(dtype).max, levels).round().astype(dtype)
    blue, green, red = np.meshgrid(steps, steps, steps, indexing="ij")
    return np.stack([red, green, blue], axis=-1).reshape(levels, -1, 3)
