"""A disk cache of the embeddings of a data set's pictures, kept between runs."""

from collections.abc import Collection, Iterable, Sequence

from ravel import distributed
from ravel.dialogue import Items
from ravel.files import cache_folder
from ravel.index.ingest.encoding import digest_files, encode_files
from ravel.media.pictures import UnreadablePicture
from ravel.models.disk_cache import Cache
from ravel.models.encoders.adapted import AdaptedEncoder
from ravel.models.encoders.base import Encoder, cache_name
from ravel.models.encoders.embeddings import Embedding, Embeddings


def cached_items(paths: Sequence[str], encoder: Encoder) -> Items:
    """Encode these pictures, or read them from the cache.

    Unlike indexing, this stops at an unreadable picture: a smaller gallery would change the
    figures.
    """
    if heads := _heads_only(encoder):
        stock = cached_items(paths, heads.base)
        return Items(paths, heads.adapt_images(Embeddings(stock.vectors)).vectors, stock.arrays)
    cache = _cache(encoder)

    def fetch(digests: Collection[str]) -> dict[str, Embedding]:
        return {digest: Embedding.from_bytes(data) for digest, data in cache.get(digests).items()}

    digests = digests_of(paths)
    found = fetch(set(digests.values()))
    missing = {path: digest for path, digest in digests.items() if digest not in found}
    for batch in encode_files(missing, encoder, (), fetch):
        cache.put({digest: one.to_bytes() for digest, one in batch.embeddings.items()})
        found |= batch.embeddings
        _refuse(batch.skipped)
    stacked = Embeddings.stack([found[digests[path]] for path in paths])
    return Items(paths, stacked.vectors, stacked.arrays)


def encode_sharded(paths: Sequence[str], encoder: Encoder) -> None:
    """Fill the cache in a distributed run, with each process encoding a shard of the pictures."""
    if distributed.num_processes() > 1:
        distributed.map_sharded(lambda mine: cached_items(mine, encoder).paths, paths)


def count_uncached(paths: Sequence[str], encoder: Encoder) -> int:
    """Count the distinct pictures that `cached_items` would have to encode."""
    wanted = set(digests_of(paths).values())
    heads = _heads_only(encoder)
    return len(wanted) - len(_cache(heads.base if heads else encoder).get(wanted))


def cache_embeddings(digests: Iterable[str], embeddings: Embeddings, encoder: Encoder) -> None:
    """Put embeddings that were computed elsewhere into the cache, under their files' digests."""
    pairs = zip(digests, embeddings.unstack(), strict=True)
    _cache(encoder).put({digest: one.to_bytes() for digest, one in pairs})


def erase_cached(digests: Collection[str]) -> None:
    """Erase these files' embeddings from the cache of every encoder."""
    for path in cache_folder().glob("images-*.sqlite"):
        Cache(path.name.partition(".")[0]).erase(digests)


def digests_of(paths: Sequence[str]) -> dict[str, str]:
    """Return each file's content digest by path, and raise for one that cannot be read."""
    digests, skipped = digest_files(paths)
    _refuse(skipped)
    return digests


def _heads_only(encoder: Encoder) -> AdaptedEncoder | None:
    """Return the encoder if it only adds heads to its base's vectors, and so needs no cache."""
    return encoder if isinstance(encoder, AdaptedEncoder) and not encoder.slots else None


def _cache(encoder: Encoder) -> Cache:
    return Cache(f"images-v3-{cache_name(encoder)}")


def _refuse(skipped: dict[str, str]) -> None:
    for path, reason in skipped.items():
        raise UnreadablePicture(path, reason)
