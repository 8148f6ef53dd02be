"""Made-up footage, in which people are coloured blocks, and a detector that finds those."""

import io
from fractions import Fraction

import numpy as np
from doubles import WordEncoder, unit
from PIL import Image

SIZE = (192, 128)
COATS = {"red": (220, 30, 30), "blue": (30, 30, 220), "green": (30, 200, 30)}


def scene(**people):
    """Each person is a colour's name, and how far from the left they are, from 0 to 1."""
    image = Image.new("RGB", SIZE, (128, 128, 128))
    for colour, across in people.items():
        if 0 <= across <= 1:
            left, top = round(across * (SIZE[0] - 16)), 30 + 12 * list(COATS).index(colour)
            image.paste(COATS[colour], (left, top, left + 16, top + 48))
    return image


def film(
    path,
    frames,
    *,
    rotation=0,
    mirrored=False,
    tags=None,
    options=None,
    codec="libx264",
    b_frames=0,
):
    """`frames` maps seconds to pictures."""
    import av  # which the tests on a GPU machine do without

    path.parent.mkdir(parents=True, exist_ok=True)
    tick = Fraction(1, 10 if path.suffix == ".avi" else 1000)
    with av.open(str(path), "w", options=options or {}) as out:
        out.metadata.update(tags or {})
        stream = out.add_stream(
            codec, 10, {"g": "12", "crf": "12", "bf": str(b_frames)} if codec == "libx264" else {}
        )
        stream.cctx.width, stream.cctx.height = next(iter(frames.values())).size
        stream.time_base = stream.cctx.time_base = tick
        if rotation or mirrored:
            stream.set_display_rotation(rotation, hflip=mirrored)
        for seconds, image in frames.items():
            frame = av.VideoFrame.from_image(image)
            frame.pts, frame.time_base = round(seconds / tick), tick
            out.mux(stream.encode(frame))
        out.mux(stream.encode())
    return path


def crossing(path, **options):
    """Red walks right from 1 s to 7 s, blue left from 3 s to 9 s. Then all is still until 20 s."""
    times = np.arange(200) / 10
    return film(path, {t: scene(red=(t - 1) / 6, blue=(9 - t) / 6) for t in times}, **options)


def _coats(image):
    pixels = np.asarray(image, int)
    return {name: np.abs(pixels - coat).sum(axis=-1) < 90 for name, coat in COATS.items()}


class BlockDetector:
    def __init__(self):
        self.calls, self.fails_at = 0, None

    def following(self):
        return self

    def __call__(self, image, side):
        if self.calls == self.fails_at:
            raise KeyboardInterrupt
        self.calls += 1
        found = []
        for rows, columns in map(np.nonzero, _coats(image).values()):
            if len(rows) > 50:
                box = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
                found.append([*box / (image.size * 2), 0.99])
        return np.array(found, np.float32).reshape(-1, 5)


class CoatEncoder(WordEncoder):
    """It sees a picture as the words `man` and `top`, and the colour that most of it has."""

    def encode_images(self, images):
        self.images += len(images)
        shares = [{name: mask.mean() for name, mask in _coats(image).items()} for image in images]
        told = [f"man {max(s, key=s.get)} top" if max(s.values()) > 0.2 else "yard" for s in shares]
        return unit(0.25 * WordEncoder().encode_texts(told) + np.eye(768)[0])


def record(codec, format, levels, *, rate=10, first=0, options=None):
    """Return the bytes of a recording with one textured grey frame of each level."""
    import av

    texture = np.random.default_rng(0).integers(-8, 9, (48, 64, 1))
    with av.open(data := io.BytesIO(), "w", format) as out:
        stream = out.add_stream(codec, rate, {"g": "10"} | (options or {}))
        stream.cctx.width, stream.cctx.height = 64, 48
        stream.cctx.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for n, level in enumerate(levels):
            pixels = (level + np.roll(texture, n * n, (0, 1))).clip(0, 255).repeat(3, axis=-1)
            frame = av.VideoFrame.from_ndarray(pixels.astype(np.uint8))
            frame.pts, frame.time_base = first * rate + n, Fraction(1, rate)
            out.mux(stream.encode(frame))
        out.mux(stream.encode())
    return data.getvalue()
