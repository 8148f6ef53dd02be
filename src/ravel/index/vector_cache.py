"""Vectors for a data set's pictures, kept between runs."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from ravel import distributed
from ravel.dialogue import Floats, Items
from ravel.files import cache_folder
from ravel.index.ingest.encoding import digest_files, encode_files
from ravel.media.pictures import UnreadablePicture
from ravel.models.disk_cache import Cache
from ravel.models.encoders.adapted import AdaptedEncoder
from ravel.models.encoders.base import Encoder
from ravel.models.encoders.loading import cache_name


def cached_items(paths: Sequence[str], encoder: Encoder) -> Items:
    """Unlike indexing, this stops at a bad picture: a smaller gallery would change the figures."""
    if isinstance(encoder, AdaptedEncoder) and not encoder.slots:
        return Items(paths, encoder.adapt_images(cached_items(paths, encoder.base).vectors))
    cache = _cache(encoder)

    def fetch(digests: Collection[str]) -> dict[str, Floats]:
        return {key: np.frombuffer(value, np.float32) for key, value in cache.get(digests).items()}

    digests = digests_of(paths)
    vectors = fetch(set(digests.values()))
    missing = {path: digest for path, digest in digests.items() if digest not in vectors}
    for batch in encode_files(missing, encoder, (), fetch):
        remember(batch.vectors, batch.vectors.values(), encoder)
        vectors |= batch.vectors
        _refuse(batch.skipped)
    return Items(paths, np.stack([vectors[digests[path]] for path in paths]))


def encode_sharded(paths: Sequence[str], encoder: Encoder) -> None:
    """In a team, each process fills a part of the cache."""
    if distributed.num_processes() > 1:
        distributed.map_sharded(lambda mine: cached_items(mine, encoder).paths, paths)


def count_uncached(paths: Sequence[str], encoder: Encoder) -> int:
    wanted = set(digests_of(paths).values())
    slow = encoder.base if isinstance(encoder, AdaptedEncoder) and not encoder.slots else encoder
    return len(wanted) - len(_cache(slow).get(wanted))


def remember(digests: Iterable[str], vectors: Iterable[Floats], encoder: Encoder) -> None:
    _cache(encoder).put({key: v.tobytes() for key, v in zip(digests, vectors, strict=True)})


def erase_cached(digests: Collection[str]) -> None:
    """Under every encoder."""
    for path in cache_folder().glob("images-*.sqlite"):
        Cache(path.name.partition(".")[0]).erase(digests)


def digests_of(paths: Sequence[str]) -> dict[str, str]:
    digests, skipped = digest_files(paths)
    _refuse(skipped)
    return digests


def _cache(encoder: Encoder) -> Cache:
    return Cache(f"images-{cache_name(encoder)}")


def _refuse(skipped: dict[str, str]) -> None:
    for path, reason in skipped.items():
        raise UnreadablePicture(path, reason)
