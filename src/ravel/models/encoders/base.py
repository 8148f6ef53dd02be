"""Encoders: pictures and texts to unit vectors in one space."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from PIL.Image import Image

from ravel.batching import batched
from ravel.dialogue import Floats
from ravel.errors import RavelError
from ravel.models.weights import canonical_name, fingerprint, locate, read_config

if TYPE_CHECKING:
    from ravel.models.encoders.stock import Towers

DEFAULT_ENCODER = "google/siglip2-base-patch16-224"
_ARCHITECTURES = ("clip", "siglip", "siglip2")


class Encoder(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def fingerprint(self) -> str:
        """Equal for two encoders only if their vectors can be mixed."""

    @property
    def batch_size(self) -> int:
        """Pictures to pass at once. Asking may load the model."""

    def encode_images(self, images: Sequence[Image]) -> Floats: ...

    def encode_texts(self, texts: Sequence[str]) -> Floats: ...


class DualEncoder:
    """A CLIP or SigLIP model, by hub name or folder. Nothing loads until a vector is needed."""

    def __init__(self, name: str | Path = DEFAULT_ENCODER, device: str | None = None) -> None:
        self.name, self._device = canonical_name(name), device

    def __getstate__(self) -> dict[str, Any]:
        """Another machine finds and loads its own copy of the model."""
        return {
            k: v for k, v in vars(self).items() if k not in ("folder", "fingerprint", "_towers")
        }

    @cached_property
    def folder(self) -> Path:
        folder = locate(self.name)
        if (kind := read_config(folder).get("model_type")) not in _ARCHITECTURES:
            raise RavelError(f"{self.name} is a {kind} model; an encoder must be CLIP or SigLIP")
        return folder

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.folder)

    @property
    def batch_size(self) -> int:
        return self._towers.batch_size

    @property
    def vision_layers(self) -> Any:
        return self._towers.vision_layers

    def encode_images(self, images: Sequence[Image]) -> Floats:
        return np.concatenate([*map(self._towers.images, batched(images, self.batch_size))])

    def encode_texts(self, texts: Sequence[str]) -> Floats:
        return np.concatenate([*map(self._towers.texts, batched(texts, 2 * self.batch_size))])

    @cached_property
    def _towers(self) -> "Towers":
        folder = self.folder
        from ravel.models.encoders.stock import Towers  # torch takes seconds to import

        return Towers(folder, self._device)
