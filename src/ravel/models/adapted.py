"""An encoder with small heads on its frozen vectors, fitted to a labelled set.

A text's vector is the sum of its sentences'. So each sentence adds its own evidence to a score,
a denial can count against a picture, and no answer is lost past the encoder's text length.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL.Image import Image
from safetensors import SafetensorError
from safetensors.numpy import load_file

from ravel.dialogue import Floats
from ravel.dialogue.cleaning import sentences
from ravel.errors import RavelError
from ravel.models.encoder import DualEncoder, Encoder
from ravel.models.trained import SETTINGS, read_versioned, resolve

HEADS = "heads.safetensors"


def head(weights: Mapping[str, Any], tower: str, vectors: Any, noisy: Any = None) -> Any:
    """Vectors plus a two-layer correction, made unit again. It takes numpy's or torch's.

    In training, the correction is computed from a `noisy` copy.
    """
    inner, bias, outer = (weights[f"{tower}.{name}"] for name in ("inner", "bias", "outer"))
    hidden = (vectors if noisy is None else noisy) @ inner + bias
    return _unit(vectors + (hidden * (hidden > 0)) @ outer)


class AdaptedEncoder:
    def __init__(self, folder: Path, device: str | None = None) -> None:
        self.name, self._settings = str(folder), read_versioned(folder / SETTINGS)
        self.base = DualEncoder(str(self._settings.get("base")), device)
        try:
            self._weights = load_file(folder / HEADS)
        except SafetensorError as error:
            raise RavelError(f"{folder / HEADS} is damaged: {error}") from None

    @cached_property
    def fingerprint(self) -> str:
        if self.base.fingerprint != self._settings.get("base_fingerprint"):
            raise RavelError(f"{self.name} was fitted to other weights than {self.base.name} has")
        heads = (Path(self.name) / HEADS).read_bytes()
        return hashlib.sha256(self.base.fingerprint.encode() + heads).hexdigest()[:16]

    @property
    def batch_size(self) -> int:
        return self.base.batch_size

    def encode_images(self, images: Sequence[Image]) -> Floats:
        return self.adapt_images(self.base.encode_images(images))

    def encode_texts(self, texts: Sequence[str]) -> Floats:
        return self.adapt_texts(texts, self.base.encode_texts)

    def adapt_images(self, vectors: Floats) -> Floats:
        """From the base's vectors. One at a time: a product rounds differently in a batch."""
        return np.stack([head(self._weights, "image", vector) for vector in vectors])

    def adapt_texts(self, texts: Sequence[str], base: Callable[[list[str]], Floats]) -> Floats:
        parts = [sentences(text) or [text] for text in texts]
        distinct = list(dict.fromkeys(sentence for part in parts for sentence in part))
        vectors = {
            sentence: head(self._weights, "text", vector)
            for sentence, vector in zip(distinct, base(distinct), strict=True)
        }
        return np.stack([_unit(sum(vectors[sentence] for sentence in part)) for part in parts])


def open_encoder(name: str | Path, device: str | None = None) -> Encoder:
    """A CLIP or SigLIP model, an adapted one, or the retriever of a training's folder."""
    found = resolve(name, "retriever")
    adapted = (Path(found) / HEADS).is_file()
    return AdaptedEncoder(Path(found), device) if adapted else DualEncoder(found, device)


def _unit(vectors: Any) -> Any:
    return vectors / (vectors**2).sum(-1)[..., None] ** 0.5
