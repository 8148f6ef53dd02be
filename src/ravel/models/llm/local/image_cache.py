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

CACHE: LRUCache[object, ImageFeatures] = LRUCache(CACHE_BYTES, lambda image: image.features.nbytes)
_LOCK = threading.Lock()


@dataclass(frozen=True)
class VisionTower:
    """Turns pictures into a language model's input tokens."""

    model: Any
    architecture: Architecture
    side: int | None
    max_tokens: int | None

    def tokens(self, path: Path, scale: torch.Tensor | None = None) -> list[ImageToken]:
        """Return a picture's tokens. It is encoded alone, so that they depend on nothing else."""
        with error_context(path):
            version = split_view(path)[0].stat().st_mtime_ns
        key = (self.model.name_or_path, self.model.dtype, self.side, self.max_tokens, path, version)
        with _LOCK:
            if (image := CACHE.get(key)) is None:
                image = CACHE[key] = self._encode(path)
        if scale is not None:
            image = ImageFeatures(scale * image.features, image.columns)
        return [ImageToken(image, number) for number in range(len(image.features))]

    @torch.no_grad()
    def _encode(self, path: Path) -> ImageFeatures:
        try:
            image = self.architecture.encode_image(
                self.model, read_view(path), self.side, self.max_tokens
            )
        except (RuntimeError, OSError) as error:
            size = f" at {self.side} pixels" if self.side else ""
            raise RavelError(f"the model cannot take {path}{size}: {error}") from error
        return ImageFeatures(image.features.to("cpu", copy=True), image.columns)
