"""The interfaces of encoders and their towers, and the encoder of a stock CLIP or SigLIP model."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, cast, runtime_checkable

import numpy as np
from PIL.Image import Image

from ravel.batching import batched
from ravel.dialogue import Floats
from ravel.errors import RavelError
from ravel.media.pictures import WORKING_SIDE
from ravel.models.encoders.embeddings import Embeddings
from ravel.models.encoders.regions import REGION_ARRAY, REGION_SHAPE, RegionTexts
from ravel.models.weights import canonical_name, fingerprint, locate, read_config

if TYPE_CHECKING:
    import torch

DEFAULT_ENCODER = "google/siglip2-base-patch16-224"
_ARCHITECTURES = ("clip", "siglip", "siglip2")


class Encoder(Protocol):
    """Turns pictures and texts into unit vectors of one space.

    It may also have `number_format`, the name of the precision that it computes in, and
    `picture_side`, the short side beyond which it has no use for pixels.
    """

    @property
    def name(self) -> str: ...

    @property
    def fingerprint(self) -> str:
        """A digest that is equal for two encoders only if their vectors can be mixed."""

    @property
    def batch_size(self) -> int:
        """The number of pictures to pass at once. Asking may load the model."""

    def encode_images(self, images: Sequence[Image]) -> Floats: ...

    def encode_texts(self, texts: Sequence[str]) -> Floats: ...


@runtime_checkable
class HasArrays(Protocol):
    """The further methods of an encoder that gives named arrays beside each picture's vector."""

    def array_shapes(self) -> Mapping[str, tuple[int, ...]]:
        """Return the shape of each array for one picture, without loading the model."""

    def embed_images(self, images: Sequence[Image]) -> Embeddings:
        """Compute the vectors that `encode_images` gives, and the arrays, in one pass."""


def embed_images(encoder: Encoder, images: Sequence[Image]) -> Embeddings:
    """Encode pictures with any encoder, with its named arrays if it has any."""
    if isinstance(encoder, HasArrays):
        return encoder.embed_images(images)
    return Embeddings(encoder.encode_images(images))


def array_shapes(encoder: Encoder) -> Mapping[str, tuple[int, ...]]:
    """Return the shape, for one picture, of each named array that an encoder gives."""
    return encoder.array_shapes() if isinstance(encoder, HasArrays) else {}


def number_format(encoder: Encoder) -> str:
    """Name the precision that an encoder computes in. One that does not say is float32."""
    return getattr(encoder, "number_format", "float32")


def picture_side(encoder: Encoder) -> int:
    """Return the short side at which an encoder loses nothing of a picture."""
    return getattr(encoder, "picture_side", WORKING_SIDE)


def cache_name(encoder: Encoder) -> str:
    """Name an encoder's cache. Each precision has its own, so that a figure can be reproduced."""
    return f"{encoder.fingerprint}-{number_format(encoder)}"


class Towers(Protocol):
    """The loaded image and text networks behind a `DualEncoder`: stock, re-id or int8."""

    @property
    def batch_size(self) -> int:
        """The number of pictures that are best passed at once."""

    @property
    def vision_layers(self) -> Sequence["torch.nn.Module"]:
        """The image tower's transformer layers, whose outputs the probes read."""

    def encode_images(self, images: Sequence[Image]) -> Floats:
        """Encode one batch of pictures as unit vectors. -> [B, D]."""

    def encode_texts(self, texts: Sequence[str]) -> Floats:
        """Encode one batch of texts as unit vectors. -> [B, D]."""


class RegionTowers(Towers, Protocol):
    """Towers with SigLIP's pooling head, which can pool any part of a picture."""

    def embed_images(self, images: Sequence[Image], texts: RegionTexts | None) -> Embeddings:
        """Encode one batch of pictures, and with `texts` their regions too."""


class DualEncoder:
    """A CLIP or SigLIP model, by hub name or folder. Nothing loads until a vector is needed."""

    def __init__(self, name: str | Path = DEFAULT_ENCODER, device: str | None = None) -> None:
        self.name, self._device = canonical_name(name), device

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the settings alone, so that another machine loads its own copy of the model."""
        local = ("folder", "fingerprint", "_dtype", "_towers", "_region_texts")
        return {name: value for name, value in vars(self).items() if name not in local}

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
    def number_format(self) -> str:
        return str(self._dtype).removeprefix("torch.")

    @property
    def batch_size(self) -> int:
        return self._towers.batch_size

    @property
    def vision_layers(self) -> Sequence["torch.nn.Module"]:
        return self._towers.vision_layers

    def encode_images(self, images: Sequence[Image]) -> Floats:
        return np.concatenate([*map(self._towers.encode_images, batched(images, self.batch_size))])

    def array_shapes(self) -> dict[str, tuple[int, ...]]:
        has_regions = read_config(self.folder).get("model_type") == "siglip"
        return {REGION_ARRAY: REGION_SHAPE} if has_regions else {}

    def embed_images(self, images: Sequence[Image]) -> Embeddings:
        if (texts := self._region_texts) is None:
            return Embeddings(self.encode_images(images))
        towers = cast(RegionTowers, self._towers)
        return Embeddings.join(
            [towers.embed_images(b, texts) for b in batched(images, self.batch_size)]
        )

    def encode_texts(self, texts: Sequence[str]) -> Floats:
        batches = batched(texts, 2 * self.batch_size)
        return np.concatenate([*map(self._towers.encode_texts, batches)])

    @cached_property
    def _region_texts(self) -> RegionTexts | None:
        from ravel.models.encoders.text_cache import TextVectors  # which wraps any encoder

        return (
            RegionTexts.of(partial(TextVectors(self), keep=True)) if self.array_shapes() else None
        )

    @cached_property
    def _dtype(self) -> "torch.dtype":
        from ravel.models.devices import compute_dtype, find_device  # torch takes seconds to import

        return compute_dtype(find_device(self._device))

    @cached_property
    def _towers(self) -> Towers:
        return self._load_towers()

    def _load_towers(self) -> Towers:
        folder = self.folder
        from ravel.models.encoders.stock import StockTowers  # torch takes seconds to import

        return StockTowers(folder, self._device, self._dtype)
