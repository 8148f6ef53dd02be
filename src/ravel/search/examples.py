"""Starting a search from a picture."""

import base64
import io
from pathlib import Path

import numpy as np
from PIL import Image

from ravel.dialogue import Floats
from ravel.index.ingest.detection import open_detector
from ravel.media.pictures import WORKING_SIDE, as_jpeg, read_picture
from ravel.media.views import DETAIL_SIDE
from ravel.models.encoders.text_cache import TextVectors
from ravel.reading.bank import Bank


def read_example(path: str | Path, detector: str | None) -> str:
    """Read an example picture as a JPEG in base 64.

    With a `detector`, it is cropped to its largest person, if it has one.
    """
    image = read_picture(path, DETAIL_SIDE if detector else WORKING_SIDE)
    if detector:
        from ravel.index.ingest.frames import people_in

        people = [part.images[0] for part in people_in(image, open_detector(detector))]
        image = max(people, key=lambda cut: cut.width * cut.height, default=image)
    return base64.b64encode(as_jpeg(image, WORKING_SIDE)).decode()


def example_image(example: str) -> Image.Image:
    return Image.open(io.BytesIO(base64.b64decode(example)), formats=["JPEG"]).convert("RGB")


def subject_of(vector: Floats, texts: TextVectors, banks: list[Bank]) -> str:
    """Describe an example's vector only as a person or a thing, which chooses the bank."""
    fits = [(texts(bank.looks_like, keep=True) @ vector).max() for bank in banks[:2]]
    bank = banks[int(np.argmax(fits))]
    return f"{'an' if bank.subject[0] in 'aeiou' else 'a'} {bank.subject}"
