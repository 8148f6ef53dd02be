"""A cache of text vectors, in memory and on disk."""

import threading
from collections.abc import Sequence
from functools import partial

import numpy as np
from cachetools import LRUCache

from ravel.batching import batched
from ravel.dialogue import Floats
from ravel.models.disk_cache import Cache
from ravel.models.encoders.adapted import AdaptedEncoder
from ravel.models.encoders.base import Encoder, cache_name
from ravel.models.encoders.shipped_texts import shipped
from ravel.progress import progress

REMEMBERED = 20_000  # vectors in memory: 60 MB at 768 dimensions
_STEP = 32  # texts encoded between writes to disk


class TextVectors:
    """An encoder's text tower behind a cache.

    What a person types stays in memory. Only `keep` sends vectors to disk: a question bank's,
    or with `keep_all` a data set's. Unless the precision is exact, Ravel's own are shipped with it.
    """

    def __init__(self, encoder: Encoder, *, keep_all: bool = False) -> None:
        self.encoder = encoder
        self._keep_all = keep_all
        self._recent: LRUCache[str, Floats] = LRUCache(REMEMBERED)
        self._lock, self._encoding = threading.Lock(), threading.Lock()
        # Of an adapted encoder, the base's vectors are cached: they are the slow part.
        self._adapted = encoder if isinstance(encoder, AdaptedEncoder) else None
        self._tower = self._adapted.base if self._adapted else encoder

    def __call__(self, texts: Sequence[str], *, keep: bool = False) -> Floats:
        """Return the vectors of these texts, and encode those that are not cached. -> [T, D]."""
        if self._adapted:
            return self._adapted.adapt_texts(texts, partial(self._cached, keep=keep))
        return self._cached(texts, keep=keep)

    def stock(self, texts: Sequence[str], *, keep: bool = False) -> Floats:
        """Return the vectors that an adapted encoder's base gives, in whose space regions lie."""
        return self._cached(texts, keep=keep)

    def rough(self, texts: Sequence[str]) -> Floats:
        """Return the vectors of Ravel's own texts, and take shipped ones in any precision."""
        found = shipped(texts, self.encoder.fingerprint)
        if len(found) < len(set(texts)):
            return self(texts, keep=True)
        return np.stack([found[text] for text in texts])

    def warm(self) -> None:
        """Load the text tower now, so that the first text does not wait for it."""
        self._encode(["a man"])

    def _cached(self, texts: Sequence[str], *, keep: bool) -> Floats:
        with self._lock:
            found = {text: self._recent[text] for text in texts if text in self._recent}
        if new := [text for text in dict.fromkeys(texts) if text not in found]:
            if keep and getattr(self._tower, "precision", "exact") != "exact":
                found |= shipped(new, self._tower.fingerprint)
                new = [text for text in new if text not in found]
            if new and (keep or self._keep_all):
                found |= self.through_disk(new, shown=keep)
            elif new:
                found |= zip(new, self._encode(new), strict=True)
        with self._lock:
            self._recent.update(found)
        return np.stack([found[text] for text in texts])

    def _encode(self, texts: Sequence[str]) -> Floats:
        with self._encoding:  # a lock of its own, so that a known text waits for no other
            return self._tower.encode_texts(texts)

    def through_disk(self, texts: list[str], *, shown: bool = True) -> dict[str, Floats]:
        """Read texts' vectors from the disk cache, after adding those that it lacks."""
        cache = Cache(f"texts-v2-{cache_name(self._tower)}")
        stored = cache.get(texts)
        new = [text for text in texts if text not in stored]
        with progress("Encoding texts, once", len(new) if shown else 0) as advance:
            for step in batched(new, _STEP):
                vectors = self._encode(step)
                entries = {text: v.tobytes() for text, v in zip(step, vectors, strict=True)}
                cache.put(entries)
                stored |= entries
                advance(len(step))
        return {text: np.frombuffer(stored[text], np.float32) for text in texts}
