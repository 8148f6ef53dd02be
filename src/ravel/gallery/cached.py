"""Vectors for a data set's pictures, kept between runs."""

from collections.abc import Collection, Sequence

import numpy as np

from ravel.dialogue import Floats, Items
from ravel.gallery.encoding import digest_files, encode_files
from ravel.models.adapted import AdaptedEncoder
from ravel.models.cache import Cache
from ravel.models.encoder import Encoder
from ravel.pictures import UnreadablePicture


def cached_items(paths: Sequence[str], encoder: Encoder) -> Items:
    """Unlike indexing, this stops at a bad picture: a smaller gallery would change the figures."""
    if isinstance(encoder, AdaptedEncoder):
        return Items(paths, encoder.adapt_images(cached_items(paths, encoder.base).vectors))
    cache = Cache(f"images-{encoder.fingerprint}")

    def fetch(digests: Collection[str]) -> dict[str, Floats]:
        return {key: np.frombuffer(value, np.float32) for key, value in cache.get(digests).items()}

    digests, skipped = digest_files(paths)
    _refuse(skipped)
    vectors = fetch(set(digests.values()))
    missing = {path: digest for path, digest in digests.items() if digest not in vectors}
    for batch in encode_files(missing, encoder, (), fetch):
        cache.put({digest: vector.tobytes() for digest, vector in batch.vectors.items()})
        vectors |= batch.vectors
        _refuse(batch.skipped)
    return Items(paths, np.stack([vectors[digests[path]] for path in paths]))


def count_uncached(paths: Sequence[str], encoder: Encoder) -> int:
    digests, skipped = digest_files(paths)
    _refuse(skipped)
    wanted, slow = set(digests.values()), getattr(encoder, "base", encoder)
    return len(wanted) - len(Cache(f"images-{slow.fingerprint}").get(wanted))


def _refuse(skipped: dict[str, str]) -> None:
    for path, reason in skipped.items():
        raise UnreadablePicture(path, reason)
