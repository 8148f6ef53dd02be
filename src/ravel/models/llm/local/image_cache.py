"""The frozen vision tower, behind a cache that every engine in the process shares."""

import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from cachetools import LRUCache

from ravel.errors import RavelError, error_context
from ravel.media.views import read_view, split_view
from ravel.models.llm.local.architectures import Architecture, ImageFeatures, ImageToken

CACHE_BYTES = 4 * 2**30  # of main memory; the pictures least recently shown go first

CACHE: LRUCache[object, ImageFeatures] = LRUCache(CACHE_BYTES, lambda seen: seen.features.nbytes)
_LOCK = threading.Lock()


@dataclass(frozen=True)
class Vision:
    model: Any
    adapter: Architecture
    side: int | None
    tokens: int | None

    def patches(self, path: Path, scale: torch.Tensor | None = None) -> list[ImageToken]:
        """One picture at a time, so that its features do not depend on what came with it."""
        with error_context(path):
            version = split_view(path)[0].stat().st_mtime_ns
        key = (self.model.name_or_path, self.model.dtype, self.side, self.tokens, path, version)
        with _LOCK:
            if (seen := CACHE.get(key)) is None:
                seen = CACHE[key] = self._see(path)
        if scale is not None:
            seen = ImageFeatures(scale * seen.features, seen.columns)
        return [ImageToken(seen, number) for number in range(len(seen.features))]

    @torch.no_grad()
    def _see(self, path: Path) -> ImageFeatures:
        try:
            seen = self.adapter.see(self.model, read_view(path), self.side, self.tokens)
        except (RuntimeError, OSError) as error:
            size = f" at {self.side} pixels" if self.side else ""
            raise RavelError(f"the model cannot take {path}{size}: {error}") from error
        return ImageFeatures(seen.features.to("cpu", copy=True), seen.columns)
