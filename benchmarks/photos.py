"""Time the indexing of 12-megapixel photos, laid out as phones write them, beside small pictures.

    python benchmarks/photos.py PHOTOS [--pictures 64]

Each file is a collage of PHOTOS with sensor noise, in Display P3 and turned by its EXIF. A HEIC has
tiles of 512 pixels and a preview of 320 by 240, as an iPhone's has.
"""

import argparse
import random
import struct
import tempfile
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms
from speed import indexing, report

WIDTH, HEIGHT, ACROSS, NOISE = 4032, 3024, 4, 3
P3 = {
    b"r": (0.5151, 0.2412, -0.0011),
    b"g": (0.2920, 0.6922, 0.0419),
    b"b": (0.1571, 0.0666, 0.7841),
}


def display_p3():
    """Make an ICC profile from sRGB's, which has the same curve, by changing its primaries."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    for name, primary in P3.items():
        (start,) = struct.unpack_from(">I", profile, profile.index(name + b"XYZ") + 4)
        struct.pack_into(">3i", profile, start + 8, *(round(x * 65536) for x in primary))
    return bytes(profile)


def collage(paths):
    image, size = Image.new("RGB", (WIDTH, HEIGHT)), (WIDTH // ACROSS, HEIGHT // ACROSS)
    for number, path in enumerate(random.Random(0).sample(paths, ACROSS**2)):
        row, column = divmod(number, ACROSS)
        image.paste(Image.open(path).convert("RGB").resize(size), (column * size[0], row * size[1]))
    noise = np.random.default_rng(0).integers(-NOISE, NOISE + 1, (HEIGHT, WIDTH, 1), np.int16)
    return Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pictures", type=int, default=64)
    given = parser.parse_args()
    pillow_heif.register_heif_opener(grid_tile_size=512)
    photo, exif = collage(sorted(given.folder.rglob("*.jpg"))), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    phone = {"exif": exif.tobytes(), "icc_profile": display_p3()}
    kinds = {
        "small.jpg": (photo.resize((256, 192)), {}),
        "phone.jpg": (photo, phone | {"quality": 92}),
        "phone.heic": (photo, phone | {"thumbnails": [320], "enc_params": {"preset": "ultrafast"}}),
    }
    rates = {}
    for name, (image, options) in kinds.items():
        with tempfile.TemporaryDirectory() as scratch:
            image.save(file := Path(scratch, name), **options)
            (folder := Path(scratch, "photos")).mkdir()
            for number in range(given.pictures):  # bytes after the end make each a new file
                tail = struct.pack(">I4sI", 12, b"free", number)
                (folder / f"{number}-{name}").write_bytes(file.read_bytes() + tail)
            label = f"{name}, {file.stat().st_size / 1e6:.2f} MB"
            found = report(label, indexing, folder, Path(scratch, "index"), "quick")
            rates[name] = found["pictures a second"]
            print(f"  {rates[name] / rates['small.jpg']:.0%} of the rate for small pictures")


if __name__ == "__main__":
    main()
