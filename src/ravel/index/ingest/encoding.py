"""Encoding picture files. Reading runs ahead of the encoder, and equal files are encoded once."""

import hashlib
import itertools
import os
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from PIL.Image import Image

from ravel.batching import batched
from ravel.media.pictures import UnreadablePicture, check_size, read_picture
from ravel.models.encoders.base import Encoder, embed_images, picture_side
from ravel.models.encoders.embeddings import Embedding, Embeddings
from ravel.progress import duration, note, progress

BATCH = 32  # files to a commit: the most that a kill can cost
_THUMBNAIL_SIDE = 288  # the short side of a usual photo's thumbnail
_READERS = min(os.cpu_count() or 1, 8)


@dataclass
class EncodedFiles:
    """One batch of files after encoding.

    Each path is in `digests` or in `skipped`. `embeddings` are found by digest, never by position.
    `encoded` has, by path, the pictures that passed through the encoder.
    """

    digests: dict[str, str] = field(default_factory=dict)
    embeddings: dict[str, Embedding] = field(default_factory=dict)
    encoded: dict[str, Image] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)


def digest_files(
    paths: Sequence[str], videos: Collection[str] = ()
) -> tuple[dict[str, str], dict[str, str]]:
    """Return the digest of each file's content, and the reason for each file that has none."""
    digests, skipped = {}, {}
    with progress("Checking files", len(paths)) as advance:
        for path in paths:
            try:
                if path not in videos:
                    check_size(path, Path(path).stat().st_size)
                with Path(path).open("rb") as file:
                    digests[path] = hashlib.file_digest(file, "sha256").hexdigest()[:32]
            except UnreadablePicture as error:
                skipped[path] = error.reason
            except OSError as error:
                skipped[path] = error.strerror or str(error)
            advance(1)
    return digests, skipped


def encode_files(
    digests: Mapping[str, str],
    encoder: Encoder,
    known: Collection[str],
    fetch: Callable[[Collection[str]], Mapping[str, Embedding]],
    encode: Callable[[Mapping[str, str], Encoder], Iterator[EncodedFiles]] | None = None,
) -> Iterator[EncodedFiles]:
    """Yield embeddings for the files of `digests`, a batch at a time.

    `fetch` gives the embeddings of the `known` digests, and of those in batches already yielded:
    the caller stores each batch before it takes the next.
    """
    first: dict[str, str] = {}
    for path, digest in digests.items():
        if digest not in known:
            first.setdefault(digest, path)
    failed: dict[str, str] = {}
    for batch in (encode or encode_locally)(
        {path: digest for digest, path in first.items()}, encoder
    ):
        failed |= {digests[path]: why for path, why in batch.skipped.items()}
        yield batch

    copies = [path for path, digest in digests.items() if first.get(digest) != path]
    for step in batched(copies, 64 * BATCH):
        good = {path: digests[path] for path in step if digests[path] not in failed}
        skipped = {path: failed[digests[path]] for path in step if path not in good}
        yield EncodedFiles(good, dict(fetch(set(good.values()))), skipped=skipped)


def encode_locally(digests: Mapping[str, str], encoder: Encoder) -> Iterator[EncodedFiles]:
    """Encode these files in this process, while threads read the next batch."""
    new = list(digests)
    steps = batched(new, BATCH)
    passes, read_one = 0, partial(_read, side=picture_side(encoder))

    with progress("Encoding pictures", len(new)) as advance, ThreadPoolExecutor(_READERS) as pool:
        ahead = pool.map(read_one, steps[0] if steps else [])
        for number, step in enumerate(steps):
            read = dict(zip(step, ahead, strict=True))
            ahead = pool.map(read_one, steps[number + 1] if number + 1 < len(steps) else [])
            batch = EncodedFiles(
                skipped={p: why for p, why in read.items() if isinstance(why, str)}
            )
            images = {p: image for p, image in read.items() if not isinstance(image, str)}
            advance(len(batch.skipped))
            paths = list(images)
            size = encoder.batch_size if paths else 1
            for part in batched(paths, size):
                start = time.monotonic()
                found = embed_images(encoder, [images[path] for path in part]).unstack()
                passes += 1
                if passes == 2:  # the first pass also warms the model up
                    left = (time.monotonic() - start) / len(part) * len(new)
                    note(f"Encoding {len(new):,} pictures will take about {duration(left)}.")
                batch.embeddings |= {digests[p]: e for p, e in zip(part, found, strict=True)}
                advance(len(part))
            batch.digests = {path: digests[path] for path in paths}
            batch.encoded = images
            yield batch


def encode_parts(images: Sequence[Sequence[Image]], encoder: Encoder) -> list[Embedding]:
    """Encode each part's crops, and pool them into one embedding for the part."""
    flat = [image for group in images for image in group]
    if not flat:
        return []
    found = iter(embed_images(encoder, flat).unstack())
    return [Embeddings.stack([*itertools.islice(found, len(group))]).pooled() for group in images]


def _read(path: str, side: int) -> Image | str:
    """Decode no more than an encoder of this input size and the thumbnail need."""
    try:
        return read_picture(path, max(side, _THUMBNAIL_SIDE), preview=side)
    except UnreadablePicture as error:
        return error.reason
